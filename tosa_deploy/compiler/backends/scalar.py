"""Lays int8 layers out for kernels/fused/td_scalar_*.c, which suit cores with no SIMD."""

import numpy as np

from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends import layer_params as params
from tosa_deploy.compiler.calls import Call, Lowerings
from tosa_deploy.compiler.ir import Convolution, Depthwise, Weighted
from tosa_deploy.compiler.multiples import round_up
from tosa_deploy.compiler.program import width
from tosa_deploy.graph import Tensor
from tosa_deploy.spec.elements import Array

_GROUP = 4
"""Channels that are summed together, and pixels in a tile."""
_TILED, _LONG_SHIFTS = 0x100, 0x200
_MOST_TAPS = 49


def _inputs(layer: Weighted, weights: Array) -> list[Tensor | bytes]:
    records = params.channel_records(layer, params.folded_bias(layer), not layer.epilogue.is_uniform)
    return [layer.input, weights.tobytes(), records.tobytes()]


def _params(layer: Weighted, option: int = 0) -> bytes:
    has_long_shifts = bool(layer.epilogue.shifts.min() > 32)
    return params.layer_params(layer, not layer.epilogue.is_uniform, option + _LONG_SHIFTS * has_long_shifts)


def _convolution(layer: Convolution, spare_bytes: int) -> list[Call] | None:
    channels, window = layer.out_channels, layer.window
    offset = -min(int(layer.weights.min()), 0)
    if width(layer.input) != 1 or offset > 0xFF:
        return None
    weights = (layer.weights.reshape(channels, -1) + offset).astype(np.uint8)
    groups = np.arange(round_up(channels, _GROUP)).reshape(-1, _GROUP) % channels
    depth = weights.shape[1]
    is_tiled = window.pixels >= _GROUP and _GROUP * depth <= spare_bytes
    scratch = _GROUP * depth if is_tiled else 0 if window.reads_single_pixels else depth
    blob = _params(layer, offset + _TILED * is_tiled)
    overlap = params.overlap(layer, _GROUP if is_tiled else 1, buffered=scratch > 0)
    inputs = _inputs(layer, weights[groups].swapaxes(1, 2))
    return [Call(KERNELS["scalar_convolution"], inputs, [layer.output], blob, scratch, [overlap])]


def _depthwise(layer: Depthwise, spare_bytes: int) -> list[Call] | None:
    channels, taps = layer.window.channels, layer.window.taps
    if width(layer.input) != 1 or channels != layer.out_channels or taps > _MOST_TAPS:
        return None
    inputs = _inputs(layer, layer.weights.reshape(taps, -1).T.astype("<i2"))
    blob = _params(layer)
    return [
        Call(KERNELS["scalar_depthwise"], inputs, [layer.output], blob, channels, [params.overlap(layer)])
    ]


LOWERINGS: Lowerings = {Convolution: _convolution, Depthwise: _depthwise}
