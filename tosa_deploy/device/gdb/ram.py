"""Finds the RAM that the agent may use, and makes sure that it is RAM."""

import logging
import secrets
from collections.abc import Sequence
from contextlib import suppress

from tosa_deploy.device.gdb.address import joined, overlap, region_text
from tosa_deploy.errors import UsageError
from tosa_deploy.link.gdb.documents import MapEntry
from tosa_deploy.link.gdb.server import GdbServer, MemoryAccessError

log = logging.getLogger(__name__)

SRAM = range(0x2000_0000, 0x4000_0000)
"""Where the architecture puts on-chip RAM."""

_STM32_FLASH = range(0x0800_0000, 0x1000_0000)
_SAMPLE_BYTES = 32
_SMALLEST_MIRROR = 4096
_ADVICE = "give --ram ADDRESS:SIZE from the chip's datasheet, such as --ram 0x20000000:192K"


def ram_in(memory_map: Sequence[MapEntry]) -> tuple[range, ...]:
    """On-chip RAM alone: pyOCD calls peripherals RAM too, and external RAM needs setting up."""
    if not memory_map:
        raise UsageError(f"the GDB server has no memory map; {_ADVICE}")
    if _fills_gaps(memory_map):
        raise UsageError(
            f"the GDB server's memory map calls all but the flash RAM, as OpenOCD's does; {_ADVICE}"
        )
    spans = (range(one.start, one.start + one.size // 16 * 16) for one in memory_map if one.kind == "ram")
    regions = joined([span for span in spans if span and span.stop <= SRAM.stop and span.start % 16 == 0])
    if not regions:
        raise UsageError(f"the GDB server's memory map has no on-chip RAM; {_ADVICE}")
    return tuple(sorted(regions, key=lambda region: (region.start not in SRAM, region.start)))


def _fills_gaps(memory_map: Sequence[MapEntry]) -> bool:
    return sum(entry.size for entry in memory_map) >= 0xF000_0000


def refuse_flash(
    server: GdbServer, regions: Sequence[range], memory_map: Sequence[MapEntry], program: Sequence[range]
) -> None:
    """Before any write, since J-Link's server programs the flash if a plain write lands there."""
    entries = [(entry.kind, range(entry.start, entry.start + entry.size)) for entry in memory_map]
    known = () if _fills_gaps(memory_map) else joined([span for kind, span in entries if kind == "ram"])
    for region in regions:
        reason = None
        if kinds := [kind for kind, span in entries if kind != "ram" and overlap(span, region)]:
            reason = f"the GDB server's memory map has {kinds[0]} there"
        elif region.start >> 27 == SRAM.start >> 27 or any(
            region[0] in one and region[-1] in one for one in known
        ):
            continue
        elif any(overlap(place, region) for place in program):
            reason = "the board's own program is there"
        elif overlap(region, _STM32_FLASH):
            reason = "many chips have their flash there"
        elif _reads_as_erased(server, region):
            reason = "it reads as erased flash does"
        if reason:
            raise UsageError(
                f"{region_text(region)} is not taken as RAM: {reason}, and flash is never written"
            )


def _reads_as_erased(server: GdbServer, region: range) -> bool:
    with suppress(MemoryAccessError):
        return server.read(region.stop - _SAMPLE_BYTES, _SAMPLE_BYTES) == b"\xff" * _SAMPLE_BYTES
    return False


def proven(server: GdbServer, regions: Sequence[range], from_user: bool) -> tuple[range, ...]:
    """Those that keep what is written. Of two that are the same RAM at different addresses, the first."""
    marks = {address: secrets.randbits(32) | 1 for region in regions for address in _places_to_try(region)}
    # OpenOCD answers a failed read with zeros, so only reading a mark back shows anything.
    for address in reversed(marks):
        with suppress(MemoryAccessError):
            server.write_word(address, marks[address])
    kept = []
    for region in regions:
        bad = next((one for one in _places_to_try(region) if not _holds(server, one, marks[one])), None)
        if bad is None:
            kept.append(region)
            continue
        problem = f"{region_text(region)} is not all RAM: {bad:#010x} keeps no value of its own"
        if from_user:
            raise UsageError(f"{problem}; check --ram against the chip's datasheet")
        log.debug("%s, so it is left out", problem)
    if not kept:
        raise UsageError(f"none of the RAM in the GDB server's memory map works; {_ADVICE}")
    return tuple(kept)


def _places_to_try(region: range) -> list[int]:
    """Its ends, and where it would repeat if the chip had less."""
    mirrors = (region.start + (_SMALLEST_MIRROR << power) for power in range(20))
    return [region.start, *(address for address in mirrors if address in region), region.stop - 4]


def _holds(server: GdbServer, address: int, value: int) -> bool:
    try:
        return server.read_word(address) == value
    except MemoryAccessError:
        return False
