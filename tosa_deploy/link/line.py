"""A serial port or pyserial URL, whose failures say what to do about them."""

import errno
import io
import os
import re
import select
import socket
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import cast
from urllib.parse import urlsplit

import serial
from serial.urlhandler import protocol_socket

from tosa_deploy.errors import DeviceError, UsageError
from tosa_deploy.link.failures import SessionLostError
from tosa_deploy.link.modem_lines import Reset, dtr_while_silent, pulse, set_rts
from tosa_deploy.link.transport import Transport

_READ_BYTES = 1 << 18
_POLL_SECONDS = 0.005
_RETURN_POLL_SECONDS = 0.1
_LONGEST_ABSENCE_SECONDS = 5.0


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


class Line(Transport):
    """A board with USB of its own vanishes when it resets, so a port that fails is looked for again."""

    def __init__(self, url: str, baud: int, write_timeout: float, reset: Reset = "none") -> None:
        self.url = url
        self.baud = baud
        self._timeout = write_timeout
        self._tries_both_levels = reset == "dtr"
        try:
            self._port = _open_port(url, baud, write_timeout)
        except (ValueError, OverflowError) as error:
            raise UsageError(f"cannot open {url}: {error}") from error
        except OSError as error:
            raise DeviceError(f"cannot open {url}: {_explain(error)}") from error
        self._usb_place = (
            None if "://" in url else _usb_places().get(os.path.realpath(url) if "/" in url else url.upper())
        )
        if reset != "none":
            self._pulse(reset)

    def read(self, seconds: float) -> bytes:
        try:
            if self._port.timeout:
                return self._port.read(self._port.in_waiting or 1)
            select.select([self._port], [], [], max(seconds, 0))
            return self._port.read(_READ_BYTES)
        except OSError as error:
            raise self._lost(error) from error

    def write(self, data: bytes) -> None:
        try:
            self._port.write(data)
        except serial.SerialTimeoutException as error:
            raise DeviceError("the port takes no more bytes: the device has stopped reading") from error
        except OSError as error:
            raise self._lost(error) from error

    def on_silence(self, waited: float) -> None:
        if self._tries_both_levels and self._port.dtr != (level := dtr_while_silent(waited, self._timeout)):
            with suppress(OSError):  # the next write will say that the port has gone
                self._port.dtr = level

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()

    def _pulse(self, signal: Reset) -> None:
        try:
            pulse(self._port, signal)
        except OSError as error:
            if error.errno in (errno.ENOTTY, errno.EINVAL) or not self._reopen():
                self.close()
                raise DeviceError(f"cannot reset {self.url} through {signal.upper()}: {error}") from error

    def _lost(self, error: OSError) -> DeviceError:
        if self._reopen():
            return SessionLostError("the device was reset: its port went away and came back")
        return DeviceError(f"the device was unplugged, or its connection closed ({error})")

    def _reopen(self) -> bool:
        # The number of a pty goes to whoever opens the next one.
        if "://" in self.url or self.url.startswith(("/dev/pts/", "/dev/ttys")):
            return False
        self.close()  # or the board would come back under another name
        deadline = time.monotonic() + min(self._timeout, _LONGEST_ABSENCE_SECONDS)
        while time.monotonic() < deadline:
            time.sleep(_RETURN_POLL_SECONDS)
            for name in self._names_now():
                with suppress(OSError):  # also while udev has yet to set its permissions
                    self._port = _open_port(name, self.baud, self._timeout)
                    self._tries_both_levels = False
                    return True
        return False

    def _names_now(self) -> list[str]:
        """Never the name of another board that has taken this one's."""
        if self._usb_place is None:
            return [self.url]
        return [name for name, place in _usb_places().items() if place == self._usb_place]


def _usb_places() -> dict[str, tuple[object, ...]]:
    """By port name, what stays the same when a USB device comes back."""
    from serial.tools.list_ports import comports

    return {one.device: (one.vid, one.pid, one.serial_number, one.location) for one in comports() if one.vid}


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
    if sys.platform == "win32" and "://" not in url:
        # Windows can assert RTS before DTR as it opens a port, which resets an ESP32.
        port.dtr = port.rts = False
        port.open()
        port.dtr = True
        set_rts(port, True)
    else:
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
