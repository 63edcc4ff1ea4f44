"""NPU_OP_CONV, NPU_OP_DEPTHWISE and NPU_OP_POOL: the U85's operations that go through its accumulators."""

from collections.abc import Callable, Sequence

import numpy as np

from tosa_deploy.npu.model.commands import Registers, mode
from tosa_deploy.npu.model.configurations import Configuration
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.feature_maps import check_size, output_shape
from tosa_deploy.npu.model.memory import Integers, Memory, Span, stream_span
from tosa_deploy.npu.model.scaling import check_accumulators, divided, scaled
from tosa_deploy.npu.model.steps import Step
from tosa_deploy.npu.model.u85.operands import Operand, held, operand, scale_of
from tosa_deploy.npu.model.u85.output import kernel_step, reads_of
from tosa_deploy.npu.model.u85.weights import WeightOrder, read_scales, unpacked
from tosa_deploy.npu.model.windows import BEYOND_ANY_INPUT, Window, weighted_sums, window_of

_ACCUMULATORS = "the accumulators"
_POOLS = dict(enumerate(("MAX", "AVERAGE", "REDUCE_SUM", "SUM", "NONE", "MIN", "ARGMAX_X", "ARGMAX_Y")))
_MICRO_BLOCK_AREAS = dict(enumerate((1, 2, 4, 4, 8, 16)))


def convolution(registers: Registers, depthwise: bool, weights_in_ifm2: bool, npu: Configuration) -> Step:
    shape = output_shape(registers)
    window = window_of(registers, shape)
    depth = shape[2] if depthwise else registers["IFM_DEPTH_M1"] + 1
    ifm = operand(registers, "IFM", window.input_shape(depth))
    if ifm.dtype.itemsize > 2:
        raise Fault(f"a convolution takes 8-bit or 16-bit inputs, and the IFM is {ifm.dtype}")
    if weights_in_ifm2:
        return _matrix_product(registers, window, ifm, depth)
    area = mode("ACC_FORMAT's micro-block", registers.field("ACC_FORMAT", 8, 3), _MICRO_BLOCK_AREAS)
    order = WeightOrder(
        depthwise=depthwise,
        part_kernel_first=bool(registers.field("KERNEL_STRIDE", 2)) and not depthwise,
        sparse=bool(registers.field("WEIGHT_FORMAT", 4)),
        fast=bool(registers.field("WEIGHT_FORMAT", 0)),
        wide=ifm.dtype.itemsize == 2,
        kernel=(window.y.taps, window.x.taps),
        sub_kernel=window.sub_kernel(registers),
        strides=(window.y.stride, window.x.stride),
        inputs=1 if depthwise else depth,
        outputs=shape[2],
        block=registers["OFM_BLK_DEPTH_M1"] + 1,
        micro_block=npu.macs // 8 // area,
        macs=npu.macs,
        decoders=npu.cores,
    )
    if order.micro_block < max(8, 4 * npu.cores):
        raise Fault(f"this NPU has no micro-block of {area} places")
    if depthwise and (order.sparse or order.fast):
        raise Fault("depthwise weights can be neither sparse nor in the fast format")
    check_size("the weights", (*order.kernel, order.inputs, order.outputs))
    streams = [stream_span(registers, "WEIGHT", number) for number in range(1 if order.fast else npu.cores)]

    def sums(memory: Memory) -> Integers:
        weights = unpacked(tuple(map(memory.read, streams)), order)
        return weighted_sums(window, ifm.read(memory), weights, depthwise)

    return _accumulated(registers, [ifm], streams, sums, depthwise and window.is_pointwise)


def _matrix_product(registers: Registers, window: Window, ifm: Operand, depth: int) -> Step:
    """The IFM2 has a column for each output channel."""
    if not window.is_pointwise or window.y.padded > 1:
        raise Fault("the model takes weights from the IFM2 only for a 1x1 kernel on one row")
    weights = operand(registers, "IFM2", (1, output_shape(registers)[2], depth))

    def sums(memory: Memory) -> Integers:
        return np.asarray(window.patches(ifm.read(memory), 0)[:, :, 0, 0] @ weights.read(memory)[0].T)

    return _accumulated(registers, [ifm, weights], [], sums, pointwise=False)


def pooling(registers: Registers, parameter: int) -> Step:
    kind, shape = mode("pooling", parameter, _POOLS), output_shape(registers)
    if kind == "NONE":
        return _accumulated(registers, [], [], lambda _: np.zeros(shape, np.int64), pointwise=True)
    if kind == "REDUCE_SUM" and shape[2] != 1:
        raise Fault(f"REDUCE_SUM gives one channel, and the OFM has {shape[2]}")
    if kind in ("AVERAGE", "ARGMAX_X", "ARGMAX_Y") and registers.field("ACC_FORMAT", 4, 2):
        raise Fault(f"the model has {kind} pooling only from empty accumulators")
    window = window_of(registers, shape)
    depth = registers["IFM_DEPTH_M1"] + 1 if kind == "REDUCE_SUM" else shape[2]
    ifm = operand(registers, "IFM", window.input_shape(depth))
    counts = window.inputs_under() if kind == "AVERAGE" else None

    def pooled(memory: Memory) -> Integers:
        padding = BEYOND_ANY_INPUT if kind == "MIN" else -BEYOND_ANY_INPUT if "MAX" in kind else 0
        patches = window.patches(ifm.read(memory), padding)
        if kind == "MIN" or kind == "MAX":
            return np.asarray(patches.min(axis=(2, 3)) if kind == "MIN" else patches.max(axis=(2, 3)))
        if kind.startswith("ARGMAX"):
            # The index is in the upper half of an accumulator, over the largest value.
            line = patches.max(axis=2 if kind == "ARGMAX_X" else 3)
            return np.asarray(line.argmax(axis=2) << 16 | line.max(axis=2) & 0xFFFF)
        sums: Integers = patches.sum(axis=(2, 3))
        if kind == "REDUCE_SUM":
            return np.asarray(sums.sum(axis=2, keepdims=True))
        return sums if counts is None else divided(sums, counts)

    combine = np.maximum if kind == "MAX" else np.minimum if kind == "MIN" else np.add
    return _accumulated(registers, [ifm], [], pooled, window.is_pointwise, combine)


def _accumulated(
    registers: Registers,
    operands: Sequence[Operand],
    streams: Sequence[Span],
    addend: Callable[[Memory], Integers],
    pointwise: bool,
    combine: np.ufunc = np.add,
) -> Step:
    """The accumulators start empty, as they were left, or from the IFM2. They need not be drained."""
    shape = output_shape(registers)
    bits = mode("ACC_FORMAT", registers.field("ACC_FORMAT", 0, 2), {0: 32, 1: 48})
    start = mode("ACC_FORMAT's input", registers.field("ACC_FORMAT", 4, 2), {0: "", 1: "kept", 2: "IFM2"})
    first = operand(registers, "IFM2", shape) if start == "IFM2" else None
    operands = [*operands, first] if first else operands

    def accumulate(memory: Memory) -> None:
        totals = addend(memory)
        if start:
            totals = combine(totals, first.read(memory) if first else held(memory, _ACCUMULATORS, shape))
        memory.held[_ACCUMULATORS] = totals

    if registers.field("ACC_FORMAT", 6):
        return Step(reads_of(operands, streams), [], accumulate)
    scale = scale_of(registers, "OFM")
    scales = [] if registers.field("OFM_PRECISION", 8) else [stream_span(registers, "SCALE", 0)]

    def compute(memory: Memory) -> Integers:
        accumulate(memory)
        totals = memory.held[_ACCUMULATORS]
        check_accumulators(totals, bits)
        if not scales:
            return scale(totals)
        bias, multipliers, shifts = read_scales(memory.read(scales[0]), bits, shape[2])
        return scaled(totals + bias, multipliers, shifts, scale.rounding, scale.headroom)

    return kernel_step(registers, operands, [*streams, *scales], compute, pointwise)
