"""A decoded operation: what it touches, which is known before it runs, and how to run it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tosa_deploy.npu.model.commands import Registers
from tosa_deploy.npu.model.configurations import Configuration
from tosa_deploy.npu.model.memory import Memory, Span


@dataclass(frozen=True)
class Step:
    reads: Sequence[Span]
    writes: Sequence[Span]
    execute: Callable[[Memory], None]
    warning: str = ""


@dataclass(frozen=True)
class CommandSet:
    operations: Mapping[int, str]
    registers: Mapping[int, str]
    defined_bits: Mapping[str, int]
    step: Callable[[str, int, Registers, Configuration], Step]
    """From an operation's name and parameter."""
