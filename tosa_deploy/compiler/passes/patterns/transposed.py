"""Runs a transposed convolution on the kernels of a plain one, without multiplying inserted zeros."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tosa_deploy.compiler.ir import Axis, Convolution, Crop, Group, Node, Transpose, Weighted
from tosa_deploy.compiler.multiples import divide_up
from tosa_deploy.graph import Tensor


def as_phases(layer: Weighted, out_pads: Sequence[int]) -> Group:
    """A transposed convolution as a plain one, and the moves that put its output in order.

    With strides of y and x, each pixel of the plain one holds a y by x block of the transposed one's.
    `out_pads` are those at the top and the left.
    """
    window, channels = layer.window, layer.out_channels
    (rows, top), (columns, left) = map(_phase_axis, (window.rows, window.columns), out_pads)
    down, across = window.rows.stride, window.columns.stride
    weights = np.zeros((channels, rows.kernel * down, columns.kernel * across, window.channels), np.int16)
    weights[:, : window.rows.kernel, : window.columns.kernel] = layer.weights
    weights = weights.reshape(channels, rows.kernel, down, columns.kernel, across, -1)[:, ::-1, :, ::-1]
    weights = weights.transpose(2, 4, 0, 1, 3, 5).reshape(-1, rows.kernel, columns.kernel, window.channels)
    shape = (window.batch, rows.out, columns.out, down, across * channels)
    blocks = Tensor(layer.output.name, shape, layer.output.element)
    repeated = np.tile(np.arange(channels), down * across)
    phases = Convolution(
        layer.input,
        blocks,
        replace(window, rows=rows, columns=columns),
        layer.input_zero_point,
        weights,
        layer.bias[repeated],
        layer.epilogue.select(repeated),
    )
    return Group(layer.input, layer.output, [phases, *_unshuffle(blocks, layer, top, left)])


def _unshuffle(blocks: Tensor, layer: Weighted, top: int, left: int) -> list[Node]:
    """Interleaves the blocks' rows, then crops the result if the blocks reach beyond the output."""
    batch, rows, columns, down, run = blocks.shape
    size = (batch, layer.window.rows.out, layer.window.columns.out, layer.out_channels)
    whole = replace(blocks, shape=(batch, rows * down, columns * run // size[3], size[3]))
    perms = (0, 1, 3, 2, 4)
    if whole.shape == size:
        return [Transpose(blocks, layer.output, blocks.shape, perms)]
    crop = Crop(whole, layer.output, whole.shape, (0, top, left, 0), size)
    return [Transpose(blocks, whole, blocks.shape, perms), crop]


def _phase_axis(axis: Axis, out_pad: int) -> tuple[Axis, int]:
    """The plain convolution's axis, and how many of the positions that it makes come before the output."""
    kernel = divide_up(axis.kernel, axis.stride)
    first, skipped = divmod(-out_pad, axis.stride)
    last = (axis.out - 1 - out_pad) // axis.stride
    return Axis(axis.size, last - first + 1, kernel, pad=kernel - 1 - first), skipped
