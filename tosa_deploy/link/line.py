"""A serial port or pyserial URL, whose failures say what to do about them."""

import errno
import io
import re
import select
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, cast
from urllib.parse import urlsplit

import serial
from serial.urlhandler import protocol_socket

from tosa_deploy.errors import DeviceError, UsageError

Reset = Literal["none", "dtr", "rts"]

_READ_BYTES = 1 << 18
_POLL_SECONDS = 0.005
_RESET_PULSE_SECONDS = 0.1


@dataclass(frozen=True)
class PortInfo:
    name: str
    description: str


def list_ports() -> list[PortInfo]:
    """This machine's serial ports. None is opened."""
    from serial.tools.list_ports import comports

    return [
        PortInfo(port.device, "; ".join(text for text in (port.description, port.hwid) if text != "n/a"))
        for port in sorted(comports(), key=lambda port: port.device)
    ]


class _NativePort(serial.Serial):
    def _reset_input_buffer(self) -> None:
        """pyserial would drop the boot output that waits in a pty."""


class _SocketPort(protocol_socket.Serial):
    """pyserial's own delays small packets, drops boot output and sleeps when it closes."""

    _socket: socket.socket

    def open(self) -> None:
        super().open()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def reset_input_buffer(self) -> None:
        pass

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._socket.close()


class Line:
    def __init__(self, url: str, baud: int, write_timeout: float, reset: Reset = "none") -> None:
        self.url = url
        self.baud = baud
        try:
            self._port = _open_port(url, baud, write_timeout)
        except (ValueError, OverflowError) as error:
            raise UsageError(f"cannot open {url}: {error}") from error
        except OSError as error:
            raise DeviceError(f"cannot open {url}: {_explain(error)}") from error
        if reset != "none":
            self._pulse(reset)

    def read(self, seconds: float) -> bytes:
        """Whatever has arrived, after waiting at most about that long for the first byte."""
        try:
            if self._port.timeout:
                return self._port.read(self._port.in_waiting or 1)
            select.select([self._port], [], [], max(seconds, 0))
            return self._port.read(_READ_BYTES)
        except OSError as error:
            raise self._unplugged(error) from error

    def write(self, data: bytes) -> None:
        try:
            self._port.write(data)
        except serial.SerialTimeoutException as error:
            raise DeviceError("the port takes no more bytes: the device has stopped reading") from error
        except OSError as error:
            raise self._unplugged(error) from error

    def _pulse(self, signal: Reset) -> None:
        """Assert DTR or RTS for a moment, with the other one released."""
        try:
            self._port.dtr, self._port.rts = signal == "dtr", signal == "rts"
            time.sleep(_RESET_PULSE_SECONDS)
            self._port.dtr = self._port.rts = False
        except OSError as error:
            self.close()
            raise DeviceError(f"cannot reset {self.url} through {signal.upper()}: {error}") from error

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()

    def _unplugged(self, error: OSError) -> DeviceError:
        return DeviceError(f"the device was unplugged, or its connection closed ({error})")


def _open_port(url: str, baud: int, write_timeout: float) -> serial.Serial:
    scheme = url.lower().partition("://")[0]
    if scheme in ("socket", "rfc2217") and not ((address := urlsplit(url)).hostname and address.port):
        raise ValueError(f"write it as {scheme}://HOST:PORT")
    if "://" in url and scheme != "socket":
        port = serial.serial_for_url(url, do_not_open=True, exclusive=True)
    else:
        port = cast(serial.Serial, _SocketPort() if scheme == "socket" else _NativePort(exclusive=True))
        port.port = url
    port.baudrate = baud
    # Changing the timeout later costs a round trip on some ports, so those that `select` cannot wait on poll.
    port.timeout = _POLL_SECONDS if type(port).fileno is io.RawIOBase.fileno else 0
    if scheme != "rfc2217":
        port.write_timeout = write_timeout
    port.open()
    return port


def _explain(error: OSError) -> str:
    cause = error.__context__ if isinstance(error.__context__, OSError) else error
    # On Windows, pyserial keeps only the text of the system's error.
    named = re.search(r": (\w+Error)\(\d+, ", str(error))
    windows_error = named and named[1]
    if cause.errno in (errno.EBUSY, errno.EAGAIN) or windows_error == "PermissionError":
        return "the port is busy; close the terminal, debugger or test run that has it open"
    if cause.errno in (errno.EACCES, errno.EPERM):
        return "permission denied; join the port's group (sudo usermod -aG dialout $USER), then log in again"
    if cause.errno in (errno.ENOENT, errno.ENODEV, errno.ENXIO) or windows_error == "FileNotFoundError":
        return "no such port; `tosa-deploy devices` lists the ports that are there"
    if cause.errno == errno.ECONNREFUSED:
        return "connection refused; nothing is listening there"
    if "Could not configure port" in str(error):
        return "it is not a serial port"
    return str(error)
