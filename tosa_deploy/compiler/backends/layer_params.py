"""The parameters and per-channel records of kernels/fused/td_layer.h."""

import numpy as np

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.calls import Overlap
from tosa_deploy.compiler.ir import Matmul, Pool, Requantize, Weighted, Windowed
from tosa_deploy.compiler.ir.ranges import weight_sums
from tosa_deploy.compiler.program import width
from tosa_deploy.spec.elements import Array

_NUDGE = 1 << 30
_MAX_PIXELS = 1 << 22
"""Working out an overlap takes memory for each pixel, so a larger output gets none."""


def factors(requantize: Requantize) -> Array:
    """A td_factor for each channel. Where it can, a small shift becomes 32, which costs nothing to apply."""
    multipliers, shifts = requantize.multipliers, requantize.shifts
    gain = (32 - shifts).clip(0) * (not requantize.double_round)
    gain = np.where(multipliers << gain < 1 << 31, gain, 0)
    return np.ascontiguousarray(np.array([multipliers << gain, shifts + gain - 32]).T, "<i4")


def _requantizer(requantize: Requantize, per_channel: bool) -> bytes:
    multiplier, shift = factors(requantize)[0]
    return abi.REQUANTIZER.pack(
        factor=abi.FACTOR.pack(multiplier=multiplier, shift=shift),
        nudge=_NUDGE * requantize.double_round,
        zero_point=requantize.zero_point,
        minimum=requantize.minimum,
        maximum=requantize.maximum,
        per_channel=per_channel,
    )


def pack_window(layer: Windowed) -> bytes:
    window = layer.window
    rows, columns = (abi.AXIS.pack(**vars(axis)) for axis in (window.rows, window.columns))
    return abi.WINDOW.pack(
        rows=rows, columns=columns, batch=window.batch, channels=window.channels, width=width(layer.input)
    )


def _layer(layer: Weighted | Pool, requantizer: bytes, option: int) -> bytes:
    return abi.LAYER.pack(
        window=pack_window(layer),
        requantizer=requantizer,
        out_channels=layer.out_channels,
        input_zero_point=layer.input_zero_point,
        option=option,
    )


def layer_params(layer: Weighted, per_channel: bool, option: int = 0) -> bytes:
    return _layer(layer, _requantizer(layer.epilogue, per_channel), option)


def pool_params(layer: Pool) -> bytes:
    unused = np.array([32])
    requantize = Requantize(unused, unused, False, layer.output_zero_point, layer.minimum, layer.maximum)
    return _layer(layer, _requantizer(requantize, False), layer.kind == "maximum")


def matmul_params(layer: Matmul) -> bytes:
    return abi.MATMUL.pack(
        requantizer=_requantizer(layer.epilogue, not layer.epilogue.is_uniform),
        batch=layer.batch,
        rows=layer.rows,
        depth=layer.depth,
        columns=layer.columns,
        left_zero_point=layer.left_zero_point,
        right_zero_point=layer.right_zero_point,
    )


def folded_bias(layer: Weighted) -> Array:
    """For a kernel that multiplies the input as it is, and pads it with its zero point."""
    return np.asarray(layer.bias - layer.input_zero_point * weight_sums(layer))


def channel_records(layer: Weighted, bias: Array, per_channel: bool) -> Array:
    """A row of int32 words for each output channel. A bias wraps, as the kernels' sums do."""
    scaling = factors(layer.epilogue)
    if width(layer.input) == 1:
        words = bias.astype("<i4")
    else:
        multipliers, shifts = scaling.T.astype(np.int64)
        words = (bias * multipliers + (1 << (shifts + 31))).astype("<i8").view("<i4")
    biases = words.reshape(len(bias), -1)
    return np.hstack([biases, scaling] if per_channel else [biases])


def overlap(layer: Windowed, group: int = 1, buffered: bool = False) -> Overlap:
    """How far the output must start before the input, so as to overwrite nothing that is still needed.

    The kernel makes `group` pixels at a time, in order, and any that remain one by one. If `buffered`, it
    has read all that a whole group needs before it writes.
    """
    window, out_channels = layer.window, layer.out_channels
    if window.pixels > _MAX_PIXELS:
        return Overlap(0, window.pixels * out_channels * width(layer.input))
    first = window.first_needed() * window.channels
    grouped = window.pixels - window.pixels % group
    starts = np.concatenate([np.arange(0, grouped, group), np.arange(grouped, window.pixels)])
    ends = np.append(starts[1:], window.pixels)
    needed = np.where(ends <= grouped, ends, starts) if buffered else starts
    leads = (ends * out_channels)[needed < window.pixels] - first[needed[needed < window.pixels]]
    return Overlap(0, int(leads.max(initial=0)) * width(layer.input))
