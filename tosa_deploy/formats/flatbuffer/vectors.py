"""Vectors and tables of offsets on a `flatbuffers.Builder`, whose own methods take one item at a time."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from flatbuffers import Builder, packer

from tosa_deploy.formats.flatbuffer.schema import DATA_ALIGNMENT

Slot = TypeVar("Slot", bound=int)


class TooWide(Exception):
    """A number does not fit the schema's 32 bits."""


class StableBuilder(Builder):  # type: ignore[misc]  # flatbuffers has no types
    """Releases of flatbuffers differ in which tables share a vtable, and so in their bytes. Ours must not."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._shared: dict[tuple[int, ...], int] = {}

    def WriteVtable(self) -> int:
        """Tables share one if their fields are in the same places."""
        self.PrependSOffsetTRelative(0)
        table: int = self.Offset()
        places = [table - field if field else 0 for field in self.current_vtable]
        while places and not places[-1]:
            places.pop()
        if (key := tuple(places)) not in self._shared:
            for entry in reversed([2 * (2 + len(places)), table - self.objectEnd, *places]):
                self.PrependVOffsetT(entry)
            self._shared[key] = self.Offset()
        packer.soffset.pack_into(self.Bytes, len(self.Bytes) - table, self._shared[key] - table)
        return table


def byte_vector(builder: Builder, pieces: Iterable[bytes], size: int) -> int:
    builder.StartVector(1, size, DATA_ALIGNMENT)
    return _fill(builder, pieces, size)


def integer_vector(builder: Builder, values: Sequence[int]) -> int:
    for value in values:
        if not -(1 << 31) <= value < 1 << 31:
            raise TooWide(value)
    builder.StartVector(4, len(values), 4)
    return _fill(builder, [struct.pack(f"<{len(values)}i", *values)], 4 * len(values))


def offset_vector(builder: Builder, offsets: Sequence[int]) -> int:
    builder.StartVector(4, len(offsets), 4)
    first = builder.Offset() + 4 * len(offsets)
    distances = (first - 4 * index - offset for index, offset in enumerate(offsets))
    return _fill(builder, [struct.pack(f"<{len(offsets)}I", *distances)], 4 * len(offsets))


def start_table(builder: Builder, slots: int, offsets: Mapping[Slot, int]) -> None:
    """Open a table with its strings, vectors and tables. Numbers may follow, before `EndObject`."""
    builder.StartObject(slots)
    for slot, offset in offsets.items():
        builder.PrependUOffsetTRelativeSlot(slot, offset, 0)


def _fill(builder: Builder, pieces: Iterable[bytes], size: int) -> int:
    position = builder.head = builder.Head() - size
    for piece in pieces:
        builder.Bytes[position : position + len(piece)] = piece
        position += len(piece)
    return int(builder.EndVector())
