"""Runs a firmware image, natively or under QEMU, with its serial line on a loopback socket."""

import os
import socket
import sys
import weakref
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from tosa_deploy.errors import DeviceError
from tosa_deploy.firmware.boards import Emulator
from tosa_deploy.firmware.build import Firmware
from tosa_deploy.firmware.guarded_process import GuardedProcess
from tosa_deploy.firmware.toolchain import find_emulator

NOMINAL_BAUD = 1_000_000
"""A socket has no baud rate. This is the first guess at its speed."""


@dataclass(frozen=True)
class Plugin:
    """For QEMU, with the open file that it shares with us."""

    library: Path
    descriptor: int

    @property
    def arguments(self) -> list[str]:
        return ["-plugin", f"file={str(self.library).replace(',', ',,')},fd={self.descriptor}"]


@dataclass(frozen=True)
class Peripheral:
    """What the host's firmware needs in order to reach a model of some hardware in this process."""

    descriptor: int
    setting: str
    """For its environment, as NAME=VALUE."""


class Machine:
    """Boots when its first client connects to `url`, and serves one client after another until closed."""

    def __init__(
        self,
        firmware: Firmware,
        port: int = 0,
        share_ram: bool = False,
        plugin: Plugin | None = None,
        peripheral: Peripheral | None = None,
    ) -> None:
        self.firmware = firmware
        self._ram: IO[bytes] | None = None
        emulator = firmware.board.emulator
        with ExitStack() as resources, _listen(port) as listener:
            self.url = f"socket://127.0.0.1:{listener.getsockname()[1]}"
            if share_ram and emulator and emulator.shared_ram and sys.platform == "linux":
                self._ram = resources.enter_context(_anonymous_file(emulator.shared_ram.size))
            descriptors = [file.fileno() for file in (listener, self._ram) if file]
            command = _qemu(emulator, firmware, *descriptors) if emulator else [firmware.path, *descriptors]
            if plugin:
                command += plugin.arguments
                descriptors.append(plugin.descriptor)
            if peripheral:
                command = ["env", peripheral.setting, *command]
                descriptors.append(peripheral.descriptor)
            self._process = GuardedProcess([str(part) for part in command], descriptors)
            resources.callback(self._process.stop)
            self._close = weakref.finalize(self, _close_in, os.getpid(), resources.pop_all())

    def place_in_ram(self, data: bytes) -> None:
        """Put bytes where WRITE to the RAM region would, as a debug probe does, if this machine can."""
        emulator = self.firmware.board.emulator
        if self._ram and emulator and emulator.shared_ram:
            self._ram.seek(emulator.shared_ram.link_offset)
            self._ram.write(data)
            self._ram.flush()

    def wait(self, seconds: float | None = None) -> None:
        """Returns after that time, or raises as soon as the machine stops."""
        if (output := self._process.wait_for_exit(seconds)) is not None:
            raise DeviceError(f"{self.firmware.board.name} has stopped" + (f": {output}" if output else ""))

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _listen(port: int) -> socket.socket:
    """We bind the socket and hand it over, so that its number is known and nobody else can take it."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise DeviceError(f"cannot listen on 127.0.0.1:{port}: {error}") from error


def _anonymous_file(size: int) -> IO[bytes]:
    """In memory: on a disk that fills up, QEMU would die as it touches a new page."""
    file = os.fdopen(os.memfd_create("ram"), "r+b")
    try:
        file.truncate(size)
    except OSError as error:
        file.close()
        raise DeviceError(
            f"cannot make a file of {size:,} bytes for the board's RAM: {error.strerror}; see `ulimit -f`"
        ) from error
    return file


def _qemu(emulator: Emulator, firmware: Firmware, listener: int, ram: int | None = None) -> list[object]:
    command: list[object] = [find_emulator(firmware.board), *emulator.arguments]
    command += ["-display", "none", "-monitor", "none", "-nic", "none", "-kernel", firmware.path]
    # The multiplexer's buffer doubles the speed of uploads. No byte can be 256, its escape character.
    command += ["-chardev", f"socket,id=line,fd={listener},server=on,wait=on,nodelay=on,mux=on"]
    command += ["-serial", "chardev:line", "-echr", "256"]
    if ram is not None and emulator.shared_ram:
        backend = f"memory-backend-file,id=ram,share=on,size={emulator.shared_ram.size}"
        command += ["-object", f"{backend},mem-path=/proc/self/fd/{ram}", "-machine", "memory-backend=ram"]
    return command


def _close_in(owner: int, resources: ExitStack) -> None:
    """A forked child that exits must leave its parent's machine running."""
    if os.getpid() == owner:
        resources.close()
