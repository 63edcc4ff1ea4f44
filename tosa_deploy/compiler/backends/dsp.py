"""Lays layers out for kernels/dsp/, whose files say what each layout is for."""

from enum import IntEnum

import numpy as np

from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends import layer_params as params
from tosa_deploy.compiler.backends import portable
from tosa_deploy.compiler.calls import Call, Lowerings
from tosa_deploy.compiler.ir import Convolution, Depthwise, Matmul, Pool, Weighted
from tosa_deploy.compiler.ir.geometry import as_dense, lengthen_runs
from tosa_deploy.compiler.ir.ranges import product_range, sum_range
from tosa_deploy.spec.elements import Array

_LANES = 4
"""Pixels in a tile, and int8 values in a word."""
_PACKED, _TILED = 4, 8
"""A convolution's options, beside its `_Rounding`."""


class _Rounding(IntEnum):
    """td_rounding of td_dsp.h."""

    GENERAL = 0
    SINGLE = 1
    DOUBLE = 2
    RECTIFIED = 3


def _any_depthwise(layer: Depthwise, spare_bytes: int) -> list[Call] | None:
    if layer.window.channels < _LANES:
        dense = lengthen_runs(as_dense(layer))
        assert isinstance(dense, Convolution)
        return _convolution(dense, spare_bytes)
    rounding = _rounding(layer)
    if params.width(layer) == 1:
        return [_depthwise(layer, rounding)]
    # The general loop serves int16 data, but only where its sums and shifts are as a short form needs them.
    return None if rounding is _Rounding.GENERAL else [_depthwise(layer, _Rounding.GENERAL)]


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def _rounding(layer: Weighted) -> _Rounding:
    """The int8 forms double each sum and add the zero point before the shift: neither may overflow."""
    requantize = layer.epilogue
    shifts = params.factors(requantize)[:, 1] + 32
    if params.width(layer) == 1:
        is_short = shifts.max() <= 54 and sum_range(layer).magnitude < 1 << 30
    else:
        is_short = product_range(layer).magnitude < 1 << 31
    if not is_short or shifts.min() < 32:
        return _Rounding.GENERAL
    if not requantize.double_round:
        return _Rounding.SINGLE
    return _Rounding.RECTIFIED if requantize.minimum >= requantize.zero_point else _Rounding.DOUBLE


def _weight_pairs(layer: Convolution) -> Array:
    """[pair of output channels, channel in the pair, depth], with each row of the window in whole quads."""
    channels, rows = layer.weights.shape[:2]
    runs = layer.weights.reshape(channels, rows, -1)
    quads = np.pad(runs, ((0, channels % 2), (0, 0), (0, -runs.shape[2] % _LANES))).reshape(-1, _LANES)
    if params.width(layer) == 1:
        quads = quads[:, [0, 2, 1, 3]]  # the order in which SXTB16 widens a word
    return quads.reshape((channels + 1) // 2, 2, -1)


def _convolution_scratch(layer: Convolution, is_tiled: bool) -> int:
    window, columns = layer.window, layer.window.columns
    row = _rounded_up(columns.kernel * window.channels, _LANES)
    last_start = (columns.out - 1) * columns.stride * window.channels
    is_direct = (
        not window.is_padded and columns.dilation == 1 and last_start + row <= columns.size * window.channels
    )
    row_bytes = row * params.width(layer)
    if is_tiled:
        return 2 * _LANES * row * window.rows.kernel + (0 if is_direct else (_LANES + 1) * row_bytes)
    return 0 if is_direct and window.rows.kernel == 1 else row_bytes * window.rows.kernel


def _convolution(layer: Convolution, spare_bytes: int) -> list[Call] | None:
    if layer.weights.min() < -128 or layer.weights.max() > 127:
        return None
    window, pairs, width = layer.window, _weight_pairs(layer), params.width(layer)
    even, odd = pairs[:, 0].astype(np.int32), pairs[:, 1].astype(np.int32)
    is_packed = width == 1 and (256 * odd + even).min() >= -(1 << 15)
    halfwords = 256 * odd + (even if is_packed else even & 0xFF)
    is_tiled = window.pixels >= _LANES and _convolution_scratch(layer, is_tiled=True) <= spare_bytes
    unpacks_at_once = is_packed and 128 * np.abs(odd).sum(axis=1).max() < 1 << 23
    has_short_form = unpacks_at_once if width == 1 else is_tiled
    rounding = _rounding(layer) if has_short_form else _Rounding.GENERAL
    per_channel = (is_tiled and rounding is not _Rounding.GENERAL) or not layer.epilogue.is_uniform

    records = params.channel_records(layer, params.folded_bias(layer), per_channel)
    records = np.pad(records, ((0, len(records) % 2), (0, 0))).reshape(len(pairs), -1)
    filters = np.hstack([np.ascontiguousarray(halfwords, "<i2").view("<i4"), records])

    scratch = _convolution_scratch(layer, is_tiled)
    options = rounding + _PACKED * bool(is_packed) + _TILED * is_tiled
    overlap = params.overlap(layer, _LANES if is_tiled else 1, buffered=scratch > 0)
    inputs = (layer.input, filters.tobytes())
    blob = params.layer_params(layer, per_channel, options)
    return [Call(KERNELS["dsp_convolution"], inputs, [layer.output], blob, scratch, [overlap])]


def _depthwise(layer: Depthwise, rounding: _Rounding) -> Call:
    window, is_short = layer.window, rounding is not _Rounding.GENERAL
    taps = window.taps | 1 if is_short else _rounded_up(window.taps, 2)
    # For each multiplier, groups of four channels. The last group steps back to end with the channels.
    multiplier = layer.weights.shape[3]
    starts = np.minimum(np.arange(0, window.channels, _LANES), window.channels - _LANES)
    channels = (starts[:, None] + np.arange(_LANES)) * multiplier
    groups = (channels + np.arange(multiplier)[:, None, None]).reshape(-1, _LANES)

    weights = np.pad(layer.weights.reshape(window.taps, -1), ((0, taps - window.taps), (0, 0))).T[groups]
    weights = (weights * (1 + is_short)).astype("<i2")
    paired = weights[..., taps % 2 :].reshape(len(groups), _LANES, taps // 2, 2).transpose(0, 2, 1, 3)
    records = params.channel_records(layer, params.folded_bias(layer) * (1 + is_short), True)[groups]
    parts = [paired, records]
    if is_short:
        parts = [records[..., 0], weights[:, [0, 2, 1, 3], 0], paired, records[..., 1:]]
    filters = np.hstack(
        [np.ascontiguousarray(part).view(np.uint8).reshape(len(groups), -1) for part in parts]
    )

    is_one_pass = multiplier == 1 and window.channels % _LANES == 0
    overlap = params.overlap(layer, 1 if is_one_pass else window.columns.out)
    scratch = 4 * taps + window.channels * params.width(layer)
    blob = params.layer_params(layer, True, rounding)
    return Call(
        KERNELS["dsp_depthwise"], [layer.input, filters.tobytes()], [layer.output], blob, scratch, [overlap]
    )


def _matmul(layer: Matmul, spare_bytes: int) -> list[Call] | None:
    scratch = _rounded_up(layer.depth, _LANES) * (3 * _LANES + _rounded_up(layer.columns, 2))
    return (
        [portable.matmul(layer, "dsp_matmul", scratch)] if layer.rows > 1 and scratch <= spare_bytes else None
    )


LOWERINGS: Lowerings = {
    Convolution: _convolution,
    Depthwise: _any_depthwise,
    Pool: lambda layer, _: [portable.pool(layer, "dsp_pool")],
    Matmul: _matmul,
}
