"""Multiplies integers by a real number as TFLite does, with RESCALE.

TFLite rounds a product to 31 bits with halves up, and then shifts with halves away from zero. That is
RESCALE's DOUBLE_ROUND for every value: both add 2**30 to a product that is not negative, and take it from one
that is. For 64-bit sums TFLite rounds its multiplier to 16 bits and rounds once, as RESCALE does for int48.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosa_deploy.errors import UsageError
from tosa_deploy.graph import Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.importers.lowerings.fixed_point import divide_by_power
from tosa_deploy.importers.lowerings.words import Words
from tosa_deploy.spec.elements import Element


class Scale(NamedTuple):
    """multiplier * 2**(exponent - 31)"""

    multiplier: int
    exponent: int

    @classmethod
    def of(cls, real: float | np.float32) -> "Scale":
        """What is too small to change any int32 becomes 0, with a shift that allows every int32."""
        if not 0 <= real < math.inf:
            raise UsageError(f"its scales give a multiplier of {real:g}")
        fraction, exponent = math.frexp(real)
        multiplier = math.floor(fraction * 2**31 + 0.5)
        if multiplier == 2**31:
            multiplier, exponent = 2**30, exponent + 1
        return cls(multiplier, exponent) if multiplier and exponent >= -31 else cls(0, -31)

    @property
    def short_multiplier(self) -> int:
        """With 15 bits of fraction."""
        return min(self.multiplier + (1 << 15) >> 16, 0x7FFF)

    def apply(self, x: Words) -> Words:
        product = (x << max(self.exponent, 0)).times(self.multiplier)
        return divide_by_power(product, max(-self.exponent, 0))


ONE = Scale.of(1)


def rescale(
    builder: Builder,
    x: Tensor,
    scale: Scale | Sequence[Scale],
    result: Element,
    input_zero_point: int = 0,
    output_zero_point: int = 0,
    *,
    round_twice: bool = True,
) -> Tensor:
    """(x - input_zero_point) * scale + output_zero_point, saturated. A list has a scale for each channel."""
    # TOSA has zero points only for int8.
    if input_zero_point and x.element is not Element.INT8:
        x, input_zero_point = widen(builder, x, input_zero_point).tensor, 0
    if output_zero_point and result is not Element.INT8:
        scaled = rescale(builder, x, scale, Element.INT32, input_zero_point, 0, round_twice=round_twice)
        return narrow(Words(scaled, builder), result, output_zero_point)
    scales = [scale] if isinstance(scale, Scale) else scale
    is_long = x.element is not Element.INT48
    shifts = [(31 if is_long else 15) - one.exponent for one in scales]
    if min(shifts) < 2:
        raise UsageError(f"its scales give a multiplier of about 2**{max(one.exponent for one in scales)}")
    return builder.op(
        "RESCALE",
        x,
        [one.multiplier if is_long else one.short_multiplier for one in scales],
        shifts,
        input_zero_point,
        output_zero_point,
        result=result,
        scale32=is_long,
        rounding_mode="DOUBLE_ROUND" if round_twice and is_long and max(shifts) > 31 else "SINGLE_ROUND",
    )


def widen(builder: Builder, x: Tensor, zero_point: int = 0, left: int = 0) -> Words:
    """(x - zero_point) << left, in int32."""
    if x.element is Element.INT8 or (x.element is not Element.INT32 and not (zero_point or left)):
        return Words(rescale(builder, x, Scale.of(1 << left), Element.INT32, zero_point), builder)
    wide = x if x.element is Element.INT32 else builder.op("CAST", x, result=Element.INT32)
    return Words(wide, builder) - zero_point << left


def narrow(x: Words, result: Element, zero_point: int = 0) -> Tensor:
    """x + zero_point, saturated. x must lie within 2**29 of zero."""
    builder = x.builder
    assert builder
    if result is not Element.INT8:
        x, zero_point = x + zero_point, 0
    return x.tensor if result is Element.INT32 else rescale(builder, x.tensor, ONE, result, 0, zero_point)


def clamp(builder: Builder, x: Tensor, low: int, high: int) -> Tensor:
    """Adds nothing for a bound that the type already has."""
    least, most = x.element.limits()
    if x.element is Element.INT32:
        words = Words(x, builder).at_least(low) if low > least else Words(x, builder)
        return (words.at_most(high) if high < most else words).tensor
    if low <= least and high >= most:
        return x
    return builder.op("CLAMP", x, min_val=max(low, least), max_val=min(high, most))
