"""Between floats and quantized integers, and from one quantization to another."""

from typing import Literal

import numpy as np

from tosa_deploy.errors import UsageError
from tosa_deploy.graph import Quantization, Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.importers.lowerings.scaling import ONE, Scale, clamp, rescale
from tosa_deploy.spec.elements import Array, Element

Ties = Literal["away", "even"]
"""TFLite rounds halves away from zero, and ONNX to the even neighbour."""

_SCALES = 2.0**-100, 2.0**100
"""Within these, every threshold and the scale's reciprocal are normal floats."""
_THRESHOLD_ULPS = 3


def round_away(values: Array | np.float32) -> Array:
    """As C's `round`. The result is float64."""
    return np.asarray(np.trunc(np.asarray(values, np.float64) + np.copysign(0.5, values)))


def quantize(builder: Builder, x: Tensor, to: Quantization, result: Element, ties: Ties = "away") -> Tensor:
    """round(x / scale) + zero_point in int8 or int16, saturated, for every float. NaN gives the least value.

    TOSA cannot divide floats, and a product with the reciprocal can fall on the wrong side of a half. So the
    product only picks two neighbouring results, and a table has the least input that gives the upper one.
    The compiler replaces all this, and the table, with one kernel.
    """
    least, most = result.limits()
    steps = builder.op("MUL", x, _reciprocal(to))
    steps = builder.op("ADD", steps, to.zero_point - least - 0.5)
    steps = builder.op("CLAMP", steps, min_val=0, max_val=most - least - 1, nan_mode="IGNORE")
    lower = builder.op("CAST", steps, result=Element.INT32)
    table = _thresholds(np.arange(least + 1, most + 1) - to.zero_point, np.float32(to.scale), ties)
    found = builder.op("GATHER", table.reshape(1, -1, 1), builder.op("RESHAPE", lower, [1, x.size]))
    is_upper = builder.op("GREATER_EQUAL", x, builder.op("RESHAPE", found, x.shape))
    counted = builder.op("ADD", lower, builder.op("CAST", is_upper, result=Element.INT32))
    return builder.op("CAST", builder.op("ADD", counted, least), result=result)


def _thresholds(steps: Array, scale: np.float32, ties: Ties) -> Array:
    """The least float that rounds to each number of steps."""
    nearest = ((steps - 0.5) * float(scale)).astype(np.float32)
    moves = np.arange(-_THRESHOLD_ULPS, _THRESHOLD_ULPS + 1, dtype=np.int32)[:, None]
    candidates = (nearest.view(np.int32) + moves).view(np.float32)
    reached = (round_away if ties == "away" else np.rint)(candidates / scale) >= steps
    return np.asarray(np.where(reached, candidates, np.inf).min(axis=0), np.float32)


def quantize_roughly(
    builder: Builder, x: Tensor, to: Quantization, result: Element, *, takes_nan: bool = True
) -> Tensor:
    """With no table. An input on or next to a half can give a result that is off by 1.

    If NaN need have no result, it is one kernel that every release has.
    """
    least, most = (end - to.zero_point for end in result.limits())
    steps = builder.op("MUL", x, _reciprocal(to))
    steps = builder.op(
        "CLAMP", steps, min_val=least, max_val=most, nan_mode="IGNORE" if takes_nan else "PROPAGATE"
    )
    whole = builder.op("ADD", builder.op("CAST", steps, result=Element.INT32), to.zero_point)
    return builder.op("CAST", whole, result=result)


def _reciprocal(to: Quantization) -> float:
    if not _SCALES[0] <= to.scale <= _SCALES[1]:
        raise UsageError(f"its scale of {to.scale:g} is not between 2**-100 and 2**100")
    return float(np.float32(1) / np.float32(to.scale))


def dequantize(builder: Builder, x: Tensor, source: Quantization) -> Tensor:
    real = builder.op("CAST", x, result=Element.FP32)
    if source.zero_point:
        real = builder.op("SUB", real, source.zero_point)
    return builder.op("MUL", real, source.scale)


def requantize(
    builder: Builder, x: Tensor, source: Quantization, to: Quantization, result: Element
) -> Tensor:
    scale = Scale.of(source.scale / to.scale)
    if (scale, source.zero_point, x.element) == (ONE, to.zero_point, result):
        return x
    if x.element is Element.INT32 and scale.exponent >= 0:
        # RESCALE is defined only for values that fit its shift. Those beyond saturate anyway.
        reach = 1 << max(29 - scale.exponent, 0)
        x = clamp(builder, x, source.zero_point - reach, source.zero_point + reach)
    return rescale(builder, x, scale, result, source.zero_point, to.zero_point)


def from_unsigned(builder: Builder, x: Tensor) -> Tensor:
    """uint8 as int8, which is 128 less, or uint16 as int16, which is 32768 less. So is its zero point."""
    offset = x.element.limits()[0]
    return builder.op(
        "RESCALE", x, 1 << 30, 30, offset, 0, result=x.element, scale32=True, input_unsigned=True
    )


def to_unsigned(builder: Builder, x: Tensor) -> Tensor:
    offset = x.element.limits()[0]
    y = builder.op("RESCALE", x, 1 << 30, 30, 0, offset, result=x.element, scale32=True, output_unsigned=True)
    y.unsigned = True
    return y
