"""The line to an agent in RAM: two buffers, which are filled and emptied while the core is halted."""

import struct
import time
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from tosa_deploy.errors import DeviceError
from tosa_deploy.link.failures import FaultError, SessionLostError
from tosa_deploy.link.gdb.server import SIGINT, GdbServer
from tosa_deploy.link.transport import Transport

_COUNTS = struct.Struct("<II")
_FIRST_READ_BYTES = 64
_LONGEST_CHECK_SECONDS = 1.0
_IDLE_SECONDS = 0.05
_CFSR = 0xE000ED28
_EXCEPTION_NUMBER = 0x1FF
_HARD_FAULT = 3
_THUMB = 1 << 24
_FRAME_PC = 24


@dataclass(frozen=True)
class AgentMap:
    """Where the parts of an agent are."""

    code: range
    stack: range
    entry: int
    fault: int
    halt: int
    reset_board: int
    settings: int
    inbox: int
    outbox: int

    @classmethod
    def of(cls, symbols: Mapping[str, int]) -> "AgentMap":
        """By the names in firmware_stubs/ports/agent."""
        return cls(
            code=range(symbols["td_origin"], symbols["td_data_start"]),
            stack=range(symbols["td_stack_start"], symbols["td_stack_end"]),
            entry=symbols["td_reset"],
            fault=symbols["td_agent_fault"],
            halt=symbols["td_agent_halt"],
            reset_board=symbols["td_agent_reset_board"],
            settings=symbols["td_settings"],
            inbox=symbols["td_inbox"],
            outbox=symbols["td_outbox"],
        )

    @property
    def buffer_bytes(self) -> int:
        return self.outbox - self.inbox - _COUNTS.size


class Mailbox(Transport):
    """Made when the core is halted at the agent's entry."""

    baud = 10_000_000
    is_lossless = True

    def __init__(self, server: GdbServer, agent: AgentMap, timeout: float) -> None:
        self.last_pc = agent.entry
        self._server = server
        self._agent = agent
        self._check_seconds = min(timeout / 8, _LONGEST_CHECK_SECONDS)
        self._check_time = 0.0
        self._unsent = b""
        self._taken = 0
        self._wants_input = False
        self._has_started = False
        self._trapped_at: int | None = None

    @property
    def is_idle(self) -> bool:
        """Whether the core is halted, waiting for a request."""
        return self._wants_input

    @property
    def has_started(self) -> bool:
        return self._has_started

    def write(self, data: bytes) -> None:
        self._unsent += data

    def read(self, seconds: float) -> bytes:
        deadline = time.monotonic() + seconds
        if not self._server.is_running:
            if self._wants_input and not self._unsent:
                time.sleep(min(max(seconds, 0), _IDLE_SECONDS))
                return b""
            self._resume()
        signal = self._server.wait(min(deadline, self._check_time) - time.monotonic())
        if signal is None:
            if time.monotonic() < self._check_time:
                return b""
            # The agent does not halt to say that it is busy, since a server may take 0.1 s to notice a halt.
            signal = self._server.halt()
        return self._collect(signal)

    def close(self) -> None:
        pass

    def _resume(self) -> None:
        if self._wants_input:
            data = self._unsent[: self._agent.buffer_bytes]
            self._unsent = self._unsent[len(data) :]
            self._server.write(self._agent.inbox, _COUNTS.pack(len(data), 0) + data + bytes(-len(data) % 4))
            self._wants_input = False
        if self.last_pc == self._agent.halt:
            # Emptied from here, since the next look may come before the agent has run at all.
            self._server.write_word(self._agent.outbox, 0)
            self._server.set_register("pc", self._agent.halt + 2)
            self._taken = 0
        self._server.resume()
        self._check_time = time.monotonic() + self._check_seconds

    def _collect(self, signal: int) -> bytes:
        agent = self._agent
        self.last_pc = pc = self._server.register("pc")
        if pc == agent.fault:
            raise self._fault(self._stacked_pc())
        if pc not in agent.code:
            raise self._lost()
        if pc == agent.halt:
            self._has_started = True
        elif signal != SIGINT:
            if pc == self._trapped_at:
                raise FaultError(pc, 0)  # an emulator that halts instead of taking the fault
            self._trapped_at = pc
        return self._take_output(halted=pc == agent.halt) if self._has_started else b""

    def _take_output(self, halted: bool) -> bytes:
        head = self._server.read(self._agent.outbox, _FIRST_READ_BYTES)
        size, wants_input = _COUNTS.unpack_from(head)
        if size > self._agent.buffer_bytes:
            raise DeviceError("the agent's RAM was overwritten: by DMA, another core, or a stack overflow")
        self._wants_input = halted and bool(wants_input)
        rest = _COUNTS.size + size - len(head)
        data = head + self._server.read(self._agent.outbox + len(head), rest + -rest % 4)
        taken, self._taken = self._taken, size
        return data[_COUNTS.size + taken : _COUNTS.size + size]

    def _stacked_pc(self) -> int:
        sp = self._server.register("sp")
        return self._server.read_word(sp + _FRAME_PC) if sp in self._agent.stack else 0

    def _fault(self, pc: int) -> FaultError:
        try:
            return FaultError(pc, self._server.read_word(_CFSR))
        except DeviceError:  # Armv6-M has none
            return FaultError(pc, 0)

    def _lost(self) -> DeviceError:
        sp, stack = self._server.register("sp"), self._agent.stack
        if self._server.register("xpsr") & _EXCEPTION_NUMBER == _HARD_FAULT and sp in stack:
            # A Cortex-M0 goes to the old program's handler, which may have pushed more after the frame.
            words = memoryview(self._server.read(sp, (stack.stop - sp) // 4 * 4)).cast("I")
            for pc, xpsr in pairwise(words):
                if pc in self._agent.code and pc % 2 == 0 and xpsr & 0x0700_0000 == _THUMB:
                    return self._fault(pc)
        if not self._has_started:
            return DeviceError(
                f"the agent did not start, and the core is at {self.last_pc:#010x};"
                f" can it run code from {self._agent.code.start:#010x}?"
            )
        return SessionLostError(
            f"the core left the agent for {self.last_pc:#010x}: the board was reset, perhaps by its watchdog"
        )
