"""Builds the agent that a debugger loads into a board's RAM."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tosa_deploy.firmware.boards import Board
from tosa_deploy.firmware.build import BuildOptions, build_firmware
from tosa_deploy.firmware.elf import Elf
from tosa_deploy.spec.cores import Core

ORIGIN_ALIGNMENT = 1024
"""Enough for the vector table of any core."""


@dataclass(frozen=True)
class Agent:
    origin: int
    image: bytes
    """What is written at the origin. Its variables, buffers and stack follow."""
    symbols: Mapping[str, int]
    path: Path


def build_agent(core: Core, options: BuildOptions, origin: int, buffer_bytes: int) -> Agent:
    symbols = {"td_origin": origin, "td_buffer_bytes": buffer_bytes}
    board = Board(
        f"agent-{core.name}",
        "an agent in RAM",
        core,
        ("common/td_bare_metal.c", "agent/td_agent.c"),
        "agent/agent.ld",
        link_flags=("-Wl,-n", *(f"-Wl,--defsym={name}={value:#x}" for name, value in symbols.items())),
    )
    path = build_firmware(board, options).path
    elf, image = Elf(path.read_bytes()), b""
    for section in sorted(elf.loaded.values(), key=lambda section: section.address):
        if section.size:
            content = elf.read(range(section.address, section.address + section.size))
            image = image.ljust(section.address - origin, b"\0") + content
    addresses = {name: place.start for name, place in elf.symbols}
    return Agent(origin, image + bytes(-len(image) % 4), addresses, path)
