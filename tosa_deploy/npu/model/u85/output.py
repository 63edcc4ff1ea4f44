"""The last stage of the U85's operations: zero point, clipping, table, transposition and the store."""

from collections.abc import Callable, Sequence

import numpy as np

from tosa_deploy.npu.model.activations import interpolated
from tosa_deploy.npu.model.commands import Registers, mode
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.feature_maps import element_type, feature_map, output_shape, zero_point
from tosa_deploy.npu.model.memory import TABLES, Integers, Memory, Span
from tosa_deploy.npu.model.ordering import is_one_block, overlapping
from tosa_deploy.npu.model.steps import Step
from tosa_deploy.npu.model.u85.operands import RESULT_FLAG, Operand, chain_buffer, storage_of

Stage = Callable[[Memory, Integers], Integers]

_TRANSPOSES = {0: (0, 1, 2), 1: (1, 0, 2), 2: (0, 2, 1), 3: (1, 2, 0), 6: (2, 0, 1), 7: (2, 1, 0)}
# Each function's kind, and the types of its input and output.
_FUNCTIONS = {
    1: ("table", "u1", "u1"),
    4: ("table", "i1", "i1"),
    5: ("table", "i1", "<i2"),
    7: ("table", "i1", "<i4"),
    8: ("slopes", "<i2", "<i2"),
    9: ("slopes", "<i2", "<i4"),
    10: ("tanh", "<i2", "<i2"),
    11: ("sigmoid", "<i2", "<i2"),
}


def reads_of(operands: Sequence[Operand], streams: Sequence[Span]) -> list[Span]:
    return [*(span for one in operands if one.in_memory for span in one.in_memory.spans), *streams]


def kernel_step(
    registers: Registers,
    operands: Sequence[Operand],
    streams: Sequence[Span],
    compute: Callable[[Memory], Integers],
    pointwise: bool,
) -> Step:
    shape, dtype, storage = (
        output_shape(registers),
        element_type(registers, "OFM"),
        storage_of(registers, "OFM"),
    )
    activate, tables = _activation(registers)
    axes = mode("OFM_PRECISION's transpose", registers.field("OFM_PRECISION", 11, 3), _TRANSPOSES)
    reverse = registers.field("OFM_PRECISION", 9, 2)
    ofm = buffer = None
    if storage == "chain":
        buffer = chain_buffer(registers, "OFM")
    elif storage == "tiles":
        ofm = feature_map(registers, "OFM", (shape[axes[0]], shape[axes[1]], shape[axes[2]]))

    def execute(memory: Memory) -> None:
        # What has not been clipped loses its upper bits.
        values = np.broadcast_to(activate(memory, compute(memory)).astype(dtype).astype(np.int64), shape)
        memory.held[RESULT_FLAG] = values
        if buffer:
            memory.held[buffer] = values
        if ofm:
            ofm.write(memory, (np.flip(values, reverse - 1) if reverse else values).transpose(axes))

    step = Step(reads_of(operands, [*streams, *tables]), ofm.spans if ofm else [], execute)
    if not ofm or is_one_block(registers):
        return step
    inputs = [one.in_memory for one in operands if one.in_memory]
    return overlapping(step, inputs, ofm, pointwise and not reverse and axes == (0, 1, 2))


def _activation(registers: Registers) -> tuple[Stage, list[Span]]:
    dtype, zero = element_type(registers, "OFM"), zero_point(registers, "OFM")
    code = registers.field("ACTIVATION", 0, 5)
    kind, source, result = mode("ACTIVATION's function", code, {0: ("", dtype.str, dtype.str), **_FUNCTIONS})
    if dtype != result:
        raise Fault(f"its table gives {np.dtype(result)}, and the OFM is {dtype}")
    limits = np.iinfo(source if kind else np.int64 if dtype.itemsize == 8 else np.int32)
    lowest, highest = limits.min, limits.max
    if not registers.field("ACTIVATION", 12):
        is_signed = np.dtype(source).kind == "i"
        lowest = max(lowest, registers.value("ACTIVATION_MIN", is_signed))
        highest = min(highest, registers.value("ACTIVATION_MAX", is_signed))
        if lowest > highest:
            raise Fault(f"ACTIVATION_MIN and ACTIVATION_MAX leave nothing between {lowest} and {highest}")

    def clipped(values: Integers) -> Integers:
        return np.minimum(np.maximum(values + zero, lowest), highest)

    if not kind:
        return lambda _, values: clipped(values), []
    size = 256 * dtype.itemsize if kind == "table" else 2048
    start = registers.field("ACTIVATION", 5, 3) * size
    span = Span(TABLES, start, start + size)

    def looked_up(memory: Memory, values: Integers) -> Integers:
        table = memory.read(span)
        if kind == "table":
            return np.asarray(np.frombuffer(table, dtype)[clipped(values) - limits.min], np.int64)
        if kind != "slopes":
            return clipped(_curve(table, values, kind == "tanh"))
        fine = interpolated(table, clipped(values), 7)
        return fine if dtype.itemsize == 4 else np.clip(fine + 64 >> 7, limits.min, limits.max)

    return looked_up, [span]


def _curve(table: bytes, values: Integers, is_tanh: bool) -> Integers:
    """The table holds tanh, and the sigmoid is (1 + tanh(x / 2)) / 2. The input is wider than 16 bits."""
    bits = 8 if is_tanh else 9
    reach = (256 << bits) - 1
    fine = interpolated(table, np.clip(values, -reach, reach), bits) - (values < 0)
    return np.asarray(fine + 128 >> 8 if is_tanh else fine + (1 << 24) + 512 >> 10)
