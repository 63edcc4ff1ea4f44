"""Decoding a stream into steps, once, and running them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from tosa_deploy.npu.model import u55, u85
from tosa_deploy.npu.model.commands import LONG, Registers
from tosa_deploy.npu.model.configurations import CONFIGURATIONS, Configuration
from tosa_deploy.npu.model.faults import Fault, StreamError
from tosa_deploy.npu.model.memory import TABLES, Bytes, Memory
from tosa_deploy.npu.model.ordering import Ordering
from tosa_deploy.npu.model.payload import read_payload
from tosa_deploy.npu.model.steps import CommandSet, Step

log = logging.getLogger(__name__)

MOST_BRANCHES = 100_000


class Command(NamedTuple):
    offset: int
    name: str
    is_operation: bool
    parameter: int
    word: int

    def __str__(self) -> str:
        return f"NPU_{'OP' if self.is_operation else 'SET'}_{self.name} at offset {self.offset:#x}"


@dataclass(frozen=True)
class _Program:
    entries: list[tuple[Command, Step | None]]
    """A branch or a stop has no step."""
    first_entries: dict[int, int]
    """For each offset that a branch goes to."""


def run(payload: bytes, regions: Sequence[Bytes], configuration: str) -> None:
    """Runs a driver payload in place. `regions` has the memory at each base address, read-only for constants.

    Raises `StreamError`, which names the command and its offset in the command stream.
    """
    if configuration not in CONFIGURATIONS:
        raise StreamError(f"there is no model of {configuration}, only of {', '.join(CONFIGURATIONS)}")
    npu = CONFIGURATIONS[configuration]
    program, memory = _decoded(bytes(payload), npu), Memory(regions)
    at = branches = 0
    while True:
        command, step = program.entries[at]
        at += 1
        with _at(command):
            if step:
                _execute(command, step, memory, npu)
            elif command.name == "STOP":
                return
            elif not command.parameter or u85.result_flag(memory):
                at, branches = program.first_entries[command.word], branches + 1
                if branches > MOST_BRANCHES:
                    raise Fault(f"the stream has branched {MOST_BRANCHES:,} times, which is the limit")


def _execute(command: Command, step: Step, memory: Memory, npu: Configuration) -> None:
    for span in step.reads:
        memory.check(span, writing=False)
    for span in step.writes:
        memory.check(span, writing=True)
    step.execute(memory)
    if not (
        npu.keeps_tables or command.name == "DMA_START" or any(one.region == TABLES for one in step.reads)
    ):
        memory.lose_tables()


@contextmanager
def _at(command: Command) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise StreamError(f"{command} of the command stream: {fault}") from None


def read_commands(data: bytes, npu: Configuration) -> list[Command]:
    payload = read_payload(data)
    if payload.configuration != npu.name:
        raise StreamError(
            f"the command stream was made for {payload.configuration}, and this NPU is {npu.name}"
        )
    known, words, commands = _command_set(npu), payload.words, []
    at = 0
    while at < len(words):
        code, parameter = words[at] & 0xFFFF, words[at] >> 16
        name = known.operations.get(code) or known.registers.get(code)
        if name is None:
            raise StreamError(f"unknown command {code:#06x} at offset {4 * at:#x} of the command stream")
        rest = words[at + 1 : at + 2] if code & LONG else []
        command = Command(4 * at, name, code in known.operations, parameter, sum(rest))
        if parameter & ~known.defined_bits.get(name, 0xFFFF):
            raise StreamError(
                f"{command} of the command stream: its parameter {parameter:#06x} sets reserved bits"
            )
        commands.append(command)
        at += 1 + len(rest)
    if not commands or commands[-1].name != "STOP":
        raise StreamError(f"the command stream ends at offset {4 * len(words):#x} with no NPU_OP_STOP")
    return commands


def _command_set(npu: Configuration) -> CommandSet:
    return u85.COMMAND_SET if npu.family == "u85" else u55.COMMAND_SET


@lru_cache(maxsize=64)
def _decoded(data: bytes, npu: Configuration) -> _Program:
    commands = read_commands(data, npu)
    branches = {command.word: command for command in commands if command.name == "BRANCH"}
    registers, ordering = Registers(npu.address_bits), Ordering(npu.transfers_in_flight)
    program = _Program([], {})
    for command in commands:
        if branches.pop(command.offset, None):
            # The steps are decoded once, so they may not depend on the way that led here.
            program.first_entries[command.offset] = len(program.entries)
            registers.forget()
            ordering = Ordering(npu.transfers_in_flight)
        if not command.is_operation:
            registers.set(command.name, command.parameter, command.word)
        elif command.name in ("STOP", "BRANCH"):
            program.entries.append((command, None))
        elif command.name in ("DMA_WAIT", "KERNEL_WAIT"):
            ordering.wait(command.name, command.parameter)
        elif command.name not in ("IRQ", "PMU_MASK"):
            with _at(command):
                step = _command_set(npu).step(command.name, command.parameter, registers, npu)
                ordering.start(str(command), step, command.name == "DMA_START")
            if step.warning:
                log.warning("%s of the command stream: %s", command, step.warning)
            program.entries.append((command, step))
    for target, command in branches.items():
        raise StreamError(f"{command} of the command stream: no command starts at its target, {target:#x}")
    return program
