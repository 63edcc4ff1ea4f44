"""td_dsp_planar.c: small depthwise windows, with a channel's weights in registers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends import layer_params as params
from tosa_deploy.compiler.backends.dsp import common
from tosa_deploy.compiler.backends.dsp.common import LANES, Offer
from tosa_deploy.compiler.calls import Call, Overlap
from tosa_deploy.compiler.ir import Axis, Depthwise
from tosa_deploy.compiler.ir.ranges import sum_range
from tosa_deploy.compiler.multiples import divide_up, round_up
from tosa_deploy.compiler.program import width
from tosa_deploy.spec.elements import Array

_DOUBLE, _UPRIGHT = 1, 2
_TAPS = 9
_LEAD_WORDS = 2
_MOST_LINES = 64
_NEAR_ENOUGH = 1.04
"""To the quickest band's cycles, for a band that needs more than ample scratch memory to stop growing."""


@dataclass(frozen=True)
class _Planes:
    """As plan_planes works them out."""

    along: Axis
    across: Axis
    is_upright: bool

    @property
    def height(self) -> int:
        return 3 if self.across.kernel > 1 else 1

    @property
    def pitch(self) -> int:
        along = self.along
        reach = (along.out - 1) * along.stride + _TAPS // self.height
        right = max(reach - along.pad - along.size, 0)
        return reach - (min(along.pad, right) if along.stride == 1 and self.height > 1 else 0)

    @property
    def is_supported(self) -> bool:
        along, across = self.along, self.across
        fits = max(along.kernel, along.pad + 1) <= _TAPS // self.height and across.pad < across.kernel <= 3
        strides = along.stride, across.stride
        is_plain = (
            along.dilation == across.dilation == 1 and along.out <= along.size and across.out <= across.size
        )
        return fits and is_plain and strides in ((1, 1), (2, 1), (2, 2))

    def scratch(self, lines: int) -> int:
        return 4 * (
            _LEAD_WORDS + self.along.pad + ((lines - 1) * self.across.stride + self.height) * self.pitch
        )

    def cycles(self, lines: int) -> float:
        """For four channels, in bands of that many lines of the output."""
        along, across = self.along, self.across
        bands, gathered = divide_up(across.out, lines), (across.out - 1) * across.stride + self.height
        filtering = 18.4 * self.pitch if along.stride == 1 else 25 * along.out + 22
        moving = 4 * self.pitch * max(self.height - across.stride, 0) * (bands - 1)
        copying = gathered * (3.8 * self.pitch + 25) + across.out * (4 * along.out + 22) + moving
        return LANES * across.out * filtering + copying + bands * 560


def offers(layer: Depthwise, spare_bytes: int) -> Iterator[Offer]:
    window = layer.window
    if width(layer.input) != 1 or window.batch != 1 or layer.out_channels != window.channels:
        return
    rows, columns = window.rows, window.columns
    ways = [
        (planes, lines)
        for planes in (_Planes(columns, rows, False), _Planes(rows, columns, True))
        if planes.is_supported
        for lines in ([planes.across.out] if planes.is_upright else range(1, min(rows.out, _MOST_LINES) + 1))
        if planes.scratch(lines) <= spare_bytes
    ]
    if not ways or (gains := _gains(layer)) is None:
        return
    cycles = {way: way[0].cycles(way[1]) for way in ways}
    best = min(cycles.values())
    planes, lines = min(
        (way for way in ways if cycles[way] <= best * _NEAR_ENOUGH),
        key=lambda way: (max(way[0].scratch(way[1]), common.ample_scratch(spare_bytes)), cycles[way]),
    )
    total = cycles[planes, lines] * round_up(window.channels, LANES) / LANES + 300
    yield Offer(total, partial(_call, layer, planes, lines, gains))


def _gains(layer: Depthwise) -> Array | None:
    """The power of two that each channel's sum is scaled by, if that is exact.

    It makes up for a small shift. With 2 or more, the offset can hold what DOUBLE_ROUND adds.
    """
    shifts, sums = layer.epilogue.shifts.astype(np.int64), sum_range(layer)
    gains = np.ones_like(shifts) if common.needs_sign(layer) else np.clip(33 - shifts, 2, 7)
    fits = (
        (np.maximum(-sums.low, sums.high) << gains < 1 << 31)
        & (shifts + gains >= 33)
        & (shifts + gains <= 55)
    )
    return gains if fits.all() else None


def _call(layer: Depthwise, planes: _Planes, lines: int, gains: Array) -> Call:
    epilogue, is_double, channels = layer.epilogue, common.needs_sign(layer), layer.out_channels
    weights = layer.weights[..., 0].astype(np.int64) << gains
    weights = weights.swapaxes(0, 1) if planes.is_upright else weights
    ends = (0, planes.height - weights.shape[0]), (0, _TAPS // planes.height - weights.shape[1]), (0, 0)
    first, second, third = np.pad(weights, ends).reshape(3, 3, channels)
    shifts = epilogue.shifts + gains - 33
    offsets = (2 * epilogue.zero_point + 1) << shifts
    if epilogue.double_round and not is_double:
        offsets += np.where(epilogue.shifts > 31, 1 << (gains - 2), 0)
    upper = np.stack([first, second], axis=1).reshape(6, channels)
    halves = np.ascontiguousarray(np.array([*upper, third[0], third[1], shifts, third[2]]).T, "<i2")
    words = np.array([epilogue.multipliers, offsets, params.folded_bias(layer) << gains]).T.astype("<i4")
    return Call(
        KERNELS["dsp_planar_depthwise"],
        [layer.input, np.hstack([halves.view("<i4"), words]).tobytes()],
        [layer.output],
        params.layer_params(layer, True, _DOUBLE * is_double + _UPRIGHT * planes.is_upright),
        planes.scratch(lines),
        [Overlap(0, spoils_input=True)],
    )
