"""Decoding a stream into steps, once, and running them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from tosa_deploy.npu.model.commands import DEFINED_BITS, LONG, OPERATIONS, REGISTERS, Registers
from tosa_deploy.npu.model.configurations import CONFIGURATIONS, Configuration
from tosa_deploy.npu.model.convolution import convolution
from tosa_deploy.npu.model.dma import transfer
from tosa_deploy.npu.model.elementwise import elementwise
from tosa_deploy.npu.model.faults import Fault, StreamError
from tosa_deploy.npu.model.memory import TABLES, Bytes, Memory
from tosa_deploy.npu.model.ordering import Ordering
from tosa_deploy.npu.model.payload import read_payload
from tosa_deploy.npu.model.pooling import pooling
from tosa_deploy.npu.model.steps import Step


def run(payload: bytes, regions: Sequence[Bytes], configuration: str) -> None:
    """Runs a driver payload in place. `regions` has the memory at each base address, read-only for constants.

    Raises `StreamError`, which names the command and its offset in the command stream.
    """
    if configuration not in CONFIGURATIONS:
        raise StreamError(f"there is no model of {configuration}, only of {', '.join(CONFIGURATIONS)}")
    npu = CONFIGURATIONS[configuration]
    memory = Memory(regions)
    for place, step, loses_tables in _decoded(bytes(payload), npu):
        with _at(place):
            for span in step.reads:
                memory.check(span, writing=False)
            for span in step.writes:
                memory.check(span, writing=True)
            step.execute(memory)
        if loses_tables:
            memory.lose_tables()


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise StreamError(f"{place} of the command stream: {fault}") from None


@lru_cache(maxsize=64)
def _decoded(data: bytes, npu: Configuration) -> list[tuple[str, Step, bool]]:
    payload = read_payload(data)
    if payload.configuration != npu.name:
        raise StreamError(
            f"the command stream was made for {payload.configuration}, and this NPU is {npu.name}"
        )
    registers = Registers(npu.address_bits)
    ordering = Ordering(npu.transfers_in_flight)
    steps: list[tuple[str, Step, bool]] = []
    for offset, code, parameter, word in _commands(payload.words):
        name = OPERATIONS.get(code) or REGISTERS.get(code)
        if name is None:
            raise StreamError(f"unknown command {code:#06x} at offset {offset:#x} of the command stream")
        place = f"NPU_{'OP' if code in OPERATIONS else 'SET'}_{name} at offset {offset:#x}"
        if parameter & ~DEFINED_BITS.get(name, 0xFFFF):
            raise StreamError(
                f"{place} of the command stream: its parameter {parameter:#06x} sets reserved bits"
            )
        if code in REGISTERS:
            registers.set(name, parameter, word)
        elif name == "STOP":
            return steps
        elif name in ("DMA_WAIT", "KERNEL_WAIT"):
            ordering.wait(name, parameter)
        elif name not in ("IRQ", "PMU_MASK"):
            with _at(place):
                is_transfer = name == "DMA_START"
                step = transfer(registers, npu) if is_transfer else _kernel(name, parameter, registers, npu)
                ordering.start(place, step, is_transfer)
            uses_tables = is_transfer or any(span.region == TABLES for span in step.reads)
            steps.append((place, step, not (npu.keeps_tables or uses_tables)))
    raise StreamError(f"the command stream ends at offset {4 * len(payload.words):#x} with no NPU_OP_STOP")


def _commands(words: list[int]) -> Iterator[tuple[int, int, int, int]]:
    """Each command's offset in bytes, its code, its parameter and its second word."""
    at = 0
    while at < len(words):
        length = 2 if words[at] & LONG else 1
        if at + length <= len(words):
            yield 4 * at, words[at] & 0xFFFF, words[at] >> 16, words[at + 1] if length == 2 else 0
        at += length


def _kernel(name: str, parameter: int, registers: Registers, npu: Configuration) -> Step:
    cores = registers["PARALLEL_MODE"] + 1 if npu.cores > 1 else 1
    if name == "ELEMENTWISE":
        return elementwise(registers, parameter)
    if name == "POOL":
        return pooling(registers, parameter, cores)
    return convolution(registers, name == "DEPTHWISE", npu.micro_block, cores)
