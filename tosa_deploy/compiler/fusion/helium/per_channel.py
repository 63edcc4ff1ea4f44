"""Layers that keep channels apart: depthwise convolution and pooling."""

import numpy as np

from tosa_deploy.compiler.fusion.helium import layout
from tosa_deploy.compiler.fusion.helium.layout import BLOCK, SUMS, divide_up
from tosa_deploy.compiler.fusion.layers import Depthwise, Pool, Window
from tosa_deploy.compiler.lowering.params import width, words
from tosa_deploy.compiler.steps import Call, Overlap
from tosa_deploy.spec.elements import Array

_PATCH = 16
"""The taps of one dot product."""
_SIDE = 4
"""Of the square patch that DEPTHWISE_SMALL takes."""
_LEAST_TILE = 8


def lower_depthwise(layer: Depthwise, spare_bytes: int) -> Call | None:
    if not layout.sums_fit(layer):
        return None
    window = layout.along_rows(layer.window)
    is_short = divide_up(window.columns.out, window.columns.dilation) < 2
    if layer.out_channels == window.channels and (is_short or width(layer.input) == 2):
        return _direct(layer, window)
    return _in_tiles(layer, window, spare_bytes) if width(layer.input) == 1 else None


def lower_pool(layer: Pool) -> Call:
    window, size = layout.along_rows(layer.window), width(layer.input)
    rescale = words(
        layout.Rounding.SINGLE, False, size, layer.output_zero_point, layer.minimum, layer.maximum
    )
    return Call(
        layout.AVERAGE_POOL if layer.kind == "average" else layout.MAX_POOL,
        [layer.input],
        [layer.output],
        layout.pack_window(window, window.channels, layer.input_zero_point) + rescale,
        overlaps=_pixel_by_pixel(window, size),
    )


def _pixel_by_pixel(window: Window, size: int) -> list[Overlap]:
    """A pixel may take the place of its own first tap, since channels are read and written in order."""
    pixels, pixel_bytes = np.arange(window.pixels), window.channels * size
    return layout.overlap(window, pixel_bytes, pixel_bytes, pixels, pixels)


def _direct(layer: Depthwise, window: Window) -> Call:
    size, blocks = width(layer.input), divide_up(layer.out_channels, BLOCK)
    taps = layout.pad_axis(layout.channel_weights(layer), 0, BLOCK).reshape(blocks, BLOCK, -1).swapaxes(1, 2)
    rescale, scales = layout.pack_rescale(layer.requantize, size)
    return Call(
        layout.DEPTHWISE_DIRECT,
        [layer.input, layout.interleave(blocks, (layout.in_blocks(layer.bias), "<i4"), (taps, "i1")), scales],
        [layer.output],
        layout.pack_window(window, layer.out_channels, layer.input_zero_point) + rescale,
        overlaps=_pixel_by_pixel(window, size),
    )


def _in_tiles(layer: Depthwise, window: Window, spare_bytes: int) -> Call:
    """The two kernels of td_mve_tiles.h. A tile has two rows where that adds no patch."""
    rows, columns = window.rows, window.columns
    kernels = layout.channel_weights(layer).reshape(-1, rows.kernel, columns.kernel).swapaxes(1, 2)
    is_small = 1 < rows.kernel <= _SIDE and columns.kernel <= _SIDE
    may_pair = rows.kernel > 1 and rows.out > 1 and rows.stride == rows.dilation
    if is_small:
        height, column_words = 1 + (may_pair and rows.kernel < _SIDE), _SIDE
        patches = _patches(kernels, column_words)
        window_words = _PATCH
    else:
        alone, paired = _patches(kernels, rows.kernel), _patches(kernels, rows.kernel + 1)
        height, patches = (2, paired) if may_pair and paired.shape == alone.shape else (1, alone)
        column_words = rows.kernel + height - 1
        window_words = patches.shape[1] * _PATCH + height - 1
    pixel_bytes = columns.stride * column_words * BLOCK
    line = divide_up(columns.out, columns.dilation)
    most = min(max(spare_bytes // pixel_bytes, _LEAST_TILE), SUMS // height)
    tile = divide_up(line, divide_up(line, most))
    blocks = layout.in_blocks(patches).swapaxes(2, 3)
    weights = layout.interleave(
        len(blocks), (layout.in_blocks(layout.folded_bias(layer)), "<i4"), (blocks, "i1")
    )
    rescale, scales = layout.pack_rescale(layer.requantize, 1)
    return Call(
        layout.DEPTHWISE_SMALL if is_small else layout.DEPTHWISE,
        [layer.input, weights, scales],
        [layer.output],
        layout.pack_window(window, layer.out_channels, layer.input_zero_point)
        + rescale
        + words(height, tile),
        scratch=(tile - 1) * pixel_bytes + window_words * BLOCK,
        overlaps=_tile_by_tile(
            window, layer.out_channels, tile if columns.dilation == 1 else columns.out, height
        ),
    )


def _patches(kernels: Array, column_taps: int) -> Array:
    """[channel, column, row] as [channel, patch, tap]. Columns start `column_taps` apart."""
    taps = layout.pad_axis(kernels, 2, column_taps).reshape(len(kernels), -1)
    used = taps.shape[1] - column_taps + kernels.shape[2]
    return layout.pad_axis(taps[:, :used], 1, _PATCH).reshape(len(kernels), -1, _PATCH)


def _tile_by_tile(window: Window, out_channels: int, tile: int, height: int) -> list[Overlap]:
    """A tile is written while it is still being read."""
    line = window.columns.out
    starts, ends = layout.pieces(window.pixels, line, tile)
    row = starts // line % window.rows.out
    first = row % height == 0
    lower_rows = np.minimum(height, window.rows.out - row) - 1
    return layout.overlap(
        window, window.channels, out_channels, (ends + lower_rows * line)[first], starts[first]
    )
