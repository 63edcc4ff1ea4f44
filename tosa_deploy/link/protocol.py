"""The numbers and layouts of docs/protocol.md."""

import struct
import zlib
from dataclasses import dataclass, replace
from enum import IntEnum

from tosa_deploy.link.framing import framed_bytes

PROTOCOL_VERSION = 1
REPLY_FLAG = 0x80

REQUEST_HEADER = struct.Struct("<BIH")
"""Command, session, sequence number."""
REPLY_HEADER = struct.Struct("<BIHB")
"""The request's header, with REPLY_FLAG set in the command, then a status."""
ADDRESS = struct.Struct("<BII")
"""Region, key, offset."""

WRITE_OVERHEAD = REQUEST_HEADER.size + ADDRESS.size + 4
"""What a device's frame buffer must hold beside the data."""


class Command(IntEnum):
    HELLO = 1
    PING = 2
    READ = 3
    WRITE = 4
    ERASE = 5
    LOAD = 6
    INVOKE = 7
    VARIABLE = 8


class Region(IntEnum):
    DESCRIPTION = 0
    ARENA = 1
    INPUT = 2
    OUTPUT = 3
    VARIABLE = 4
    RAM = 5
    FLASH = 6


class VariableAction(IntEnum):
    QUERY = 0
    WRITTEN = 1
    RESET = 2


class Status(IntEnum):
    OK = 0
    BAD_PROGRAM = 1
    WRONG_VERSION = 2
    WRONG_CORE = 3
    MISALIGNED = 4
    ARENA_TOO_SMALL = 5
    NO_KERNEL = 6
    NO_CUSTOM_KERNEL = 7
    INDEX_OUT_OF_RANGE = 8
    SHIFT_OUT_OF_RANGE = 9
    DIVISION_BY_ZERO = 10
    UNINITIALISED_VARIABLE = 11
    LOOP_LIMIT = 12
    STOPPED = 13
    CUSTOM_FAILED = 14
    NOT_LOADED = 15
    NO_VARIABLE = 16
    WRONG_NPU = 17
    NPU_FAILED = 18
    BUSY = 64
    NO_SESSION = 65
    FAULT = 66
    UNKNOWN_COMMAND = 67
    BAD_REQUEST = 68
    NOT_HELD = 69
    FLASH_FAILED = 70


def status_text(status: int) -> str:
    names = {known.value: known.name for known in Status}
    return names.get(status, f"status {status}").lower().replace("_", " ")


@dataclass(frozen=True, slots=True)
class Span:
    """Bytes of a device's memory, with the host's buffer to write them from or read them into."""

    region: Region
    key: int
    buffer: memoryview
    offset: int = 0
    unit: int = 1
    """The span may be split only at multiples of this."""

    def split(self, size: int) -> tuple["Span", "Span"]:
        rest = replace(self, buffer=self.buffer[size:], offset=self.offset + size)
        return replace(self, buffer=self.buffer[:size]), rest


@dataclass(frozen=True, slots=True)
class Request:
    command: Command
    arguments: bytes = b""
    span: Span | None = None
    """In place of arguments, for READ and WRITE."""
    was_lost: bool = False

    @property
    def data_bytes(self) -> int:
        return len(self.span.buffer) if self.span else 0

    @property
    def sent_bytes(self) -> int:
        """The most bytes that the request puts on the line."""
        size = REQUEST_HEADER.size + len(self.arguments)
        if self.span:
            size += ADDRESS.size + (self.data_bytes if self.command is Command.WRITE else 4)
        return framed_bytes(size)

    @property
    def line_bytes(self) -> int:
        """About how many bytes the request and its reply put on the line."""
        returned = self.data_bytes if self.command is Command.READ else 0
        return self.sent_bytes + framed_bytes(REPLY_HEADER.size + returned)

    def body(self, session: int, sequence: int) -> bytes:
        header = REQUEST_HEADER.pack(self.command, session, sequence & 0xFFFF)
        if self.span is None:
            return header + self.arguments
        address = ADDRESS.pack(self.span.region, self.span.key & 0xFFFFFFFF, self.span.offset)
        tail = self.span.buffer if self.command is Command.WRITE else struct.pack("<I", self.data_bytes)
        return header + address + tail


@dataclass(frozen=True, slots=True)
class Reply:
    sequence: int
    status: int
    payload: bytes


def fingerprint(data: bytes) -> bytes:
    """How LOAD names a payload."""
    return struct.pack("<III", len(data), zlib.crc32(data), zlib.adler32(data))
