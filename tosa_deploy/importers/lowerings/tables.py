"""Functions of one int8 or int16 value, as look-ups."""

from collections.abc import Callable

import numpy as np

from tosa_deploy.graph import Quantization, Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.importers.lowerings.quantization import round_away
from tosa_deploy.importers.lowerings.scaling import Scale, rescale, widen
from tosa_deploy.importers.lowerings.words import Words
from tosa_deploy.spec.elements import Array, Element

EVERY_INT8 = np.arange(-128, 128)
EVERY_INT16 = np.arange(-32768, 32768)
KNOTS = np.arange(-32768, 32769, 128)
"""The inputs at which an int16 table has its 513 values. TABLE draws straight lines between them."""


def look_up(builder: Builder, x: Tensor, values: Array) -> Tensor:
    """`values` has the result for each of EVERY_INT8, and is saturated to int8."""
    return builder.op("TABLE", x, np.clip(values, -128, 127).astype(np.int8))


def look_up_words(builder: Builder, x: Tensor, values: Array) -> Words:
    """The same with results in int32, a byte at a time."""
    parts = [
        widen(builder, look_up(builder, x, (values >> bits & 255) - 128), -128) << bits
        for bits in range(0, 32, 8)
    ]
    return parts[0] + parts[1] + parts[2] + parts[3]


def interpolate(builder: Builder, x: Tensor, knots: Array) -> Words:
    """`knots` has the result for each of KNOTS, saturated to int16. The result is 128 times as large."""
    return Words(builder.op("TABLE", x, np.clip(knots, -32768, 32767).astype(np.int16)), builder)


def tabulate(
    builder: Builder, x: Tensor, function: Callable[[Array], Array], source: Quantization, to: Quantization
) -> Tensor:
    """A function of float32 values, on int8 or, with interpolation, on int16."""
    inputs = EVERY_INT8 if x.element is Element.INT8 else KNOTS
    with np.errstate(all="ignore"):
        real = function(np.float32(source.scale) * (inputs - source.zero_point).astype(np.float32))
        steps = round_away(real.astype(np.float32) * (np.float32(1) / np.float32(to.scale)))
    values = np.clip(np.nan_to_num(steps) + to.zero_point, *x.element.limits())
    if x.element is Element.INT8:
        return look_up(builder, x, values)
    return rescale(
        builder, interpolate(builder, x, values).tensor, Scale.of(1 / 128), x.element, round_twice=False
    )
