"""Finds the compilers for a board, and runs them."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tosa_deploy.errors import DeviceError, UsageError
from tosa_deploy.firmware.boards import Board

_CLANGS = (*(f"clang-{version}" for version in (19, 20, 21, 22)), "clang", "clang-18", "clang-17", "clang-16")
_HOST_COMPILERS = ("gcc", *_CLANGS)
_TOOL_SECONDS = 600
_LONGEST_MESSAGE = 4000

_COMMON_FLAGS = ("-std=c99", "-g", "-Wall", "-Wextra", "-ffunction-sections", "-fdata-sections")
_EXACT_ARITHMETIC = ("-ffp-contract=off", "-fno-strict-aliasing")


@dataclass(frozen=True)
class Toolchain:
    compile: tuple[str, ...]
    link: tuple[str, ...]
    """Always gcc on bare metal, since that brings the support library for the core."""

    @property
    def identity(self) -> str:
        """Changes when either program is upgraded."""
        files = [Path(command[0]).resolve() for command in (self.compile, self.link)]
        return repr([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files])


def _find_program(name: str, package: str, alternatives: Sequence[str] = ()) -> str:
    if found := _first_installed([name, *alternatives]):
        return found
    if sys.platform != "linux":
        wanted = "a gcc or clang (on Windows, for MinGW-w64)" if alternatives else "it"
        raise DeviceError(f"{name} is not installed; install {wanted}, and put it on the PATH")
    raise DeviceError(f"{name} is not installed; install it with: sudo apt-get install {package}")


def find_emulator(board: Board) -> str | None:
    """If QEMU is missing, the error gives one command that installs it and any missing compiler."""
    if board.emulator is None:
        return None
    if sys.platform == "win32":
        raise DeviceError(f"{board.name} needs Linux, macOS or WSL; host, gdb:// and serial ports work here")
    packages = board.emulator.package
    if not shutil.which(board.core.architecture.gcc):
        packages += f" {board.core.architecture.package}"
    return _find_program(board.emulator.program, packages)


def find_toolchain(board: Board, compiler: str | None = None) -> Toolchain:
    """The best that is installed, unless `compiler` names a gcc or a clang."""
    architecture, core_flags = board.core.architecture, board.core.flags.split()
    chosen = compiler and shutil.which(compiler)
    if compiler and not chosen:
        raise UsageError(f"cannot find the compiler '{compiler}'")
    flags = (*core_flags, *_COMMON_FLAGS, *_EXACT_ARITHMETIC)
    if board.is_native:
        program = chosen or _find_program(architecture.gcc, architecture.package, _HOST_COMPILERS)
        threads = () if sys.platform == "win32" else ("-pthread",)
        return Toolchain((program, *flags, "-Dmain=td_firmware_main"), (program, *threads))

    gcc = _find_program(architecture.gcc, architecture.package)
    # gcc 12 makes poor code of Helium intrinsics.
    program = chosen or (board.core.backend == "helium" and _first_installed(_CLANGS)) or gcc
    flags += ("-ffreestanding", "-fbuiltin")
    if "clang" in Path(program).name:
        # The hot loops are unrolled by hand. Unrolling the others takes 3 KB and saves no time.
        flags += (f"--target={architecture.clang_target}", "-fno-unroll-loops")
        if architecture.clang_target == "arm-none-eabi":
            # gcc's conventions: small enums, and plain memcpy instead of __aeabi_memcpy.
            flags += ("-fshort-enums", "-meabi", "gnu")
    else:
        gcc = program
    return Toolchain((program, *flags), (gcc, *core_flags, "-nostdlib", "-Wl,-z,noexecstack"))


def run_tool(command: Sequence[str | Path], task: str) -> None:
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_TOOL_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise DeviceError(f"cannot {task}: {error}") from error
    if result.returncode:
        raise DeviceError(f"cannot {task}:\n{result.stderr.strip()[:_LONGEST_MESSAGE]}")


def _first_installed(names: Sequence[str]) -> str | None:
    return next(filter(None, map(shutil.which, names)), None)
