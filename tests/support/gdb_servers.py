"""Boards behind GDB servers, each running a program of its own. All listen on loopback alone."""

import os
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.boards import FIXTURES
from tests.support.shared import ROOT
from tosa_deploy.firmware.boards import find_board
from tosa_deploy.firmware.build import BuildOptions, build_firmware

RAM = {
    "cortex-m0plus": "0x20000000:192K",
    "cortex-m4": "0x20000000:192K",
    "cortex-m7": "0x20000000:192K",
    "cortex-m33": "0x38000000:192K",
    "cortex-m55": "0x21000000:192K",
}
"""Where the board's own program has its stack and variables."""

NODE_MODULES = Path(os.environ.get("TOSA_DEPLOY_NODE_MODULES", ROOT / ".venv/node/node_modules"))
needs_rp2040js = pytest.mark.skipif(
    not (NODE_MODULES / "rp2040js").is_dir(), reason="rp2040js is not installed"
)


@dataclass
class Served:
    port: int
    process: subprocess.Popen

    @property
    def url(self):
        return f"gdb://127.0.0.1:{self.port}"

    def boots(self):
        """Waits until the board's own program has started again."""
        return self.process.stdout.readline() == b"up\n"


@contextmanager
def qemu_with(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [
            "timeout",
            "120",
            "qemu-system-arm",
            "-display",
            "none",
            "-monitor",
            "none",
            "-nic",
            "none",
        ]
        command += ["-chardev", f"socket,id=stub,fd={listener.fileno()},server=on,wait=off,nodelay=on"]
        command += ["-gdb", "chardev:stub", "-serial", "stdio", *arguments]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, pass_fds=[listener.fileno()], **pipes) as process:
            try:
                yield Served(listener.getsockname()[1], process)
            finally:
                process.terminate()


@contextmanager
def qemu(core, program="other_program.c", counting=True):
    board = find_board(core)
    firmware = build_firmware(board, BuildOptions(sources=[FIXTURES / program], standalone=True))
    machine = [*board.emulator.arguments[:2], *(["-icount", "shift=5,align=off"] if counting else [])]
    with qemu_with(*machine, "-kernel", firmware.path) as served:
        assert served.boots()
        yield served


@contextmanager
def rp2040js():
    command, environment = ["node", ROOT / "tests/support/rp2040_server.js"], {"NODE_PATH": str(NODE_MODULES)}
    with subprocess.Popen(
        command, env=os.environ | environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        try:
            yield Served(int(process.stdout.readline()), process)
        finally:
            process.kill()
