"""Lays float layers out for kernels/fused/td_float*.c, which every back end shares."""

from dataclasses import replace
from enum import IntEnum
from typing import get_args, get_type_hints

import numpy as np

from tosa_deploy.compiler import abi, ir
from tosa_deploy.compiler.abi import KERNELS, Kernel
from tosa_deploy.compiler.backends import layer_params as params
from tosa_deploy.compiler.backends.binary_params import OPERATION_CODES, in_place_overlaps, pack_axes
from tosa_deploy.compiler.calls import Call, Lowerings, Overlap
from tosa_deploy.compiler.multiples import pad_axis
from tosa_deploy.compiler.program import encode_array, width

_QUAD, _BLOCK = 4, 16
_LEAST_FIXED_DEPTH = 8
"""With fewer terms, the specification allows a sum less error than fixed point has."""
_POOL_KINDS = get_args(get_type_hints(ir.FloatPool)["kind"])
_KINDS = {ir.FloatConvolution: "convolution", ir.FloatDepthwise: "depthwise", ir.FloatMatmul: "matmul"}


class _Mode(IntEnum):
    """Of a td_bounds in td_quad.h."""

    UNBOUNDED = 0
    KEEP_NAN = 1
    NAN_TO_MINIMUM = 2
    RELU = 3


def float_kernel(node: ir.Node) -> Kernel:
    if isinstance(node, ir.FloatPool | ir.FloatBinary):
        return KERNELS["float_pool" if isinstance(node, ir.FloatPool) else "float_binary"]
    is_hybrid = isinstance(node, ir.FloatWeighted) and node.scales is not None
    return KERNELS[f"{'hybrid' if is_hybrid else node.writes[0].element}_{_KINDS[type(node)]}"]


def _bounds(epilogue: ir.FloatEpilogue) -> bytes:
    if epilogue == ir.FloatEpilogue():
        mode = _Mode.UNBOUNDED
    elif epilogue.ignores_nan:
        mode = _Mode.NAN_TO_MINIMUM
    else:
        mode = _Mode.RELU if epilogue.minimum == 0 and epilogue.maximum >= 2.0**126 else _Mode.KEEP_NAN
    return abi.BOUNDS.pack(minimum=epilogue.minimum, maximum=epilogue.maximum, mode=mode)


def _params(layer: ir.FloatWeighted | ir.FloatPool, option: int = 0) -> bytes:
    return abi.FLOAT_LAYER.pack(
        window=params.pack_window(layer),
        out_channels=layer.out_channels,
        bounds=_bounds(layer.epilogue),
        option=option,
    )


def _weighted(layer: ir.FloatWeighted, weights: bytes, overlaps: list[Overlap], option: int = 0) -> Call:
    ending = np.array([layer.bias] if layer.scales is None else [layer.bias, layer.scales], np.float32)
    inputs = layer.input, weights, encode_array(pad_axis(ending, -1, _QUAD))
    return Call(float_kernel(layer), inputs, [layer.output], _params(layer, option), overlaps=overlaps)


def _convolution(layer: ir.FloatConvolution, spare_bytes: int) -> list[Call]:
    """A tile may start at any pixel, so the output's lead has room for the rest of a tile."""
    rows, columns = layer.window.rows, layer.window.columns
    pixel_bytes = layer.out_channels * width(layer.output)
    goes_down = columns.unpadded < _QUAD <= rows.unpadded and _QUAD * columns.out * pixel_bytes <= spare_bytes
    tile = _QUAD * columns.out if goes_down else _QUAD if columns.unpadded >= _QUAD else 1
    overlap = Overlap(0, params.overlap(layer).lead + (tile - 1) * pixel_bytes)
    matrix = pad_axis(layer.weights.reshape(layer.out_channels, -1).T, -1, _QUAD)
    blocks = (encode_array(matrix[:, at : at + _BLOCK]) for at in range(0, layer.out_channels, _BLOCK))
    return [_weighted(layer, b"".join(blocks), [overlap], goes_down)]


def _dense(layer: ir.FloatConvolution, spare_bytes: int) -> list[Call] | None:
    if not layer.window.is_pointwise or layer.window.pixels >= _QUAD or width(layer.output) != 4:
        return None
    if isinstance(layer.output, ir.Part):  # a strip may overwrite its input, which these kernels cannot
        return None
    return _fp32_dense(layer) if layer.scales is None else _hybrid_dense(layer)


def _fp32_dense(layer: ir.FloatConvolution) -> list[Call]:
    channels, depth = layer.out_channels, layer.window.channels
    sizes = [8] * (channels // 8) + [4] * (channels % 8 // 4) + [1] * (channels % 4)
    groups = np.split(layer.weights.reshape(channels, depth), np.cumsum(sizes[:-1], dtype=int))
    weights = b"".join(encode_array(group.T) for group in groups)
    inputs = layer.input, weights, encode_array(layer.bias.astype(np.float32))
    blob = abi.FLOAT_DENSE.pack(
        rows=layer.window.pixels, depth=depth, channels=channels, bounds=_bounds(layer.epilogue)
    )
    return [Call(KERNELS["fp32_dense"], inputs, [layer.output], blob)]


def _hybrid_dense(layer: ir.FloatConvolution) -> list[Call] | None:
    channels, depth = layer.out_channels, layer.window.channels
    if depth < _LEAST_FIXED_DEPTH:
        return None
    rows = pad_axis(pad_axis(layer.weights.reshape(channels, depth), 0, _QUAD), 1, 8)
    weights = rows.reshape(len(rows) // _QUAD, 2, 2, -1, 2).transpose(0, 3, 1, 4, 2)
    return [replace(_weighted(layer, weights.tobytes(), []), kernel=KERNELS["hybrid_dense"])]


def _depthwise(layer: ir.FloatDepthwise, spare_bytes: int) -> list[Call]:
    weights = pad_axis(layer.weights.reshape(layer.window.taps, -1), -1, _QUAD)
    return [_weighted(layer, encode_array(weights), [params.overlap(layer)])]


def _pool(layer: ir.FloatPool, spare_bytes: int) -> list[Call]:
    blob = _params(layer, _POOL_KINDS.index(layer.kind))
    return [Call(float_kernel(layer), layer.reads, layer.writes, blob, overlaps=[params.overlap(layer)])]


def _matmul(node: ir.FloatMatmul, spare_bytes: int) -> list[Call]:
    blob = abi.FLOAT_MATMUL.pack(
        batch=node.batch,
        rows=node.rows,
        depth=node.depth,
        columns=node.columns,
        bounds=_bounds(node.epilogue),
    )
    return [Call(float_kernel(node), node.reads, node.writes, blob)]


def _binary(node: ir.FloatBinary, spare_bytes: int) -> list[Call]:
    blob = abi.FLOAT_BINARY.pack(
        axes=pack_axes(node.axes),
        width=width(node.output),
        operation=OPERATION_CODES[node.operation],
        bounds=_bounds(node.epilogue),
    )
    return [Call(float_kernel(node), node.reads, node.writes, blob, overlaps=in_place_overlaps(node))]


LOWERINGS: Lowerings = {
    ir.FloatConvolution: _convolution,
    ir.FloatDepthwise: _depthwise,
    ir.FloatPool: _pool,
    ir.FloatMatmul: _matmul,
    ir.FloatBinary: _binary,
}

WITHOUT_VECTORS: Lowerings = {ir.FloatConvolution: _dense}
"""What is quicker on a core that has no float vectors."""
