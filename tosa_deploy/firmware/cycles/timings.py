"""What instructions cost, by the cores' Technical Reference Manuals, and the flash behind each core."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from tosa_deploy.firmware.cycles.thumb import FIRST_FLOAT, PC, Instruction, Kind, decode


class Cache(NamedTuple):
    """Of 8-byte lines."""

    sets: int
    ways: int


@dataclass(frozen=True)
class BlockTiming:
    instructions: int
    cycles: int
    jump_in: int
    jump_out: int
    """The cycles that a jump to its start adds, and those that a jump from its end does."""
    first: Instruction
    last: Instruction
    last_size: int


@dataclass(frozen=True)
class CoreTiming:
    cycles: Callable[[Instruction, Instruction | None, int], int]
    """Of an instruction that does not jump, given the one before it and that one's size."""
    refill: Callable[[Instruction], int]
    straddled_target: int
    """What a jump adds if it lands on a wide instruction that lies in two words."""
    code_cache: Cache
    data_cache: Cache
    prefetch_cycles: int
    """The wait states that fetching the next line early hides."""
    calibration: str

    def block(self, address: int, code: bytes) -> BlockTiming:
        instructions, cycles = list(decode(code)), 0
        previous, previous_size = None, 0
        for size, instruction in instructions:
            cycles += self.cycles(instruction, previous, previous_size)
            previous, previous_size = instruction, size
        straddles = instructions[0][0] == 4 and address % 4 == 2
        refill = self.refill(instructions[-1][1])
        ends = instructions[0][1], instructions[-1][1], previous_size
        return BlockTiming(len(instructions), cycles, self.straddled_target * straddles, refill, *ends)

    def fall_in(self, before: BlockTiming, block: BlockTiming) -> int:
        """What running on from one block adds to the next. QEMU also ends blocks where nothing jumps."""
        return self.cycles(block.first, before.last, before.last_size) - self.cycles(block.first, None, 0)


_M4_CYCLES = {
    Kind.LOAD: 2,
    Kind.DIVIDE: 7,  # the middle of 2 to 12, since the operands are not seen
    Kind.BRANCH_BY_TABLE: 3,
    Kind.FLOAT_MULTIPLY_ADD: 3,
    Kind.FLOAT_DIVIDE: 14,
    Kind.FLOAT_MOVE_PAIR: 2,
}
_FLOAT_ARITHMETIC = (Kind.FLOAT, Kind.FLOAT_MULTIPLY_ADD, Kind.FLOAT_DIVIDE)


def _m4_cycles(this: Instruction, previous: Instruction | None, previous_size: int) -> int:
    cycles = _M4_CYCLES.get(this.kind, 1) + this.words
    # A store at an immediate offset goes through the write buffer in one cycle.
    if this.kind is Kind.STORE and (len(this.address) > 1 or this.float_operands):
        cycles += 1
    if previous is None:
        return cycles
    if this.kind is Kind.IF_THEN and previous_size == 2:
        return 0
    feeds_address = any(register in this.address for register in previous.results)
    if previous.kind is Kind.LOAD and this.kind in (Kind.LOAD, Kind.STORE):
        # Its address phase overlaps that load's data phase.
        return cycles if feeds_address or PC in this.results else 1
    if previous.kind in (Kind.COMPUTE, Kind.DIVIDE):
        return cycles + feeds_address
    if previous.kind in _FLOAT_ARITHMETIC:
        return cycles + any(each >= FIRST_FLOAT and each in this.float_operands for each in previous.results)
    return cycles


def _m4_refill(branch: Instruction) -> int:
    """The earlier the target is known, the sooner it is fetched."""
    if branch.kind in (Kind.BRANCH, Kind.CALL):
        return 1
    return 3 if branch.kind in (Kind.LOAD, Kind.BRANCH_BY_TABLE) else 2


def _m0plus_cycles(this: Instruction, previous: Instruction | None, previous_size: int) -> int:
    return 1 + this.words + (this.kind in (Kind.LOAD, Kind.STORE, Kind.CALL))


def _m0plus_refill(branch: Instruction) -> int:
    """POP takes 3 + N cycles when it returns, where N does not count the PC."""
    return 1


TIMINGS = {
    # Flash as in an STM32L4.
    "cortex-m4": CoreTiming(
        _m4_cycles,
        _m4_refill,
        straddled_target=1,
        code_cache=Cache(32, 4),
        data_cache=Cache(8, 4),
        prefetch_cycles=2,
        calibration="on other code, an STM32L4R5 took 1.09 to 1.19 times such an estimate at 5 wait states",
    ),
    # Flash as in an STM32G0, and the single-cycle multiplier.
    "cortex-m0plus": CoreTiming(
        _m0plus_cycles,
        _m0plus_refill,
        straddled_target=0,
        code_cache=Cache(1, 2),
        data_cache=Cache(1, 0),
        prefetch_cycles=4,
        calibration="no silicon has been compared with it; it assumes the single-cycle multiplier",
    ),
}
"""By the core's name."""
