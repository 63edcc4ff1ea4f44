"""What a program's own bytes say that it needs, whichever release wrote them."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from flatbuffers.table import Table

from tosa_deploy.compiler.abi import KERNELS, Kernel
from tosa_deploy.errors import ReadError
from tosa_deploy.spec.cores import BACKENDS, BackendName

SCRATCH_UNIT = 32
"""As td_apart.c has it."""
_VERSION, _KERNEL_ABI, _CORE, _ARENA_BYTES, _INPUTS, _OUTPUTS, _VARIABLES, _CALLS, _OPERANDS = range(4, 22, 2)
"""The fields of schema/program.fbs, by their places in its vtable."""


@dataclass(frozen=True)
class Needs:
    backend: BackendName
    kernels: frozenset[Kernel]
    arena_bytes: int
    state_bytes: int

    @property
    def scratch_offset(self) -> int:
        return self.state_bytes // SCRATCH_UNIT * SCRATCH_UNIT

    @property
    def scratch_bytes(self) -> int:
        return self.arena_bytes - self.scratch_offset


def format_of(program: bytes) -> tuple[int, int]:
    """Its version and kernel ABI, on which the meaning of all else depends."""
    with _root(program, None) as table:
        return _number(table, _VERSION), _number(table, _KERNEL_ABI)


def needs_of(program: bytes, source: str | None = None) -> Needs:
    with _root(program, source) as table:
        by_id = {kernel.id: kernel for kernel in KERNELS.values()}
        kernels = frozenset(by_id[head & 0xFF] for head, *_ in _rows(table, _CALLS, 4))
        return Needs(
            BACKENDS[_number(table, _CORE)], kernels, _number(table, _ARENA_BYTES), _state_bytes(table)
        )


@contextmanager
def _root(program: bytes, source: str | None) -> Iterator[Table]:
    try:
        yield Table(program, struct.unpack_from("<I", program)[0])
    except (struct.error, ValueError, TypeError, LookupError):
        cause = "the program is damaged, or from a later release; pack the model again"
        raise ReadError(f"{source or 'the package'}: {cause}") from None


def _number(table: Table, field: int) -> int:
    offset = table.Offset(field)
    return struct.unpack_from("<I", table.Bytes, table.Pos + offset)[0] if offset else 0


def _rows(table: Table, field: int, words: int) -> list[list[int]]:
    offset = table.Offset(field)
    values = np.frombuffer(table.Bytes, "<u4", words * table.VectorLen(offset), table.Vector(offset))
    return list(values.reshape(-1, words).tolist())


def _state_bytes(table: Table) -> int:
    state = 0
    for _, place, size, _, initial_size, written, _ in _rows(table, _VARIABLES, 7):
        state = max(state, place + size, 0 if initial_size else written + 1)
    # The state ends at the first place after the variables that no operand lies across.
    for place, size in sorted(
        row for field in (_INPUTS, _OUTPUTS, _OPERANDS) for row in _rows(table, field, 2)
    ):
        if place < state and not place & 1:
            state = max(state, place + size)
    return state
