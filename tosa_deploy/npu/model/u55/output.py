"""The last stage of every operation: zero point, clipping, activation and the store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tosa_deploy.npu.model import activations
from tosa_deploy.npu.model.commands import Registers, mode
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.feature_maps import FeatureMap, feature_map, output_shape
from tosa_deploy.npu.model.memory import TABLES, Integers, Memory, Span
from tosa_deploy.npu.model.ordering import is_one_block, overlapping
from tosa_deploy.npu.model.scaling import Rounding
from tosa_deploy.npu.model.steps import Step

_FIRST_TABLE, _TABLE_SLOT = 16, 256
_CURVES: dict[int, Callable[[Integers], Integers] | None] = {
    0: None,
    3: activations.tanh,
    4: activations.sigmoid,
    **dict.fromkeys(range(_FIRST_TABLE, _FIRST_TABLE + 8)),
}
# By the bytes of an index and of an output.
_TABLE_SIZES = {(1, 1): 256, (1, 4): 1024, (2, 2): 2048}


@dataclass(frozen=True)
class Output:
    ofm: FeatureMap
    rounding: Rounding
    clipped: np.dtype[Any]
    """The type that values are clipped to, and that indexes the table. It can be narrower than the OFM's."""
    zero_point: int
    lowest: int
    highest: int
    curve: Callable[[Integers], Integers] | None
    table: Span | None
    is_one_block: bool

    def store(self, memory: Memory, values: Integers) -> None:
        if self.curve:
            values = self.curve(values)
        values = np.minimum(np.maximum(values + self.zero_point, self.lowest), self.highest)
        if self.table and self.clipped.itemsize == 2:
            values = np.clip(
                activations.interpolated(memory.read(self.table), values, 7) + 64 >> 7, -32768, 32767
            )
        elif self.table:
            values = np.frombuffer(memory.read(self.table), self.ofm.dtype)[
                values - np.iinfo(self.clipped).min
            ]
        self.ofm.write(memory, values)


def output_stage(registers: Registers) -> Output:
    ofm = feature_map(registers, "OFM", output_shape(registers))
    if ofm.dtype.itemsize > 4:
        raise Fault("the OFM has 64 bits, which this NPU lacks")
    ranges = {0: ofm.dtype.str, 2: "u1", 3: "i1", 5: "<i2"}
    clipped = np.dtype(mode("ACTIVATION's clip range", registers.field("ACTIVATION", 12, 3), ranges))
    if clipped.itemsize > ofm.dtype.itemsize:
        raise Fault(f"it clips to {clipped}, which is wider than the OFM's {ofm.dtype}")
    function = registers.field("ACTIVATION", 0, 5)
    curve = mode("ACTIVATION's function", function, _CURVES)
    if curve and ofm.dtype != np.int16:
        raise Fault(f"the model has tanh and sigmoid for int16 outputs only, and the OFM is {ofm.dtype}")
    table = None
    if function >= _FIRST_TABLE:
        size = _TABLE_SIZES.get((clipped.itemsize, ofm.dtype.itemsize))
        if size is None or clipped == np.uint16:
            raise Fault(f"the model has no table from {clipped} to {ofm.dtype}")
        start = (function - _FIRST_TABLE) * _TABLE_SLOT
        table = Span(TABLES, start, start + size)
    # The 16-bit registers for the zero point and the limits do not apply to a 32-bit result.
    zero_point, lowest, highest = 0, np.iinfo(clipped).min, np.iinfo(clipped).max
    if clipped.itemsize < 4:
        zero_point = ofm.zero_point
        lowest = max(lowest, registers.value("ACTIVATION_MIN", clipped.kind == "i"))
        highest = min(highest, registers.value("ACTIVATION_MAX", clipped.kind == "i"))
        if lowest > highest:
            raise Fault(f"ACTIVATION_MIN and ACTIVATION_MAX leave nothing between {lowest} and {highest}")
    rounding = rounding_of(registers, "OFM_PRECISION")
    return Output(ofm, rounding, clipped, zero_point, lowest, highest, curve, table, is_one_block(registers))


def has_global_scale(registers: Registers) -> bool:
    return bool(registers.field("OFM_PRECISION", 8))


def global_scale(registers: Registers, wide: bool) -> tuple[int, int]:
    """OFM_SCALE's scale and shift. A 32-bit operation has no multiplier, and takes only the shift."""
    return 1 if wide else registers.word("OFM_SCALE"), registers["OFM_SCALE"]


def rounding_of(registers: Registers, name: str) -> Rounding:
    modes = {0: Rounding.DOUBLE, 1: Rounding.TRUNCATE, 2: Rounding.NATURAL}
    return mode(f"{name}'s rounding", registers.field(name, 14, 2), modes)


def kernel_step(
    inputs: Sequence[FeatureMap],
    streams: Sequence[Span],
    compute: Callable[[Memory], Integers],
    output: Output,
    pointwise: bool,
) -> Step:
    for ifm in inputs:
        if ifm.dtype.itemsize > 4:
            raise Fault(f"the {ifm.name} has 64 bits, which this NPU lacks")
    reads = [span for ifm in inputs for span in ifm.spans] + list(streams)
    if output.table:
        reads.append(output.table)
    step = Step(reads, output.ofm.spans, lambda memory: output.store(memory, compute(memory)))
    return step if output.is_one_block else overlapping(step, inputs, output.ofm, pointwise)
