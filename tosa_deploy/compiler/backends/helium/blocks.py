"""The structures that the Helium kernels share, as firmware_stubs/kernels/helium's headers define them."""

from dataclasses import replace
from enum import IntEnum

import numpy as np

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.calls import Overlap
from tosa_deploy.compiler.ir import Axis, Convolution, Matmul, Requantize, Weighted, Window
from tosa_deploy.compiler.ir.ranges import matmul_range, sum_range
from tosa_deploy.compiler.multiples import divide_up, pad_axis
from tosa_deploy.compiler.program import width
from tosa_deploy.spec.elements import Array, Element

BLOCK = 8
SUMS = 32
"""The most blocks of sums that a kernel holds at once."""
_POSITION_LIMIT = 1 << 29


class Rounding(IntEnum):
    RELU = 0
    DOUBLE = 1
    SINGLE = 2
    ANY_DOUBLE = 3
    ANY_SINGLE = 4


def window_fits(window: Window) -> bool:
    return all(
        max(axis.size, axis.out * axis.stride, axis.kernel * axis.dilation, abs(axis.pad)) < _POSITION_LIMIT
        for axis in (window.rows, window.columns)
    )


def can_run(layer: Weighted) -> bool:
    """What every kernel with weights needs."""
    return window_fits(layer.window) and not layer.weight_offset and can_rescale(layer)


def sums_fit(layer: Weighted) -> bool:
    """Whether 32-bit sums are exact.

    The specification's int48 sums of int16 inputs must be proved to fit, and their rescale to round
    in the upper half of a 64-bit product.
    """
    if width(layer.input) == 1:
        return True
    largest = np.abs(channel_weights(layer)).sum(axis=1, dtype=np.int64) * 32768 + np.abs(layer.bias)
    return bool(largest.max() < 1 << 31 and layer.epilogue.shifts.min() >= 16)


def can_rescale(layer: Weighted | Matmul) -> bool:
    """td_mve_scale makes up for a shift below 32 by shifting the sum left, so the sum must fit the shift."""
    requantize = layer.epilogue
    if requantize.sums_fit_shifts or layer.output.element is not Element.INT8:
        return True
    low, high = matmul_range(layer) if isinstance(layer, Matmul) else sum_range(layer)
    limits = 1 << (requantize.shifts - 1)
    return bool(((requantize.shifts > 31) | ((-limits <= low) & (high < limits))).all())


def channel_weights(layer: Weighted) -> Array:
    """[output channel, weight]."""
    if isinstance(layer, Convolution):
        return layer.weights.reshape(layer.out_channels, -1)
    return layer.weights.reshape(-1, layer.out_channels).T


def along_rows(window: Window) -> Window:
    """The same walk, with a single column turned into a single row, which the kernels run faster."""
    rows, columns = window.rows.plain, window.columns.plain
    if columns == Axis(1, 1):
        rows, columns = columns, rows
    return replace(window, rows=rows, columns=columns)


def in_blocks(values: Array) -> Array:
    """[channel, ...] as [block, even or odd, 4, ...]."""
    return pad_axis(values, 0, BLOCK).reshape(-1, 4, 2, *values.shape[1:]).swapaxes(1, 2)


def interleave(count: int, *parts: tuple[Array, str]) -> bytes:
    """`count` records, each holding its share of every part, in that part's type."""
    fields = [
        np.ascontiguousarray(values.astype(dtype)).reshape(count, -1).view(np.uint8)
        for values, dtype in parts
    ]
    return np.hstack(fields).tobytes()


def pack_window(window: Window, out_channels: int, pad_value: int) -> bytes:
    y, x = (
        abi.MVE_AXIS.pack(
            size=a.size, outputs=a.out, kernel=a.kernel, stride=a.stride, dilation=a.dilation, pad=a.pad
        )
        for a in (window.rows, window.columns)
    )
    return abi.MVE_WINDOW.pack(
        batch=window.batch,
        y=y,
        x=x,
        in_channels=window.channels,
        out_channels=out_channels,
        pad_value=pad_value,
    )


def pack_rescale(requantize: Requantize, out_width: int) -> tuple[bytes, bytes]:
    """A td_mve_rescale, and its td_mve_scales."""
    multipliers, shifts = requantize.multipliers, requantize.shifts
    if out_width == 2:
        multipliers, shifts = multipliers << 16, shifts + 16
    if requantize.is_uniform:
        multipliers, shifts = multipliers[:1].repeat(BLOCK), shifts[:1].repeat(BLOCK)
    scales = interleave(
        divide_up(len(shifts), BLOCK), (in_blocks(multipliers), "<i4"), (in_blocks(31 - shifts), "i1")
    )
    rescale = abi.MVE_RESCALE.pack(
        rounding=_rounding(requantize, int(shifts.min())),
        per_channel=not requantize.is_uniform,
        width=out_width,
        zero_point=requantize.zero_point,
        min=requantize.minimum,
        max=requantize.maximum,
    )
    return rescale, scales


def _rounding(requantize: Requantize, least_shift: int) -> Rounding:
    if least_shift <= 31:
        return Rounding.ANY_DOUBLE if requantize.double_round else Rounding.ANY_SINGLE
    if not requantize.double_round:
        return Rounding.SINGLE
    return Rounding.RELU if requantize.minimum >= requantize.zero_point else Rounding.DOUBLE


def overlap(window: Window, in_bytes: int, out_bytes: int, written: Array, unread: Array) -> list[Overlap]:
    """For a kernel that has written the output pixels before each of `written` while it has yet to read
    the window of each of `unread`. `in_bytes` and `out_bytes` are a pixel's."""
    pending = unread < window.pixels
    needed = window.first_needed()[unread[pending]]
    return [Overlap(0, int((written[pending] * out_bytes - needed * in_bytes).max(initial=0)))]


def pieces(total: int, line: int, piece: int) -> tuple[Array, Array]:
    """The starts and ends of pieces of `total` pixels that do not run past the end of a line."""
    lines, offsets = np.arange(0, total, line)[:, None], np.arange(0, line, piece)
    return (lines + offsets).ravel(), (lines + np.minimum(offsets + piece, line)).ravel()
