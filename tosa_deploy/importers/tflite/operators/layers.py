"""Convolutions and matrix products."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tosa_deploy.graph import Quantization, Tensor
from tosa_deploy.importers.lowerings.arrays import products
from tosa_deploy.importers.lowerings.arrays.convolution import (
    Bias,
    IntegerSums,
    convolve,
    convolve_transposed,
)
from tosa_deploy.importers.lowerings.arrays.dtypes import INT8, INT16, DType, Unsupported, element_of
from tosa_deploy.importers.lowerings.arrays.moves import section
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.lowerings.scaling import ONE, Scale, rescale
from tosa_deploy.importers.tflite.model import SourceTensor
from tosa_deploy.importers.tflite.operators.conversions import dequantized_constant
from tosa_deploy.importers.tflite.operators.fused import (
    TO_CHANNELS_FIRST,
    TO_CHANNELS_LAST,
    activated,
    image,
    window_of,
)
from tosa_deploy.importers.tflite.operators.table import FLOAT, QUANTIZED, lowers
from tosa_deploy.importers.tflite.site import LITERT, MICRO, Site, dtype_of
from tosa_deploy.spec.elements import Array, Element

_TYPES = (*FLOAT, *QUANTIZED)
_WEIGHTS = {"int8": ("int8", "int4"), "int16": ("int8", "int4"), "uint8": ("uint8",)}


def weights_for(site: Site, index: int, x: SourceTensor) -> Value:
    """A hybrid layer, which has float inputs and integer weights, gets them as floats."""
    source = site.source(index)
    if x.type == "float32" and source.type in ("int8", "uint8", "int4"):
        site.note_inexact("its hybrid layers run in float, where LiteRT quantizes their inputs on the fly")
        values = site.array(index)
        # The first converters stored these signed weights under the type uint8.
        values = values.view(np.int8) if not any(source.zero_points) else values
        return dequantized_constant(site, source, values)
    if source.type not in _WEIGHTS.get(x.type, FLOAT):
        raise Unsupported(f"it has {source.type} weights for {x.type} values")
    return _signed(site.input(index))


def product_scale(first: Quantization, second: Quantization, to: Quantization) -> Scale:
    return Scale.of(first.scale * second.scale / to.scale)


def _signed(x: Value) -> Value:
    """uint8 as the int8 that holds it."""
    return Value.of(x.emitter, x.tensor(x.order), INT8, x.order) if x.dtype == np.uint8 else x


def integer_sums(
    site: Site,
    zero_points: tuple[int, int],
    bias: Array | None,
    scales: Sequence[Scale],
    to: Quantization,
    dtype: DType,
    in_32_bits: bool = False,
) -> IntegerSums:
    """`in_32_bits` is for int16 layers whose sums TFLite keeps in int32, and so scales as those of int8."""
    if in_32_bits and site.approximates("rounding"):
        site.note_inexact(
            "approximate rounding: int16 layers with 32-bit sums have 16-bit multipliers, and can be off by 2"
        )
        in_32_bits = False

    # LiteRT scales a uint8 FULLY_CONNECTED in float64. One more in the multiplier rounds halves alike.
    round_twice = (site.operator.name, site.result.type) != ("FULLY_CONNECTED", "uint8")
    if not round_twice:
        site.note("a uint8 FULLY_CONNECTED can differ from LiteRT's by 1 within a millionth of a half")
        scales = [Scale(min(one.multiplier + 1, 2**31 - 1), one.exponent) for one in scales]

    def finish(sums: Tensor, channels: slice) -> Tensor:
        if in_32_bits:
            sums = rescale(site.builder, sums, ONE, Element.INT32)
        own = scales[channels] if len(set(scales)) > 1 else scales[0]
        return rescale(site.builder, sums, own, element_of(dtype), 0, to.zero_point, round_twice=round_twice)

    return IntegerSums(*zero_points, None if bias is None else bias.astype(np.int64), finish, dtype)


def bias_of(site: Site, index: int, channels: int) -> Value | None:
    if not site.has(index):
        return None
    bias = site.input(index)
    if bias.size != channels:
        raise Unsupported(f"it has {bias.size} biases for {channels} channels")
    if bias.is_float != (site.result.type == "float32"):
        raise Unsupported(f"it has {bias.dtype} biases for {site.result.type} values")
    return bias.reshape((channels,))


def _sums(site: Site, channels: int, input_index: int = 0, bias_index: int = 2) -> Bias:
    """How a layer's sums begin and end. Its weights are operand 1."""
    x, weights, bias = site.source(input_index), site.source(1), bias_of(site, bias_index, channels)
    if x.type == "float32":
        return bias
    site.require_result_like(input_index)
    if len(weights.scales) not in (1, channels):
        raise Unsupported(f"'{weights.name}' has {len(weights.scales)} scales for {channels} channels")
    source, to, weight_zero = site.quantization(input_index), site.to, 0
    is_dense = site.operator.name == "FULLY_CONNECTED"
    scales = [Scale.of(source.scale * scale / to.scale) for scale in weights.scales]
    # The other kernels take the weights' zero point as 0.
    if x.type == "uint8" or (is_dense and len(scales) == 1):
        weight_zero = site.quantization(1).zero_point
    if x.type == "int16" and not is_dense:  # these kernels of TFLite's read no zero points
        source, to = replace(source, zero_point=0), replace(to, zero_point=0)
    in_32_bits = x.type == "int16" and _sums_in_32_bits(site, bias_index)
    is_late = bias is not None and bias.data is None and x.type != "int16"
    values = site.array(bias_index).ravel() if bias and not is_late else None
    sums = integer_sums(site, (source.zero_point, weight_zero), values, scales, to, dtype_of(x), in_32_bits)
    return _with_late_bias(sums, bias) if bias and is_late else sums


def _sums_in_32_bits(site: Site, bias_index: int) -> bool:
    """Of an int16 layer. Some kernels take any bias for int64, and so read past the end of an int32 one."""
    name, is_declared = site.operator.name, site.options.get("bias_type") == "int32"
    micro_can = name in ("CONV_2D", "FULLY_CONNECTED")
    if not site.has(bias_index):
        return micro_can and is_declared
    if site.source(bias_index).type != "int32":
        return False
    what = f"the int32 bias of an int16 {name}"
    if not is_declared:
        site.misread_by(LITERT, what)
    if not micro_can:
        site.misread_by(MICRO, what)
        site.note(f"TFLite Micro misreads {what}")
    return micro_can or is_declared


def _with_late_bias(sums: IntegerSums, bias: Value) -> IntegerSums:
    """A bias that is known only at run time is added to the finished sums."""

    def finish(products: Tensor, channels: slice) -> Tensor:
        own = section(bias, 0, range(bias.size)[channels])
        return sums.finish((Value.of(bias.emitter, products) + own).tensor(), channels)

    return replace(sums, finish=finish)


def _kernel(site: Site, input_index: int = 0) -> Value:
    weights = weights_for(site, 1, site.source(input_index))
    if weights.rank != 4 or not weights.size:
        raise Unsupported(f"its weights have the shape {list(weights.shape)}")
    return weights


def _convolved(site: Site, x: Value, weights: Value) -> Value:
    window = window_of(site, x.shape[2:], weights.shape[2:])
    groups = max(x.shape[1] // weights.shape[1], 1)
    result = convolve(_signed(x), weights, _sums(site, weights.shape[0]), window, groups)
    return activated(site, result.transpose(TO_CHANNELS_LAST))


@lowers("CONV_2D", _TYPES, "With groups, and with int4 or hybrid weights.")
def _convolution(site: Site) -> Value:
    return _convolved(site, image(site), _kernel(site).transpose(TO_CHANNELS_FIRST))


@lowers("DEPTHWISE_CONV_2D", _TYPES, "With int4 or hybrid weights.")
def _depthwise(site: Site) -> Value:
    return _convolved(site, image(site), _kernel(site).transpose((3, 0, 1, 2)))


@lowers("TRANSPOSE_CONV", _TYPES, operand=2)
def _transposed(site: Site) -> Value:
    x, weights = image(site, 2), _kernel(site, 2).transpose(TO_CHANNELS_FIRST)
    shape = site.input(0).data
    extents = site.result.shape[1:3] if shape is None else site.integers(0)[1:3]
    window = window_of(site, extents, weights.shape[2:])
    # The padding is that of the convolution which this one undoes.
    window = window.exact(extents, x.shape[2:])
    result = convolve_transposed(_signed(x), weights, _sums(site, weights.shape[0], 2, 3), window)
    return activated(site, result.transpose(TO_CHANNELS_LAST))


@lowers("FULLY_CONNECTED", _TYPES, "With int4 or hybrid weights. Rarely, uint8 can be off by 1.")
def _fully_connected(site: Site) -> Value:
    x, weights = site.input(), weights_for(site, 1, site.source())
    if site.options["weights_format"] != "DEFAULT":
        raise Unsupported(f"weights in the format {site.options['weights_format']} cannot be imported")
    if weights.rank != 2 or not weights.size or x.size % weights.shape[1]:
        raise Unsupported(f"weights of {list(weights.shape)} do not fit {list(x.shape)}")
    rows = x if site.options["keep_num_dims"] else x.reshape((-1, weights.shape[1]))
    return activated(site, products.dense(_signed(rows), weights, _sums(site, weights.shape[0])))


@lowers("BATCH_MATMUL", _TYPES)
def _batch_matmul(site: Site) -> Value:
    is_float = site.source().type == "float32"
    a, b = (site.input(), weights_for(site, 1, site.source())) if is_float else site.alike(0, 1)
    a, b = (
        one.move_axis(-1, -2) if site.options[flag] else one for one, flag in ((a, "adj_x"), (b, "adj_y"))
    )
    if is_float:
        return (
            products.dense(a, b.move_axis(0, 1))
            if b.rank == 2 and b.data is not None
            else products.matmul(a, b)
        )
    first, second, to = site.quantization(0), site.quantization(1), site.to
    if a.dtype == INT16 and (first.zero_point or second.zero_point):
        raise Unsupported("its int16 operands have zero points")

    def multiply(left: Tensor, right: Tensor) -> Value:
        sums = site.builder.op("MATMUL", left, right, first.zero_point, second.zero_point)
        scale = product_scale(first, second, to)
        return site.produced(rescale(site.builder, sums, scale, site.element, 0, to.zero_point))

    return products.matmul(a, b, multiply)
