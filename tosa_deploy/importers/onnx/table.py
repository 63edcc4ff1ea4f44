"""The table of operators. Each has one function, from a node and its inputs to its outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from tosa_deploy.importers.onnx.node import Node

Convert = TypeVar("Convert", bound=Callable[..., Any])

MICROSOFT = "com.microsoft."
CLASSICAL = "ai.onnx.ml."


@dataclass(frozen=True)
class Entry:
    convert: Callable[..., Any]
    """An omitted input is None, and a sequence is a tuple. Several outputs are a list."""
    limits: str = ""
    """For the manual."""
    pointwise: bool = False
    """Whether each result depends on the operands at its own position alone, so that a table can hold it."""
    integer: bool = False
    """Whether it has an integer form for quantized models, other than such a table."""


OPERATORS: dict[str, Entry] = {}
"""By name, with the domain in front unless that is ONNX's own."""


def operator(
    *names: str, limits: str = "", pointwise: bool = False, integer: bool = False
) -> Callable[[Convert], Convert]:
    def register(function: Convert) -> Convert:
        OPERATORS.update(dict.fromkeys(names, Entry(function, limits, pointwise, integer)))
        return function

    return register


def moving(*names: str, limits: str = "") -> Callable[[Convert], Convert]:
    """For an operator that only picks values of its first input, and so does the same to quantized ones."""

    def register(function: Convert) -> Convert:
        def on_any(node: Node, x: Any, *rest: Any) -> Any:
            return node.scales.moved(lambda values: function(node, values, *rest), x)

        operator(*names, limits=limits, integer=True)(on_any)
        return function

    return register


def convert(node: Node, inputs: Sequence[Any]) -> list[Any]:
    """The node's outputs."""
    entry = OPERATORS[node.name]
    result = entry.convert(node, *inputs)
    if entry.pointwise and node.scales.is_quantized:
        node.scales.trace(
            result, inputs, lambda *values: entry.convert(replace(node, inputs=values), *values)
        )
    return result if isinstance(result, list) else [result]
