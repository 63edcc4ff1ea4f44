"""Lowers every kind of node, to the kernels that every build has."""

import numpy as np

from tosa_deploy.compiler import abi, ir
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends import floats, generic
from tosa_deploy.compiler.backends import layer_params as params
from tosa_deploy.compiler.backends.binary_params import binary_call, pack_narrowing, pack_widening
from tosa_deploy.compiler.backends.generic.movement import copy, crop, shift, transpose
from tosa_deploy.compiler.backends.generic.windows import fourier
from tosa_deploy.compiler.backends.npu import npu_calls
from tosa_deploy.compiler.calls import Call, Lowerings, Overlap
from tosa_deploy.compiler.program import byte_size, width
from tosa_deploy.graph import Tensor

_LEAST_SHIFT = 32
"""The least that td_apply_scale is exact for."""


def _convolution(layer: ir.Convolution) -> Call:
    weights, per_channel = layer.weights, not layer.epilogue.is_uniform
    offset, is_direct = layer.weight_offset, layer.window.reads_single_pixels
    records = params.channel_records(layer, params.folded_bias(layer), per_channel)
    return Call(
        KERNELS["fused_convolution"],
        [layer.input, (weights - offset).astype(np.int8).tobytes(), records.tobytes()],
        [layer.output],
        params.layer_params(layer, per_channel, offset),
        scratch=0 if is_direct else weights[0].size * width(layer.input),
        overlaps=[params.overlap(layer, buffered=not is_direct)],
    )


def _depthwise(layer: ir.Depthwise) -> Call:
    per_channel = not layer.epilogue.is_uniform
    records = params.channel_records(layer, layer.bias, per_channel)
    return Call(
        KERNELS["fused_depthwise"],
        [layer.input, layer.weights.astype("<i2").tobytes(), records.tobytes()],
        [layer.output],
        params.layer_params(layer, per_channel),
        overlaps=[params.overlap(layer)],
    )


def pool(layer: ir.Pool, kernel: str = "fused_pool") -> Call:
    overlaps = [params.overlap(layer)]
    return Call(KERNELS[kernel], [layer.input], [layer.output], params.pool_params(layer), overlaps=overlaps)


def matmul(layer: ir.Matmul, kernel: str = "fused_matmul", scratch: int = 0) -> Call:
    inputs: list[Tensor | bytes] = [layer.left, layer.right]
    if not layer.epilogue.is_uniform:
        inputs.append(params.factors(layer.epilogue).tobytes())
    return Call(KERNELS[kernel], inputs, [layer.output], params.matmul_params(layer), scratch)


def products(
    node: ir.Products, kernel: str = "fused_products", filters: bytes | None = None, packed: bool = False
) -> Call:
    channels, depth = node.weights.shape
    blob = abi.PRODUCTS.pack(
        rows=node.rows,
        channels=channels,
        depth=depth,
        width=width(node.input),
        own_inputs=node.own_inputs,
        packed=packed,
    )
    plain = node.weights.astype(f"<i{width(node.input)}").tobytes(), node.folded_bias.tobytes()
    return Call(KERNELS[kernel], [node.input, *([filters] if filters else plain)], node.writes, blob)


def _spread(node: ir.Spread) -> Call:
    inputs = (node.input, node.pixel.astype(np.int8).tobytes(), node.places.astype("<u4").tobytes())
    kept, channels = len(node.places), len(node.pixel)
    blob = abi.SPREAD.pack(pixels=node.output.size // channels, in_channels=kept, out_channels=channels)
    lead = node.output.size - node.input.size + kept
    return Call(KERNELS["fused_spread"], inputs, [node.output], blob, overlaps=[Overlap(0, lead)])


def _binary(node: ir.Binary) -> Call:
    if node.operation == "ADD" and not node.first.scale:
        node = node.swapped()  # the kernel has a quicker loop for a scale on the first input alone
    return binary_call("fused_binary", node.raised(_LEAST_SHIFT))


def sum_call(node: ir.Sum) -> Call:
    blob = abi.SUM.pack(
        outer=node.outer,
        count=node.count,
        inner=node.inner,
        width=width(node.output),
        input=pack_widening(node.input.raised(_LEAST_SHIFT)),
        output=pack_narrowing(node.epilogue.raised(_LEAST_SHIFT)),
    )
    return Call(KERNELS["fused_sum"], node.reads, node.writes, blob, overlaps=[Overlap(0)])


def _table(node: ir.Table) -> Call:
    return Call(
        KERNELS["table_int8"], [node.input, node.values.tobytes()], node.writes, overlaps=[Overlap(0)]
    )


def _softmax(node: ir.Softmax) -> Call:
    blob = abi.SOFTMAX.pack(
        rows=node.input.size // node.length, length=node.length, zero_point=node.zero_point
    )
    inputs = node.input, node.exponentials.astype("<i4").tobytes()
    kernel = KERNELS["fused_long_softmax" if node.has_large_sums else "fused_softmax"]
    return Call(kernel, inputs, node.writes, blob, overlaps=[Overlap(0)])


def quantize_call(node: ir.Quantize) -> Call:
    blob = abi.QUANTIZE.pack(
        width=width(node.output),
        scale=node.scale,
        zero_point=node.zero_point,
        minimum=node.minimum,
        maximum=node.maximum,
    )
    return Call(KERNELS["fused_quantize"], node.reads, node.writes, blob, overlaps=[Overlap(0)])


def exact_quantize_call(node: ir.ExactQuantize) -> Call:
    blob = abi.EXACT_QUANTIZE.pack(
        width=width(node.output), scale=node.scale, zero_point=node.zero_point, to_even=node.to_even
    )
    return Call(KERNELS["fused_exact_quantize"], node.reads, node.writes, blob, overlaps=[Overlap(0)])


def sigmoid_call(node: ir.Sigmoid) -> Call:
    blob = abi.SIGMOID.pack(
        multiplier=node.multiplier, shift=node.shift, reach=node.reach, logistic=node.is_logistic
    )
    inputs = node.input, node.knots.astype("<i2").tobytes()
    return Call(KERNELS["fused_sigmoid"], inputs, node.writes, blob, overlaps=[Overlap(0)])


def dequantize_call(node: ir.Dequantize) -> Call:
    blob = abi.DEQUANTIZE.pack(width=width(node.input), scale=node.scale, zero_point=node.zero_point)
    lead = byte_size(node.output) - byte_size(node.input)
    return Call(KERNELS["fused_dequantize"], node.reads, node.writes, blob, overlaps=[Overlap(0, lead)])


def _direct_fourier(node: ir.Generic, spare_bytes: int) -> list[Call] | None:
    operator = node.operator
    is_local = operator.name in ("FFT2D", "RFFT2D") and operator.attrs.get("local_bound")
    return fourier(operator, "dft") if is_local else None


_EVERY_NODE: Lowerings = {
    ir.Generic: lambda node, _: generic.LOWERINGS[node.operator.name](node.operator),
    ir.Convolution: lambda node, _: [_convolution(node)],
    ir.Depthwise: lambda node, _: [_depthwise(node)],
    ir.Pool: lambda node, _: [pool(node)],
    ir.Matmul: lambda node, _: [matmul(node)],
    ir.Products: lambda node, _: [products(node)],
    ir.Binary: lambda node, _: [_binary(node)],
    ir.LinearAdd: lambda node, _: [binary_call("fused_linear_add", node)],
    ir.Sum: lambda node, _: [sum_call(node)],
    ir.Table: lambda node, _: [_table(node)],
    ir.Softmax: lambda node, _: [_softmax(node)],
    ir.Quantize: lambda node, _: [quantize_call(node)],
    ir.ExactQuantize: lambda node, _: [exact_quantize_call(node)],
    ir.Sigmoid: lambda node, _: [sigmoid_call(node)],
    ir.Truncate: lambda node, _: [
        Call(KERNELS["fused_truncate"], node.reads, node.writes, overlaps=[Overlap(0)])
    ],
    ir.Dequantize: lambda node, _: [dequantize_call(node)],
    ir.Npu: lambda node, _: npu_calls(node),
    ir.Copy: lambda node, _: [copy(node.input, node.output)],
    ir.Transpose: lambda node, _: [transpose(node.input, node.output, node.shape, node.perms)],
    ir.Crop: lambda node, _: [crop(node.input, node.output, node.shape, node.start, node.size)],
    ir.Shift: lambda node, _: shift(node.output, node.parts, node.lines),
    ir.Spread: lambda node, _: [_spread(node)],
}

TABLES: tuple[Lowerings, ...] = ({ir.Generic: _direct_fourier}, floats.LOWERINGS, _EVERY_NODE)
"""The best first. The last uses only kernels that every release has, but for those of `needed_kernel`."""

_NEEDED_KERNELS: dict[type[ir.Node], abi.Kernel] = {
    ir.ExactQuantize: KERNELS["fused_exact_quantize"],
    ir.Products: KERNELS["fused_products"],
    ir.Sigmoid: KERNELS["fused_sigmoid"],
    ir.Truncate: KERNELS["fused_truncate"],
}


def needed_kernel(node: ir.Node) -> abi.Kernel | None:
    """The kernel, newer than 0.1.0, without which the node cannot be lowered."""
    if isinstance(node, ir.Softmax) and node.has_large_sums:
        return KERNELS["fused_long_softmax"]
    return floats.float_kernel(node) if type(node) in floats.LOWERINGS else _NEEDED_KERNELS.get(type(node))
