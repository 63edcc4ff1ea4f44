"""What a program's own bytes say that it needs, whichever release wrote them."""

import struct
from dataclasses import dataclass

import numpy as np
from flatbuffers.table import Table

from tosa_deploy.compiler.abi import KERNELS, Kernel
from tosa_deploy.errors import ReadError
from tosa_deploy.spec.cores import BACKENDS, BackendName

SCRATCH_UNIT = 32
"""As td_apart.c has it."""
_CORE, _ARENA_BYTES, _INPUTS, _OUTPUTS, _VARIABLES, _CALLS, _OPERANDS = range(8, 22, 2)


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


def needs_of(program: bytes, source: str) -> Needs:
    try:
        return _needs(Table(program, struct.unpack_from("<I", program)[0]))
    except (struct.error, ValueError, TypeError, LookupError):
        raise ReadError(
            f"{source}: the program is damaged, or from a later release; pack the model again"
        ) from None


def _needs(table: Table) -> Needs:
    def number(field: int) -> int:
        offset = table.Offset(field)
        return struct.unpack_from("<I", table.Bytes, table.Pos + offset)[0] if offset else 0

    def rows(field: int, words: int) -> list[list[int]]:
        offset = table.Offset(field)
        values = np.frombuffer(table.Bytes, "<u4", words * table.VectorLen(offset), table.Vector(offset))
        return list(values.reshape(-1, words).tolist())

    state = 0
    for _, place, size, _, initial_size, written, _ in rows(_VARIABLES, 7):
        state = max(state, place + size, 0 if initial_size else written + 1)
    # The state ends at the first place after the variables that no operand lies across.
    for place, size in sorted(rows(_INPUTS, 2) + rows(_OUTPUTS, 2) + rows(_OPERANDS, 2)):
        if place < state and not place & 1:
            state = max(state, place + size)
    by_id = {kernel.id: kernel for kernel in KERNELS.values()}
    kernels = frozenset(by_id[head & 0xFF] for head, *_ in rows(_CALLS, 4))
    return Needs(BACKENDS[number(_CORE)], kernels, number(_ARENA_BYTES), state)
