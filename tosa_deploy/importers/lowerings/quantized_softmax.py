"""TFLite's integer softmax and log-softmax, along the last axis."""

from collections.abc import Callable

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.importers.lowerings import fixed_point
from tosa_deploy.importers.lowerings.quantization import round_away
from tosa_deploy.importers.lowerings.scaling import Scale, narrow, rescale, widen
from tosa_deploy.importers.lowerings.tables import EVERY_INT8, interpolate, look_up_words
from tosa_deploy.importers.lowerings.words import Words
from tosa_deploy.spec.elements import Array, Element

_DISTANCE_BITS, _SUM_BITS = 5, 12
"""The integer bits of a distance below the row's maximum, and of the sum of the exponentials."""
_LONG_ROW = 512
"""From this length, the last shift can exceed the 31 bits that TOSA allows."""
_EARLY_SHIFT = 4
_TIE_BITS = 22
"""The last shift is longer than this."""


def _reduce(name: str, x: Words) -> Words:
    assert x.builder
    return Words(x.builder.op(name, x.tensor, axis=len(x.tensor.shape) - 1), x.builder)


def _distances(builder: Builder, x: Tensor) -> Words:
    wide = widen(builder, x)
    return wide - _reduce("REDUCE_MAX", wide)


def _distance_scale(step: float) -> tuple[Scale, int]:
    """What makes a distance Q5, and the greatest distance that fits."""
    scale = Scale.of(min(step * 2 ** (31 - _DISTANCE_BITS), fixed_point.LARGEST))
    return scale, (2**_DISTANCE_BITS - 1 << 31 - _DISTANCE_BITS) >> max(scale.exponent, 0)


def _exponential_table(step: float) -> Array:
    """For each distance from -255 to 0."""
    (scale, reach), distances = _distance_scale(step), EVERY_INT8 - 127
    values = fixed_point.exponential(scale.apply(Words(distances.clip(-reach))), _DISTANCE_BITS)
    return np.where(distances >= -reach, values.array, 0)


def _exponentials(builder: Builder, distances: Words, table: Array) -> Words:
    return look_up_words(builder, narrow(distances, Element.INT8, 127), table)


def softmax(builder: Builder, x: Tensor, step: float, result: Element = Element.INT8) -> Tensor:
    """`step` is the input's scale times beta.

    From int8, the result's whole range stands for 0 to 1. From int16, its positive half does.
    """
    if x.element is Element.INT16:
        return _softmax_int16(builder, x, step)
    table = _exponential_table(step)
    exponentials = _exponentials(builder, _distances(builder, x), table)
    sums = _reduce("REDUCE_SUM", exponentials.rounded(_SUM_BITS))
    zeros = sums.leading_zeros()
    inverse = fixed_point.reciprocal(sums << zeros - 1)
    # TFLite saturates an inverse of exactly 1, which takes 1 from a share. Only a share on a tie shows that.
    if result is Element.INT8 and (table[table > 1 << 30] % (1 << _TIE_BITS)).all():
        shares = exponentials.times(inverse, 30)
    else:
        shares = exponentials.times(fixed_point.multiply_by_power(inverse, 1))
    shift = 31 + _SUM_BITS - result.bits
    if x.shape[-1] >= _LONG_ROW:
        shares, shift = shares >> _EARLY_SHIFT, shift - _EARLY_SHIFT
    return narrow(shares.rounded(shift - zeros), result, result.limits()[0])


def log_softmax(builder: Builder, x: Tensor, step: float) -> Tensor:
    """In int8, with a scale of 1/16 and a zero point of 127."""
    (scale, reach), distances = _distance_scale(step), _distances(builder, x)
    exponentials = _exponentials(builder, distances, _exponential_table(step))
    sums = _reduce("REDUCE_SUM", exponentials.rounded(_SUM_BITS))
    logarithms = fixed_point.logarithm(sums, _SUM_BITS, _DISTANCE_BITS)
    undo = Scale.of(2 ** (31 - scale.exponent) / scale.multiplier)
    too_far = undo.apply(logarithms + fixed_point.SMALLEST).at_least(-reach - 1)
    is_near = distances > too_far
    gaps = scale.apply(is_near.choose(distances, 0)) - logarithms
    steps = fixed_point.divide_by_power(gaps, 31 - _DISTANCE_BITS - 4)
    return narrow(is_near.choose(steps, -255), Element.INT8, 127)


def _softmax_int16(builder: Builder, x: Tensor, step: float) -> Tensor:
    scale = Scale.of(step / (10 / 65535))
    distances = _distances(builder, x)
    if scale.exponent > 1:  # further distances all give the table's first value, and must not overflow
        distances = distances.at_least(-1 << max(18 - scale.exponent, 0))
    positions = rescale(builder, distances.tensor, scale, Element.INT16, 0, 32767)
    exponentials = interpolate(builder, positions, _fitted_table(np.exp, 10, 32767)).rounded(7)
    sums = _reduce("REDUCE_SUM", exponentials)
    zeros = sums.leading_zeros()
    positions = narrow((sums << zeros - 1).rounded(14), Element.INT16, -3 << 15)
    inverse = interpolate(builder, positions, _fitted_table(lambda y: 1 / (1 + y), 1, -32768)).rounded(7)
    return narrow((exponentials * inverse).rounded(31 - zeros), Element.INT16)


def _fitted_table(function: Callable[[Array], Array], span: float, zero_point: int) -> Array:
    """TFLite moves each knot by half the error in the middle of its line. All of this is in float32."""

    def at(points: Array) -> Array:
        return np.asarray(function(points.astype(np.float64) if function is np.exp else points), np.float32)

    unit, out_unit = np.float32(span) / np.float32(65535), np.float32(2) / np.float32(65535)
    first, last = (unit * np.float32(end - zero_point) for end in Element.INT16.limits())
    gain = np.float32(65536) / (out_unit * np.float32(32767) - out_unit * np.float32(-32768))
    stride = (last - first) / np.float32(512)
    points = first + np.arange(513, dtype=np.float32) * stride
    exact = at(points) * gain
    knots = round_away(exact[:-1]).astype(np.float32)
    errors = round_away((exact[1:] + knots) / 2) - round_away(at(points[:-1] + stride / 2) * gain)
    return np.append(knots - round_away(errors / 2), round_away(at(np.array([last])) * gain))
