"""Cycles and times that are worked out, not measured, and the board that they are worked out for."""

import re
from dataclasses import dataclass
from typing import Self

from tosa_deploy.errors import UsageError

MAX_WAIT_STATES = 31
_SLOWEST_HZ, _FASTEST_HZ = 1e3, 1e10
_FREQUENCY = re.compile(r"(\d[\d_]*\.?\d*(?:e\d{1,2})?) *([kmg]?)(?:hz)?", re.IGNORECASE | re.ASCII)
_PREFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}


@dataclass(frozen=True)
class Conditions:
    clock_hz: float | None = None
    flash_wait_states: int | None = None

    @classmethod
    def of(cls, clock: str | float | None = None, flash_wait_states: int | None = None) -> Self:
        """From a user's arguments."""
        waits = flash_wait_states
        if waits is not None and (type(waits) is not int or not 0 <= waits <= MAX_WAIT_STATES):
            raise UsageError(
                f"flash wait states must be a whole number from 0 to {MAX_WAIT_STATES}, not {waits!r}"
            )
        return cls(None if clock is None else _hertz(clock), waits)

    def milliseconds(self, cycles: int | None) -> float | None:
        return None if cycles is None or self.clock_hz is None else round(cycles * 1000 / self.clock_hz, 6)


def _hertz(clock: str | float) -> float:
    match = _FREQUENCY.fullmatch(str(clock).strip())
    hertz = float(match[1].replace("_", "")) * _PREFIXES[match[2].lower()] if match else 0
    if not _SLOWEST_HZ <= hertz <= _FASTEST_HZ:
        raise UsageError(f"the clock must be a frequency from 1kHz to 10GHz, such as 80MHz, not {clock!r}")
    return hertz


@dataclass(frozen=True)
class StepTrace:
    """What the cycles of a step depend on, whatever the flash."""

    instructions: int
    cycles: int
    flash_misses: int
    prefetched_misses: int


@dataclass(frozen=True)
class CycleTrace:
    steps: tuple[StepTrace, ...]
    prefetch_cycles: int
    calibration: str

    def cycles(self, flash_wait_states: int | None) -> list[int]:
        """Of each step."""
        waits = flash_wait_states or 0
        prefetched = max(waits - self.prefetch_cycles, 0)
        return [
            one.cycles + waits * one.flash_misses + prefetched * one.prefetched_misses for one in self.steps
        ]
