"""Applications built as the docs say: a few files and one compiler command."""

from tests.support.shared import ROOT
from tests.support.user_builds import COMPILERS, GCC, run
from tosa_deploy.firmware.boards import find_board
from tosa_deploy.firmware.build import Firmware

PORTS = ROOT / "firmware_stubs/ports"
STRICT = ["-Wall", "-Wextra", "-Werror"]


def build_for_board(folder, core, sources, flags, compiler="gcc"):
    """The board's start-up code comes as objects, so that `flags` are all that the sources get."""
    board = find_board(core)
    machine = board.core.flags.split()
    includes = [f"-I{PORTS / name}" for name in ("../include", "common", "cortex_m")]
    start_up = [PORTS / name for name in (*board.sources, "common/td_board.c")]
    run(folder, GCC, *machine, *includes, "-ffreestanding", "-fno-builtin", "-O1", "-c", *start_up)
    link = [f"{path.stem}.o" for path in start_up]
    link += ["-nostdlib", "-Wl,-z,noexecstack", f"-L{PORTS}/common", f"-T{PORTS / board.linker_script}"]
    link += [run(folder, GCC, *machine, "-print-libgcc-file-name").strip()]
    if compiler == "clang":
        link += ["-fuse-ld=lld", "-meabi", "gnu"]
    # Only for want of a C library's headers.
    command = [*COMPILERS[compiler], *machine, *STRICT, "-ffreestanding", *flags]
    run(folder, *command, *sources, *link, "-o", "firmware.elf")
    return Firmware(board, folder / "firmware.elf")
