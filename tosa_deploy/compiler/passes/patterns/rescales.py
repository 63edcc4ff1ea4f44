"""Finds the rescales that widen int8 or int16 values for an int32 operator, and that narrow its result."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tosa_deploy.compiler.ir import Narrowing, Scale, Widening
from tosa_deploy.compiler.passes.dataflow import VIEWS, Dataflow
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Element

_NARROW = (Element.INT8, Element.INT16)
_LONGEST_WIDENING = 8


class Widened(NamedTuple):
    widening: Widening
    operators: tuple[Operator, ...] = ()


class Narrowed(NamedTuple):
    source: Tensor
    result: Tensor
    epilogue: Narrowing
    operators: tuple[Operator, ...]


def find_widening(flow: Dataflow, tensor: Tensor, element: Element) -> Widened | None:
    """How the tensor follows from one of the narrow type."""
    if tensor.element is element:
        return Widened(Widening(tensor))
    if tensor.element is not Element.INT32:
        return None
    if (value := flow.uniform(tensor)) is not None:
        return Widened(Widening(Tensor("any", (1,), element, np.zeros(1, element.dtype)), 0, value))
    operators: list[Operator] = []
    while tensor.element is Element.INT32 and len(operators) < _LONGEST_WIDENING:
        operator = flow.producer(tensor) or flow.folded_from(tensor)
        if operator is None or operator.name not in (*VIEWS, "RESCALE", "CAST", "LOGICAL_LEFT_SHIFT"):
            return None
        operators.insert(0, operator)
        tensor = operator.inputs[0]
    widening = Widening(tensor) if tensor.element is element else None
    for operator in operators:
        widening = widening and _extend(flow, widening, operator)
    return Widened(widening, tuple(operators)) if widening else None


def find_narrowing(flow: Dataflow, last: Operator) -> Narrowed | None:
    """A RESCALE to a narrow type, or one and its CLAMP, that ends at `last`."""
    if last.name not in ("RESCALE", "CLAMP") or (element := last.outputs[0].element) not in _NARROW:
        return None
    operators, limits = [last], np.iinfo(element.dtype)
    minimum, maximum = limits.min, limits.max
    if last.name == "CLAMP":
        minimum, maximum = int(last.attrs["min_val"]), int(last.attrs["max_val"])
        operators = private_makers(flow, last.inputs[0]) + operators
    if not (fixed := _read_rescale(flow, operators[0])):
        return None
    scale, source_zero_point, zero_point = fixed
    if source_zero_point:
        return None
    source, result = operators[0].inputs[0], last.outputs[0]
    return Narrowed(source, result, Narrowing(scale, zero_point, minimum, maximum), tuple(operators))


def private_makers(flow: Dataflow, tensor: Tensor) -> list[Operator]:
    """The operator that computes the tensor and the views after it, as far as nothing else needs them."""
    operators: list[Operator] = []
    while flow.is_private(tensor) and (operator := flow.producer(tensor)):
        operators.insert(0, operator)
        if operator.name not in VIEWS:
            break
        tensor = operator.inputs[0]
    return operators


def _read_rescale(flow: Dataflow, operator: Operator) -> tuple[Scale, int, int] | None:
    """The scale and both zero points of a signed RESCALE that treats all channels alike."""
    attrs = operator.attrs
    if operator.name != "RESCALE" or not attrs["scale32"] or attrs["rounding_mode"] == "INEXACT_ROUND":
        return None
    values = [value for tensor in operator.inputs[1:] if (value := flow.uniform(tensor)) is not None]
    if len(values) < 4 or attrs["input_unsigned"] or attrs["output_unsigned"]:
        return None
    multiplier, shift, input_zero_point, output_zero_point = values
    if multiplier < 0 or not 2 <= shift <= 62:
        return None
    return (
        Scale(multiplier, shift, attrs["rounding_mode"] == "DOUBLE_ROUND"),
        input_zero_point,
        output_zero_point,
    )


def _extend(flow: Dataflow, widening: Widening, operator: Operator) -> Widening | None:
    if operator.name in (*VIEWS, "CAST"):
        return widening
    if operator.name == "LOGICAL_LEFT_SHIFT":
        shift = flow.uniform(operator.inputs[1])
        if shift is None or not 0 <= shift < 32 or operator.inputs[0].size != operator.outputs[0].size:
            return None
        return _multiplied(widening, 1 << shift)
    fixed = _read_rescale(flow, operator)
    if not fixed or widening.scale:
        return None
    scale, zero_point, _ = fixed
    widening = replace(widening, offset=widening.offset - zero_point)
    whole, fraction = divmod(scale.multiplier, 1 << scale.shift)
    return replace(widening, scale=scale) if fraction else _multiplied(widening, whole)


def _multiplied(widening: Widening, factor: int) -> Widening | None:
    larger = replace(widening, factor=widening.factor * factor, offset=widening.offset * factor)
    return larger if not widening.scale and larger.reach < 1 << 31 else None
