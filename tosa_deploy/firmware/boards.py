"""The boards that tosa-deploy can build firmware for and start by itself."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tosa_deploy.errors import UsageError

if TYPE_CHECKING:
    from tosa_deploy.spec.cores import BackendName


@dataclass(frozen=True)
class Processor:
    """How to compile for a core."""

    core: "BackendName"
    gcc: str
    package: str
    """The Debian package that has that compiler."""
    flags: tuple[str, ...] = ()
    clang_target: str | None = None
    prefers_clang: bool = False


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
    processor: Processor
    sources: tuple[str, ...]
    """In firmware_stubs/ports."""
    linker_script: str | None = None
    emulator: Emulator | None = None
    spare_flash_bytes: int = 0
    """Room for a linked-in program beside a full build."""


def _cortex_m(core: "BackendName", *flags: str) -> Processor:
    return Processor(
        core,
        "arm-none-eabi-gcc",
        "gcc-arm-none-eabi",
        (*flags, "-mthumb", "-mfloat-abi=hard"),
        clang_target="arm-none-eabi",
        # gcc 12 makes poor code of Helium intrinsics.
        prefers_clang=core == "helium",
    )


def _qemu_arm(machine: str, shift: int, shared_ram: SharedRam | None = None) -> Emulator:
    return Emulator("qemu-system-arm", "qemu-system-arm", ("-M", machine, *_count(shift)), shared_ram)


def _count(shift: int) -> tuple[str, str]:
    """Makes virtual time a count of instructions: 2 ** shift nanoseconds for each."""
    return "-icount", f"shift={shift},align=off,sleep=off"


_MIB = 1 << 20
_CORTEX_M4 = _cortex_m("dsp", "-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16")
_CORTEX_M_SOURCES = ("common/td_bare_metal.c", "cortex_m/td_cortex_m.c")

BOARDS = (
    Board(
        "host",
        "the firmware built for this machine",
        Processor("portable", "cc", "gcc"),
        ("host/td_host.c",),
    ),
    Board(
        "qemu:cortex-m4",
        "Cortex-M4 with the DSP extension (QEMU's mps2-an386)",
        _CORTEX_M4,
        (*_CORTEX_M_SOURCES, "mps/td_mps.c"),
        "mps/an386.ld",
        _qemu_arm("mps2-an386", 7, SharedRam(16 * _MIB)),
    ),
    Board(
        "qemu:cortex-m55",
        "Cortex-M55 with Helium (QEMU's mps3-an547)",
        _cortex_m("helium", "-mcpu=cortex-m55"),
        (*_CORTEX_M_SOURCES, "mps/td_mps.c"),
        "mps/an547.ld",
        _qemu_arm("mps3-an547", 7, SharedRam(2048 * _MIB)),
    ),
    Board(
        "qemu:stm32f405",
        "STM32F405 with 128 KiB of RAM and 1 MiB of flash (QEMU's netduinoplus2)",
        _CORTEX_M4,
        (*_CORTEX_M_SOURCES, "stm32f405/td_stm32f405.c"),
        "stm32f405/stm32f405.ld",
        _qemu_arm("netduinoplus2", 0),
        spare_flash_bytes=896 * 1024,
    ),
    Board(
        "qemu:rv32",
        "32-bit RISC-V, rv32imac (QEMU's virt)",
        Processor(
            "portable",
            "riscv64-unknown-elf-gcc",
            "gcc-riscv64-unknown-elf",
            ("-march=rv32imac", "-mabi=ilp32", "-mcmodel=medany"),
            clang_target="riscv32-unknown-elf",
        ),
        ("common/td_bare_metal.c", "rv32/td_rv32.c"),
        "rv32/virt.ld",
        Emulator(
            "qemu-system-riscv32",
            "qemu-system-misc",
            ("-M", "virt", "-m", "128M", "-bios", "none", *_count(0)),
            SharedRam(128 * _MIB, link_offset=32 * _MIB),
        ),
    ),
)


def find_board(name: str) -> Board:
    """In any letter case, with or without `qemu:`."""
    for board in BOARDS:
        if name.strip().lower() in (board.name, board.name.removeprefix("qemu:")):
            return board
    raise UsageError(f"unknown board '{name}'; choose from: {', '.join(board.name for board in BOARDS)}")
