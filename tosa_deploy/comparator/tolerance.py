"""Judges a whole graph's results, which the specification's rules for single operators do not bound."""

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from tosa_deploy.comparator.verdict import Verdict, make_verdict
from tosa_deploy.errors import UsageError
from tosa_deploy.sim.numerics import as_unsigned, float_format
from tosa_deploy.spec.elements import Array, Element


@dataclass(frozen=True)
class Precision:
    """What may be asked of a result that was rounded to one type on its way."""

    rtol: float
    share: float
    """atol, as a share of the tensor's usual magnitude, since sums that cancel keep their terms' error."""
    ulps: float
    """How far a right device's intermediate values may be from the simulator's."""


PRECISIONS = {
    Element.FP32: Precision(1e-4, 1e-4, 64),
    Element.FP16: Precision(1e-2, 1e-2, 4),
    Element.BF16: Precision(5e-2, 5e-2, 2),
    Element.FP8E4M3: Precision(2**-3, 2**-5, 0.5),
    Element.FP8E5M2: Precision(2**-2, 2**-5, 0.5),
}
"""From the widest type to the narrowest. Other types are exact."""

_LEAST_MASK = 1000
_MASK_GAP = 100


@dataclass(frozen=True)
class Tolerance:
    """A float passes within atol + rtol * |expected|, and an integer within atol.

    Giving either drops both defaults.
    """

    atol: float | None = None
    rtol: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("atol", self.atol), ("rtol", self.rtol)):
            if value is not None and not (isinstance(value, Real) and 0 <= value < math.inf):
                raise UsageError(f"{name} must be a number of 0 or more, not {value!r}")

    @property
    def is_default(self) -> bool:
        return self.atol is None and self.rtol is None

    def judge(
        self,
        element: Element,
        expected: Array,
        actual: Array,
        narrowest: Element | None = None,
        noise: Array | float = 0.0,
    ) -> Verdict:
        """The narrowest float type on the way to the result, and the rounding noise, widen the default."""
        if not element.is_float:
            return self._judge_integers(element, expected.view(actual.dtype), actual)
        with np.errstate(all="ignore"):
            expected, actual = expected.astype(np.float64), actual.astype(np.float64)
            atol, rtol, flushable = self.atol or 0.0, self.rtol or 0.0, np.asarray(False)
            if self.is_default and element in PRECISIONS:
                atol, rtol = default_limits(element, expected, narrowest or element)
                subnormal = np.abs(expected) < float_format(element).smallest_normal
                # Where every value is subnormal, zeros cannot be told from no result at all.
                flushable = subnormal & (element.bits > 8) & ~subnormal.all()

            def accepts(values: Array) -> Array:
                near = np.abs(values - expected) <= np.maximum(atol, noise) + rtol * np.abs(expected)
                same = (values == expected) | (np.isnan(values) & np.isnan(expected))
                return np.asarray(same | (near & np.isfinite(expected)) | (flushable & (values == 0)))

            acceptable, passes_zeros = accepts(actual), bool(accepts(np.zeros(())).all())
        rule = f"atol {atol:.3g}, rtol {rtol:.3g}" if atol or rtol else "exact"
        if np.max(noise) > atol:
            rule += f", rounding noise up to {np.max(noise):.3g}"
        return replace(make_verdict(rule, acceptable, expected, actual), passes_zeros=passes_zeros)

    def _judge_integers(self, element: Element, expected: Array, actual: Array) -> Verdict:
        steps = min(int(self.atol or 0), 2**64 - 1) if element.is_integer else 0

        def accepts(values: Array) -> Array:
            if not steps:
                return np.asarray(values == expected)
            # Unsigned, since neither the type itself nor a float holds every difference.
            high, low = (np.asarray(pick(values, expected)) for pick in (np.maximum, np.minimum))
            return np.asarray(np.subtract(as_unsigned(high), as_unsigned(low)) <= np.uint64(steps))

        verdict = make_verdict(
            f"within {steps:,} LSB" if steps else "exact", accepts(actual), expected, actual
        )
        return replace(verdict, passes_zeros=bool(accepts(np.zeros_like(actual)).all()))


def default_limits(element: Element, expected: Array, narrowest: Element) -> tuple[float, float]:
    """atol and rtol."""
    form, precision = float_format(element), PRECISIONS[narrowest]
    smallest_step = form.smallest_normal * 2.0**-form.fraction_bits
    return max(precision.share * usual_magnitude(expected), smallest_step), precision.rtol


def usual_magnitude(values: Array) -> float:
    """The median of those that are finite, not zero and not masked, so that outliers do not count."""
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0) & ~is_masked(values)])
    return float(np.quantile(magnitudes, 0.5, method="lower")) if magnitudes.size else 0.0


def is_masked(values: Array) -> Array:
    """Which values stand far above all the rest, as an attention mask's -1e9 does. They may be most."""
    magnitudes = np.abs(values)
    rising = np.sort(magnitudes[np.isfinite(values) & (values != 0)])
    above_gaps = rising[1:][(rising[1:] >= _LEAST_MASK) & (rising[1:] / _MASK_GAP >= rising[:-1])]
    return np.asarray(magnitudes >= above_gaps.min(initial=math.inf))
