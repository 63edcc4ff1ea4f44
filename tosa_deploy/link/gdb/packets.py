"""Packets of the GDB remote serial protocol, over TCP."""

import logging
import re
import select
import socket
import time
from contextlib import suppress

from tosa_deploy.errors import DeviceError

logger = logging.getLogger("tosa_deploy.device.session")

_LONGEST_PACKET = 1 << 20
_HANG_UP_SECONDS = 3
_MOST_RESENDS = 5
_INTERRUPT = b"\x03"
_TOKEN = re.compile(rb"-|([$%])([^$#]*)#([0-9a-fA-F]{2})|[$%][^$#]*(?:#.?)?\Z", re.DOTALL)
"""A request to resend, a packet or notification, or the start of one."""


def checksum(data: bytes) -> bytes:
    return b"%02x" % (sum(data) % 256)


def expand_runs(data: bytes) -> bytes:
    """`*` and a count stand for more of the character before them."""
    return re.sub(rb"(.)((?:\*.)+)", _expand_run, data, flags=re.DOTALL) if b"*" in data else data


def _expand_run(match: re.Match[bytes]) -> bytes:
    return match[1] * (1 + sum(count - 29 for count in match[2][1::2]))


def unescape(data: bytes) -> bytes:
    return re.sub(rb"\}(.)", lambda match: bytes([match[1][0] ^ 0x20]), data, flags=re.DOTALL)


class Connection:
    def __init__(self, host: str, port: int, timeout: float) -> None:
        self.acknowledges = True
        self._received = b""
        self._last_sent = b""
        self._resends = 0
        try:
            self._socket = socket.create_connection((host, port), timeout)
        except ConnectionRefusedError as error:
            raise DeviceError("connection refused; start the GDB server, and check its port") from error
        except (OSError, UnicodeError) as error:
            raise DeviceError(f"cannot reach the GDB server: {error}") from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, body: bytes) -> None:
        logger.debug("gdb > %.100r", body)
        self._last_sent, self._resends = b"$%s#%s" % (body, checksum(body)), 0
        self._write(self._last_sent)

    def interrupt(self) -> None:
        self._write(_INTERRUPT)

    def receive(self, deadline: float) -> bytes | None:
        """The next packet's data, with runs expanded, or None at the deadline."""
        while True:
            while (token := _TOKEN.search(self._received)) and (token[1] or token[0] == b"-"):
                self._received = self._received[token.end() :]
                if token[0] == b"-":
                    self._resend()
                elif token[1] == b"$" and self._accept(token[2], token[3]):
                    logger.debug("gdb < %.100r", token[2])
                    return expand_runs(token[2])
            self._received = token[0] if token else b""
            if len(self._received) > _LONGEST_PACKET:
                raise DeviceError("what answers there is no GDB server: its packet never ends")
            if not self._read_more(deadline):
                return None

    def close(self) -> None:
        """Waits for the server to hang up too, since until then OpenOCD turns the next client away."""
        deadline = time.monotonic() + _HANG_UP_SECONDS
        with self._socket, suppress(OSError, DeviceError):
            self._socket.shutdown(socket.SHUT_WR)
            while self._read_more(deadline):
                self._received = b""

    def _accept(self, data: bytes, digits: bytes) -> bool:
        """Without acknowledgements the checksum need not be right, and TCP has its own."""
        if not self.acknowledges:
            return True
        is_intact = digits.lower() == checksum(data)
        self._write(b"+" if is_intact else b"-")
        return is_intact

    def _resend(self) -> None:
        self._resends += 1
        if self._resends > _MOST_RESENDS:
            raise DeviceError("what answers there rejects every packet; is it a GDB server?")
        if self.acknowledges:
            self._write(self._last_sent)

    def _read_more(self, deadline: float) -> bool:
        seconds = deadline - time.monotonic()
        try:
            # One last look is allowed, but a server that never stops talking gets no more time.
            if seconds < -1 or not select.select([self._socket], [], [], max(seconds, 0))[0]:
                return False
            data = self._socket.recv(1 << 16)
        except OSError as error:
            raise _closed() from error
        if not data:
            raise _closed()
        self._received += data
        return True

    def _write(self, data: bytes) -> None:
        try:
            self._socket.sendall(data)
        except OSError as error:
            raise _closed() from error


def _closed() -> DeviceError:
    return DeviceError("the GDB server closed the connection; its own log should say why")
