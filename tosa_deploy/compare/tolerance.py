"""Judges a whole graph's results, which the specification's rules for single operators do not bound."""

from dataclasses import dataclass

import numpy as np

from tosa_deploy.compare.verdict import Verdict, make_verdict
from tosa_deploy.spec.elements import Array, Element

# rtol, then atol as a share of the tensor's usual magnitude, since sums that cancel keep their terms' error.
_DEFAULTS = {
    Element.FP32: (1e-4, 1e-4),
    Element.FP16: (1e-2, 1e-2),
    Element.BF16: (5e-2, 5e-2),
    Element.FP8E4M3: (2**-3, 2**-5),
    Element.FP8E5M2: (2**-2, 2**-5),
}
_SMALLEST_MAGNITUDE = 0.1
"""A tensor may be small only because all its sums cancel, as a lone output near zero does."""


@dataclass(frozen=True)
class Tolerance:
    """A float passes within atol + rtol * |expected|. Giving either drops both defaults."""

    atol: float | None = None
    rtol: float | None = None

    @property
    def is_default(self) -> bool:
        return self.atol is None and self.rtol is None

    def judge(self, element: Element, expected: Array, actual: Array) -> Verdict:
        """Integers must have the same bits, whatever the tolerance."""
        if not element.is_float:
            expected = expected.view(actual.dtype)
            return make_verdict("exact", expected == actual, expected, actual)
        with np.errstate(all="ignore"):
            expected, actual = expected.astype(np.float64), actual.astype(np.float64)
            atol, rtol = self._bounds(element, expected)
            acceptable = np.isclose(actual, expected, rtol, atol, equal_nan=True)
        rule = f"atol {atol:.3g}, rtol {rtol:.3g}" if atol or rtol else "exact"
        return make_verdict(rule, acceptable, expected, actual)

    def _bounds(self, element: Element, expected: Array) -> tuple[float, float]:
        if not self.is_default:
            return self.atol or 0.0, self.rtol or 0.0
        rtol, share = _DEFAULTS.get(element, (0.0, 0.0))
        magnitudes = np.abs(expected[np.isfinite(expected) & (expected != 0)])
        # The median, so that outliers and masks of -1e9 do not excuse every other element.
        magnitude = float(np.quantile(magnitudes, 0.5, method="lower")) if magnitudes.size else 0.0
        return share * max(magnitude, _SMALLEST_MAGNITUDE), rtol
