"""The protocol's commands, as calls."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tosa_deploy.errors import DeviceError
from tosa_deploy.link.description import parse_description
from tosa_deploy.link.protocol import (
    Command,
    Region,
    Reply,
    Request,
    Span,
    Status,
    VariableAction,
    fingerprint,
    status_text,
)
from tosa_deploy.link.session import Session, unpack

Progress = Callable[[str, int, int], None]
"""Called during a transfer with what is moving, the bytes done and the bytes in all."""

_LONGEST_DESCRIPTION = 1 << 16


@dataclass(frozen=True)
class Loaded:
    status: int
    steps: int
    """After a failure, the step at fault."""
    arena_needed: int
    arena_available: int


@dataclass(frozen=True)
class Invoked:
    status: int
    step: int
    ticks: int
    stack_bytes: int


class Client:
    def __init__(self, session: Session, progress: Progress | None = None) -> None:
        self.session = session
        self._progress = progress
        self._invocations = 0
        text = bytearray(min(session.description_bytes, _LONGEST_DESCRIPTION))
        self.read("description", [Span(Region.DESCRIPTION, 0, memoryview(text))])
        self.description = parse_description(bytes(text))

    def read(self, label: str, spans: Sequence[Span]) -> None:
        self._transfer(Command.READ, label, spans)

    def write(self, label: str, spans: Sequence[Span]) -> None:
        self._transfer(Command.WRITE, label, spans)

    def erase(self, size: int) -> None:
        _expect(self._call(Command.ERASE, struct.pack("<I", size)), "erase its flash")

    def load(self, backend: int, payload: bytes) -> Loaded | None:
        """None if the device does not hold the payload."""
        reply = self._call(Command.LOAD, bytes([backend]) + fingerprint(payload))
        if reply.status == Status.NOT_HELD:
            return None
        if reply.status >= Status.BUSY:
            _expect(reply, "load the model")
        return Loaded(reply.status, *unpack("<III", reply.payload))

    def invoke(self, first_step: int, steps: int) -> Invoked:
        self._invocations = self._invocations % 0xFFFFFFFF + 1
        reply = self._call(Command.INVOKE, struct.pack("<III", self._invocations, first_step, steps))
        if not reply.payload:
            _expect(reply, "run the model")
        return Invoked(reply.status, *unpack("<IQI", reply.payload))

    def variable(self, action: VariableAction, uid: int) -> bool:
        """False if the variable has no value."""
        reply = self._call(Command.VARIABLE, struct.pack("<BI", action, uid & 0xFFFFFFFF))
        if reply.status == Status.UNINITIALISED_VARIABLE:
            return False
        _expect(reply, f"find variable {uid}")
        return True

    def _call(self, command: Command, arguments: bytes) -> Reply:
        [(_, reply)] = self.session.exchange([Request(command, arguments)])
        return reply

    def _transfer(self, command: Command, label: str, spans: Sequence[Span]) -> None:
        done, total = 0, sum(len(span.buffer) for span in spans)
        for request, reply in self.session.exchange(Request(command, span=span) for span in spans):
            _expect(reply, f"{command.name.lower()} the {label}")
            if request.span and command is Command.READ:
                if len(reply.payload) != request.data_bytes:
                    raise DeviceError(f"the device sent {len(reply.payload)} bytes for {request.data_bytes}")
                request.span.buffer[:] = reply.payload
            done += request.data_bytes
            if self._progress:
                self._progress(label, done, total)


def _expect(reply: Reply, action: str) -> None:
    if reply.status != Status.OK:
        raise DeviceError(f"the device could not {action}: {status_text(reply.status)}")
