"""QuantizeLinear and DequantizeLinear, and the QLinear operators, each a float one between those two."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import onnx

from tosa_deploy.importers.lowerings.arrays.arithmetic import cast, clamp, divide_near_halves
from tosa_deploy.importers.lowerings.arrays.dtypes import (
    FLOAT,
    INT32,
    DType,
    Unsupported,
    element_of,
    is_float,
    offset_of,
)
from tosa_deploy.importers.lowerings.arrays.indexing import take
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx.model import dtype_of
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.scales import Grid
from tosa_deploy.importers.onnx.table import MICROSOFT, convert, operator

_UINT8 = np.dtype(np.uint8)
_FLOAT_OPSET = 19
"""The QLinear operators take their attributes' defaults from the float ones of this opset."""


def retyped(x: Value, dtype: DType) -> Value:
    """The same tensor, read as signed or as unsigned."""
    if x.data is not None:
        return x.constant(x.data.astype(np.int32) - offset_of(x.dtype) + offset_of(dtype), dtype)
    return x if x.dtype == dtype else replace(x, dtype=dtype)


def _grid(scale: Value, zero: Value | None, dtype: DType) -> Grid | None:
    """If one constant scale and zero point serve the whole tensor."""
    if (
        dtype.name not in ("int8", "uint8", "int16", "uint16")
        or scale.data is None
        or (zero and zero.data is None)
    ):
        return None
    scales, zeros = np.unique(scale.data), np.unique(zero.array if zero else 0)
    if scales.size != 1 or zeros.size != 1 or not 1e-30 < scales[0] < 1e30:
        return None
    return Grid(float(scales[0]), int(zeros[0]) - offset_of(dtype), element_of(dtype).dtype)


def _along(x: Value, parameter: Value, axis: int, block: int = 0) -> Value:
    """A scale or zero point, shaped to broadcast against x."""
    if parameter.size == 1:
        return parameter.reshape(())
    if block:
        return take(parameter, np.arange(x.shape[axis]) // block, axis)
    return parameter.reshape((-1, *[1] * (x.rank - 1 - x.axis(axis)))) if parameter.rank == 1 else parameter


def quantize(
    node: Node, x: Value, scale: Value, zero: Value | None, dtype: DType, axis: int = 1, block: int = 0
) -> Value:
    node.scales.is_quantized = True
    if is_float(dtype):
        raise Unsupported(f"tensors of {dtype} are not supported")
    x = cast(x, FLOAT) if not x.is_float else x
    if grid := _grid(scale, zero, dtype):
        return retyped(node.scales.quantize(x, grid), dtype)
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    reach = 1 << limits.bits
    steps = divide_near_halves(x, _along(x, scale, axis, block), reach)
    steps = steps.apply("CLAMP", min_val=-reach, max_val=reach, nan_mode="IGNORE")
    whole = Value.of(
        x.emitter, x.emitter.emit("CAST", steps.tensor(steps.order), result="int32"), INT32, steps.order
    )
    whole += _along(x, cast(zero, INT32), axis, block) if zero else 0
    return cast(clamp(whole, limits.min, limits.max), dtype)


def dequantize(
    node: Node, x: Value, scale: Value, zero: Value | None, axis: int = 1, block: int = 0
) -> Value:
    node.scales.is_quantized = True
    if (grid := _grid(scale, zero, x.dtype)) and scale.dtype == FLOAT:
        signed = x.emitter.once((x, "signed"), lambda: retyped(x, grid.dtype))
        return node.scales.dequantize(signed, grid)
    steps = _along(x, scale, axis, block)
    real = cast(
        (cast(x, FLOAT) - (_along(x, cast(zero, FLOAT), axis, block) if zero else 0)) * steps, scale.dtype
    )
    if real.data is not None:
        node.scales.steps[real] = np.broadcast_to(steps.array, real.shape)
    return real


@operator("QuantizeLinear", MICROSOFT + "QuantizeLinear", integer=True, limits="To 8 or 16 bits")
def quantize_linear(node: Node, x: Value, scale: Value, zero: Value | None = None) -> Value:
    dtype = zero.dtype if zero else dtype_of(code) if (code := node.get("output_dtype")) else _UINT8
    return quantize(node, x, scale, zero, dtype, node.get("axis", 1), node.get("block_size", 0))


@operator(
    "DequantizeLinear",
    MICROSOFT + "DequantizeLinear",
    integer=True,
    limits="Other than 8, 16 and 32-bit integers only as constants",
)
def dequantize_linear(node: Node, x: Value, scale: Value, zero: Value | None = None) -> Value:
    real = dequantize(node, x, scale, zero, node.get("axis", 1), node.get("block_size", 0))
    return cast(real, dtype_of(code)) if (code := node.get("output_dtype")) else real


def _in_float(
    node: Node, name: str, inputs: list[Value | None], scale: Value | None, zero: Value | None
) -> Value:
    """The float operator on dequantized inputs. Without a scale, its result stays float."""
    is_last = node.get("channels_last")
    if is_last and (x := inputs[0]):
        inputs = [node.scales.moved(lambda x: x.move_axis(-1, 1), x)]
    inner = replace(node, name=name, schema=onnx.defs.get_schema(name, _FLOAT_OPSET), opset=_FLOAT_OPSET)
    result: Value = convert(inner, inputs)[0]
    dtype = zero.dtype if zero else next(one.dtype for one in node.inputs if one and one.dtype.kind in "iu")
    result = quantize(node, result, scale, zero, dtype, -2) if scale else result
    return result.move_axis(1, -1) if is_last else result


def _dequantized(node: Node, *operands: Value | None) -> list[Value | None]:
    """They come in threes: a tensor, its scale and its zero point."""
    triples = zip(operands[::3], operands[1::3], operands[2::3], strict=True)
    return [x and scale and dequantize(node, x, scale, zero) for x, scale, zero in triples]


_SIMPLE = {
    "Add": 2,
    "Mul": 2,
    "AveragePool": 1,
    "GlobalAveragePool": 1,
    "LeakyRelu": 1,
    "ReduceMean": 1,
    "Sigmoid": 1,
    "Softmax": 1,
}


@operator(*(f"{MICROSOFT}QLinear{name}" for name in _SIMPLE), integer=True)
def simple(node: Node, *operands: Value | None) -> Value:
    name = node.name.rpartition("QLinear")[2]
    *inputs, scale, zero = (*operands, None)[: 3 * _SIMPLE[name] + 2]
    return _in_float(node, name, _dequantized(node, *inputs), scale, zero)


@operator(MICROSOFT + "QLinearConcat", integer=True)
def concat(node: Node, scale: Value, zero: Value, *operands: Value) -> Value:
    return _in_float(node, "Concat", _dequantized(node, *operands), scale, zero)


@operator(MICROSOFT + "QLinearWhere", integer=True)
def select(node: Node, condition: Value, *operands: Value) -> Value:
    return _in_float(node, "Where", [condition, *_dequantized(node, *operands[:6])], *operands[6:])


def _bias(bias: Value | None, first: Value, second: Value) -> Value | None:
    return bias and cast(bias, FLOAT) * (first.reshape(()) * second.reshape((-1,)))


@operator("QLinearConv", integer=True)
def convolution(node: Node, *operands: Value) -> Value:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = operands
    inputs = dequantize(node, x, x_scale, x_zero), dequantize(node, w, w_scale, w_zero, axis=0)
    return _in_float(node, "Conv", [*inputs, _bias(bias[0] if bias else None, x_scale, w_scale)], scale, zero)


@operator("QLinearMatMul", integer=True)
def matmul(node: Node, *operands: Value) -> Value:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = operands
    inputs = dequantize(node, a, a_scale, a_zero, axis=-2), dequantize(node, b, b_scale, b_zero, axis=-1)
    return _in_float(node, "MatMul", [*inputs], scale, zero)


@operator(MICROSOFT + "QGemm", integer=True)
def gemm(
    node: Node,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    c: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
) -> Value:
    inputs = (
        dequantize(node, a, a_scale, a_zero),
        dequantize(node, b, b_scale, b_zero, 0 if node.get("transB") else 1),
    )
    return _in_float(node, "Gemm", [*inputs, _bias(c, a_scale * node.get("alpha", 1), b_scale)], scale, zero)
