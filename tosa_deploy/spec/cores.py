"""The processors that programs are compiled for.

A core is a CPU. A back end is the compiler's family of kernels for it, which several cores share.
"""

from typing import Literal, get_args

from tosa_deploy.errors import UsageError

BackendName = Literal["portable", "dsp", "helium"]
"""The instruction set that weights are laid out for. Any firmware runs a portable program."""

BACKENDS: tuple[BackendName, ...] = ("portable", "dsp", "helium")
"""In the order of their codes."""

Optimize = Literal["speed", "memory", "none"]


def optimize_mode(name: str) -> Optimize:
    modes: tuple[Optimize, ...] = get_args(Optimize)
    for mode in modes:
        if mode == str(name).lower():
            return mode
    raise UsageError(f"unknown optimize mode '{name}'; choose from {', '.join(modes)}")
