"""Integer element-wise operators on values that the compiler knows, for folding and for building tables.

Where a REQUIRE of the specification fails any result is allowed, so none is checked.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tosa_deploy.graph import Operator
from tosa_deploy.spec.elements import Array, Element

_INTEGERS = (Element.BOOL, Element.INT8, Element.INT16, Element.INT32)


def can_evaluate(operator: Operator) -> bool:
    tensors = (*operator.inputs, *operator.outputs)
    return (
        operator.name in _RULES
        and all(tensor.element in _INTEGERS for tensor in tensors)
        and operator.attrs.get("rounding_mode") != "INEXACT_ROUND"
    )


def evaluate(operator: Operator, arrays: Sequence[Array]) -> Array | None:
    """The result for these operands, which need only broadcast. None for an operator of another kind."""
    if not can_evaluate(operator):
        return None
    # A copy, since a constant may be a broadcast view; and no scalars, whose overflow would warn.
    result = _RULES[operator.name](operator, *(np.array(array, np.int64, ndmin=1) for array in arrays))
    values = result.astype(operator.outputs[0].element.dtype)
    return values.reshape(()) if np.ndim(arrays[0]) == 0 and values.size == 1 else values


def apply_scale(values: Array, multiplier: Array | int, shift: Array | int, double_round: bool) -> Array:
    rounding = np.int64(1) << (np.asarray(shift, np.int64) - 1)
    if double_round:
        rounding = rounding + np.where(np.greater(shift, 31), np.where(values < 0, -(1 << 30), 1 << 30), 0)
    return np.asarray((values * multiplier + rounding) >> shift)


def _mask(element: Element) -> int:
    return (1 << element.bits) - 1


def _saturate(values: Array, element: Element, unsigned: bool = False) -> Array:
    low = 0 if unsigned else -(1 << (element.bits - 1))
    return np.clip(values, low, low + _mask(element))


def _rescale(
    operator: Operator, x: Array, multiplier: Array, shift: Array, x_zero: Array, y_zero: Array
) -> Array:
    attrs, source, target = operator.attrs, operator.inputs[0].element, operator.outputs[0].element
    if attrs["input_unsigned"]:
        x, x_zero = x & _mask(source), x_zero & _mask(source)
    if attrs["output_unsigned"]:
        y_zero = y_zero & _mask(target)
    scaled = apply_scale(
        x - x_zero, multiplier, np.clip(shift, 2, 62), attrs["rounding_mode"] == "DOUBLE_ROUND"
    )
    return _saturate(scaled + y_zero, target, attrs["output_unsigned"])


def _multiply(_: Operator, a: Array, b: Array, shift: Array) -> Array:
    """It rounds after shifting, since adding half of 2^63 first would overflow."""
    product, shift = a * b, shift & 63
    return np.where(shift, ((product >> np.maximum(shift - 1, 0)) + 1) >> 1, product)


def _table(operator: Operator, x: Array, table: Array) -> Array:
    if operator.inputs[0].element is Element.INT8:
        return np.asarray(table[x + 128])
    index = (x >> 7) + 256
    return np.asarray(table[index] * 128 + (table[index + 1] - table[index]) * (x & 127))


def _shift_right(operator: Operator, x: Array, shift: Array) -> Array:
    shift = shift & 31
    return np.asarray((x + (1 << shift >> 1 if operator.attrs["round"] else 0)) >> shift)


def _divide(_: Operator, a: Array, b: Array) -> Array:
    return np.asarray(np.abs(a) // np.maximum(np.abs(b), 1) * np.sign(a) * np.sign(b))


_RULES: dict[str, Callable[..., Array]] = {
    "ABS": lambda _, x: np.abs(x),
    "ADD": lambda _, a, b: a + b,
    "ARITHMETIC_RIGHT_SHIFT": _shift_right,
    "BITWISE_AND": lambda _, a, b: a & b,
    "BITWISE_NOT": lambda _, x: ~x,
    "BITWISE_OR": lambda _, a, b: a | b,
    "BITWISE_XOR": lambda _, a, b: a ^ b,
    "CAST": lambda _, x: x,
    "CLAMP": lambda op, x: np.clip(x, int(op.attrs["min_val"]), int(op.attrs["max_val"])),
    "CLZ": lambda _, x: 32 - np.frexp(x & 0xFFFFFFFF)[1],
    "EQUAL": lambda _, a, b: a == b,
    "GREATER": lambda _, a, b: a > b,
    "GREATER_EQUAL": lambda _, a, b: a >= b,
    "INTDIV": _divide,
    "LOGICAL_AND": lambda _, a, b: a & b,
    "LOGICAL_LEFT_SHIFT": lambda _, x, shift: x << (shift & 31),
    "LOGICAL_NOT": lambda _, x: x ^ 1,
    "LOGICAL_OR": lambda _, a, b: a | b,
    "LOGICAL_RIGHT_SHIFT": lambda op, x, shift: (x & _mask(op.inputs[0].element)) >> (shift & 31),
    "LOGICAL_XOR": lambda _, a, b: a ^ b,
    "MAXIMUM": lambda _, a, b: np.maximum(a, b),
    "MINIMUM": lambda _, a, b: np.minimum(a, b),
    "MUL": _multiply,
    "NEGATE": lambda op, x, x_zero, y_zero: _saturate(x_zero - x + y_zero, op.outputs[0].element),
    "RESCALE": _rescale,
    "SELECT": lambda _, condition, a, b: np.where(condition, a, b),
    "SUB": lambda _, a, b: a - b,
    "TABLE": _table,
}
