"""Element-wise arithmetic, comparisons and casts."""

from collections.abc import Callable
from functools import reduce
from math import inf

import numpy as np

from tosa_deploy.importers.lowerings.arrays import activations, arithmetic
from tosa_deploy.importers.lowerings.arrays.arithmetic import (
    absolute,
    atan,
    divide,
    equal,
    expm1,
    log1p,
    sign,
    sqrt,
    where,
)
from tosa_deploy.importers.lowerings.arrays.dtypes import BOOL, INT32, DType, Unsupported, element_of
from tosa_deploy.importers.lowerings.arrays.value import Value, binary
from tosa_deploy.importers.onnx import integer_forms
from tosa_deploy.importers.onnx.model import dtype_of
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.table import operator


def _asinh(x: Value) -> Value:
    size = absolute(x)
    near = log1p(size + divide(x * x, sqrt(x * x + 1) + 1))
    return sign(x) * where(size > 1e9, size.apply("LOG") + float(np.log(2)), near)


def _equal(x: Value, y: Value) -> Value:
    return ~(x ^ y) if x.dtype == BOOL else equal(x, y)


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "Abs": absolute,
    "Acos": lambda x: 2 * atan(sqrt(divide(1 - x, 1 + x))),
    "Acosh": lambda x: log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)),
    "Asin": lambda x: atan(x * ((1 - x) * (1 + x)).apply("RSQRT")),
    "Asinh": _asinh,
    "Atan": atan,
    "Atanh": lambda x: (log1p(x) - log1p(-x)) * 0.5,
    "Cos": lambda x: x.apply("COS"),
    "Cosh": lambda x: (x.apply("EXP") + (-x).apply("EXP")) * 0.5,
    "Erf": lambda x: x.apply("ERF"),
    "Exp": lambda x: x.apply("EXP"),
    "Log": lambda x: x.apply("LOG"),
    "Neg": Value.__neg__,
    "Pow": arithmetic.power,
    "Reciprocal": arithmetic.reciprocal,
    "Sigmoid": activations.sigmoid,
    "Sign": sign,
    "Sin": lambda x: x.apply("SIN"),
    "Sinh": lambda x: (expm1(x) - expm1(-x)) * 0.5,
    "Sqrt": sqrt,
    "Tan": lambda x: divide(x.apply("SIN"), x.apply("COS")),
    "Tanh": activations.tanh,
}
_LOGIC: dict[str, Callable[..., Value]] = {
    "Equal": _equal,
    "Greater": Value.__gt__,
    "GreaterOrEqual": Value.__ge__,
    "Less": Value.__lt__,
    "LessOrEqual": Value.__le__,
    "IsNaN": lambda x: ~equal(x, x),
    **dict.fromkeys(("And", "BitwiseAnd"), Value.__and__),
    **dict.fromkeys(("Or", "BitwiseOr"), Value.__or__),
    **dict.fromkeys(("Xor", "BitwiseXor"), Value.__xor__),
    **dict.fromkeys(("Not", "BitwiseNot"), Value.__invert__),
}


@operator(*_FUNCTIONS, pointwise=True)
def function(node: Node, *operands: Value) -> Value:
    return _FUNCTIONS[node.name](*operands)


@operator(*_LOGIC)
def logic(node: Node, *operands: Value) -> Value:
    return _LOGIC[node.name](*operands)


@operator("Add", pointwise=True, integer=True)
def add(node: Node, x: Value, y: Value) -> Value:
    folded = node.scales.folded(x, shift=y) or node.scales.folded(y, shift=x)
    return folded or integer_forms.binary(node.scales, x + y, "ADD", x, y)


@operator("Sub", pointwise=True, integer=True)
def subtract(node: Node, x: Value, y: Value) -> Value:
    folded = node.scales.folded(x, shift=-y) if y.data is not None and y.is_float else None
    return folded or integer_forms.binary(node.scales, x - y, "SUB", x, y)


@operator("Mul", pointwise=True, integer=True)
def multiply(node: Node, x: Value, y: Value) -> Value:
    folded = node.scales.folded(x, factor=y) or node.scales.folded(y, factor=x)
    return folded or integer_forms.binary(node.scales, x * y, "MUL", x, y)


@operator("Div", pointwise=True)
def quotient(node: Node, x: Value, y: Value) -> Value:
    folded = (
        node.scales.folded(x, factor=arithmetic.reciprocal(y)) if y.data is not None and y.is_float else None
    )
    result = folded or (arithmetic.divide_exactly if x.size == y.size == 1 else divide)(x, y)
    node.scales.quotients[result] = x, y
    return result


def _to_be_rounded(node: Node, x: Value) -> Value:
    """A quotient is done again exactly before it is rounded: 49 times the reciprocal of 49 is below 1."""
    operands = node.scales.quotients.get(x)
    return arithmetic.divide_exactly(*operands) if operands else x


@operator("Ceil", "Floor", "Round", pointwise=True)
def whole(node: Node, x: Value) -> Value:
    x = _to_be_rounded(node, x)
    return arithmetic.round_to_even(x) if node.name == "Round" else x.apply(node.name.upper())


@operator("Mod")
def modulo(node: Node, x: Value, y: Value) -> Value:
    return arithmetic.remainder(x, y) if node["fmod"] else arithmetic.modulo(x, y)


@operator("Sum", pointwise=True, integer=True)
def total(node: Node, *terms: Value) -> Value:
    return add(node, *terms) if len(terms) == 2 else reduce(Value.__add__, terms)


@operator("Mean")
def mean(node: Node, *terms: Value) -> Value:
    return divide(reduce(Value.__add__, terms), len(terms))


@operator("Max", "Min", pointwise=True, integer=True)
def extreme(node: Node, *operands: Value) -> Value:
    choose = arithmetic.maximum if node.name == "Max" else arithmetic.minimum
    return node.scales.moved(lambda *values: reduce(choose, values), *operands)


@operator("Where", integer=True)
def select(node: Node, condition: Value, x: Value, y: Value) -> Value:
    return node.scales.moved(lambda x, y: where(condition, x, y), x, y)


@operator("IsInf")
def is_infinite(node: Node, x: Value) -> Value:
    positive, negative = (
        x.constant(bool(node[name]), BOOL) for name in ("detect_positive", "detect_negative")
    )
    return (equal(x, inf) & positive) | (equal(x, -inf) & negative)


@operator("BitShift")
def shift(node: Node, x: Value, amount: Value) -> Value:
    name = f"LOGICAL_{node.choice('direction', 'LEFT', 'RIGHT')}_SHIFT"
    wide, steps = arithmetic.cast(x, INT32), arithmetic.cast(amount, INT32)
    element_of(x.dtype)  # refuses uint32 and uint64, whose top bits int32 would lose
    return arithmetic.cast(binary(name, wide, arithmetic.minimum(steps, 31)), x.dtype)


def _cast(node: Node, x: Value, dtype: DType) -> Value:
    # NumPy neither saturates nor rounds as ONNX does for the smallest types, even in a constant.
    if dtype.kind not in "iu":
        element_of(dtype)
    if x.dtype.kind == "O":
        raise Unsupported("tensors of strings are not supported")
    return arithmetic.cast(_to_be_rounded(node, x) if dtype.kind in "iu" else x, dtype)


@operator("Cast", limits="Not to 8-bit floats, 4-bit types or strings")
def cast(node: Node, x: Value) -> Value:
    return _cast(node, x, dtype_of(node["to"]))


@operator("CastLike", limits="As Cast")
def cast_like(node: Node, x: Value, model: Value) -> Value:
    return _cast(node, x, model.dtype)
