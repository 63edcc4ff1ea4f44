"""Shares a board's RAM among the agent, a program and its arena. Each needs one unbroken piece."""

from collections.abc import Sequence
from dataclasses import dataclass

from tosa_deploy.device.gdb.address import region_text
from tosa_deploy.device.gdb.ram import SRAM
from tosa_deploy.errors import CheckError, UsageError
from tosa_deploy.findings import Finding, Location, Report
from tosa_deploy.firmware.agent import ORIGIN_ALIGNMENT

_EXECUTABLE = (range(SRAM.stop), range(0x6000_0000, 0xA000_0000))
_FRAME_HEADER_BYTES = 32


@dataclass(frozen=True)
class Needs:
    agent: int
    program: int
    arena: int
    frame: int


@dataclass(frozen=True)
class Layout:
    origin: int
    ram: range
    """The program, then the arena unless that is apart, then a frame."""
    arena: range | None


def frame_bytes(regions: Sequence[range]) -> int:
    """Long frames save halts, but the agent holds three."""
    return min(max(sum(map(len, regions)) // 4096 * 32, 256), 8192) + _FRAME_HEADER_BYTES


def origins(regions: Sequence[range]) -> list[int]:
    """Where the agent could start, best first. Some RAM outside the SRAM range is on no instruction bus."""
    starts = [one.start + -one.start % ORIGIN_ALIGNMENT for one in regions]
    usable = [start for start in starts if any(start in span for span in _EXECUTABLE)]
    if not usable:
        raise UsageError("the core cannot run code from any of that RAM; add a region of on-chip RAM")
    return sorted(usable, key=lambda start: start not in SRAM)


def plan(regions: Sequence[range], needs: Needs, location: Location) -> Layout:
    """Earlier regions are preferred, above all for the arena."""
    stored = needs.program + -needs.program % 16 + needs.frame
    for origin in origins(regions):
        end = origin + needs.agent
        if not any(origin in region and end <= region.stop for region in regions):
            continue
        free = [range(end, region.stop) if origin in region else region for region in regions]
        for index, arena in enumerate(free):
            if len(arena) >= stored + needs.arena:
                return Layout(origin, arena, None)
            others = (one for other, one in enumerate(free) if other != index and len(one) >= stored)
            if len(arena) >= needs.arena > 0 and (ram := next(others, None)):
                return Layout(origin, ram, arena)
    raise _no_room(regions, needs, location)


def _no_room(regions: Sequence[range], needs: Needs, location: Location) -> CheckError:
    agent, available = needs.agent + needs.frame, sum(map(len, regions))
    message = (
        f"the agent needs {agent:,} bytes, the program {needs.program:,} and the arena {needs.arena:,},"
        f" each in one piece, and the RAM is {', '.join(map(region_text, regions))}"
    )
    code = "device-arena" if needs.arena > max(map(len, regions)) else "device-program"
    fix = "give more regions with --ram, try --optimize memory, or use a port with flash for programs"
    needed = agent + needs.program + needs.arena
    return CheckError(Report([Finding(code, "target", message, location, needed, available, fix)]))
