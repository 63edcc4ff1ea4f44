"""What the DSP kernels' lowerings share. Their cycles follow `profile`'s estimates for a Cortex-M4."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tosa_deploy.compiler.backends import layer_params as params
from tosa_deploy.compiler.calls import Call
from tosa_deploy.compiler.ir import Weighted
from tosa_deploy.compiler.ir.ranges import product_range, sum_range
from tosa_deploy.compiler.multiples import divide_up, pad_axis
from tosa_deploy.compiler.program import width
from tosa_deploy.spec.elements import Array

LANES = 4
"""Pixels in a tile, and int8 values in a word."""
WIDENED = [0, 2, 1, 3]
"""The order in which SXTB16 widens a word."""
_MOST_TILES = 16


class Offer(NamedTuple):
    cycles: float
    call: Callable[[], Call]
    """Only the chosen kernel's weights are laid out."""


class Rounding(IntEnum):
    """td_rounding of td_dsp.h."""

    GENERAL = 0
    SINGLE = 1
    DOUBLE = 2
    RECTIFIED = 3


def needs_sign(layer: Weighted) -> bool:
    """Whether negative sums round otherwise than positive ones, and are not all clamped anyway."""
    return layer.epilogue.double_round and layer.epilogue.minimum < layer.epilogue.zero_point


def rounding_of(layer: Weighted) -> Rounding:
    """The int8 forms double each sum and add the zero point before the shift: neither may overflow."""
    shifts = params.factors(layer.epilogue)[:, 1] + 32
    if width(layer.input) == 1:
        is_short = shifts.max() <= 54 and sum_range(layer).magnitude < 1 << 30
    else:
        is_short = product_range(layer).magnitude < 1 << 31
    if not is_short or shifts.min() < 32:
        return Rounding.GENERAL
    if not layer.epilogue.double_round:
        return Rounding.SINGLE
    return Rounding.DOUBLE if needs_sign(layer) else Rounding.RECTIFIED


def in_pairs(rows: Array) -> Array:
    """From a row for each output channel: [pair of channels, channel in the pair, place in the row]."""
    return pad_axis(rows, 0, 2).reshape(divide_up(len(rows), 2), 2, -1)


def can_pack(pairs: Array) -> bool:
    return not ((pairs[:, 1] == -128) & (pairs[:, 0] < 0)).any()


def unpacks_at_once(pairs: Array) -> bool:
    """Whether the weights can be packed, and their odd sums stay below 2^23."""
    return can_pack(pairs) and bool(128 * np.abs(pairs[:, 1]).sum(axis=1, dtype=np.int64).max() < 1 << 23)


def pair_words(pairs: Array, is_packed: bool) -> Array:
    """The weights of td_dsp_products.h."""
    even, odd = pairs[:, 0].astype(np.int32), pairs[:, 1].astype(np.int32)
    return np.ascontiguousarray(256 * odd + (even if is_packed else even & 0xFF), "<i2").view("<i4")


def pair_records(layer: Weighted, per_channel: bool) -> Array:
    records = in_pairs(params.channel_records(layer, params.folded_bias(layer), per_channel))
    return records.reshape(len(records), -1)


def ample_scratch(spare_bytes: int) -> int:
    """What is worth spending on the few percent that more tiles in a panel, or lines in a band, gain."""
    return max(size for size in (0, 256, 512, 1024, 2048) if size <= max(spare_bytes, 0) // 4)


def panel_tiles(pixels: int, tile_bytes: int, room: int) -> int:
    return max(1, min(_MOST_TILES, pixels // LANES, room // tile_bytes))


def tile_cycles(depth: int, channels: int, tiles: int) -> float:
    """Of the products and outputs of one tile, in a panel of that many."""
    return (channels + 1) // 2 * (8.25 * depth + 78 + 16 / tiles) + (220 + 90 * (channels % 2)) / tiles
