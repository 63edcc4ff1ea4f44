"""The limits of element types, and rounding into them."""

from functools import cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tosa_deploy.spec.elements import Array, Element, extremes

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


class Range(NamedTuple):
    """The integers from `low` to `high`, both included."""

    low: int
    high: int

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def holds(self, other: "Range") -> bool:
        return self.low <= other.low and other.high <= self.high

    def shifted(self, offset: int) -> "Range":
        return Range(self.low + offset, self.high + offset)

    def clipped(self, limits: "Range") -> "Range":
        return Range(*(min(max(end, limits.low), limits.high) for end in self))


class FloatFormat(NamedTuple):
    fraction_bits: int
    smallest_normal: float
    largest: float

    def ulp(self, values: Array) -> Array:
        """The spacing of this format's numbers at each finite float64 value."""
        _, exponent = np.frexp(np.maximum(np.abs(values), self.smallest_normal))
        return np.asarray(np.ldexp(1.0, exponent - 1 - self.fraction_bits))


@cache
def integer_range(element: Element, unsigned: bool = False) -> Range:
    return Range(*element.limits(unsigned))


@cache
def float_format(element: Element) -> FloatFormat:
    if element is Element.MXINT8:  # Its 64ths are spaced as the subnormals of this format would be.
        return FloatFormat(7, 2.0, 127 / 64)
    info = ml_dtypes.finfo(element.dtype)  # type: ignore[no-untyped-call, unused-ignore]
    return FloatFormat(int(info.nmant), float(info.smallest_normal), float(info.max))


def range_of(values: Array) -> Range:
    return Range(*extremes(values))


def as_unsigned(values: Array) -> Array:
    return values.view(_UNSIGNED[values.itemsize])


def widen(values: Array) -> Array:
    """The float64 numbers that floats, mxint8 values or block-scaled records stand for."""
    if values.dtype.names:
        return np.asarray(widen(values["value"]) * widen(values["scale"]))
    wide = values.astype(np.float64, copy=False)
    return np.asarray(wide / 64) if values.dtype == np.int8 else wide


def narrow(values: Array, element: Element) -> Array:
    """Round float64 values to the nearest of a float type, ties to even.

    The types that have neither infinity nor NaN saturate, and take NaN for zero.
    """
    if element is Element.MXINT8:
        return np.asarray(np.rint(np.nan_to_num(values * 64).clip(-128, 127)), np.int8)
    if element.bits < 8:
        largest = float_format(element).largest
        values = np.nan_to_num(values).clip(-largest, largest)
    if element not in (Element.FP64, Element.FP32, Element.FP16):
        # ml_dtypes would round twice, by way of float32.
        step = float_format(element).ulp(values)
        values = np.where(np.isfinite(values), np.rint(values / step) * step, values)
    return values.astype(element.dtype, copy=False)
