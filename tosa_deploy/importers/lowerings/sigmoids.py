"""TFLite's int16 logistic and tanh. Both draw lines through one table of the logistic's upper half."""

from typing import NamedTuple

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.importers.lowerings.scaling import Scale, rescale
from tosa_deploy.importers.lowerings.tables import EVERY_INT16, KNOTS, interpolate
from tosa_deploy.importers.lowerings.words import Words
from tosa_deploy.spec.elements import Array, Element

_RISES = (
    "0110101011111111111111111111221112121111111211111111111111111111"
    "1011101011111111111110111100011001111101000110111011101100010011"
    "0101001100011010111110111100110010000001010001000110101001110000"
    "0111001101101010101001011011001100110001100001110000011111000001"
)
"""TFLite's table was fitted to its lines: this is how far each value lies above the curve's, rounded down."""
_LAST = 255


def _heights() -> Array:
    """Above one half, with 16 bits of fraction, in steps of 1/24."""
    curve = np.floor(65536 / (1 + np.exp(-np.arange(_LAST + 1) / 24))).astype(np.int64)
    return np.asarray(curve + list(map(int, _RISES)) - 32768)


class Sigmoid(NamedTuple):
    """The input times `multiplier`, less `shift` bits, is 3 * 4096 times the real value."""

    is_tanh: bool
    multiplier: int
    shift: int

    def exact(self, builder: Builder, x: Tensor) -> Tensor:
        """The compiler makes one kernel of this."""
        heights = np.append(_heights(), _heights()[-1])
        # TABLE's lines are half as long, so its knots need one more bit.
        knots = (
            np.append(np.stack([2 * heights[:-1], heights[:-1] + heights[1:]], 1), 2 * heights[-1]) - 32768
        )

        def at(positions: Words) -> Words:
            narrow = builder.op("CAST", (positions - 32768).tensor, result=Element.INT16)
            return interpolate(builder, narrow, knots)

        wide = Words(builder.op("CAST", x, result=Element.INT32), builder).times(self.multiplier, self.shift)
        distance = abs(wide).at_most(self._reach)
        if self.is_tanh:
            size = (at(distance) + (1 << 22)).rounded(8)
        else:
            # A position has one bit more than TABLE takes: its height is the mean of its two neighbours'.
            size = (at(distance >> 1) + at(distance.rounded(1)) + (1 << 23)).rounded(10)
        return builder.op(
            "CAST", ((wide >= 0).choose(size, -size) + self._centre).tensor, result=Element.INT16
        )

    def rough(self, builder: Builder, x: Tensor) -> tuple[Tensor, int]:
        """One TABLE, and the most by which that is off for any input."""
        knots = self._values(KNOTS)
        lines = np.floor(np.interp(EVERY_INT16, KNOTS, knots) + 0.5)
        wide = interpolate(builder, x, knots).tensor
        result = rescale(builder, wide, Scale.of(1 / 128), Element.INT16, round_twice=False)
        return result, int(np.abs(lines - self._values(EVERY_INT16)).max())

    @property
    def _bits(self) -> int:
        return 8 if self.is_tanh else 9

    @property
    def _reach(self) -> int:
        """The logistic stops just short of the table's end, where it would reach 0 and 1."""
        return (_LAST << self._bits) - (not self.is_tanh)

    @property
    def _centre(self) -> int:
        return 0 if self.is_tanh else 1 << 14

    def _values(self, x: Array) -> Array:
        wide = Words(x).times(self.multiplier, self.shift).array
        heights = np.interp(np.abs(wide).clip(0, self._reach) / 2**self._bits, range(_LAST + 1), _heights())
        return np.asarray(self._centre + np.sign(wide) * np.floor(heights / (1 if self.is_tanh else 2) + 0.5))
