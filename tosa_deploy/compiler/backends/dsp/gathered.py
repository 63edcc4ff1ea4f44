"""td_dsp_gathered.c: convolutions whose pixels are not whole quads, as a first layer's are not."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.backends import layer_params as params
from tosa_deploy.compiler.backends.dsp import common
from tosa_deploy.compiler.backends.dsp.common import LANES, Offer, Rounding
from tosa_deploy.compiler.calls import Call
from tosa_deploy.compiler.ir import Convolution
from tosa_deploy.compiler.multiples import divide_up, round_up
from tosa_deploy.compiler.program import width
from tosa_deploy.spec.elements import Array

_MOST_VALUES = 512
"""In a window. With more, the offsets would cost more flash than the padding that they save."""
_ENOUGH_PIXELS = 128
"""In a band, for the cost of staging its first rows again not to matter."""


def offers(layer: Convolution, spare_bytes: int) -> Iterator[Offer]:
    window = layer.window
    if (
        width(layer.input) != 1
        or window.batch != 1
        or window.channels % LANES == 0
        or window.pixels < LANES - 1
    ):
        return
    if layer.weights[0].size > _MOST_VALUES or layer.weight_offset:
        return
    plan = _Plan(layer, spare_bytes)
    if (
        plan.scratch <= spare_bytes
        and plan.rounding is not Rounding.GENERAL
        and common.unpacks_at_once(plan.pairs)
    ):
        yield Offer(plan.cycles, plan.call)


@dataclass
class _Plan:
    layer: Convolution
    spare_bytes: int

    def __post_init__(self) -> None:
        window, columns = self.layer.window, self.layer.window.columns
        self.rounding = common.rounding_of(self.layer)
        run = window.channels * (columns.kernel if columns.dilation == 1 else 1)
        places = np.arange(self.layer.weights[0].size).reshape(-1, run)
        self.quads = places[:, : run - run % LANES].reshape(-1, LANES)
        self.singles = places[:, run - run % LANES :].ravel()
        """As indices among a channel's weights."""
        self.depth = max(LANES, round_up(places.size, 2))
        self.tile_bytes = 2 * LANES * self.depth
        staged_pitch = round_up(columns.reach * window.channels, 4)
        self.pitch = staged_pitch if window.is_padded else columns.size * window.channels
        self.band = self._band()
        partial = LANES * self.layer.out_channels if window.pixels % LANES else 0
        other_bytes = max(self._stage_bytes(self.band), partial)
        ample = common.ample_scratch(self.spare_bytes)
        room = min(ample - min(other_bytes, ample // 4), self.spare_bytes - other_bytes)
        self.tiles = common.panel_tiles(window.pixels, self.tile_bytes, room)
        self.scratch = self.tiles * self.tile_bytes + other_bytes

    def _staged_rows(self, band: int) -> int:
        rows = self.layer.window.rows
        return (band - 1) * rows.stride + rows.span if self.layer.window.is_padded else 0

    def _stage_bytes(self, band: int) -> int:
        return self._staged_rows(band) * self.pitch + 3 * self.layer.window.is_padded

    def _band(self) -> int:
        """The rows of the output whose windows are staged at once. Any tile's must be."""
        rows, columns = self.layer.window.rows.out, self.layer.window.columns.out
        band = min(1 + ((columns + LANES - 2) // columns if columns % LANES else 0), rows)
        room = common.ample_scratch(self.spare_bytes) // 4
        while band < rows and (band - 1) * columns < _ENOUGH_PIXELS and self._stage_bytes(band + 1) <= room:
            band += 1
        return band

    @cached_property
    def pairs(self) -> Array:
        weights = self.layer.weights.reshape(self.layer.out_channels, -1)
        order = np.concatenate([self.quads[:, common.WIDENED].ravel(), self.singles])
        return common.in_pairs(np.pad(weights[:, order], ((0, 0), (0, self.depth - len(order)))))

    @property
    def cycles(self) -> float:
        window = self.layer.window
        gathering = 30 * len(self.quads) + 11.5 * len(self.singles) + 45
        tile = gathering + common.tile_cycles(self.depth, self.layer.out_channels, self.tiles)
        bands = window.rows.out / max(self.band - bool(window.columns.out % LANES), 1)
        staging = max(bands, 1) * (self._staged_rows(self.band) * (self.pitch + 30) + 120)
        return divide_up(window.pixels, LANES) * tile + staging + 300

    def call(self) -> Call:
        layer, window = self.layer, self.layer.window
        y, x, channel = np.indices(layer.weights.shape[1:]).reshape(3, -1)
        offsets = (
            y * window.rows.dilation * self.pitch + x * window.columns.dilation * window.channels + channel
        )
        singles = self.depth - self.quads.size
        listed = np.pad(
            offsets[np.concatenate([self.quads[:, 0], self.singles])], (0, singles - len(self.singles) + 1)
        )
        filters = np.hstack([common.pair_words(self.pairs, is_packed=True), common.pair_records(layer, True)])
        blob = abi.GATHERED.pack(
            layer=params.layer_params(layer, True, self.rounding),
            quads=len(self.quads),
            singles=singles,
            tiles=self.tiles,
            staged_rows=self._staged_rows(self.band),
        )
        return Call(
            abi.KERNELS["dsp_gathered_convolution"],
            [layer.input, filters.tobytes(), listed.astype("<u4").tobytes()],
            [layer.output],
            blob,
            self.scratch,
            [params.overlap(layer, LANES, buffered=True)],
        )
