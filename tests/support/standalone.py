"""Images that run with no host."""

import re
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass

from tosa_deploy.compiler.abi import Kernel
from tosa_deploy.errors import DeviceError
from tosa_deploy.files import PathLike
from tosa_deploy.firmware.boards import find_board
from tosa_deploy.firmware.build import BuildOptions, Firmware, build_firmware
from tosa_deploy.firmware.machine import NOMINAL_BAUD, Machine
from tosa_deploy.link.line import Line

# What ports/common/td_board.c prints last.
_ENDING = re.compile(rb"\ntosa-deploy: (main returned|fault at PC) 0x([0-9a-f]{8})\n\Z")
_ENDING_BYTES = 64


@dataclass(frozen=True)
class StandaloneRun:
    status: int
    """What `main` returned."""
    output: bytes


def run_standalone(
    board_name: str, sources: Sequence[PathLike], kernels: Iterable[Kernel] | None = None, timeout: float = 60
) -> StandaloneRun:
    """Build the runtime with the caller's `int main(void)`, boot it, and wait until that returns.

    `main` can print with td_board.h's `td_board_print`, `td_board_print_hex` and `td_board.write`.
    """
    firmware = build_firmware(find_board(board_name), BuildOptions(kernels, sources=sources, standalone=True))
    return run_image(firmware, timeout)


def run_image(firmware: Firmware, timeout: float = 60) -> StandaloneRun:
    board_name = firmware.board.name
    output = bytearray()
    with Machine(firmware) as machine, closing(Line(machine.url, NOMINAL_BAUD, timeout)) as line:
        deadline = time.monotonic() + timeout
        while not (ending := _ENDING.search(output, max(len(output) - _ENDING_BYTES, 0))):
            if time.monotonic() > deadline:
                raise DeviceError(f"{board_name}: main has not returned after {timeout:g} s")
            output += line.read(deadline - time.monotonic())
    value = bytes.fromhex(ending[2].decode())
    if ending[1] != b"main returned":
        raise DeviceError(f"{board_name}: hard fault at PC 0x{value.hex()} in {firmware.path}")
    return StandaloneRun(int.from_bytes(value, "big", signed=True), bytes(output[: ending.start()]))
