"""Layers that keep channels apart: depthwise convolution and pooling."""

import numpy as np

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends.helium import blocks
from tosa_deploy.compiler.backends.helium.blocks import BLOCK, SUMS
from tosa_deploy.compiler.backends.layer_params import folded_bias
from tosa_deploy.compiler.calls import Call, Overlap
from tosa_deploy.compiler.ir import Axis, Depthwise, Pool, Window
from tosa_deploy.compiler.multiples import divide_up, pad_axis
from tosa_deploy.compiler.program import width
from tosa_deploy.spec.elements import Array

_PATCH = 16
"""The taps of one dot product."""
_SIDE = 4
"""Of the square patch that helium_depthwise_small takes."""
_LEAST_REACH = 12
"""The input columns that a tile may span even with no memory to spare."""


def lower_depthwise(layer: Depthwise, spare_bytes: int) -> Call | None:
    if not (blocks.can_run(layer) and blocks.sums_fit(layer)):
        return None
    window = blocks.along_rows(layer.window)
    is_short = divide_up(window.columns.out, window.columns.dilation) < 2
    if layer.out_channels == window.channels and (is_short or width(layer.input) == 2):
        return _direct(layer, window)
    return _in_tiles(layer, window, spare_bytes) if width(layer.input) == 1 else None


def lower_step(layer: Depthwise) -> Call | None:
    """The kernel of td_mve_depthwise_step.c."""
    window, channels = blocks.along_rows(layer.window), layer.out_channels
    rows, columns = window.rows, window.columns
    is_one_line = window.pixels == rows.kernel == 1 and rows.pad == columns.pad == 0 and not window.is_padded
    if not (is_one_line and channels == window.channels and width(layer.input) == 1):
        return None
    if not blocks.can_run(layer) or layer.weights.min() == -128:
        return None
    groups = divide_up(channels, 2 * BLOCK)
    order = (
        np.arange(groups * 2 * BLOCK).reshape(groups, BLOCK, 2).swapaxes(1, 2).ravel().clip(max=channels - 1)
    )
    rescale, scales = blocks.pack_rescale(layer.epilogue.select(order), 1)
    taps = pad_axis(blocks.channel_weights(layer), 0, 2 * BLOCK).reshape(groups, 2 * BLOCK, -1)
    bias = blocks.in_blocks(folded_bias(layer)[order])
    return Call(
        KERNELS["helium_depthwise_step"],
        [layer.input, blocks.interleave(groups, (bias, "<i4"), (taps.swapaxes(1, 2), "i1")), scales],
        [layer.output],
        abi.MVE_STEP.pack(
            rescale=rescale, taps=columns.kernel, tap_step=columns.dilation * channels, channels=channels
        ),
        overlaps=[Overlap(0)],
    )


def lower_pool(layer: Pool) -> Call | None:
    if not blocks.window_fits(layer.window):
        return None
    window, size = blocks.along_rows(layer.window), width(layer.input)
    rescale = abi.MVE_RESCALE.pack(
        rounding=blocks.Rounding.SINGLE,
        per_channel=False,
        width=size,
        zero_point=layer.output_zero_point,
        min=layer.minimum,
        max=layer.maximum,
    )
    return Call(
        KERNELS["helium_average_pool" if layer.kind == "average" else "helium_max_pool"],
        [layer.input],
        [layer.output],
        abi.MVE_POOL.pack(
            window=blocks.pack_window(window, window.channels, layer.input_zero_point), rescale=rescale
        ),
        overlaps=_pixel_by_pixel(window, size),
    )


def _pixel_by_pixel(window: Window, size: int) -> list[Overlap]:
    """A pixel may take the place of its own first tap, since channels are read and written in order."""
    pixels, pixel_bytes = np.arange(window.pixels), window.channels * size
    return blocks.overlap(window, pixel_bytes, pixel_bytes, pixels, pixels)


def _direct(layer: Depthwise, window: Window) -> Call:
    size, count = width(layer.input), divide_up(layer.out_channels, BLOCK)
    taps = pad_axis(blocks.channel_weights(layer), 0, BLOCK).reshape(count, BLOCK, -1).swapaxes(1, 2)
    rescale, scales = blocks.pack_rescale(layer.epilogue, size)
    return Call(
        KERNELS["helium_depthwise_direct"],
        [layer.input, blocks.interleave(count, (blocks.in_blocks(layer.bias), "<i4"), (taps, "i1")), scales],
        [layer.output],
        abi.MVE_DIRECT.pack(
            window=blocks.pack_window(window, layer.out_channels, layer.input_zero_point), rescale=rescale
        ),
        overlaps=_pixel_by_pixel(window, size),
    )


def _in_tiles(layer: Depthwise, window: Window, spare_bytes: int) -> Call:
    """The two kernels of td_mve_tiles.h. A tile has two rows where that adds no patch."""
    rows, columns, channels = window.rows, window.columns, layer.out_channels
    filters = blocks.channel_weights(layer).reshape(-1, rows.kernel, columns.kernel).swapaxes(1, 2)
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
    bias, taps = blocks.in_blocks(folded_bias(layer)), blocks.in_blocks(patches).swapaxes(2, 3)
    rescale, scales = blocks.pack_rescale(layer.epilogue, 1)
    geometry = blocks.pack_window(window, channels, layer.input_zero_point)
    return Call(
        KERNELS["helium_depthwise_small" if is_small else "helium_depthwise"],
        [layer.input, blocks.interleave(len(taps), (bias, "<i4"), (taps, "i1")), scales],
        [layer.output],
        abi.MVE_DEPTHWISE.pack(window=geometry, rescale=rescale, rows=height, columns=tile),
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
    taps = pad_axis(filters, 2, column_taps).reshape(len(filters), -1)
    used = taps.shape[1] - column_taps + filters.shape[2]
    return pad_axis(taps[:, :used], 1, _PATCH).reshape(len(filters), -1, _PATCH)


def _tile_by_tile(window: Window, out_channels: int, tile: int, height: int) -> list[Overlap]:
    """A tile is written while it is still being read."""
    line = window.columns.out
    starts, ends = blocks.pieces(window.pixels, line, tile)
    row = starts // line % window.rows.out
    first = row % height == 0
    lower_rows = np.minimum(height, window.rows.out - row) - 1
    return blocks.overlap(
        window, window.channels, out_channels, (ends + lower_rows * line)[first], starts[first]
    )
