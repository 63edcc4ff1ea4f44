"""td_dsp_winograd.c: two thirds of the products, for twice the weights."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends import layer_params as params
from tosa_deploy.compiler.backends.dsp import common
from tosa_deploy.compiler.backends.dsp.common import LANES, Offer, Rounding
from tosa_deploy.compiler.calls import Call
from tosa_deploy.compiler.ir import Convolution, Part
from tosa_deploy.compiler.multiples import divide_up
from tosa_deploy.compiler.program import width
from tosa_deploy.spec.elements import Array

_MOST_ROWS = 3
_MOST_EXTRA_BYTES = 5 * 1024
_LEAST_PIXELS = 160
"""Of the whole layer. Each saves about a third of a cycle for each extra byte of flash."""


def offers(layer: Convolution, spare_bytes: int) -> Iterator[Offer]:
    window, rows, columns = layer.window, layer.window.rows, layer.window.columns
    channels, depth = layer.out_channels, rows.kernel * window.channels
    if width(layer.input) != 1 or (columns.kernel, columns.stride, columns.dilation) != (3, 1, 1):
        return
    if rows.kernel > _MOST_ROWS or window.channels % LANES or depth % 8 or channels % 2 or channels < LANES:
        return
    whole = layer.output.content if isinstance(layer.output, Part) else layer.output
    scratch = 32 * depth + window.channels + channels
    if (
        whole.size < _LEAST_PIXELS * channels
        or layer.weights.size > _MOST_EXTRA_BYTES
        or scratch > spare_bytes
    ):
        return
    rounding, pairs = common.rounding_of(layer), common.in_pairs(layer.weights.reshape(channels, -1))
    if rounding is Rounding.GENERAL or layer.weight_offset or not common.unpacks_at_once(pairs):
        return
    tiles = divide_up(window.batch * rows.out * divide_up(columns.out, 2), LANES)
    tile = channels // 2 * (34 * depth + 290) + 33 * depth + 170 * rows.kernel + 300
    yield Offer(tiles * tile + 200, partial(_call, layer, rounding, scratch))


def _call(layer: Convolution, rounding: Rounding, scratch: int) -> Call:
    def pairs(column: Array) -> Array:
        return common.in_pairs(column.reshape(-1, LANES)[:, common.WIDENED].reshape(len(column), -1))

    def wide(column: Array) -> Array:
        steps = pairs(column)[:, ::-1].reshape(len(column) // 2, 2, -1, 2).swapaxes(1, 2)
        return np.ascontiguousarray(steps, "<i2").reshape(len(steps), -1).view("<i4")

    f, g, h = np.moveaxis(layer.weights, 2, 0)
    packed = (common.pair_words(pairs(column), is_packed=True) for column in (h, f))
    filters = np.hstack([wide(f - g + h), wide(f + g + h), *packed, common.pair_records(layer, True)])
    blob = params.layer_params(layer, True, rounding)
    # A tile's pixels start at any place in a row, and are read before any is written.
    overlap = params.overlap(layer, buffered=True)
    return Call(
        KERNELS["dsp_winograd"], [layer.input, filters.tobytes()], [layer.output], blob, scratch, [overlap]
    )
