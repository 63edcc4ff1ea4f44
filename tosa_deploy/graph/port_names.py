"""Gives a graph's inputs and outputs what a .tosa file may lack: scales, and names that say something."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from tosa_deploy.errors import UsageError
from tosa_deploy.graph.model import Graph, Operator, Quantization, Tensor
from tosa_deploy.graph.names import positional_name
from tosa_deploy.graph.rewrite import Rewriter
from tosa_deploy.wording import quoted

Scale = float | Sequence[float]
"""A scale, or a scale and a zero point."""


def port_names(graph: Graph) -> dict[str, Tensor]:
    """By name, and by position as Arm's serializer names them."""
    ports = {positional_name("input", index): tensor for index, tensor in enumerate(graph.inputs)}
    ports |= {positional_name("output", index): tensor for index, tensor in enumerate(graph.outputs)}
    return ports | {tensor.name: tensor for tensor in (*graph.inputs, *graph.outputs)}


def _port(graph: Graph, name: str, flag: str) -> Tensor:
    if tensor := port_names(graph).get(name):
        return tensor
    names = quoted(one.name for one in (*graph.inputs, *graph.outputs))
    raise UsageError(f"{flag}: the graph has no input or output '{name}'; they are: {names}")


def set_scales(graph: Graph, scales: Mapping[str, Scale]) -> Graph:
    rewriter = Rewriter()
    for name, given in scales.items():
        tensor = _port(graph, name, "--scale")
        rewriter.replace(
            tensor, replace(tensor, quantization=_quantization(tensor, given), channel_quantization=None)
        )
    return graph.with_entry(rewriter.block(graph.main))


def _quantization(tensor: Tensor, given: Scale) -> Quantization:
    numbers: list[Any] = list(given) if isinstance(given, list | tuple | np.ndarray) else [given]
    scale, zero_point, *rest = [*numbers, 0, 0][: max(len(numbers), 2)]
    if rest or not all(isinstance(one, Real) for one in (scale, zero_point)) or not 0 < scale < math.inf:
        raise UsageError(
            f"--scale: '{tensor.name}' needs a scale above 0, then perhaps a zero point; not {given!r}"
        )
    if not tensor.element.is_integer:
        raise UsageError(f"--scale: '{tensor.name}' is {tensor.type_text}, and only integers have a scale")
    limits = np.iinfo(tensor.dtype)
    if not limits.min <= zero_point <= limits.max or zero_point != int(zero_point):
        raise UsageError(
            f"--scale: '{tensor.name}' is {tensor.type_text}, so its zero point cannot be {zero_point}"
        )
    return Quantization(float(scale), int(zero_point))


def new_names(graph: Graph, names: Mapping[str, str]) -> dict[str, str]:
    """Checks them, and gives each by the name that its input, output or variable has now."""
    variables = {variable.name for variable in graph.variables}
    found = {
        old if old in variables else _port(graph, old, "--rename").name: new for old, new in names.items()
    }
    taken = {tensor.name for operator in graph.main.walk() for tensor in operator.outputs}
    taken = (taken | variables | {tensor.name for tensor in graph.inputs}) - found.keys()
    for new in found.values():
        if not isinstance(new, str) or not new or not new.isprintable():
            raise UsageError(f"--rename: {new!r} is not a name")
        if new in taken:
            raise UsageError(f"--rename: the graph would have two tensors named '{new}'")
        taken.add(new)
    return found


def rename(graph: Graph, names: Mapping[str, str]) -> Graph:
    """`names` is what `new_names` gave."""

    def follow_variables(operator: Operator, _: Rewriter) -> None:
        if operator.is_variable_access:
            operator.attrs["name"] = names.get(operator.attrs["name"], operator.attrs["name"])

    rewriter = Rewriter(follow_variables)
    for tensor in (*graph.inputs, *(one for operator in graph.main.operators for one in operator.outputs)):
        if tensor.name in names:
            rewriter.replace(tensor, replace(tensor, name=names[tensor.name]))
    variables = [replace(one, name=names.get(one.name, one.name)) for one in graph.variables]
    return replace(graph.with_entry(rewriter.block(graph.main)), variables=variables)
