"""Lays float layers out for kernels/fused/td_float*.c, which every back end shares."""

from dataclasses import replace
from typing import get_args, get_type_hints

import numpy as np

from tosa_deploy.compiler import abi, ir
from tosa_deploy.compiler.abi import KERNELS, Kernel
from tosa_deploy.compiler.backends import layer_params as params
from tosa_deploy.compiler.backends.binary_params import in_place_overlaps, pack_axes
from tosa_deploy.compiler.calls import Call, Lowerings, Overlap
from tosa_deploy.compiler.ir.elementwise import Operation
from tosa_deploy.compiler.program import encode_array, width
from tosa_deploy.spec.elements import Array

_QUAD, _BLOCK = 4, 16
_LEAST_FIXED_DEPTH = 8
"""With fewer terms, the specification allows a sum less error than fixed point has."""
_POOL_KINDS = get_args(get_type_hints(ir.FloatPool)["kind"])
_KINDS = {ir.FloatConvolution: "convolution", ir.FloatDepthwise: "depthwise", ir.FloatMatmul: "matmul"}


def float_kernel(node: ir.Node) -> Kernel:
    if isinstance(node, ir.FloatPool | ir.FloatBinary):
        return KERNELS["float_pool" if isinstance(node, ir.FloatPool) else "float_binary"]
    is_hybrid = isinstance(node, ir.FloatWeighted) and node.scales is not None
    return KERNELS[f"{'hybrid' if is_hybrid else node.writes[0].element}_{_KINDS[type(node)]}"]


def _bounds(epilogue: ir.FloatEpilogue) -> bytes:
    """The modes are those of td_quad.h."""
    mode = 0 if epilogue == ir.FloatEpilogue() else 1 + epilogue.ignores_nan
    if mode == 1 and epilogue.minimum == 0 and epilogue.maximum >= 2.0**126:
        mode = 3
    return abi.BOUNDS.pack(minimum=epilogue.minimum, maximum=epilogue.maximum, mode=mode)


def _params(layer: ir.FloatWeighted | ir.FloatPool, option: int = 0) -> bytes:
    return abi.FLOAT_LAYER.pack(
        window=params.pack_window(layer),
        out_channels=layer.out_channels,
        bounds=_bounds(layer.epilogue),
        option=option,
    )


def _whole_quads(values: Array) -> Array:
    """Along the last axis."""
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % _QUAD)])


def _weighted(layer: ir.FloatWeighted, weights: bytes, overlaps: list[Overlap], option: int = 0) -> Call:
    ending = np.array([layer.bias] if layer.scales is None else [layer.bias, layer.scales], np.float32)
    inputs = layer.input, weights, encode_array(_whole_quads(ending))
    return Call(float_kernel(layer), inputs, [layer.output], _params(layer, option), overlaps=overlaps)


def _unpadded(axis: ir.Axis) -> int:
    starts = axis.starts()
    return int(np.count_nonzero((starts >= 0) & (starts + axis.span <= axis.size)))


def _convolution(layer: ir.FloatConvolution, spare_bytes: int) -> list[Call]:
    """A tile may start at any pixel, so the output keeps all the rest of one ahead of the input."""
    rows, columns = layer.window.rows, layer.window.columns
    pixel_bytes = layer.out_channels * width(layer.output)
    goes_down = (
        _unpadded(columns) < _QUAD <= _unpadded(rows) and _QUAD * columns.out * pixel_bytes <= spare_bytes
    )
    tile = _QUAD * columns.out if goes_down else _QUAD if _unpadded(columns) >= _QUAD else 1
    overlap = Overlap(0, params.overlap(layer).lead + (tile - 1) * pixel_bytes)
    matrix = _whole_quads(layer.weights.reshape(layer.out_channels, -1).T)
    blocks = (encode_array(matrix[:, at : at + _BLOCK]) for at in range(0, layer.out_channels, _BLOCK))
    return [_weighted(layer, b"".join(blocks), [overlap], goes_down)]


def _hybrid_dense(layer: ir.FloatConvolution, spare_bytes: int) -> list[Call] | None:
    if layer.scales is None or not layer.window.is_pointwise or layer.window.pixels >= _QUAD:
        return None
    if isinstance(layer.output, ir.Part):  # a strip may overwrite its input, which this kernel cannot
        return None
    channels, depth = layer.out_channels, layer.window.channels
    if depth < _LEAST_FIXED_DEPTH:
        return None
    rows = np.pad(layer.weights.reshape(channels, depth), ((0, -channels % _QUAD), (0, -depth % 8)))
    weights = rows.reshape(len(rows) // _QUAD, 2, 2, -1, 2).transpose(0, 3, 1, 4, 2)
    return [replace(_weighted(layer, weights.tobytes(), []), kernel=KERNELS["hybrid_dense"])]


def _depthwise(layer: ir.FloatDepthwise, spare_bytes: int) -> list[Call]:
    weights = _whole_quads(layer.weights.reshape(layer.window.taps, -1))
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
        operation=get_args(Operation).index(node.operation),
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

WITHOUT_VECTORS: Lowerings = {ir.FloatConvolution: _hybrid_dense}
"""What is quicker on a core that has no float vectors."""
