"""Sorts Thumb instructions into the classes that have their own timings, by the Armv7-M encodings."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

SP, PC = 13, 15
FIRST_FLOAT = 16
"""Registers are numbered r0 to r15, then s0 to s31."""


class Kind(Enum):
    COMPUTE = auto()
    DIVIDE = auto()
    IF_THEN = auto()
    LOAD = auto()
    STORE = auto()
    TRANSFER_MANY = auto()
    """LDM, STM, PUSH, POP, LDRD, STRD, and their like for the FPU."""
    BRANCH = auto()
    CALL = auto()
    BRANCH_TO_REGISTER = auto()
    BRANCH_BY_TABLE = auto()
    FLOAT = auto()
    FLOAT_MULTIPLY_ADD = auto()
    FLOAT_DIVIDE = auto()
    FLOAT_MOVE = auto()
    FLOAT_MOVE_PAIR = auto()


@dataclass(frozen=True)
class Instruction:
    kind: Kind
    results: tuple[int, ...] = ()
    """The registers that it writes, but for an updated base."""
    address: tuple[int, ...] = ()
    """The base, and the index if there is one."""
    float_operands: tuple[int, ...] = ()
    words: int = 0
    """That TRANSFER_MANY moves."""


def decode(code: bytes) -> Iterator[tuple[int, Instruction]]:
    """Each instruction's size in bytes, and what it is."""
    halves = (int.from_bytes(code[at : at + 2], "little") for at in range(0, len(code), 2))
    for first in halves:
        yield (4, _wide(first, next(halves, 0))) if first >= 0xE800 else (2, _narrow(first))


def _transfer(is_load: int, register: int, *address: int) -> Instruction:
    if is_load:
        return Instruction(Kind.LOAD, (register,), address)
    return Instruction(Kind.STORE, (), address, (register,) if register >= FIRST_FLOAT else ())


def _transfer_list(is_load: int, base: int, mask: int) -> Instruction:
    registers = tuple(number for number in range(16) if mask >> number & 1)
    return Instruction(Kind.TRANSFER_MANY, registers if is_load else (), (base,), words=len(registers))


def _compute(*results: int) -> Instruction:
    """A wide comparison is an operation whose destination reads as the PC."""
    return Instruction(Kind.COMPUTE, tuple(result for result in results if result != PC))


def _narrow(code: int) -> Instruction:
    low, middle, high, is_load = code & 7, code >> 3 & 7, code >> 8 & 7, code & 0x800
    if code < 0x2000:
        return _compute(low)
    if code < 0x4000:
        return _compute() if code >> 11 == 0b00101 else _compute(high)
    if code < 0x4400:
        return _compute() if code >> 6 & 15 in (0b1000, 0b1010, 0b1011) else _compute(low)
    if code < 0x4800:
        destination = low | code >> 4 & 8
        if high == 5:
            return _compute()
        return (
            Instruction(Kind.BRANCH_TO_REGISTER) if high == 7 or destination == PC else _compute(destination)
        )
    if code < 0x5000:
        return _transfer(True, high, PC)
    if code < 0x6000:
        return _transfer(code >= 0x5600, low, middle, code >> 6 & 7)
    if code < 0x9000:
        return _transfer(is_load, low, middle)
    if code < 0xA000:
        return _transfer(is_load, high, SP)
    if code < 0xB000:
        return _compute(high)
    if code < 0xC000:
        return _narrow_miscellany(code)
    if code < 0xD000:
        return _transfer_list(is_load, high, code & 0xFF)
    return Instruction(Kind.BRANCH)


def _narrow_miscellany(code: int) -> Instruction:
    group = code >> 8 & 15
    if group == 0:
        return _compute(SP)
    if group & 0b0101 == 0b0001:
        return Instruction(Kind.BRANCH)
    if group & 0b0110 == 0b0100:
        is_pop = group & 8
        return _transfer_list(is_pop, SP, code & 0xFF | (group & 1) << (15 if is_pop else 14))
    if group == 15 and code & 15:
        return Instruction(Kind.IF_THEN)
    return _compute(code & 7) if group in (2, 10) else _compute()


def _wide(first: int, second: int) -> Instruction:
    base, target, destination, is_load = first & 15, second >> 12, second >> 8 & 15, first & 0x10
    if first & 0xFE40 == 0xE800:
        return _transfer_list(is_load, base, second)
    if first & 0xFE40 == 0xE840:
        if first & 0x120:
            return Instruction(Kind.TRANSFER_MANY, (target, destination) if is_load else (), (base,), words=2)
        if first & 0xF0 == 0xD0 and second & 0xE0 == 0:
            return Instruction(Kind.BRANCH_BY_TABLE, address=(base, second & 15))
        return _transfer(is_load, target, base)
    if first & 0xEC00 == 0xEC00:
        return _floating_point(first, second)
    if first & 0xF800 == 0xF000 and second & 0x8000:
        if second & 0x4000:
            return Instruction(Kind.CALL)
        is_system = not second & 0x1000 and first & 0x380 == 0x380
        return _compute() if is_system else Instruction(Kind.BRANCH)
    if first & 0xFE00 == 0xF800:
        is_indexed = not first & 0x80 and base != PC and second & 0xFC0 == 0
        return _transfer(is_load, target, base, *[second & 15] * is_indexed)
    if first & 0xFF80 == 0xFB80:
        is_divide = first & 0x50 == 0x10 and second & 0xF0 == 0xF0
        return Instruction(Kind.DIVIDE, (destination,)) if is_divide else _compute(target, destination)
    return _compute(destination)


def _floating_point(first: int, second: int) -> Instruction:
    base, is_load = first & 15, first & 0x10
    d = FIRST_FLOAT + (second >> 11 & 30 | first >> 6 & 1)
    n = FIRST_FLOAT + (base << 1 | second >> 7 & 1)
    m = FIRST_FLOAT + ((second & 15) << 1 | second >> 5 & 1)
    if first & 0xFE0 == 0xC40:
        return Instruction(
            Kind.FLOAT_MOVE_PAIR, (base, second >> 12) if is_load else (), float_operands=(m, m + 1)
        )
    if first & 0xF20 == 0xD00 and not second & 0x100:
        return _transfer(is_load, d, base)
    if first & 0xE00 == 0xC00:
        words = 2 if first & 0x120 == 0x100 else second & 0xFF
        stored = () if is_load else tuple(range(d, d + words))
        return Instruction(Kind.TRANSFER_MANY, (), (base,), stored, words)
    if second & 0x10:
        if is_load:
            return Instruction(Kind.FLOAT_MOVE, _compute(second >> 12).results, float_operands=(n,))
        return Instruction(Kind.FLOAT_MOVE)
    operation = first >> 4 & 0b1011
    if operation in (0b0000, 0b0001, 0b1001, 0b1010):
        return Instruction(Kind.FLOAT_MULTIPLY_ADD, (d,), float_operands=(n, m))
    if operation != 0b1011:
        return Instruction(
            Kind.FLOAT_DIVIDE if operation == 0b1000 else Kind.FLOAT, (d,), float_operands=(n, m)
        )
    if not second & 0x40:
        return Instruction(Kind.FLOAT_MOVE)
    if base == 1 and second & 0x80:
        return Instruction(Kind.FLOAT_DIVIDE, (d,), float_operands=(m,))
    if base in (4, 5):
        return Instruction(Kind.FLOAT_MOVE, float_operands=(d, m))
    return Instruction(Kind.FLOAT_MOVE if base < 2 else Kind.FLOAT, (d,), float_operands=(m,))
