"""The U85's weights, from the order in which it consumes them, and each channel's bias and scale."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import prod

import numpy as np
from numpy.typing import NDArray

from tosa_deploy.npu.model.commands import signed
from tosa_deploy.npu.model.compression import decode, unfolded
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.memory import Integers
from tosa_deploy.npu.model.windows import cut, groups

Weights = NDArray[np.int16]

_INTERLEAVE = 4
"""The decoders take the output channels in turn, this many at a time."""
_FAST_HEADER = 32
# By the accumulators' bits.
_SCALE_RECORDS = {
    32: np.dtype([("bias_low", "<u2"), ("bias_high", "<i2"), ("scale", "<u4"), ("shift", "<u2")]),
    48: np.dtype([("bias_low", "<u2"), ("bias_high", "<i4"), ("scale", "<u2"), ("shift", "<u2")]),
}


@dataclass(frozen=True)
class WeightOrder:
    depthwise: bool
    part_kernel_first: bool
    sparse: bool
    fast: bool
    wide: bool
    """Whether the inputs have 16 bits."""
    kernel: tuple[int, int]
    sub_kernel: tuple[int, int]
    strides: tuple[int, int]
    inputs: int
    outputs: int
    block: int
    micro_block: int
    macs: int
    decoders: int

    @property
    def input_block(self) -> int:
        if self.depthwise or self.part_kernel_first:
            return 1 if self.depthwise else 16
        if self.sparse:
            return 64 if self.wide else 128
        return 32 if self.macs <= 256 and self.micro_block == 16 else 64

    @property
    def input_micro_block(self) -> int:
        return 8 if self.part_kernel_first and self.wide and not self.sparse else self.input_block

    @property
    def tap_group(self) -> int:
        """A sub-kernel's taps are padded to a multiple of this."""
        if self.depthwise or self.part_kernel_first:
            return 10 if self.depthwise or self.wide or self.sparse else 5
        return 1

    @property
    def tap_gap(self) -> int:
        """The empty places after each group of taps."""
        if not self.depthwise or (self.macs <= 256 and not self.wide):
            return 0
        return 2 if self.macs <= 512 else 6


def read_scales(data: bytes, accumulator_bits: int, channels: int) -> tuple[Integers, Integers, Integers]:
    """Each channel's bias, scale and shift."""
    record = _SCALE_RECORDS[accumulator_bits]
    if len(data) < channels * record.itemsize:
        raise Fault(f"the scale stream has {len(data)} bytes for {channels} channels")
    records = np.frombuffer(data, record, channels)
    low, high, scale, shift = (
        records[name].astype(np.int64) for name in ("bias_low", "bias_high", "scale", "shift")
    )
    return high << 16 | low, scale, shift & 63


# The key holds the streams' bytes, so a changed weight is never served from the cache.
@lru_cache(maxsize=1024)
def unpacked(streams: tuple[bytes, ...], order: WeightOrder) -> Weights:
    """The weights as [height, width, input, output]. A depthwise kernel has one input."""
    blocks = list(_blocks(order))
    count = sum(prod(shape) for _, shape in blocks)
    if order.fast:
        turn = order.micro_block * order.input_micro_block * order.tap_group // order.decoders
        turns = _decode_fast(streams[0], count * order.decoders).reshape(-1, order.decoders, turn)
        decoded = turns.transpose(1, 0, 2).reshape(order.decoders, count)
    else:
        decoded = np.stack([decode(stream, count) for stream in streams])
    weights = np.empty((*order.kernel, order.inputs, order.outputs), np.int16)
    at = 0
    for box, shape in blocks:
        block = decoded[:, at : at + prod(shape)].reshape(order.decoders, *shape)
        at += prod(shape)
        height, width, inputs, outputs = weights[box].shape
        padded = block.transpose(3, 1, 4, 7, 2, 5, 0, 6).reshape(
            shape[2], shape[0] * order.input_micro_block, -1
        )
        weights[box] = padded[_tap_places(order, height, width), :inputs, :outputs]
    return weights


def _blocks(order: WeightOrder) -> Iterator[tuple[tuple[slice, ...], tuple[int, ...]]]:
    """In one decoder's order: a box of the weights, and its padded shape in the stream."""
    step = 1 if order.depthwise else 16 if order.sparse else 8
    cell = (
        order.input_micro_block // step,
        order.micro_block // (_INTERLEAVE * order.decoders),
        _INTERLEAVE,
        step,
    )
    for number, outputs in enumerate(cut(order.outputs, order.block)):
        # Every other block of outputs goes back through the inputs.
        for inputs in cut(order.inputs, order.input_block)[:: -1 if number % 2 else 1]:
            for columns in cut(order.kernel[1], order.sub_kernel[1]):
                for rows in cut(order.kernel[0], order.sub_kernel[0]):
                    taps = (rows.stop - rows.start) * (columns.stop - columns.start)
                    shape = (
                        groups(inputs.stop - inputs.start, order.input_micro_block),
                        groups(outputs.stop - outputs.start, order.micro_block),
                        groups(taps, order.tap_group) * (order.tap_group + order.tap_gap),
                    )
                    yield (rows, columns, inputs, outputs), (*shape, *cell)


@lru_cache(maxsize=16)
def _tap_places(order: WeightOrder, height: int, width: int) -> Integers:
    """Where each tap of a sub-kernel is. They snake along the rows, one phase of the strides at a time."""
    step_y, step_x = order.strides if order.depthwise or order.part_kernel_first else (1, 1)
    taps = np.arange(height * width).reshape(height, width)
    visited = []
    for phase_y, phase_x in np.ndindex(step_y, step_x):
        for number, row in enumerate(taps[phase_y::step_y, phase_x::step_x]):
            visited.append(row[:: -1 if number % 2 else 1])
    places = np.argsort(np.concatenate(visited)).reshape(height, width)
    return np.asarray(places + places // order.tap_group * order.tap_gap)


def _decode_fast(data: bytes, count: int) -> Weights:
    """The fast decoder's format: a header with a palette of 16, then 2, 4 or 8 bits for each weight."""
    header = int.from_bytes(data[:_FAST_HEADER], "little")
    bits = 8 if header & 1 else 2 if header & 2 else 4
    body = np.frombuffer(data[_FAST_HEADER:], np.uint8)
    if body.size != groups(count * bits, 256) * 32:
        raise Fault(
            f"the weight stream holds {8 * body.size // bits} weights, and the operation takes {count}"
        )
    if bits == 8:
        return np.asarray(body[:count].view(np.int8).astype(np.int16) - signed(header >> 104 & 0xFF, 8))
    palette = unfolded(np.array([header >> 112 + 9 * index & 0x1FF for index in range(16)]))
    return np.asarray(palette[(body[:, None] >> np.arange(0, 8, bits) & (1 << bits) - 1).ravel()[:count]])
