"""The float64 reference of a result, and the specification's ways of standing near it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.sim import evaluate
from tosa_deploy.sim.numerics import float_format, widen
from tosa_deploy.spec.elements import Array, Element

_FLUSHABLE = (Element.FP32, Element.FP16, Element.BF16)
_NAN_FOR_INFINITY = (Element.FP8E4M3, Element.FP8UE8M0)


def is_real(tensor: Tensor) -> bool:
    return tensor.element.is_float or tensor.element is Element.MXINT8


def widened(tensor: Tensor, array: Array) -> Array:
    return widen(array) if is_real(tensor) else array.view(tensor.element.dtype)


def flushed(tensor: Tensor, array: Array) -> Array:
    """As a device sees an operand if it takes subnormal values for zero."""
    if tensor.element not in _FLUSHABLE:
        return array
    wide = widen(array)
    return np.where(np.abs(wide) < float_format(tensor.element).smallest_normal, np.copysign(0, wide), wide)


@dataclass
class ResultSite:
    """One result of an operator."""

    operator: Operator
    stored: Sequence[Array]
    """The operands, in their own types."""
    position: int

    def __post_init__(self) -> None:
        self.output = self.operator.outputs[self.position]
        self.element = self.output.element
        self.operands = list(map(widened, self.operator.inputs, self.stored))
        self.x = self.operands[0]

    @cached_property
    def reference(self) -> Array:
        return self.compute(self.operands)

    def compute(self, operands: Sequence[Array]) -> Array:
        """The result, with float64 for every float type."""
        inputs, outputs = (
            [replace(one, element=Element.FP64, scaling=None) if is_real(one) else one for one in tensors]
            for tensors in (self.operator.inputs, self.operator.outputs)
        )
        return evaluate(replace(self.operator, inputs=inputs, outputs=outputs), operands)[self.position]

    def bound(
        self, magnitude: Array | float, factor: Array | float, floor: Array | float = 0, divisor: int = 1
    ) -> Array:
        """The specification's calcAbsErrorBound."""
        form = float_format(self.element)
        scaled = np.maximum(np.maximum(np.abs(magnitude), form.smallest_normal) * factor, floor)
        return np.asarray(2 ** (-form.fraction_bits / divisor) * scaled)


def ulp(element: Element, reference: Array) -> Array:
    """Zero must be met exactly, except in mxint8, whose spacing is even."""
    spacing = float_format(element).ulp(reference)
    return spacing if element is Element.MXINT8 else np.where(reference == 0, 0, spacing)


def within(
    element: Element, reference: Array, actual: Array, above: Array, below: Array | None = None
) -> Array:
    """The specification's tosa_reference_check_fp_bnd. `below`, if given, is the bound towards zero."""
    form, magnitude = float_format(element), np.abs(reference)
    value, is_infinite = np.where(reference < 0, -actual, actual), np.isinf(magnitude)
    low = np.where(is_infinite, np.inf, magnitude - (above if below is None else below))
    high = np.where(is_infinite, np.inf, magnitude + above)
    if element.bits < 8 or element is Element.MXINT8:  # These saturate, and have no NaN.
        largest = np.where(reference < 0, 2, form.largest) if element is Element.MXINT8 else form.largest
        return np.asarray((value >= np.minimum(low, largest)) & (value <= high) | np.isnan(magnitude))
    high = np.where(high > form.largest, np.inf, high)
    low = np.where(np.abs(low) > form.largest, np.copysign(np.inf, low), low)
    acceptable = ((value >= low) & (value <= high)) | (~np.isfinite(above) & ~is_infinite)
    if element in _FLUSHABLE:
        acceptable |= (value == 0) & (low < form.smallest_normal)
    if element in _NAN_FOR_INFINITY:
        acceptable |= np.isnan(value) & np.isinf(high)
    return np.where(np.isnan(magnitude), np.isnan(actual), acceptable)


def same(reference: Array, actual: Array) -> Array:
    """NaN is the same as NaN."""
    return np.asarray((actual == reference) | ((actual != actual) & (reference != reference)))
