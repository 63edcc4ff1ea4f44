"""A GDB server's commands, as calls. Only `?`, `g`, `G`, `m`, `M` and `c` are taken for granted."""

import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress

from tosa_deploy.errors import DeviceError
from tosa_deploy.link.gdb.documents import MapEntry, Register, parse_memory_map, parse_registers
from tosa_deploy.link.gdb.packets import Connection, unescape

logger = logging.getLogger("tosa_deploy.device.session")

SIGINT = 2

_DEFAULT_PACKET_BYTES = 256
_PACKET_OVERHEAD = 32
_INTERRUPT_TRIES, _INTERRUPT_SECONDS = 4, 0.25
_LARGEST_TRANSFER = 8192
_LONGEST_DOCUMENT = 1 << 20
_STOP = re.compile(rb"[ST]([0-9a-fA-F]{2})")
_EXIT = re.compile(rb"[WX][0-9a-fA-F]{2}")
_CONSOLE = re.compile(rb"O((?:[0-9a-fA-F]{2})*)")
_HEX = re.compile(rb"(?:[0-9a-fA-F]{2})+")
_CORE_REGISTERS = (*(f"r{index}" for index in range(13)), "sp", "lr", "pc")
_OLD_LAYOUT_BYTES = 168
"""GDB's own order for Arm, with nine registers of a long-gone FPU before the status register."""


class MemoryAccessError(DeviceError):
    pass


class GdbServer:
    """Connecting halts the core. Every call but `wait` and `halt` needs it halted."""

    def __init__(self, host: str, port: int, timeout: float, log: Callable[[str], None]) -> None:
        self.is_running = False
        self._timeout = timeout
        self._log = log
        self._continue = b"c"
        self._owes_reply = False
        self._connection = Connection(host, port, timeout)
        try:
            self._negotiate()
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                with suppress(DeviceError):
                    self.detach()
            self._connection.close()
            raise

    def _negotiate(self) -> None:
        offers = self._ask(b"qSupported:swbreak+;hwbreak+;xmlRegisters=arm").split(b";")
        self._features = {offer[:-1] for offer in offers if offer.endswith(b"+")}
        sizes = [
            int(match[1], 16)
            for offer in offers
            if (match := re.fullmatch(rb"PacketSize=([0-9a-fA-F]+)", offer))
        ]
        room = (sizes[0] if sizes else _DEFAULT_PACKET_BYTES) - _PACKET_OVERHEAD
        self._transfer_bytes = min(max(room // 8 * 4, 4), _LARGEST_TRANSFER)
        if b"QStartNoAckMode" in self._features and self._ask(b"QStartNoAckMode") == b"OK":
            self._connection.acknowledges = False
        self._continue = b"vCont;c" if b"c" in self._ask(b"vCont?").split(b";") else b"c"
        self._ensure_halted()
        self._registers = self._find_registers()

    def _ensure_halted(self) -> None:
        """Only where needed, since OpenOCD keeps an idle interrupt until the core next runs.

        It gives signal 0 for a core that it has not halted. rp2040js never halts for a new client, gives a
        bare signal regardless, and overlooks an interrupt that arrives along with an acknowledgement.
        """
        self._connection.send(b"?")
        reply = self._receive(time.monotonic() + self._timeout, self._log) or b""
        if reply[1:3] == b"00" or (reply.startswith(b"S") and self._connection.acknowledges):
            for _ in range(_INTERRUPT_TRIES):
                self._connection.interrupt()
                if self.wait(_INTERRUPT_SECONDS) is not None:
                    return

    def _find_registers(self) -> dict[str, Register]:
        self._has_single_registers = b"qXfer:features:read" in self._features
        if self._has_single_registers:
            registers = parse_registers(lambda name: self._document(b"features", name.encode()))
            for alias, name in (("r13", "sp"), ("r15", "pc")):
                if alias in registers:
                    registers.setdefault(name, registers[alias])
            if registers:
                if not {"sp", "pc", "xpsr"} <= registers.keys():
                    raise DeviceError("the GDB server's core is no Cortex-M: it has no register xpsr")
                return registers
        # Nothing says how they are numbered, so they go all together.
        self._has_single_registers = False
        registers = {name: Register(number, 4) for number, name in enumerate(_CORE_REGISTERS)}
        if len(self._ask(b"g")) == 2 * _OLD_LAYOUT_BYTES:
            registers["fpa"] = Register(16, 100)
        return registers | {"xpsr": Register(len(registers), 4)}

    def memory_map(self) -> list[MapEntry]:
        if b"qXfer:memory-map:read" not in self._features:
            return []
        document = self._document(b"memory-map", b"")
        return parse_memory_map(document) if document else []

    def read(self, address: int, size: int) -> bytes:
        data = b""
        while len(data) < size:
            at, wanted = address + len(data), min(size - len(data), self._transfer_bytes)
            reply = self._ask(b"m%x,%x" % (at, wanted))
            if not _HEX.fullmatch(reply):
                raise MemoryAccessError(f"the GDB server cannot read memory at {at:#010x}{_refusal(reply)}")
            data += bytes.fromhex(reply.decode())[:wanted]  # a server may give less
        return data

    def read_word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 4), "little")

    def write(self, address: int, data: bytes) -> None:
        """In hexadecimal: the probe is the slow part, and OpenOCD confirms `X` before it has written."""
        for start in range(0, len(data), self._transfer_bytes):
            at, part = address + start, data[start : start + self._transfer_bytes]
            if (reply := self._ask(b"M%x,%x:%s" % (at, len(part), part.hex().encode()))) != b"OK":
                raise MemoryAccessError(f"the GDB server cannot write memory at {at:#010x}{_refusal(reply)}")

    def write_word(self, address: int, value: int) -> None:
        self.write(address, value.to_bytes(4, "little"))

    def has_register(self, name: str) -> bool:
        return name in self._registers and self._has_single_registers

    def register(self, name: str) -> int:
        digits = self._ask(b"p%x" % self._registers[name].number) if self._has_single_registers else b""
        if not digits:
            self._has_single_registers = False
            digits = self._ask(b"g")[self._place(name)]
        if not _HEX.fullmatch(digits):
            raise DeviceError(f"the GDB server cannot read the register {name}{_refusal(digits)}")
        return int.from_bytes(bytes.fromhex(digits.decode()), "little")

    def set_register(self, name: str, value: int) -> None:
        register = self._registers[name]
        digits = value.to_bytes(register.size, "little").hex().encode()
        reply = self._ask(b"P%x=%s" % (register.number, digits)) if self._has_single_registers else b""
        if not reply:
            everything = bytearray(self._ask(b"g").replace(b"x", b"0"))
            everything[self._place(name)] = digits
            reply = self._ask(b"G" + everything)
        if reply != b"OK":
            raise DeviceError(f"the GDB server cannot set the register {name}{_refusal(reply)}")

    def _place(self, name: str) -> slice:
        """Where a register's digits are among all of them."""
        register = self._registers[name]
        start = sum(other.size for other in set(self._registers.values()) if other.number < register.number)
        return slice(2 * start, 2 * (start + register.size))

    def breakpoint(self, address: int, wanted: bool) -> None:
        """For an emulator, where BKPT does not halt. A server that refuses has no need of it."""
        self._ask(b"%s0,%x,2" % (b"Z" if wanted else b"z", address))

    def monitor(self, command: str) -> None:
        """Servers differ too much in their replies for these to show whether it worked."""
        self._ask(b"qRcmd," + command.encode().hex().encode(), lambda text: logger.debug("monitor: %s", text))

    def resume(self) -> None:
        self.is_running = True
        self._connection.send(self._continue)

    def wait(self, seconds: float) -> int | None:
        """The signal that stopped the core, or None if it is still running after that time."""
        deadline = time.monotonic() + seconds
        while (packet := self._receive(deadline, self._log)) is not None:
            if stop := _STOP.match(packet):
                self.is_running = False
                return int(stop[1], 16)
            if packet != b"OK":
                self.is_running = False
                raise DeviceError(f"the GDB server cannot run the core{_refusal(packet)}")
        return None

    def halt(self) -> int:
        self._connection.interrupt()
        if (signal := self.wait(self._timeout)) is None:
            raise DeviceError(f"timed out after {self._timeout:g} s: the GDB server cannot halt the core")
        return signal

    def detach(self) -> None:
        """Lets the core run."""
        self.monitor("resume")  # OpenOCD's own word; it alone leaves the core halted when its client goes
        if not self._ask(b"D"):
            self.resume()

    def close(self) -> None:
        self._connection.close()

    def _document(self, kind: bytes, name: bytes) -> bytes:
        """Empty if the server has none after all."""
        data = b""
        while len(data) <= _LONGEST_DOCUMENT:
            reply = self._ask(b"qXfer:%s:read:%s:%x,%x" % (kind, name, len(data), self._transfer_bytes))
            if not reply.startswith((b"m", b"l")):
                return data
            data += unescape(reply[1:])
            if reply.startswith(b"l") or reply == b"m":
                return data
        raise DeviceError(f"the GDB server's {kind.decode()} is over {_LONGEST_DOCUMENT:,} bytes long")

    def _ask(self, request: bytes, console: Callable[[str], None] | None = None) -> bytes:
        if self._owes_reply:  # after Ctrl-C or a timeout; it would pass for the answer to this request
            self._reply(self._log)
        self._owes_reply = True
        self._connection.send(request)
        if (reply := self._reply(console or self._log)) is not None:
            self._owes_reply = False
            return reply
        raise DeviceError(
            f"timed out after {self._timeout:g} s: no answer to the GDB packet {request[:12].decode()!r};"
            " is that a GDB server's port, and is no debugger connected to it?"
        )

    def _reply(self, console: Callable[[str], None]) -> bytes | None:
        deadline = time.monotonic() + self._timeout
        # An interrupt that crossed a breakpoint brings a second stop reply.
        while (packet := self._receive(deadline, console)) is not None and _STOP.match(packet):
            pass
        return packet

    def _receive(self, deadline: float, console: Callable[[str], None]) -> bytes | None:
        while (packet := self._connection.receive(deadline)) is not None:
            if _EXIT.match(packet):
                raise DeviceError("the GDB server says that its target has gone")
            if not (output := _CONSOLE.fullmatch(packet)):
                return packet
            for line in bytes.fromhex(output[1].decode()).decode(errors="replace").splitlines():
                console(line)
        return None


def _refusal(reply: bytes) -> str:
    return f" (it answered {reply[:60].decode(errors='replace')!r})" if reply else ""
