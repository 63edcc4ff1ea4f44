"""The processors that programs are compiled for.

A core is a CPU. A back end is the compiler's family of kernels for it, which several cores share.
"""

from dataclasses import dataclass
from typing import Literal, get_args

from tosa_deploy.errors import UsageError

BackendName = Literal["portable", "dsp", "helium"]
"""The instruction set that weights are laid out for. Any firmware runs a portable program."""

BACKENDS: tuple[BackendName, ...] = ("portable", "dsp", "helium")
"""In the order of their codes."""

Optimize = Literal["speed", "memory", "none"]


@dataclass(frozen=True)
class Architecture:
    """The C compilers for a family of cores."""

    gcc: str
    package: str
    """The Debian package that has that compiler."""
    clang_target: str | None = None
    """None for this machine's own."""


@dataclass(frozen=True)
class Core:
    name: str
    backend: BackendName
    architecture: Architecture
    flags: str
    """For both gcc and clang."""
    board: str | None = None
    """The device that tosa-deploy can start with this core, if there is one."""


_ARM = Architecture("arm-none-eabi-gcc", "gcc-arm-none-eabi", "arm-none-eabi")
_RISC_V = Architecture("riscv64-unknown-elf-gcc", "gcc-riscv64-unknown-elf", "riscv32-unknown-elf")
_SOFT = "-mthumb -mfloat-abi=soft"
_HARD = "-mthumb -mfloat-abi=hard"

_CORES = (
    Core("cortex-m0plus", "portable", _ARM, f"-mcpu=cortex-m0plus {_SOFT}", "qemu:cortex-m0plus"),
    Core("cortex-m3", "portable", _ARM, f"-mcpu=cortex-m3 {_SOFT}"),
    Core("cortex-m4", "dsp", _ARM, f"-mcpu=cortex-m4 -mfpu=fpv4-sp-d16 {_HARD}", "qemu:cortex-m4"),
    Core("cortex-m7", "dsp", _ARM, f"-mcpu=cortex-m7 -mfpu=fpv5-sp-d16 {_HARD}", "qemu:cortex-m7"),
    Core("cortex-m33", "dsp", _ARM, f"-mcpu=cortex-m33 -mfpu=fpv5-sp-d16 {_HARD}", "qemu:cortex-m33"),
    Core("cortex-m55", "helium", _ARM, f"-mcpu=cortex-m55 {_HARD}", "qemu:cortex-m55"),
    # By its architecture, since gcc 12.2 does not know it by name.
    Core("cortex-m85", "helium", _ARM, f"-march=armv8.1-m.main+mve.fp+fp.dp {_HARD}"),
    Core("rv32", "portable", _RISC_V, "-march=rv32imac -mabi=ilp32 -mcmodel=medany", "qemu:rv32"),
    Core("host", "portable", Architecture("cc", "gcc"), "", "host"),
)
CORES = {core.name: core for core in _CORES}


def lacks_fpu(name: str) -> bool:
    """`name` is as a firmware gives it. A core that we do not know may have one."""
    return name == "rv32imac" or (name in CORES and _SOFT in CORES[name].flags)


def optimize_mode(name: str) -> Optimize:
    modes: tuple[Optimize, ...] = get_args(Optimize)
    for mode in modes:
        if mode == str(name).lower():
            return mode
    raise UsageError(f"unknown optimize mode '{name}'; choose from {', '.join(modes)}")
