"""Gives the int8 channels whose output never changes zero weights and an ordinary scale.

Training leaves such channels with extreme biases and shifts, which would rule out the fast kernels.
"""

from dataclasses import replace

import numpy as np

from tosa_deploy.compiler.ir import Body, Convolution, Node, Weighted
from tosa_deploy.compiler.ir.ranges import output_range
from tosa_deploy.compiler.passes.rewriting import Options, rewrite_each
from tosa_deploy.spec.elements import Element


def settle_channels(body: Body, options: Options) -> list[Node]:
    return rewrite_each(body.nodes, Weighted, _settled)


def _settled(layer: Weighted) -> Weighted:
    requantize = layer.epilogue
    if layer.input.element is not Element.INT8 or requantize.is_uniform:
        return layer
    low, high = output_range(layer)
    fixed = low == high
    if not fixed.any():
        return layer
    mask = fixed.reshape((-1, 1, 1, 1) if isinstance(layer, Convolution) else layer.weights.shape[2:])
    by_one_eighth = replace(
        requantize,
        multipliers=np.where(fixed, 1 << 30, requantize.multipliers),
        shifts=np.where(fixed, 33, requantize.shifts),
    )
    bias = np.where(fixed, 8 * (low - requantize.zero_point), layer.bias)
    return replace(layer, weights=layer.weights * ~mask, bias=bias, epilogue=by_one_eighth)
