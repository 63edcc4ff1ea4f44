"""What C code that uses the runtime adds to an application, found by linking it."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tosa_deploy.compiler.abi import Kernel
from tosa_deploy.firmware.boards import Board
from tosa_deploy.firmware.cache import cache_folder, digest, produce
from tosa_deploy.firmware.elf import Elf
from tosa_deploy.firmware.library import Library
from tosa_deploy.firmware.single_file import HEADER, SOURCE, single_header, single_source
from tosa_deploy.firmware.toolchain import find_toolchain, run_tool
from tosa_deploy.spec.cores import BACKENDS, Core

LEVEL = "-O2"


class Sizes(NamedTuple):
    flash_bytes: int
    ram_bytes: int


def can_measure(core: Core) -> bool:
    return bool(core.flags and shutil.which(core.architecture.gcc))


def linked_sizes(
    core: Core, kernels: Collection[Kernel], files: Mapping[str, str], entries: Sequence[Sequence[str]]
) -> tuple[str, list[Sizes]]:
    """The compiler's name, and the sizes with each list of functions kept. The C library is left out.

    `files` are one .c file and its headers, by name.
    """
    toolchain, library = find_toolchain(Board(core.name, "", core, ())), Library()
    compiler = [*toolchain.compile, LEVEL, "-g0", "-DTD_WITHOUT_LINK"]
    runtime = single_source(library, dict.fromkeys(BACKENDS, kernels))

    def compiled(sources: Mapping[str, str]) -> Path:
        def make(path: Path) -> None:
            for name, text in sources.items():
                (path.parent / name).write_text(text, "utf-8")
            (source,) = path.parent.glob("*.c")
            run_tool([*compiler, "-c", source, "-o", path], f"compile for {core.name}")

        key = digest(toolchain.identity, *compiler, *sources.values())
        return produce(cache_folder() / f"footprint-{key}.o", make)

    def linked(functions: Sequence[str]) -> Sizes:
        flags = ["-Wl,--gc-sections,--unresolved-symbols=ignore-all", f"-Wl,-e,{functions[0]}"]
        command = [*toolchain.link, *flags, *(f"-Wl,-u,{name}" for name in functions), *objects, "-lgcc"]
        image = produce(
            cache_folder() / f"footprint-{digest(*command)}.elf",
            lambda path: run_tool([*command, "-o", path], f"link for {core.name}"),
        )
        elf = Elf(image.read_bytes())
        return Sizes(sum(section.size for section in elf.loaded.values()), elf.ram_bytes)

    header = {HEADER: single_header(library)}
    objects = [str(compiled({**header, **sources})) for sources in ({SOURCE: runtime}, files)]
    return Path(toolchain.compile[0]).name, list(map(linked, entries))
