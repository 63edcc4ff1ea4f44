"""Layers that keep channels apart: depthwise convolution and pooling."""

import numpy as np

from tosa_deploy.compiler.fusion.helium import kernels, layout
from tosa_deploy.compiler.fusion.helium.layout import BLOCK, SUMS, divide_up
from tosa_deploy.compiler.fusion.layers import Axis, Depthwise, Pool, Window
from tosa_deploy.compiler.fusion.params import folded_bias
from tosa_deploy.compiler.lowering.params import width, words
from tosa_deploy.compiler.steps import Call, Overlap
from tosa_deploy.spec.elements import Array

_PATCH = 16
"""The taps of one dot product."""
_SIDE = 4
"""Of the square patch that DEPTHWISE_SMALL takes."""
_LEAST_REACH = 12
"""The input columns that a tile may span even with no memory to spare."""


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
        kernels.AVERAGE_POOL if layer.kind == "average" else kernels.MAX_POOL,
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
        kernels.DEPTHWISE_DIRECT,
        [layer.input, layout.interleave(blocks, (layout.in_blocks(layer.bias), "<i4"), (taps, "i1")), scales],
        [layer.output],
        layout.pack_window(window, layer.out_channels, layer.input_zero_point) + rescale,
        overlaps=_pixel_by_pixel(window, size),
    )


def _in_tiles(layer: Depthwise, window: Window, spare_bytes: int) -> Call:
    """The two kernels of td_mve_tiles.h. A tile has two rows where that adds no patch."""
    rows, columns, channels = window.rows, window.columns, layer.out_channels
    filters = layout.channel_weights(layer).reshape(-1, rows.kernel, columns.kernel).swapaxes(1, 2)
    is_small = 1 < rows.kernel <= _SIDE and columns.kernel <= _SIDE
    may_pair = rows.kernel > 1 and rows.out > 1 and rows.stride == rows.dilation
    if is_small:
        height, patches = 1 + (may_pair and rows.kernel < _SIDE), _patches(filters, _SIDE)
        column_words, window_words = _SIDE, _PATCH
    else:
        alone, paired = _patches(filters, rows.kernel), _patches(filters, rows.kernel + 1)
        height, patches = (2, paired) if may_pair and paired.shape == alone.shape else (1, alone)
        column_words, window_words = rows.kernel + height - 1, patches.shape[1] * _PATCH + height - 1
    pixel_bytes = columns.stride * column_words * BLOCK
    # In a single row, the tile's width sets the lead too.
    tile = _tile_width(columns, height, spare_bytes // (pixel_bytes + channels * (rows.out == 1)))
    bias, blocks = layout.in_blocks(folded_bias(layer)), layout.in_blocks(patches).swapaxes(2, 3)
    rescale, scales = layout.pack_rescale(layer.requantize, 1)
    return Call(
        kernels.DEPTHWISE_SMALL if is_small else kernels.DEPTHWISE,
        [layer.input, layout.interleave(len(blocks), (bias, "<i4"), (blocks, "i1")), scales],
        [layer.output],
        layout.pack_window(window, channels, layer.input_zero_point) + rescale + words(height, tile),
        scratch=(tile - 1) * pixel_bytes + window_words * BLOCK,
        overlaps=_tile_by_tile(window, channels, tile if columns.dilation == 1 else columns.out, height),
    )


def _tile_width(columns: Axis, height: int, affordable: int) -> int:
    """In output pixels, about as many for each tile of a row."""
    line = divide_up(columns.out, columns.dilation)
    most = min(max(affordable, _LEAST_REACH // columns.stride, 1), SUMS // height)
    return divide_up(line, divide_up(line, most))


def _patches(filters: Array, column_taps: int) -> Array:
    """[channel, column, row] as [channel, patch, tap]. Columns start `column_taps` apart."""
    taps = layout.pad_axis(filters, 2, column_taps).reshape(len(filters), -1)
    used = taps.shape[1] - column_taps + filters.shape[2]
    return layout.pad_axis(taps[:, :used], 1, _PATCH).reshape(len(filters), -1, _PATCH)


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
