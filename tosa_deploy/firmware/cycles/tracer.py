"""Builds trace_plugin.c for the installed QEMU, and turns what it counts into cycles."""

import mmap
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from tosa_deploy.errors import DeviceError
from tosa_deploy.firmware.boards import find_board
from tosa_deploy.firmware.build import Firmware
from tosa_deploy.firmware.cache import cache_folder, digest, produce
from tosa_deploy.firmware.cycles.thumb import PC, Kind, decode
from tosa_deploy.firmware.cycles.timings import TIMINGS, BlockTiming
from tosa_deploy.firmware.elf import Elf
from tosa_deploy.firmware.machine import Plugin
from tosa_deploy.firmware.toolchain import find_emulator, find_toolchain, run_tool

_SOURCE = Path(__file__).with_name("trace_plugin.c")
_MAX_BLOCKS = 1 << 15
_BLOCK_WORDS = 8
_TRACE = np.dtype(
    [
        ("step_entry", "u8"),
        *(
            (pair, "u8", 2)
            for pair in ("step_caller", "keep_alive", "image", "program", "code_cache", "data_cache")
        ),
        ("starts", "u8"),
        ("block_count", "u8"),
        ("blocks", "u8", (_MAX_BLOCKS, _BLOCK_WORDS)),
    ]
)
_PROBE_SECONDS = 30


@dataclass(frozen=True)
class BlockCost:
    """Of all the runs of a block of instructions."""

    address: int
    instructions: int
    cycles: int
    """With no wait states."""
    flash_misses: int
    prefetched_misses: int


class Tracer:
    """Give `plugin` to the Machine that runs this firmware."""

    def __init__(self, firmware: Firmware) -> None:
        self.timing = TIMINGS[firmware.board.core.name]
        self.elf = Elf(firmware.path.read_bytes())
        library = _plugin_for(str(find_emulator(firmware.board)))
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - until `close`
        self._file.write(bytes(_TRACE.itemsize))
        self._file.flush()
        self.plugin = Plugin(library, self._file.fileno())
        self._trace = np.frombuffer(mmap.mmap(self._file.fileno(), 0), _TRACE)[0]
        self._trace["step_entry"] = self.elf.symbol("td_step").start
        for field, span in (
            ("step_caller", self.elf.symbol("td_measure_step")),
            ("keep_alive", self._up_to_return("td_link_keep_alive")),
            ("image", self.elf.read_only),
        ):
            self._trace[field] = span.start, span.stop
        self._trace["code_cache"], self._trace["data_cache"] = self.timing.code_cache, self.timing.data_cache
        self._timings: dict[tuple[int, int], BlockTiming] = {}

    def start(self, program_bytes: int) -> None:
        """That many bytes at the start of the link's RAM stand in for a program in flash."""
        start = self.elf.symbol("td_ram_start").start
        self._trace["program"] = start, start + program_bytes
        self._trace["starts"] += 1
        self.take()

    def take(self) -> Iterator[BlockCost]:
        """What has run since the last call."""
        if self._trace["block_count"] > _MAX_BLOCKS:
            raise DeviceError(f"the firmware runs over {_MAX_BLOCKS:,} blocks of code, too many to trace")
        blocks = self._trace["blocks"][: self._trace["block_count"]]
        ran = blocks[blocks[:, 2] > 0].tolist()
        blocks[:, 2:] = 0
        by_end = {end: self._timing_of(start, end) for start, end, *_ in ran}
        return (self._cost(by_end.get(block[0]), *block) for block in ran)

    def close(self) -> None:
        self._file.close()

    def _timing_of(self, start: int, end: int) -> BlockTiming:
        if (start, end) not in self._timings:
            self._timings[start, end] = self.timing.block(start, self.elf.read(range(start, end)))
        return self._timings[start, end]

    def _cost(self, before: BlockTiming | None, start: int, end: int, *counts: int) -> BlockCost:
        runs, jumps_in, jumps_out, extra_transfers, misses, prefetched_misses = counts
        timing = self._timing_of(start, end)
        cycles = runs * timing.cycles + jumps_in * timing.jump_in + jumps_out * timing.jump_out
        cycles += (runs - jumps_in) * self.timing.fall_in(before, timing) if before else 0
        return BlockCost(
            start, runs * timing.instructions, cycles + extra_transfers, misses, prefetched_misses
        )

    def _up_to_return(self, function: str) -> range:
        span = self.elf.symbol(function)
        end = span.start
        for size, instruction in decode(self.elf.read(span)):
            end += size
            if instruction.kind is Kind.TRANSFER_MANY and PC in instruction.results:
                return range(span.start, end)
        raise DeviceError(f"the firmware's {function} does not return by a POP, so it cannot be traced")


@cache
def _plugin_for(qemu: str) -> Path:
    """Each QEMU takes a range of versions of its plugin interface, and says so when it refuses one."""
    library = _build_plugin(1)
    refusal = _load(qemu, library)
    if oldest := re.search(r"minimum version of (\d+)", refusal):
        library = _build_plugin(int(oldest[1]))
        refusal = _load(qemu, library)
    if refusal:
        raise DeviceError(f"{qemu} cannot load the plugin that traces instructions: {refusal}")
    return library


def _build_plugin(version: int) -> Path:
    toolchain = find_toolchain(find_board("host"))
    flags = ["-std=c99", "-O2", "-Wall", "-Wextra", "-shared", "-fPIC", f"-DPLUGIN_VERSION={version}"]
    flags += ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    key = digest(toolchain.identity, _SOURCE.read_bytes(), *flags)
    return produce(
        cache_folder() / f"trace_plugin-{key}.so",
        lambda path: run_tool([toolchain.compile[0], *flags, _SOURCE, "-o", path], "build QEMU's plugin"),
    )


def _load(qemu: str, library: Path) -> str:
    """QEMU's objection, if it has one."""
    with tempfile.TemporaryFile() as file:
        plugin = Plugin(library, file.fileno())
        command = [qemu, "-M", "none", "-display", "none", "-monitor", "stdio", *plugin.arguments]
        try:
            result = subprocess.run(
                command,
                input=b"quit\n",
                capture_output=True,
                pass_fds=[plugin.descriptor],
                timeout=_PROBE_SECONDS,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error)
    return (result.stderr.decode(errors="replace").strip() or "it failed") if result.returncode else ""
