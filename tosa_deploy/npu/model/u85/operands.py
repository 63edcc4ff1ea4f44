"""Where the U85's operands come from: memory, a register, or the operation before in a chain."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tosa_deploy.npu.model.commands import Registers, mode, signed
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.feature_maps import FeatureMap, Shape, element_type, feature_map, zero_point
from tosa_deploy.npu.model.memory import Integers, Memory
from tosa_deploy.npu.model.scaling import Rounding, scaled

RESULT_FLAG = "the result flag"

_ROUNDINGS = {
    0: Rounding.DOUBLE,
    1: Rounding.NATURAL,
    3: Rounding.SYMMETRIC,
    4: Rounding.TRUNCATE,
    5: Rounding.FLOOR,
}


@dataclass(frozen=True)
class Operand:
    dtype: np.dtype[Any]
    read: Callable[[Memory], Integers]
    """Gives the values, less the zero point."""
    in_memory: FeatureMap | None = None


@dataclass(frozen=True)
class Scale:
    scale: int
    shift: int
    rounding: Rounding
    headroom: int

    def __call__(self, values: Integers) -> Integers:
        return scaled(values, self.scale, self.shift, self.rounding, self.headroom)


def scale_of(registers: Registers, name: str) -> Scale:
    register = f"{name}_SCALE"
    rounding = mode(f"{register}'s rounding", registers.field(register, 13, 3), _ROUNDINGS)
    shift, headroom = registers.field(register, 0, 6), registers.field(register, 6, 5)
    return Scale(registers.word(register) & 0x7FFFFFFF, shift, rounding, headroom)


def storage_of(registers: Registers, name: str) -> str:
    precision = f"{name}_PRECISION"
    return mode(
        f"{precision}'s storage", registers.field(precision, 14, 2), {0: "tiles", 2: "chain", 3: "none"}
    )


def chain_buffer(registers: Registers, name: str) -> str:
    return f"chain buffer {registers[f'{name}_REGION']}"


def held(memory: Memory, name: str, shape: tuple[int, ...]) -> Integers:
    if name not in memory.held or memory.held[name].shape != shape:
        raise Fault(f"it reads {name}, where no operation has left {'x'.join(map(str, shape))} values")
    return memory.held[name]


def result_flag(memory: Memory) -> bool:
    """The lowest bit of the last operation's output, which must have been a single value."""
    return bool(held(memory, RESULT_FLAG, (1, 1, 1)).item() & 1)


def operand(registers: Registers, name: str, shape: Shape) -> Operand:
    storage, dtype, zero = (
        storage_of(registers, name),
        element_type(registers, name),
        zero_point(registers, name),
    )
    if storage == "chain":
        buffer = chain_buffer(registers, name)
        return Operand(dtype, lambda memory: held(memory, buffer, shape) - zero)
    if storage == "none":
        scalar = signed(registers.word("OP_SCALAR"), 32) - zero
        return Operand(dtype, lambda _: np.full((1, 1, 1), scalar, np.int64))
    stored = feature_map(registers, name, shape)
    return Operand(dtype, stored.read, stored)
