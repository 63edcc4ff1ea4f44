"""The last stage of every operation: zero point, clipping, activation and the store."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tosa_deploy.npu.model import activations
from tosa_deploy.npu.model.commands import Registers, mode
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.feature_maps import FeatureMap, feature_map
from tosa_deploy.npu.model.memory import TABLES, Integers, Memory, Span
from tosa_deploy.npu.model.scaling import Rounding, rounding_of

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

    def store(self, memory: Memory, values: Integers) -> None:
        if self.curve:
            values = self.curve(values)
        values = np.minimum(np.maximum(values + self.zero_point, self.lowest), self.highest)
        if self.table and self.clipped.itemsize == 2:
            values = np.clip(activations.interpolate(memory.read(self.table), values), -32768, 32767)
        elif self.table:
            values = np.frombuffer(memory.read(self.table), self.ofm.dtype)[
                values - np.iinfo(self.clipped).min
            ]
        self.ofm.write(memory, values)


def output_stage(registers: Registers) -> Output:
    height, width, depth = (registers[f"OFM_{side}_M1"] + 1 for side in ("HEIGHT", "WIDTH", "DEPTH"))
    ofm = feature_map(registers, "OFM", (height, width, depth))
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
    return Output(ofm, rounding, clipped, zero_point, lowest, highest, curve, table)


def has_global_scale(registers: Registers) -> bool:
    return bool(registers.field("OFM_PRECISION", 8))


def global_scale(registers: Registers, wide: bool) -> tuple[int, int]:
    """OFM_SCALE's scale and shift. A 32-bit operation has no multiplier, and takes only the shift."""
    return 1 if wide else registers.word("OFM_SCALE"), registers["OFM_SCALE"]
