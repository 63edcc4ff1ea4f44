"""td_dsp_convolution.c and td_dsp_stepwise.c, which have the same weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.backends import layer_params as params
from tosa_deploy.compiler.backends.dsp import common
from tosa_deploy.compiler.backends.dsp.common import LANES, Offer, Rounding
from tosa_deploy.compiler.calls import Call
from tosa_deploy.compiler.ir import Convolution
from tosa_deploy.compiler.multiples import pad_axis, round_up
from tosa_deploy.compiler.program import width
from tosa_deploy.spec.elements import Array

_PACKED, _TILED = 4, 8
"""Options, beside the `Rounding`."""
_PAIR_SUMS_BYTES = 32
_GENERAL_OUTPUT_CYCLES = 40


def offers(layer: Convolution, spare_bytes: int) -> Iterator[Offer]:
    plan = _Plan(layer)
    window = layer.window
    is_tiled = (
        window.pixels >= LANES and plan.tile_bytes(window.rows.kernel) + plan.copies_bytes <= spare_bytes
    )
    if not plan.weight_offset:
        yield Offer(plan.cycles(is_tiled), partial(plan.call, is_tiled, spare_bytes))
        if is_tiled and window.pixels % LANES and plan.is_direct and window.rows.kernel == 1:
            # As quick, and its output needs no lead for the last pixels.
            yield Offer(
                plan.cycles(is_tiled) - 1, partial(plan.call, is_tiled, spare_bytes, is_buffered=True)
            )
    if plan.width == 1 and (plan.weight_offset or not is_tiled):
        rows = plan.most_tile_rows(spare_bytes)
        if rows or plan.weight_offset:
            yield Offer(plan.stepwise_cycles(rows), partial(plan.stepwise_call, rows))


@dataclass
class _Plan:
    layer: Convolution

    def __post_init__(self) -> None:
        window, columns = self.layer.window, self.layer.window.columns
        self.width = width(self.layer.input)
        self.row = round_up(columns.kernel * window.channels, LANES)
        self.depth = self.row * window.rows.kernel
        self.weight_offset = self.layer.weight_offset
        last_end = (columns.out - 1) * columns.stride * window.channels + self.row
        self.is_direct = (
            not window.is_padded and columns.dilation == 1 and last_end <= columns.size * window.channels
        )
        self.copies_bytes = 0 if self.is_direct else (LANES + 1) * self.row * self.width
        self.pair_count = (self.layer.out_channels + 1) // 2 + bool(self.weight_offset)

    def tile_bytes(self, rows: int) -> int:
        return 2 * LANES * self.row * rows

    def _stepwise_bytes(self, rows: int) -> int:
        return self.pair_count * _PAIR_SUMS_BYTES + self.tile_bytes(rows) + self.copies_bytes

    def most_tile_rows(self, spare_bytes: int) -> int:
        """Of a window, that a stepwise tile can hold. 0 if there can be no tiles."""
        window, kernel = self.layer.window, self.layer.window.rows.kernel
        choices = range(1 if window.batch == 1 else kernel, kernel + 1) if window.pixels >= LANES else ()
        return max(
            (rows for rows in choices if kernel % rows == 0 and self._stepwise_bytes(rows) <= spare_bytes),
            default=0,
        )

    # ---- Cycles ----

    def _fill_cycles(self, rows: int) -> float:
        """Of a tile that holds that many rows of a window."""
        window, columns = self.layer.window, self.layer.window.columns
        beside = columns.unpadded / columns.out if columns.dilation == 1 else 0
        inside = (window.rows.unpadded / window.rows.out) * max(
            beside - 3 * (not self.is_direct) / columns.out, 0
        )
        is_by_tap = window.channels % LANES == 0 and columns.dilation == 1
        edge = 250 + rows * (
            55 * columns.kernel if is_by_tap else 180 + LANES * (1 - beside) * (110 + 2 * self.row)
        )
        return (
            (6 if window.channels % LANES == 0 else 7.2) * self.row * rows
            + inside * (10 * rows + 30)
            + (1 - inside) * edge
        )

    def _pixel_cycles(self) -> float:
        rows = self.layer.window.rows.kernel
        gathering = 0 if self.is_direct and rows == 1 else rows * (70 + 2 * self.row * self.width)
        return gathering + 200 + (self.pair_count + 1) // 2 * (5.1 * self.depth + 75)

    def _total(self, tile_cycles: float | None) -> float:
        tiles, rest = divmod(self.layer.window.pixels, LANES)
        if tile_cycles is None:
            return self.layer.window.pixels * self._pixel_cycles()
        return tiles * tile_cycles + rest * self._pixel_cycles()

    def cycles(self, is_tiled: bool) -> float:
        products = common.tile_cycles(self.depth, self.layer.out_channels, 2)
        return self._total(products + self._fill_cycles(self.layer.window.rows.kernel) if is_tiled else None)

    def stepwise_cycles(self, rows: int) -> float:
        if not rows:
            return self._total(None)
        step = self._fill_cycles(rows) + 100 + self.pair_count * (8.25 * self.row * rows + 65)
        outputs = LANES * self.layer.out_channels * _GENERAL_OUTPUT_CYCLES
        return self._total(self.layer.window.rows.kernel // rows * step + outputs)

    # ---- Calls ----

    @cached_property
    def _pairs(self) -> Array:
        """Each row of the window is whole quads."""
        weights = self.layer.weights - self.weight_offset
        if self.weight_offset:
            weights = np.concatenate([weights, 0 * weights[: len(weights) % 2], np.ones_like(weights[:1])])
        runs = weights.reshape(*weights.shape[:2], -1)
        quads = pad_axis(runs, 2, LANES).reshape(-1, LANES)
        return common.in_pairs(
            (quads[:, common.WIDENED] if self.width == 1 else quads).reshape(len(weights), -1)
        )

    def _filters(self, is_packed: bool, per_channel: bool) -> bytes:
        records = np.pad(
            common.pair_records(self.layer, per_channel), ((0, bool(self.weight_offset)), (0, 0))
        )
        return np.hstack([common.pair_words(self._pairs, is_packed), records]).tobytes()

    def call(self, is_tiled: bool, spare_bytes: int, is_buffered: bool = False) -> Call:
        layer, rows = self.layer, self.layer.window.rows.kernel
        is_packed = self.width == 1 and common.can_pack(self._pairs)
        has_short_form = common.unpacks_at_once(self._pairs) if self.width == 1 else is_tiled
        rounding = common.rounding_of(layer) if has_short_form else Rounding.GENERAL
        has_panels = is_tiled and rounding is not Rounding.GENERAL
        per_channel = has_panels or not layer.epilogue.is_uniform
        scratch = 0 if self.is_direct and rows == 1 else self.depth * self.width
        if is_tiled:
            tile = self.tile_bytes(rows)
            room = common.ample_scratch(spare_bytes) * has_panels - self.copies_bytes
            tiles = common.panel_tiles(layer.window.pixels, tile, room)
            scratch = tiles * tile + self.copies_bytes
        return Call(
            abi.KERNELS["dsp_buffered_convolution" if is_buffered else "dsp_convolution"],
            (layer.input, self._filters(is_packed, per_channel)),
            [layer.output],
            params.layer_params(layer, per_channel, rounding + _PACKED * is_packed + _TILED * is_tiled),
            scratch,
            # Firmware may take the tiles of a panel one by one.
            [params.overlap(layer, LANES if is_tiled and not is_buffered else 1, buffered=scratch > 0)],
        )

    def stepwise_call(self, rows: int) -> Call:
        layer, per_channel = self.layer, not self.layer.epilogue.is_uniform
        is_packed = common.unpacks_at_once(self._pairs)
        rounding = common.rounding_of(layer) if is_packed else Rounding.GENERAL
        blob = abi.STEPWISE.pack(
            layer=params.layer_params(
                layer, per_channel, rounding + _PACKED * is_packed + _TILED * bool(rows)
            ),
            tile_rows=rows or layer.window.rows.kernel,
            weight_offset=self.weight_offset,
        )
        return Call(
            abi.KERNELS["dsp_stepwise_convolution"],
            (layer.input, self._filters(is_packed, per_channel)),
            [layer.output],
            blob,
            max(self.depth, self._stepwise_bytes(rows) if rows else 0),
            [params.overlap(layer, LANES if rows else 1, buffered=True)],
        )
