"""The least and the greatest value that each channel of a layer can take, whatever the graph's inputs."""

from typing import NamedTuple

import numpy as np

from tosa_deploy.compiler.ir.layers import Convolution, Matmul, Pool, Weighted
from tosa_deploy.spec.elements import Array, Element


class Range(NamedTuple):
    low: Array
    high: Array

    @property
    def magnitude(self) -> int:
        return int(max(-self.low.min(), self.high.max()))


def _over_taps(layer: Weighted, weights: Array) -> Array:
    """The weights added up over the window, by input channel and output channel or multiplier."""
    if isinstance(layer, Convolution):
        return np.asarray(weights.sum((1, 2), dtype=np.int64))
    return np.asarray(weights.sum((0, 1), dtype=np.int64))


def _times(layer: Weighted, weights: Array, values: Array) -> Array:
    """For each output channel, the sum of such weights times their input channel's value."""
    return weights @ values if isinstance(layer, Convolution) else (weights * values[:, None]).ravel()


def weight_sums(layer: Weighted) -> Array:
    return _times(layer, _over_taps(layer, layer.weights), np.ones(layer.window.channels, np.int64))


def product_range(layer: Weighted, inputs: Range | None = None) -> Range:
    """Of the sums before the bias. Without `inputs`, any value of their type may come."""
    if inputs is None:
        limits = np.iinfo(layer.input.element.dtype)
        inputs = Range(*(np.full(layer.window.channels, end, np.int64) for end in (limits.min, limits.max)))
    low, high = inputs.low - layer.input_zero_point, inputs.high - layer.input_zero_point
    if layer.window.is_padded:
        low, high = np.minimum(low, 0), np.maximum(high, 0)
    gains = _over_taps(layer, np.maximum(layer.weights, 0))
    losses = _over_taps(layer, layer.weights) - gains
    return Range(
        _times(layer, gains, low) + _times(layer, losses, high),
        _times(layer, gains, high) + _times(layer, losses, low),
    )


def sum_range(layer: Weighted, inputs: Range | None = None) -> Range:
    """A sum beyond its type is unpredictable, so none is counted."""
    limit = 1 << (31 if layer.input.element is Element.INT8 else 47)
    return Range(*((end + layer.bias).clip(-limit, limit - 1) for end in product_range(layer, inputs)))


def matmul_range(layer: Matmul) -> Range:
    left, right = (np.array([-128, 127]) - zero for zero in (layer.left_zero_point, layer.right_zero_point))
    sums = np.outer(left, right) * layer.depth
    return Range(np.full(layer.columns, sums.min()), np.full(layer.columns, sums.max()))


def output_range(layer: Weighted, inputs: Range | None = None) -> Range:
    return Range(*map(layer.epilogue.apply, sum_range(layer, inputs)))


def pooled_range(layer: Pool, inputs: Range) -> Range:
    offset = layer.output_zero_point - layer.input_zero_point
    return Range(*((end + offset).clip(layer.minimum, layer.maximum) for end in inputs))
