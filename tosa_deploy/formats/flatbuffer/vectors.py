"""Vectors and tables of offsets on a `flatbuffers.Builder`, whose own methods take one item at a time."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from flatbuffers import Builder

from tosa_deploy.formats.flatbuffer.schema import DATA_ALIGNMENT

Slot = TypeVar("Slot", bound=int)


class TooWide(Exception):
    """A number does not fit the schema's 32 bits."""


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
