"""The parameters and per-channel records of kernels/fused/td_layer.h."""

import struct
from dataclasses import astuple

import numpy as np

from tosa_deploy.compiler.fusion.layers import Matmul, Pool, Requantize, Weighted
from tosa_deploy.compiler.fusion.ranges import weight_sums
from tosa_deploy.compiler.steps import Overlap
from tosa_deploy.spec.elements import Array

_NUDGE = 1 << 30
_MAX_PIXELS = 1 << 22
"""Working out an overlap takes memory for each pixel, so a larger output gets none."""


def width(layer: Weighted | Pool) -> int:
    """The bytes in an input or output element."""
    return layer.input.element.dtype.itemsize


def factors(requantize: Requantize) -> Array:
    """A td_factor for each channel. Where it can, a small shift becomes 32, which costs nothing to apply."""
    multipliers, shifts = requantize.multipliers, requantize.shifts
    gain = (32 - shifts).clip(0) * (not requantize.double_round)
    gain = np.where(multipliers << gain < 1 << 31, gain, 0)
    return np.ascontiguousarray(np.array([multipliers << gain, shifts + gain - 32]).T, "<i4")


def _requantizer(requantize: Requantize, per_channel: bool) -> bytes:
    limits = (requantize.zero_point, requantize.minimum, requantize.maximum)
    nudge = _NUDGE * requantize.double_round
    return struct.pack("<3i4h", *factors(requantize)[0], nudge, *limits, per_channel)


def _layer(layer: Weighted | Pool, requantizer: bytes, out_channels: int, option: int) -> bytes:
    window = layer.window
    sizes = (*astuple(window.rows), *astuple(window.columns), window.batch, window.channels, width(layer))
    rest = struct.pack("<I2h", out_channels, layer.input_zero_point, option)
    return struct.pack("<15I", *sizes) + requantizer + rest


def layer_params(layer: Weighted, per_channel: bool, option: int = 0) -> bytes:
    return _layer(layer, _requantizer(layer.requantize, per_channel), layer.out_channels, option)


def pool_params(layer: Pool) -> bytes:
    unused = np.array([32])
    requantize = Requantize(unused, unused, False, layer.output_zero_point, layer.minimum, layer.maximum)
    return _layer(layer, _requantizer(requantize, False), layer.window.channels, layer.kind == "maximum")


def matmul_params(layer: Matmul) -> bytes:
    sizes = (layer.batch, layer.rows, layer.depth, layer.columns)
    rest = struct.pack("<4I2h", *sizes, layer.left_zero_point, layer.right_zero_point)
    return _requantizer(layer.requantize, not layer.requantize.is_uniform) + rest


def folded_bias(layer: Weighted) -> Array:
    """For a kernel that multiplies the input as it is, and pads it with its zero point."""
    return np.asarray(layer.bias - layer.input_zero_point * weight_sums(layer))


def records(layer: Weighted, bias: Array, per_channel: bool) -> Array:
    """A row of int32 words for each output channel. A bias wraps, as the kernels' sums do."""
    scaling = factors(layer.requantize)
    if width(layer) == 1:
        words = bias.astype("<i4")
    else:
        multipliers, shifts = scaling.T.astype(np.int64)
        words = (bias * multipliers + (1 << (shifts + 31))).astype("<i8").view("<i4")
    biases = words.reshape(len(bias), -1)
    return np.hstack([biases, scaling] if per_channel else [biases])


def overlap(layer: Weighted | Pool, out_channels: int, group: int = 1, buffered: bool = False) -> Overlap:
    """How far the output must start before the input, so as to overwrite nothing that is still needed.

    The kernel makes `group` pixels at a time, in order, and any that remain one by one. If `buffered`, it
    has read all that a whole group needs before it writes.
    """
    window = layer.window
    if window.pixels > _MAX_PIXELS:
        return Overlap(0, window.pixels * out_channels * width(layer))
    first = window.first_needed() * window.channels
    grouped = window.pixels - window.pixels % group
    starts = np.concatenate([np.arange(0, grouped, group), np.arange(grouped, window.pixels)])
    ends = np.append(starts[1:], window.pixels)
    needed = np.where(ends <= grouped, ends, starts) if buffered else starts
    leads = (ends * out_channels)[needed < window.pixels] - first[needed[needed < window.pixels]]
    return Overlap(0, int(leads.max(initial=0)) * width(layer))
