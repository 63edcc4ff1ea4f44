"""Lays layers out for the kernels in kernels/fused/, which every core has."""

import struct

import numpy as np

from tosa_deploy.compiler.fusion import params
from tosa_deploy.compiler.fusion.layers import Convolution, Depthwise, Layer, Matmul, Pool, Window
from tosa_deploy.compiler.fusion.ranges import product_range
from tosa_deploy.compiler.steps import Call, Kernel, Overlap
from tosa_deploy.graph import Tensor
from tosa_deploy.spec.elements import Array

CONVOLUTIONS = ("CONV2D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D", "MATMUL")
POOLS = ("AVG_POOL2D", "MAX_POOL2D", "REDUCE_MAX")

CONVOLUTION = Kernel(128, "fused_convolution", CONVOLUTIONS)
DEPTHWISE = Kernel(129, "fused_depthwise", ("DEPTHWISE_CONV2D",))
POOL = Kernel(130, "fused_pool", POOLS)
MATMUL = Kernel(131, "fused_matmul", ("MATMUL",))
SPREAD = Kernel(132, "fused_spread", CONVOLUTIONS)
KERNELS = (CONVOLUTION, DEPTHWISE, POOL, MATMUL, SPREAD)


def can_lower(layer: Layer) -> bool:
    """The depthwise kernel adds products up in 32 bits, which hundreds of int16 taps could overflow."""
    return not isinstance(layer, Depthwise) or product_range(layer).magnitude < 1 << 31


def lower(layer: Layer) -> list[Call]:
    if isinstance(layer, Convolution):
        return [_convolution(layer)]
    if isinstance(layer, Depthwise):
        return [_depthwise(layer)]
    return [pool(layer, POOL) if isinstance(layer, Pool) else matmul(layer, MATMUL)]


def _reads_single_pixels(window: Window) -> bool:
    return window.taps == 1 and not window.is_padded


def _convolution(layer: Convolution) -> Call:
    weights, per_channel = layer.weights, not layer.requantize.is_uniform
    offset = int(np.clip(0, weights.max() - 127, weights.min() + 128))
    records = params.records(layer, params.folded_bias(layer), per_channel)
    is_direct = _reads_single_pixels(layer.window)
    return Call(
        CONVOLUTION,
        [layer.input, (weights - offset).astype(np.int8).tobytes(), records.tobytes()],
        [layer.output],
        params.layer_params(layer, per_channel, offset),
        scratch=0 if is_direct else weights[0].size * params.width(layer),
        overlaps=[params.overlap(layer, layer.out_channels, buffered=not is_direct)],
    )


def _depthwise(layer: Depthwise) -> Call:
    per_channel = not layer.requantize.is_uniform
    records = params.records(layer, layer.bias, per_channel)
    return Call(
        DEPTHWISE,
        [layer.input, layer.weights.astype("<i2").tobytes(), records.tobytes()],
        [layer.output],
        params.layer_params(layer, per_channel),
        overlaps=[params.overlap(layer, layer.out_channels)],
    )


def spread(source: Tensor, target: Tensor, places: Array, pixel: Array) -> Call:
    """Each pixel of the target is `pixel`, with the source's channels at `places`."""
    pixels = target.size // len(pixel)
    inputs = (source, pixel.astype(np.int8).tobytes(), places.astype("<u4").tobytes())
    blob = struct.pack("<3I", pixels, len(places), len(pixel))
    lead = target.size - source.size + len(places)
    return Call(SPREAD, inputs, [target], blob, overlaps=[Overlap(0, lead)])


def pool(layer: Pool, kernel: Kernel) -> Call:
    overlaps = [params.overlap(layer, layer.window.channels)]
    return Call(kernel, [layer.input], [layer.output], params.pool_params(layer), overlaps=overlaps)


def matmul(layer: Matmul, kernel: Kernel, scratch: int = 0) -> Call:
    inputs: list[Tensor | bytes] = [layer.left, layer.right]
    if not layer.requantize.is_uniform:
        inputs.append(params.factors(layer.requantize).tobytes())
    return Call(kernel, inputs, [layer.output], params.matmul_params(layer), scratch)
