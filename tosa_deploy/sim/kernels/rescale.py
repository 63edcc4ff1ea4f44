"""RESCALE. The specification's int64 arithmetic serves every case; float64 is faster where it is exact."""

from collections.abc import Callable

import numpy as np

from tosa_deploy.sim.kernels.accumulation import BiasedSums
from tosa_deploy.sim.kernels.kernel_site import Compute, KernelSite, kernel, zero_point
from tosa_deploy.sim.numerics import Range, as_unsigned, integer_range, range_of
from tosa_deploy.sim.requirements import error_if, require, require_within
from tosa_deploy.spec.elements import Array, Element

_ROW = 2048
"""Per-channel parameters are repeated up to this length: NumPy is slow on short rows."""
_STEPS = np.arange(0.5, 255)[:, None]
"""Where an 8-bit result steps up, counted from the lowest."""


def _zero_point(value: Array, element: Element, unsigned: bool) -> int:
    if not unsigned:
        return zero_point(value, element)
    given = int(as_unsigned(value).item())
    illegal = element is not Element.INT8 and given not in (0, 32768)
    error_if(illegal, f"a zero point of unsigned {element} must be 0 or 32768, not {given}")
    return given


@kernel("RESCALE", parameters=4)
def rescale(site: KernelSite, multiplier: Array, shift: Array, input_zp: Array, output_zp: Array) -> Compute:
    """INEXACT_ROUND is computed as SINGLE_ROUND, which is one of the results that it allows."""
    require_within("the multiplier", multiplier, 0, np.iinfo(multiplier.dtype).max)
    require_within("the shift", shift, 2, 62)
    compute = Rescale(site, multiplier, shift, input_zp, output_zp)
    if not site.attrs["output_unsigned"]:
        site.proves(compute.results.clipped(compute.limits))
    return compute


class Rescale:
    """clip(((value - zero_in) * multiplier + rounding >> shift) + zero_out), by channel."""

    def __init__(
        self, site: KernelSite, multiplier: Array, shift: Array, input_zp: Array, output_zp: Array
    ) -> None:
        source, self._result, attrs = site.input.element, site.output, site.attrs
        self._from_unsigned = attrs["input_unsigned"]
        self._zero_in = _zero_point(input_zp, source, self._from_unsigned)
        self._zero_out = _zero_point(output_zp, site.output.element, attrs["output_unsigned"])
        stored = integer_range(source, unsigned=True) if self._from_unsigned else site.range(0)
        self._values = stored.shifted(-self._zero_in)
        self.limits = integer_range(site.output.element, attrs["output_unsigned"])
        most, least = range_of(multiplier).high, range_of(shift).low
        low, high = min(self._values.low, 0) * most >> least, max(self._values.high, 0) * most >> least
        self.results = Range(low - 1, high + 1).shifted(self._zero_out)
        self._checks_values = attrs["scale32"] and not _scalable(least).holds(self._values)
        self._checks_results = not attrs["scale32"] and self.results.magnitude + abs(self._zero_out) >= 2**31
        self._saturates, self._ends = not self.limits.holds(self.results), tuple(map(np.array, self.limits))
        self._multiplier, self._shift = multiplier.astype(np.int64), shift.astype(np.int64)
        self._away = ((shift > 31) & (attrs["rounding_mode"] == "DOUBLE_ROUND")).astype(np.int64) << 30
        """What double rounding adds to a product, away from zero."""
        self._rounding = (1 << (self._shift - 1)) + self._away
        # Where the zero point is the lowest result, every negative value ends there, however it is rounded.
        self._heeds_sign = self._values.low < 0 and self._zero_out > self.limits.low and self._away.any()

    def __call__(self, x: Array) -> Array:
        wide = (as_unsigned(x) if self._from_unsigned else x).astype(np.int64)
        if self._zero_in:
            wide -= self._zero_in
        if self._checks_values:
            _require_scalable(wide, self._shift)
        wide *= self._multiplier
        if self._heeds_sign:
            wide -= (wide >> 63) & (2 * self._away)
        wide += self._rounding
        wide >>= self._shift
        if self._checks_results:
            _require_int32(wide, self._zero_out)
        if self._zero_out:
            wide += self._zero_out
        if self._saturates:
            wide.clip(self._ends[0], self._ends[1], wide)
        return wide.astype(self._result.element.dtype)

    def after(self, source: BiasedSums) -> Callable[[Array], Array] | None:
        """One function for both operators, in float64, if that gives the right result for every value.

        Its error is far less than the scale, so it can be wrong only at the value nearest to a step of the
        result. Those values are all tried.
        """
        narrows_int32 = self._result.element.bits == 8 and source.result.element is Element.INT32
        may_fail = self._checks_values or self._checks_results
        if not narrows_int32 or may_fail or self._from_unsigned or source.bias.size > _ROW:
            return None
        steps = _STEPS + (self.limits.low - self._zero_out)
        products = steps * np.exp2(self._shift) - np.copysign(self._away, steps)
        nearest = np.rint(products / np.maximum(self._multiplier, 1)).clip(*self._values)
        sums = nearest - source.bias
        if (self._in_float64(np.asarray, source.bias, sums.shape, 1)(sums) != self(nearest)).any():
            return None
        pixels, channels = self._result.size // source.bias.size, source.bias.size
        repeats = next(n for n in range(min(pixels, _ROW // channels), 0, -1) if pixels % n == 0)
        return self._in_float64(source.sums, source.bias, self._result.shape, repeats)

    def _in_float64(
        self, sum_up: Callable[[Array], Array], bias: Array, shape: tuple[int, ...], repeats: int
    ) -> Callable[[Array], Array]:
        """Counts from the lowest result, so that the cast rounds down."""
        scale, nudge = (row * np.exp2(-self._shift) for row in (self._multiplier, self._away))
        middle, heeds_sign = np.array(self._zero_out - self.limits.low + 0.5), self._heeds_sign
        start = bias * scale + (0 if heeds_sign else middle + nudge)
        factor, offset, away = (
            np.tile(np.broadcast_to(row, bias.shape), (1, repeats)) for row in (scale, start, nudge)
        )
        bottom, top, lowest = np.array(0.0), np.array(255.0), np.array(self.limits.low, np.int8)
        width, target = factor.size, (-1, *shape)

        def compute(x: Array) -> Array:
            rows = sum_up(x).reshape(-1, width).astype(np.float64)
            rows *= factor
            rows += offset
            if heeds_sign:
                rows += np.copysign(away, rows)
                rows += middle
            result = rows.clip(bottom, top, rows).astype(np.uint8).view(np.int8)
            result += lowest
            return result.reshape(target)

        return compute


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
