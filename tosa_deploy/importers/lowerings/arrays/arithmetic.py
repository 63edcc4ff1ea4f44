"""Element-wise arithmetic that TOSA spells with several operators."""

from math import inf, pi

import numpy as np

from tosa_deploy.importers.lowerings.arrays.dtypes import (
    BOOL,
    FLOAT,
    INT32,
    DType,
    checked_shape,
    element_of,
    is_float,
)
from tosa_deploy.importers.lowerings.arrays.value import Operand, Value, aligned, binary, narrowed, widened
from tosa_deploy.spec.elements import Element

_LARGEST_MULTIPLIED_POWER = 16
_WHOLE_FLOATS = float(1 << 23)
"""From here on, every float32 is a whole number."""


def cast(x: Value, dtype: DType) -> Value:
    """As C converts: floats are truncated, and integers wrap."""
    emitter = x.emitter
    if dtype == x.dtype:
        return x
    if x.data is not None:
        return x.constant(x.data.astype(dtype), dtype)
    element = element_of(dtype)
    if dtype == BOOL:
        return ~equal(x, 0)
    if x.is_float and not is_float(dtype):
        x = truncate(x).apply("CAST", result=Element.INT32)
        if dtype == np.int64:
            # If the CAST saturated, one of these steps overflows, and the simulator reports that.
            return Value.of(emitter, x.held, dtype, x.order) - 1 + 2 - 1
    tensor = widened(emitter, x.tensor(x.order), x.dtype)
    if element is not Element.FP32:
        return Value.of(emitter, narrowed(emitter, tensor, dtype), dtype, x.order)
    if tensor.element is not Element.FP32:
        tensor = emitter.emit("CAST", tensor, result=element)
    if dtype.itemsize == 2:
        tensor = emitter.emit("CAST", emitter.emit("CAST", tensor, result=dtype), result=element)
    return Value.of(emitter, tensor, dtype, x.order)


def equal(x: Value, y: Operand) -> Value:
    return binary("EQUAL", x, y)


def maximum(x: Value, y: Operand) -> Value:
    return binary("MAXIMUM", *_saturated(x, x.constant(y), low=-(1 << 31)))


def minimum(x: Value, y: Operand) -> Value:
    return binary("MINIMUM", *_saturated(x, x.constant(y), high=(1 << 31) - 1))


def _saturated(x: Value, y: Value, low: int = -(1 << 63), high: int = (1 << 63) - 1) -> tuple[Value, Value]:
    """Exporters write int64's limits for no bound at all."""
    if x.dtype != np.int64 or (x.data is None) == (y.data is None):
        return x, y
    varying, bound = (x, y) if x.data is None else (y, x)
    return varying, bound.like(bound.array.clip(low, high))


def where(condition: Value, chosen: Operand, other: Operand) -> Value:
    model = next((one for one in (chosen, other) if isinstance(one, Value)), None)
    first, second = ((model or condition.constant(0, FLOAT)).constant(one) for one in (chosen, other))
    shape = np.broadcast_shapes(condition.shape, first.shape, second.shape)
    if 0 in shape:
        return first.full(shape)
    if condition.data is not None:
        if first.data is not None and second.data is not None:
            checked_shape(shape)
            return first.like(np.where(condition.data, first.data, second.data))
        for value, is_taken in ((first, condition.data.all()), (second, not condition.data.any())):
            if is_taken and value.shape == shape:
                return value
    tensors, order = aligned(condition, first, second)
    return first.like(first.emitter.emit("SELECT", *tensors), order)


def clamp(x: Value, low: float = -inf, high: float = inf) -> Value:
    """Where the bounds cross, the upper one wins."""
    if x.is_float:
        return x.apply("CLAMP", min_val=float(min(low, high)), max_val=float(high))
    limits = np.iinfo(x.dtype)
    low, high = int(max(min(low, high), limits.min)), int(min(high, limits.max))
    if (low, high) == (limits.min, limits.max):
        return x
    if x.dtype.itemsize > 2:
        return minimum(maximum(x, low), high)
    offset = limits.min + (1 << limits.bits - 1)
    return x.apply("CLAMP", min_val=low - offset, max_val=high - offset)


def absolute(x: Value) -> Value:
    return x.apply("ABS") if x.is_float else x if x.dtype.kind == "u" else maximum(x, -x)


def sign(x: Value) -> Value:
    positive = where(x > 0, x.constant(1), x)
    return positive if x.dtype.kind == "u" else where(x < 0, -1, positive)


def truncate(x: Value) -> Value:
    return where(x < 0, x.apply("CEIL"), x.apply("FLOOR"))


def round_to_even(x: Value) -> Value:
    # NaN has no integer, so it must not reach the CAST.
    is_small = absolute(x) < _WHOLE_FLOATS
    whole = where(is_small, x, 0).apply("CAST", result=Element.INT32).apply("CAST", result=Element.FP32)
    return where(is_small, whole, x)


def reciprocal(x: Value) -> Value:
    if x.data is None:
        tensor = x.tensor(x.order)
        if inverse := x.emitter.producer(x.emitter.unreshaped(tensor), "RECIPROCAL"):
            return x.like(x.emitter.reshape(inverse.inputs[0], tensor.shape), x.order)
    return x.apply("RECIPROCAL")


def sqrt(x: Value) -> Value:
    return x.like(np.sqrt(x.data)) if x.data is not None else x.apply("RSQRT").apply("RECIPROCAL")


def divide(x: Value, divisor: Operand) -> Value:
    """Integers are truncated. TOSA has no float division, so a quotient may be off by its last bit."""
    y = x.constant(divisor)
    if x.data is None or y.data is None:
        return x * reciprocal(y) if x.is_float else binary("INTDIV", x, y)
    checked_shape(np.broadcast_shapes(x.shape, y.shape))
    return x.like(np.asarray(x.data / y.data if x.is_float else (x.data - np.fmod(x.data, y.data)) // y.data))


def divide_exactly(x: Value, divisor: Operand) -> Value:
    """The nearest float to the quotient, for a result that is then rounded to a whole number."""
    y = x.constant(divisor)
    rough = divide(x, y)
    if rough.data is not None or not x.is_float:
        return rough
    # Halves of 12 bits have exact products, and so give the exact remainder.
    (a, b), (c, d) = _halves(rough), _halves(y)
    correction = divide(x - a * c - a * d - b * c - b * d, y)
    return where(absolute(correction) < inf, rough + correction, rough)


def divide_near_halves(x: Value, y: Value, reach: int) -> Value:
    """With less work, a quotient that rounds to the right whole number if that lies within `reach`."""
    if reach > 1 << 10 or (x.data is not None and y.data is not None):
        return divide_exactly(x, y)
    half, (high, low) = clamp(divide(x, y), -reach, reach).apply("FLOOR") + 0.5, _halves(y)
    return half + divide(x - half * high - half * low, y)


def _halves(x: Value) -> tuple[Value, Value]:
    """Veltkamp's split, on a smaller copy so that it cannot overflow."""
    small = x * 2**-13
    spread = small * 4097
    high = (spread - (spread - small)) * 2**13
    return high, x - high


def remainder(x: Value, y: Value) -> Value:
    """With the sign of `x`, as C's `fmod` and `%` have it."""
    if not x.is_float:
        return x - divide(x, y) * y
    size, step = absolute(x), absolute(y)
    rest = size - divide(size, step).apply("FLOOR") * step
    # The quotient's last bit can put its floor off by one.
    rest = where(rest < 0, rest + step, where(rest >= step, rest - step, rest))
    return where(size < step, x, where(x < 0, -rest, rest))


def modulo(x: Value, y: Value) -> Value:
    """With the sign of `y`, as Python has it."""
    rest = remainder(x, y)
    return where(~equal(rest, 0) & ((rest < 0) ^ (y < 0)), rest + y, rest)


def power(x: Value, y: Value) -> Value:
    if x.data is not None and y.data is not None:
        checked_shape(np.broadcast_shapes(x.shape, y.shape))
        return x.like(np.asarray(np.power(x.data.astype(np.float64), y.data)))
    if y.data is not None and y.size == 1 and (simple := _simple_power(x, float(y.data.item()))):
        return simple.with_rank(y.rank)
    if not x.is_float:
        return _whole_power(x, y) if not y.is_float else cast(_near_whole(power(cast(x, FLOAT), y)), x.dtype)
    # POW is defined only for finite operands, and a base above zero.
    y, size = cast(y, x.dtype), absolute(x)
    is_plain = (size > 0) & (size < inf) & (absolute(y) < inf)
    extreme = where(equal(y, 0) | equal(size, 1), 1, (y * size.apply("LOG")).apply("EXP"))
    result = where(is_plain, binary("POW", where(is_plain, size, 1), where(is_plain, y, 1)), extreme)
    is_odd = ~equal((y * 0.5).apply("FLOOR") * 2, y)
    of_negative = where(equal(y.apply("FLOOR"), y), where(is_odd, -result, result), np.nan)
    return where(x < 0, of_negative, result)


def _simple_power(x: Value, exponent: float) -> Value | None:
    if x.is_float and abs(exponent) == 0.5:
        return sqrt(x) if exponent > 0 else x.apply("RSQRT")
    if not exponent.is_integer() or not 0 < abs(exponent) <= _LARGEST_MULTIPLIED_POWER:
        return None
    if exponent < 0 and not x.is_float:
        return None
    result = x
    for bit in f"{int(abs(exponent)):b}"[1:]:
        result = result * result * x if bit == "1" else result * result
    return result if exponent > 0 else reciprocal(result)


def _near_whole(x: Value) -> Value:
    """A power that should be whole must not be truncated for an error in its last bits."""
    whole = round_to_even(x)
    return where(absolute(x - whole) <= absolute(x) * 2e-7, whole, x)


def _whole_power(x: Value, y: Value) -> Value:
    """By squaring. From 32 on, the low bit decides the powers of 0, 1 and -1, and all others overflow."""
    y = cast(y, INT32)
    is_odd = y & y.constant(1)
    steps = where(y < 0, is_odd, where(y > 31, is_odd + 32, y))
    result, square = x.constant(1), x
    for bit in range(6):
        result = result * where((steps & y.constant(1 << bit)) > 0, square, 1)
        square = where(steps >= 2 << bit, square, 1) * square
    return where((y < 0) & (absolute(x) > 1), 0, result)


def log1p(x: Value) -> Value:
    """Accurate where 1 + x rounds."""
    return where(absolute(x) < 0.01, x * (1 - x * (0.5 - x * (1 / 3))), (x + 1).apply("LOG"))


def expm1(x: Value) -> Value:
    return where(absolute(x) < 0.01, x * (1 + x * (0.5 + x * (1 / 6))), x.apply("EXP") - 1)


def atan(x: Value) -> Value:
    """Halving the angle twice brings it under pi / 16, where five terms of the series are exact."""
    is_steep = absolute(x) > 1
    t = where(is_steep, reciprocal(x), x)
    for _ in range(2):
        t = divide(t, sqrt(t * t + 1) + 1)
    square = t * t
    angle = t * (4 - square * (4 / 3 - square * (4 / 5 - square * (4 / 7 - square * (4 / 9)))))
    return where(is_steep, sign(x) * (pi / 2) - angle, angle)
