"""Layers that keep channels apart: depthwise convolution and pooling."""

import numpy as np

from tosa_deploy.compiler.fusion.helium import layout
from tosa_deploy.compiler.fusion.helium.layout import BLOCK, SUMS, divide_up
from tosa_deploy.compiler.fusion.layers import Depthwise, Pool, Window
from tosa_deploy.compiler.lowering.params import width, words
from tosa_deploy.compiler.steps import Call, Overlap

_PATCH = 4
_COLUMN_BYTES = _PATCH * BLOCK
_LEAST_TILE = 8


def lower_depthwise(layer: Depthwise, spare_bytes: int) -> Call | None:
    if not layout.sums_fit(layer):
        return None
    window = layout.along_rows(layer.window)
    is_short = divide_up(window.columns.out, window.columns.dilation) < 2
    if layer.out_channels == window.channels and (is_short or width(layer.input) == 2):
        return _direct(layer, window)
    return _in_patches(layer, window, spare_bytes) if width(layer.input) == 1 else None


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


def _in_patches(layer: Depthwise, window: Window, spare_bytes: int) -> Call:
    rows, columns = window.rows, window.columns
    strip_rows = 3 if divide_up(rows.kernel, 3) == divide_up(rows.kernel, _PATCH) else _PATCH
    together = 2 if strip_rows == 3 and rows.stride == rows.dilation else 1
    line = divide_up(columns.out, columns.dilation)
    most = min(max(spare_bytes // (columns.stride * _COLUMN_BYTES), _LEAST_TILE), SUMS // together)
    tile = divide_up(line, divide_up(line, most))
    rescale, scales = layout.pack_rescale(layer.requantize, 1)
    geometry = layout.pack_window(window, layer.out_channels, layer.input_zero_point)
    return Call(
        layout.DEPTHWISE,
        [layer.input, _patches(layer, window, strip_rows), scales],
        [layer.output],
        geometry + rescale + words(strip_rows, tile),
        scratch=((tile - 1) * columns.stride + divide_up(columns.kernel, _PATCH) * _PATCH) * _COLUMN_BYTES,
        overlaps=_tile_by_tile(
            window, layer.out_channels, tile if columns.dilation == 1 else columns.out, together
        ),
    )


def _patches(layer: Depthwise, window: Window, strip_rows: int) -> bytes:
    kernels = layout.channel_weights(layer).reshape(-1, window.rows.kernel, window.columns.kernel)
    kernels = layout.pad_axis(layout.pad_axis(kernels, 1, strip_rows), 2, _PATCH)
    strips = kernels.reshape(len(kernels), -1, strip_rows, kernels.shape[2] // _PATCH, _PATCH)
    blocks = layout.in_blocks(layout.pad_axis(strips, 2, _PATCH))
    # From [block, half, channel, strip, row, patch, column].
    patches = blocks.transpose(0, 3, 1, 5, 2, 6, 4)
    return layout.interleave(
        len(blocks), (layout.in_blocks(layout.folded_bias(layer)), "<i4"), (patches, "i1")
    )


def _tile_by_tile(window: Window, out_channels: int, tile: int, together: int) -> list[Overlap]:
    """A tile is `together` rows high, and is written while it is still being read."""
    line = window.columns.out
    starts, ends = layout.pieces(window.pixels, line, tile)
    row = starts // line % window.rows.out
    first = row % together == 0
    lower_rows = np.minimum(together, window.rows.out - row) - 1
    return layout.overlap(
        window, window.channels, out_channels, (ends + lower_rows * line)[first], starts[first]
    )
