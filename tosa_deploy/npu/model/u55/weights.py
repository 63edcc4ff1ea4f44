"""Weights, from the order in which the NPU consumes them, and each channel's bias and scale."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from functools import lru_cache
from math import prod

import numpy as np
from numpy.typing import NDArray

from tosa_deploy.npu.model.commands import Registers
from tosa_deploy.npu.model.compression import decode
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.memory import Integers, Memory, Span, stream_span
from tosa_deploy.npu.model.windows import cut, groups

Weights = NDArray[np.int16]

_INPUT_MICRO_BLOCK = 8
_SCALE_RECORD = np.dtype([("bias_low", "<u4"), ("bias_high", "i1"), ("scale", "<u4"), ("shift", "u1")])


class Traversal(Enum):
    DEPTH_FIRST = "depth first"
    PART_KERNEL_FIRST = "part kernel first"
    DEPTHWISE = "depthwise"


@dataclass(frozen=True)
class WeightOrder:
    traversal: Traversal
    kernel: tuple[int, int]
    sub_kernel: tuple[int, int]
    inputs: int
    outputs: int
    input_bits: int
    block: int
    micro_block: int

    def for_core(self, core: int, cores: int) -> "WeightOrder":
        """The cores take the output channels in turn."""
        block = len(range(core, self.block, cores))
        return replace(self, outputs=len(range(core, self.outputs, cores)), block=max(block, 1))


def core_streams(registers: Registers, kind: str, cores: int, channels: int) -> tuple[Span, ...]:
    """Where each core that has a channel finds its weights or its scales."""
    return tuple(stream_span(registers, kind, core) for core in range(min(cores, channels)))


def read_scales(
    memory: Memory, streams: tuple[Span, ...], channels: int
) -> tuple[Integers, Integers, Integers]:
    """Each channel's bias, scale and shift."""
    records = np.empty(channels, _SCALE_RECORD)
    for core, span in enumerate(streams):
        share = records[core :: len(streams)]
        if span.stop - span.start < share.nbytes:
            raise Fault(f"the scale stream has {span.stop - span.start} bytes for {share.size} channels")
        share[:] = np.frombuffer(memory.read(span), _SCALE_RECORD, share.size)
    bias = records["bias_high"].astype(np.int64) << 32 | records["bias_low"].astype(np.int64)
    return bias, records["scale"].astype(np.int64), records["shift"].astype(np.int64) & 63


def read_weights(memory: Memory, streams: tuple[Span, ...], order: WeightOrder, cores: int) -> Weights:
    """The weights as [height, width, input, output]. A depthwise kernel has one input."""
    weights = np.empty((*order.kernel, order.inputs, order.outputs), np.int16)
    for core, span in enumerate(streams):
        weights[..., core::cores] = _unpacked(memory.read(span), order.for_core(core, cores))
    return weights


# The key holds the stream's bytes, so a changed weight is never served from the cache.
@lru_cache(maxsize=1024)
def _unpacked(data: bytes, order: WeightOrder) -> Weights:
    blocks = list(_blocks(order))
    stream = decode(data, sum(prod(shape) for _, shape, _ in blocks))
    weights = np.empty((*order.kernel, order.inputs, order.outputs), np.int16)
    at = 0
    for box, shape, axes in blocks:
        block = stream[at : at + prod(shape)].reshape(shape).transpose(axes)
        at += block.size
        height, width, inputs, outputs = weights[box].shape
        padded = block.reshape(block.shape[0], block.shape[1] * block.shape[2], -1)
        weights[box] = padded[: height * width, :inputs, :outputs].reshape(height, width, inputs, outputs)
    return weights


def _blocks(order: WeightOrder) -> Iterator[tuple[tuple[slice, ...], tuple[int, ...], tuple[int, ...]]]:
    """In the stream's order: a box of the weights, its padded shape in the stream, and the axes that turn
    that into [tap, input micro-block, input, output micro-block, output]."""
    wide = order.input_bits == 16
    input_block = 16 if wide or order.traversal is Traversal.PART_KERNEL_FIRST else 32
    for outputs in cut(order.outputs, order.block):
        cells = groups(outputs.stop - outputs.start, order.micro_block)
        for inputs in cut(order.inputs, input_block):
            for rows in cut(order.kernel[0], order.sub_kernel[0]):
                for columns in cut(order.kernel[1], order.sub_kernel[1]):
                    box = rows, columns, inputs, outputs
                    taps = (rows.stop - rows.start) * (columns.stop - columns.start)
                    cell = order.micro_block, _INPUT_MICRO_BLOCK
                    if order.traversal is Traversal.DEPTHWISE:
                        yield box, (cells, taps + -taps % 4, 1, order.micro_block, 1), (1, 2, 4, 0, 3)
                    elif order.traversal is Traversal.DEPTH_FIRST:
                        yield box, (cells, taps, input_block // _INPUT_MICRO_BLOCK, *cell), (1, 2, 4, 0, 3)
                    else:
                        input_groups = groups(inputs.stop - inputs.start, _INPUT_MICRO_BLOCK)
                        taps += -taps % (2 if wide else 4)
                        yield box, (input_groups, cells, taps, *cell), (2, 0, 4, 1, 3)
