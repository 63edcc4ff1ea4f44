"""Restates layers in equal forms that kernels run faster, or that save a kernel."""

from dataclasses import replace

import numpy as np

from tosa_deploy.compiler.ir.floats import FloatConvolution, FloatWeighted
from tosa_deploy.compiler.ir.layers import Axis, Convolution, Depthwise, Weighted, Window, Windowed

_DENSE = Convolution | FloatConvolution


def lengthen_runs(layer: Weighted | FloatWeighted) -> Weighted | FloatWeighted:
    """Makes the runs of adjacent bytes and the rows of pixels as long as they can be."""
    if isinstance(layer, Depthwise) and layer.window.channels == 1:
        layer = as_dense(layer)
    window = layer.window
    window = Window(window.batch, window.rows.plain, window.columns.plain, window.channels)
    for _ in range(2):
        columns = window.columns
        is_whole = columns == Axis(columns.size, 1, columns.size)
        if is_whole and (isinstance(layer, _DENSE) or columns.size == 1):
            window = Window(1, Axis(window.batch, window.batch), window.rows, window.channels * columns.size)
    if window.is_pointwise:
        window = Window(1, Axis(1, 1), Axis(window.pixels, window.pixels), window.channels)
    if window == layer.window:
        return layer
    shape = (window.rows.kernel, window.columns.kernel, window.channels)
    weights = layer.weights.reshape((-1, *shape) if isinstance(layer, _DENSE) else (*shape, -1))
    return replace(layer, window=window, weights=weights)


def upright(layer: Windowed) -> Windowed:
    """A layer on a single row as one on a single column. `lengthen_runs` turns a weighted one back."""
    window = layer.window
    if window.rows.plain != Axis(1, 1):
        return layer
    window = replace(window, rows=window.columns, columns=Axis(1, 1))
    if not isinstance(layer, Weighted | FloatWeighted):
        return replace(layer, window=window)
    rows = 1 if isinstance(layer, _DENSE) else 0
    return replace(layer, window=window, weights=layer.weights.swapaxes(rows, rows + 1))


def as_dense(layer: Depthwise) -> Convolution:
    """The convolution whose weights are zero between different channels. It pays with very few channels."""
    rows, columns, channels, _ = layer.weights.shape
    weights = np.einsum("yxcm,ci->cmyxi", layer.weights, np.eye(channels, dtype=np.int16))
    return Convolution(
        layer.input,
        layer.output,
        layer.window,
        layer.input_zero_point,
        weights.reshape(-1, rows, columns, channels),
        layer.bias,
        layer.epilogue,
        operators=layer.operators,
    )
