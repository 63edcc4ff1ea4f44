"""RESCALE."""

import numpy as np

from tosa_deploy.sim.kernels.site import Compute, Site, kernel, zero_point
from tosa_deploy.sim.numerics import Range, as_unsigned, integer_range, range_of
from tosa_deploy.sim.rules import error_if, require, require_within
from tosa_deploy.spec.elements import Array, Element

_ROW = 4096
"""Per-channel parameters are repeated up to this length: NumPy is slow on short rows."""


def rescale_zero_point(value: Array, element: Element, unsigned: bool) -> int:
    if not unsigned:
        return zero_point(value, element)
    given = int(as_unsigned(value).item())
    illegal = element is not Element.INT8 and given not in (0, 32768)
    error_if(illegal, f"a zero point of unsigned {element} must be 0 or 32768, not {given}")
    return given


@kernel("RESCALE", parameters=4)
def rescale(site: Site, multiplier: Array, shift: Array, input_zp: Array, output_zp: Array) -> Compute:
    """INEXACT_ROUND is computed as SINGLE_ROUND, which is one of the results that it allows."""
    require_within("the multiplier", multiplier, 0, np.iinfo(multiplier.dtype).max)
    require_within("the shift", shift, 2, 62)
    source, target = site.input.element, site.output.element
    from_unsigned, to_unsigned = site.attrs["input_unsigned"], site.attrs["output_unsigned"]
    zero_in = rescale_zero_point(input_zp, source, from_unsigned)
    zero_out = rescale_zero_point(output_zp, target, to_unsigned)
    values = (integer_range(source, True) if from_unsigned else site.range(0)).shifted(-zero_in)
    limits = integer_range(target, to_unsigned)

    # Where the zero point is the lowest result, every negative value ends there, however it is rounded.
    scale = _Scale(site, multiplier, shift, signed=values.low < 0 and zero_out > limits.low)
    results = scale.bounds(values).shifted(zero_out)
    if not to_unsigned:
        site.proves(results.clipped(limits))
    check_values = site.attrs["scale32"] and not _scalable(range_of(shift).low).holds(values)
    check_results = not site.attrs["scale32"] and results.magnitude + abs(zero_out) >= 2**31
    saturates, low, high = not limits.holds(results), np.int64(limits.low), np.int64(limits.high)

    def compute(x: Array) -> Array:
        wide = (as_unsigned(x) if from_unsigned else x).astype(np.int64, order="C")
        if zero_in:
            wide -= zero_in
        if check_values:
            _require_scalable(wide, shift)
        scale.apply(wide)
        if check_results:
            _require_int32(wide, zero_out)
        if zero_out:
            wide += zero_out
        if saturates:
            wide.clip(low, high, out=wide)
        return wide.astype(target.dtype)

    return compute


class _Scale:
    """(value * multiplier + rounding) >> shift, by channel."""

    def __init__(self, site: Site, multiplier: Array, shift: Array, signed: bool) -> None:
        self._extremes = range_of(multiplier).high, range_of(shift).low
        repeats = 1
        for extent in reversed(site.input.shape[:-1] if shift.size > 1 else ()):
            if shift.size * repeats * extent > _ROW:
                break
            repeats *= extent
        self._multiplier, self._shift = (np.tile(x.astype(np.int64), repeats) for x in (multiplier, shift))
        doubled = (self._shift > 31) & (site.attrs["rounding_mode"] == "DOUBLE_ROUND")
        self._rounding = (1 << (self._shift - 1)) + doubled * (1 << 30)
        self._below_zero = doubled * -(1 << 31) if signed and doubled.any() else None

    def bounds(self, values: Range) -> Range:
        multiplier, shift = self._extremes
        low, high = min(values.low, 0), max(values.high, 0)
        return Range((low * multiplier >> shift) - 1, (high * multiplier >> shift) + 1)

    def apply(self, wide: Array) -> None:
        """In place, on contiguous int64 values."""
        rows = wide.reshape(-1, self._shift.size)
        rows *= self._multiplier
        if self._below_zero is not None:
            rows += (rows >> 63) & self._below_zero
        rows += self._rounding
        rows >>= self._shift


def _scalable(shift: int) -> Range:
    return Range(-1 << (shift - 1), (1 << (shift - 1)) - 1)


def _require_scalable(values: Array, shift: Array) -> None:
    top_bits = values >> (shift - 1)
    require(
        as_unsigned(top_bits + 1) <= 1, "{} does not fit the {} bits that its shift allows", values, shift
    )


def _require_int32(scaled: Array, zero_out: int) -> None:
    low, high = integer_range(Element.INT32)
    fits = (scaled >= low - min(zero_out, 0)) & (scaled <= high - max(zero_out, 0))
    require(fits, f"the scaled value {{}}, with zero point {zero_out}, overflows int32", scaled)
