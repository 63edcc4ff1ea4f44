"""Bounds-checked access to a flatbuffer. The `flatbuffers` package has no verifier, and trusts its input."""

import struct
from collections import Counter
from collections.abc import Iterator
from functools import cache
from mmap import mmap
from typing import Any

import numpy as np
from flatbuffers import packer

from tosa_deploy.spec.elements import Array

Buffer = bytes | bytearray | memoryview | mmap

_MAX_SLOTS = 64
_TABLE_COST = 8
_SPARE_WORK = 1 << 18
_FREE_VISITS = 4
_LISTED_TABLE_COST = 32
_SHORT_VECTOR = 64
"""A writer may share one of these, such as a shape, among any number of tables."""


class Malformed(Exception):
    """The bytes are not what the schema says. Each level that it passes adds its own place."""

    def at(self, place: str) -> "Malformed":
        return Malformed(f"{place}: {self}")


class FlatBuffer:
    """The bytes, and how much more work they may ask for.

    Offsets may point many times at the same bytes, so that a small file describes a huge graph.
    Every read is charged about the bytes that it covers, against a multiple of the file's size.
    Lists that are read over and over have a fixed allowance too, so that a large file is refused as quickly.
    """

    def __init__(self, buffer: Buffer) -> None:
        self.bytes = memoryview(buffer).cast("B").toreadonly()
        self.size = len(self.bytes)
        self._array = np.frombuffer(self.bytes, np.uint8)
        self._work_left = 2 * self.size + _SPARE_WORK
        self._repeats_left = _SPARE_WORK
        self._visits: Counter[int] = Counter()
        self._strings: dict[int, str] = {}
        self._vtables: dict[int, tuple[int, ...]] = {}

    def root(self) -> "Table":
        return Table(self, self.follow(0))

    def charge(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0 or self._repeats_left < 0:
            raise Malformed(f"its tables overlap, and describe far more than {self.size:,} bytes can hold")

    def charge_list(self, start: int, count: int, of_tables: bool = False) -> None:
        if of_tables or count > _SHORT_VECTOR:
            self._visits[start] += 1
            if self._visits[start] > _FREE_VISITS:
                self._repeats_left -= count * (_LISTED_TABLE_COST if of_tables else 4)
        self.charge(4 * count)

    def number(self, layout: struct.Struct, position: int) -> int:
        if not 0 <= position <= self.size - layout.size:
            raise self._outside(position, layout.size)
        value: int = layout.unpack_from(self.bytes, position)[0]
        return value

    def follow(self, position: int) -> int:
        return position + self.number(packer.uoffset, position)

    def vector(self, position: int, item_size: int) -> tuple[int, int]:
        """Where a vector's items start, and how many there are."""
        count = self.number(packer.uoffset, position)
        if position + 4 + count * item_size > self.size:
            raise self._outside(position + 4, count * item_size)
        return position + 4, count

    def span(self, start: int, size: int) -> Array:
        """Bytes that stay where they are."""
        if start + size > self.size:
            raise self._outside(start, size)
        return self._array[start : start + size]

    def string(self, position: int) -> str:
        text = self._strings.get(position)
        if text is None:
            start, size = self.vector(position, 1)
            self.charge(size)
            if self.number(packer.uint8, start + size) != 0:
                raise Malformed(f"the string at byte {position:,} has no end; the file is corrupt")
            try:
                text = self._strings[position] = str(self.bytes[start : start + size], "utf-8")
            except UnicodeDecodeError:
                raise Malformed(
                    f"the string at byte {position:,} is not UTF-8; the file is corrupt"
                ) from None
        return text

    def vtable(self, position: int) -> tuple[int, ...]:
        """Each slot's offset in a table; 0 for an absent field."""
        slots = self._vtables.get(position)
        if slots is None:
            size = self.number(packer.voffset, position)
            if size < 4 or size % 2:
                raise Malformed(f"there is no table layout at byte {position:,}; the file is corrupt")
            if position + size > self.size:
                raise self._outside(position, size)
            count = min(size // 2 - 2, _MAX_SLOTS)
            slots = self._vtables[position] = _numbers("H", count).unpack_from(self.bytes, position + 4)
        return slots

    def _outside(self, start: int, size: int) -> Malformed:
        return Malformed(
            f"{size:,} bytes at {start:,} lie outside the file's {self.size:,}; it is truncated or corrupt"
        )


@cache
def _numbers(code: str, count: int) -> struct.Struct:
    return struct.Struct(f"<{count}{code}")


class Table:
    """One table. An absent vector or string reads as empty."""

    __slots__ = ("_slots", "file", "position")

    def __init__(self, file: FlatBuffer, position: int) -> None:
        file.charge(_TABLE_COST)
        self.file = file
        self.position = position
        self._slots = file.vtable(position - file.number(packer.soffset, position))

    def has(self, slot: int) -> bool:
        return slot < len(self._slots) and self._slots[slot] != 0

    def number(self, slot: int, layout: struct.Struct = packer.uint32, default: int = 0) -> int:
        return self.file.number(layout, self.position + self._slots[slot]) if self.has(slot) else default

    def flag(self, slot: int, default: bool = False) -> bool:
        return bool(self.number(slot, packer.uint8, default))

    def string(self, slot: int) -> str:
        return self.file.string(self._target(slot)) if self.has(slot) else ""

    def table(self, slot: int) -> "Table | None":
        return Table(self.file, self._target(slot)) if self.has(slot) else None

    def length(self, slot: int) -> int:
        """Of a vector of tables, strings or int32s."""
        return self._vector(slot, 4)[1]

    def raw(self, slot: int) -> Array:
        return self.file.span(*self._vector(slot, 1))

    def raw_anywhere(self, slot: int, offset_slot: int, size_slot: int) -> Array:
        """Bytes in a vector or, with an offset above 1 as in a file past 2 GB, after the flatbuffer."""
        start = self.number(offset_slot, packer.uint64)
        return self.file.span(start, self.number(size_slot, packer.uint64)) if start > 1 else self.raw(slot)

    def integers(self, slot: int) -> tuple[int, ...]:
        return self.numbers(slot, "i")

    def numbers(self, slot: int, code: str) -> tuple[Any, ...]:
        """A vector whose items `struct` calls `code`."""
        start, count = self._vector(slot, struct.calcsize(code))
        self.file.charge_list(start, count)
        return struct.unpack_from(f"<{count}{code}", self.file.bytes, start)

    def strings(self, slot: int) -> list[str]:
        return [self.file.string(position) for position in self._targets(slot)]

    def tables(self, slot: int, shared: bool = False) -> Iterator["Table"]:
        """With `shared`, one table may be listed many times."""
        seen = set()
        for position in self._targets(slot, of_tables=True):
            if position in seen and not shared:
                raise Malformed(f"the table at byte {position:,} is listed twice; the file is corrupt")
            seen.add(position)
            yield Table(self.file, position)

    def _target(self, slot: int) -> int:
        return self.file.follow(self.position + self._slots[slot])

    def _vector(self, slot: int, item_size: int) -> tuple[int, int]:
        return self.file.vector(self._target(slot), item_size) if self.has(slot) else (0, 0)

    def _targets(self, slot: int, of_tables: bool = False) -> Iterator[int]:
        start, count = self._vector(slot, 4)
        self.file.charge_list(start, count, of_tables)
        return map(self.file.follow, range(start, start + 4 * count, 4))
