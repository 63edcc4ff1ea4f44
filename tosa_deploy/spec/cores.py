"""The processors that programs are compiled for."""

from typing import Literal

BackendName = Literal["portable", "dsp", "helium"]
"""The instruction set that weights are laid out for. Any firmware runs a portable program."""

BACKENDS: tuple[BackendName, ...] = ("portable", "dsp", "helium")
"""In the order of their codes."""

Optimize = Literal["speed", "memory", "none"]
