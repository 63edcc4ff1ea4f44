"""The rescales that widen int8 or int16 values for an int32 operator, and that narrow its result again.

Mirrors the structures of firmware_stubs/kernels/fused/td_binary.h.
"""

from dataclasses import dataclass, replace

import numpy as np

from tosa_deploy.compiler.fusion.dataflow import Dataflow
from tosa_deploy.compiler.fusion.evaluate import apply_scale
from tosa_deploy.compiler.fusion.tables import VIEWS, uniform
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Array, Element

PORTABLE_SHIFT = 32
"""The least shift that td_apply_scale takes."""

_NARROW = (Element.INT8, Element.INT16)
_LONGEST_WIDENING = 8


def wrapped_words(*values: int) -> bytes:
    """Modulo 2^32, as the kernels compute."""
    return np.array([value & 0xFFFFFFFF for value in values], "<u4").tobytes()


@dataclass(frozen=True)
class Scale:
    multiplier: int
    shift: int
    double_round: bool

    @property
    def rounds_twice(self) -> bool:
        return self.double_round and self.shift > 31

    @property
    def ratio(self) -> float:
        return self.multiplier / (1 << self.shift)

    def apply(self, values: Array) -> Array:
        return apply_scale(values, self.multiplier, self.shift, self.double_round)

    def raised(self, least_shift: int) -> tuple[int, "Scale"]:
        """How far to shift values left, and the scale that is then equal. Values fit `shift` bits."""
        left = max(least_shift - self.shift, 0)
        return left, Scale(self.multiplier, self.shift + left, self.rounds_twice)

    def pack(self) -> bytes:
        rounding = (1 << (self.shift - 1)) + (self.rounds_twice << 30)
        return wrapped_words(self.multiplier, self.shift - 31, self.rounds_twice, rounding, rounding >> 32)


@dataclass(frozen=True)
class Widening:
    """scale(source * factor + offset)."""

    source: Tensor
    factor: int = 1
    offset: int = 0
    scale: Scale | None = None
    operators: tuple[Operator, ...] = ()

    def apply(self, values: Array) -> Array:
        values = values * self.factor + self.offset
        return self.scale.apply(values) if self.scale else values

    @property
    def slope(self) -> float:
        return self.factor * (self.scale.ratio if self.scale else 1.0)

    @property
    def reach(self) -> int:
        """The largest magnitude before the scale."""
        half = 1 << (self.source.element.bits - 1)
        return max(abs(x * self.factor + self.offset) for x in (-half, half - 1))

    def raised(self, least_shift: int) -> "Widening":
        if self.scale is None:
            return self
        left, scale = self.scale.raised(least_shift)
        return replace(self, factor=self.factor << left, offset=self.offset << left, scale=scale)

    def pack(self) -> bytes:
        scale = self.scale or Scale(0, 31, False)
        return wrapped_words(self.factor, self.offset, self.scale is not None) + scale.pack()


@dataclass(frozen=True)
class Narrowing:
    """clip(scale(source << left) + zero_point, minimum, maximum)."""

    source: Tensor
    result: Tensor
    scale: Scale
    zero_point: int
    minimum: int
    maximum: int
    operators: tuple[Operator, ...]
    left: int = 0

    def apply(self, values: Array) -> Array:
        return np.clip(self.scale.apply(values << self.left) + self.zero_point, self.minimum, self.maximum)

    def raised(self, least_shift: int) -> "Narrowing":
        left, scale = self.scale.raised(least_shift)
        return replace(self, left=self.left + left, scale=scale)

    def pack(self) -> bytes:
        bounds = wrapped_words(self.zero_point, self.minimum, self.maximum)
        return wrapped_words(self.left) + self.scale.pack() + bounds


def find_widening(flow: Dataflow, tensor: Tensor, element: Element) -> Widening | None:
    """How the tensor follows from one of the narrow type."""
    if tensor.element is element:
        return Widening(tensor)
    if tensor.element is not Element.INT32:
        return None
    if (value := uniform(flow, tensor)) is not None:
        return Widening(Tensor("any", (1,), element, np.zeros(1, element.dtype)), 0, value)
    operators: list[Operator] = []
    while tensor.element is Element.INT32 and len(operators) < _LONGEST_WIDENING:
        operator = flow.producer(tensor) or flow.folded_from(tensor)
        if operator is None or operator.name not in (*VIEWS, "RESCALE", "CAST", "LOGICAL_LEFT_SHIFT"):
            return None
        operators.insert(0, operator)
        tensor = operator.inputs[0]
    widening = Widening(tensor, operators=tuple(operators)) if tensor.element is element else None
    for operator in operators:
        widening = widening and _extend(flow, widening, operator)
    return widening


def find_narrowing(flow: Dataflow, last: Operator) -> Narrowing | None:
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
    return Narrowing(source, result, scale, zero_point, minimum, maximum, tuple(operators))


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
    values = [value for tensor in operator.inputs[1:] if (value := uniform(flow, tensor)) is not None]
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
        shift = uniform(flow, operator.inputs[1])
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
