"""The sections and symbols of an image that we have linked."""

import struct
from functools import cached_property
from typing import NamedTuple

from tosa_deploy.errors import DeviceError

MAGIC = b"\x7fELF"
_SYMBOL_TABLE, _NO_BITS = 2, 8
_WRITABLE, _ALLOCATED = 1, 2
_FUNCTION = 2


class Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


class Elf:
    def __init__(self, content: bytes) -> None:
        self._content = content
        word, table_at, counts_at = ("I", 32, 46) if content[4] == 1 else ("Q", 40, 58)
        (table,) = struct.unpack_from(f"<{word}", content, table_at)
        entry_size, count, names_index = struct.unpack_from("<HHH", content, counts_at)
        self._sections = [
            Section(*struct.unpack_from(f"<II4{word}I", content, table + index * entry_size))
            for index in range(count)
        ]
        self.loaded = {
            self._text(self._sections[names_index], section.name): section
            for section in self._sections
            if section.flags & _ALLOCATED and section.kind != _NO_BITS
        }
        """The sections whose bytes the file holds, by name."""

    @property
    def ram_bytes(self) -> int:
        in_ram = _ALLOCATED | _WRITABLE
        return sum(section.size for section in self._sections if section.flags & in_ram == in_ram)

    @property
    def read_only(self) -> range:
        """The addresses of code and constants."""
        sections = [
            section for section in self.loaded.values() if section.size and not section.flags & _WRITABLE
        ]
        return range(min(one.address for one in sections), max(one.address + one.size for one in sections))

    def read(self, addresses: range) -> bytes:
        for section in self.loaded.values():
            if section.address <= addresses.start and addresses.stop <= section.address + section.size:
                start = section.offset + addresses.start - section.address
                return self._content[start : start + len(addresses)]
        raise DeviceError(f"the firmware's image has nothing at {addresses.start:#x}")

    @cached_property
    def symbols(self) -> list[tuple[str, range]]:
        """Of a 32-bit image. A function's address is without Thumb's low bit."""
        symbols = []
        for table in (section for section in self._sections if section.kind == _SYMBOL_TABLE):
            entries = self._content[table.offset : table.offset + table.size]
            for name, address, size, info in struct.iter_unpack("<IIIB3x", entries):
                start = address & ~1 if info & 15 == _FUNCTION else address
                symbols.append((self._text(self._sections[table.link], name), range(start, start + size)))
        return symbols

    def symbol(self, name: str) -> range:
        for each, addresses in self.symbols:
            if each == name:
                return addresses
        raise DeviceError(f"the firmware's image has no symbol {name}")

    def _text(self, strings: Section, offset: int) -> str:
        start = strings.offset + offset
        return self._content[start : self._content.index(0, start)].decode(errors="replace")
