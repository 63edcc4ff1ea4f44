"""Dynamic quantization: integer products whose scales and zero points are found at run time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tosa_deploy.importers.lowerings.arrays import products
from tosa_deploy.importers.lowerings.arrays.arithmetic import cast, divide_exactly, maximum, minimum, where
from tosa_deploy.importers.lowerings.arrays.convolution import IntegerSums
from tosa_deploy.importers.lowerings.arrays.dtypes import (
    FLOAT,
    INT8,
    INT32,
    offset_of,
)
from tosa_deploy.importers.lowerings.arrays.reductions import reduce
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.operators.layers import convolver
from tosa_deploy.importers.onnx.operators.quantized import quantize, retyped
from tosa_deploy.importers.onnx.operators.recurrent import of_direction, run_lstm
from tosa_deploy.importers.onnx.table import MICROSOFT, operator

Product = Callable[[Value, Value], Value]


@operator("DynamicQuantizeLinear")
def dynamic_quantize(node: Node, x: Value) -> list[Value]:
    flat = x.like(x.held).reshape((-1,))
    low, high = (
        minimum(reduce("MIN", flat, [0]), 0).reshape(()),
        maximum(reduce("MAX", flat, [0]), 0).reshape(()),
    )
    scale, dtype = where(high > low, divide_exactly(high - low, 255), 1), np.dtype(np.uint8)
    zero = quantize(node, -low, scale, None, dtype)
    return [quantize(node, x, scale, zero, dtype), scale, zero]


def _centred(
    product: Product, x: Value, x_zero: Value, y: Value, y_zero: Value, ones: Sequence[Sequence[int]]
) -> Value:
    """(x - x_zero) times (y - y_zero), multiplied out. The zero points broadcast against the result.

    `ones` are the least shapes of x and y that give their products with a tensor of ones.
    """
    x_shift, y_shift = (cast(zero, INT32) - offset_of(one.dtype) for one, zero in ((x, x_zero), (y, y_zero)))
    x, y = retyped(x, INT8), retyped(y, INT8)
    x_ones, y_ones = (x.full(shape, 1) for shape in ones)
    result = product(x, y)
    if x_shift.data is None or x_shift.data.any():
        result = result - x_shift * product(x_ones, y)
    if y_shift.data is None or y_shift.data.any():
        result = result - y_shift * (product(x, y_ones) - x_shift * product(x_ones, y_ones))
    return result


def _zero(x: Value, zero: Value | None, trailing: int) -> Value:
    """A vector runs along the axis that has this many after it."""
    if zero is None or zero.size == 1:
        return x.constant(0) if zero is None else zero.reshape(())
    return zero.reshape((-1, *[1] * trailing)) if zero.rank == 1 else zero


@operator("MatMulInteger", integer=True)
def integer_matmul(
    node: Node, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    def product(a: Value, b: Value) -> Value:
        if b.data is not None and b.rank == 2:
            return products.dense(a, b.transpose((1, 0)), IntegerSums())
        return products.matmul(a, b, lambda x, y: Value.of(a.emitter, a.emitter.emit("MATMUL", x, y)))

    node.scales.is_quantized = True
    ones = (*[1] * (a.rank - 1), a.shape[-1]), b.shape if b.rank == 1 else (b.shape[-2], 1)
    return _centred(product, a, _zero(a, a_zero, 1), b, _zero(b, b_zero, 0), ones)


@operator("ConvInteger", integer=True)
def integer_convolution(
    node: Node, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None
) -> Value:
    convolve, node.scales.is_quantized = convolver(node, x, w), True
    ones = (1, *x.shape[1:]), w.shape if node["group"] > 1 else (1, *w.shape[1:])
    zeros = _zero(x, x_zero, 0), _zero(w, w_zero, x.rank - 2)
    return _centred(lambda x, w: convolve(x, w, IntegerSums()), x, zeros[0], w, zeros[1], ones)


@operator(MICROSOFT + "MatMulIntegerToFloat")
def scaled_matmul(
    node: Node,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    return cast(integer_matmul(node, a, b, a_zero, b_zero), FLOAT) * (a_scale * b_scale) + (bias or 0)


@operator(MICROSOFT + "DynamicQuantizeMatMul")
def dynamic_matmul(
    node: Node, a: Value, b: Value, scale: Value, zero: Value | None = None, bias: Value | None = None
) -> Value:
    steps, a_scale, a_zero = dynamic_quantize(node, a)
    return scaled_matmul(node, steps, b, a_scale, scale, a_zero, zero, bias)


@operator(MICROSOFT + "DynamicQuantizeLSTM")
def dynamic_lstm(node: Node, x: Value, weights: Value, recurrence: Value, *rest: Any) -> list[Value | None]:
    """Its matrices are [directions, inputs, gates]. The whole input sequence has one scale."""
    *optional, w_scale, w_zero, r_scale, r_zero = rest
    steps, x_scale, x_zero = dynamic_quantize(node, x)

    def parts(direction: int, *values: Value) -> list[Value]:
        return [of_direction(value, direction) for value in values]

    def sums(direction: int, row: Value, hidden: Value) -> Value:
        w, scale, zero = parts(direction, weights, w_scale, w_zero)
        recurred = dynamic_matmul(node, hidden, *parts(direction, recurrence, r_scale, r_zero))
        return scaled_matmul(node, row, w, x_scale, scale, x_zero, zero) + recurred

    return run_lstm(node, steps, recurrence.shape[1], sums, *optional)
