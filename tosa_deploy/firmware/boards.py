"""The boards that tosa-deploy can build firmware for and start by itself."""

import sys
from dataclasses import dataclass

from tosa_deploy.errors import UsageError
from tosa_deploy.spec.cores import CORES, Core


@dataclass(frozen=True)
class SharedRam:
    """The machine's main RAM, which QEMU can keep in a file, and the link's place in it."""

    size: int
    link_offset: int = 0


@dataclass(frozen=True)
class Emulator:
    program: str
    package: str
    arguments: tuple[str, ...]
    shared_ram: SharedRam | None = None


@dataclass(frozen=True)
class Board:
    name: str
    summary: str
    core: Core
    sources: tuple[str, ...]
    """In firmware_stubs/ports."""
    linker_script: str | None = None
    emulator: Emulator | None = None
    spare_flash_bytes: int = 0
    """Room for a linked-in program beside a full build."""
    link_flags: tuple[str, ...] = ()

    @property
    def is_native(self) -> bool:
        """Whether its firmware is a program for this machine."""
        return self.core.architecture.clang_target is None


def _qemu_arm(machine: str, shift: int, shared_ram: SharedRam | None = None) -> Emulator:
    return Emulator("qemu-system-arm", "qemu-system-arm", ("-M", machine, *_count(shift)), shared_ram)


def _count(shift: int) -> tuple[str, str]:
    """Makes virtual time a count of instructions: 2 ** shift nanoseconds for each."""
    return "-icount", f"shift={shift},align=off,sleep=off"


_MIB = 1 << 20
_CORTEX_M_SOURCES = ("common/td_bare_metal.c", "cortex_m/td_cortex_m.c")


def _mps(core: str, summary: str, machine: str, script: str, ram_bytes: int = 16 * _MIB) -> Board:
    return Board(
        f"qemu:{core}",
        f"{summary} (QEMU's {machine})",
        CORES[core],
        (*_CORTEX_M_SOURCES, "mps/td_mps.c"),
        f"mps/{script}",
        _qemu_arm(machine, 7, SharedRam(ram_bytes)),
    )


BOARDS = (
    Board(
        "host",
        "the firmware built for this machine",
        CORES["host"],
        ("host/td_host_windows.c" if sys.platform == "win32" else "host/td_host.c",),
    ),
    _mps("cortex-m4", "Cortex-M4 with the DSP extension", "mps2-an386", "an386.ld"),
    _mps("cortex-m55", "Cortex-M55 with Helium", "mps3-an547", "an547.ld", 2048 * _MIB),
    Board(
        "qemu:stm32f405",
        "STM32F405 with 128 KiB of RAM and 1 MiB of flash (QEMU's netduinoplus2)",
        CORES["cortex-m4"],
        (*_CORTEX_M_SOURCES, "stm32f405/td_stm32f405.c"),
        "stm32f405/stm32f405.ld",
        _qemu_arm("netduinoplus2", 0),
        spare_flash_bytes=896 * 1024,
    ),
    Board(
        "qemu:rv32",
        "32-bit RISC-V, rv32imac (QEMU's virt)",
        CORES["rv32"],
        ("common/td_bare_metal.c", "rv32/td_rv32.c"),
        "rv32/virt.ld",
        Emulator(
            "qemu-system-riscv32",
            "qemu-system-misc",
            ("-M", "virt", "-m", "128M", "-bios", "none", *_count(0)),
            SharedRam(128 * _MIB, link_offset=32 * _MIB),
        ),
    ),
    _mps("cortex-m0plus", "Cortex-M0+ code, with unaligned accesses trapped", "mps2-an385", "an386.ld"),
    _mps("cortex-m7", "Cortex-M7 with the DSP extension", "mps2-an500", "an500.ld"),
    _mps("cortex-m33", "Cortex-M33 with the DSP extension", "mps2-an505", "an505.ld"),
)


def find_board(name: str) -> Board:
    """In any letter case, with or without `qemu:`."""
    for board in BOARDS:
        if name.strip().lower() in (board.name, board.name.removeprefix("qemu:")):
            return board
    names = ", ".join(board.name for board in BOARDS)
    raise UsageError(f"unknown board '{name}'; choose from: {names}{advice_on_core(name)}")


def advice_on_core(name: str) -> str:
    """For a name that is no device's: if it is a core's, a further line that says which device would do."""
    core = CORES.get(name.strip().lower().removeprefix("qemu:"))
    if core is None:
        return ""
    if core.board:
        return f"\n  {core.name} is a core; its device is {core.board}"
    alike = " or ".join(one.board for one in CORES.values() if one.board and one.backend == core.backend)
    return (
        f"\n  {core.name} has no emulated board; its programs also run on {alike}, and"
        f" `firmware export --target {core.name}` writes the sources for a board of your own"
    )
