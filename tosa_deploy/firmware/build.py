"""Builds a board's firmware on demand."""

import logging
import os
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tosa_deploy.compiler.abi import Kernel
from tosa_deploy.compiler.emit import kernel_table as runtime
from tosa_deploy.errors import DeviceError, UsageError
from tosa_deploy.files import PathLike, data_directory
from tosa_deploy.firmware.boards import Board
from tosa_deploy.firmware.cache import SourceHashes, cache_folder, digest, is_cached, produce
from tosa_deploy.firmware.elf import MAGIC, Elf
from tosa_deploy.firmware.toolchain import find_toolchain, run_tool

log = logging.getLogger(__name__)

_PORT_FOLDERS = ("ports/common", "ports/cortex_m")
_LARGEST_ARENA = 0xFFFFFFF0


@dataclass(frozen=True)
class BuildOptions:
    kernels: Iterable[Kernel] | None = None
    """Keep only these. `kernels_of` gives those that some models need."""
    program: bytes | None = None
    """A program to link into the image."""
    arena_bytes: int | None = None
    """An arena of exactly this size, instead of whatever RAM the program leaves."""
    sources: Sequence[PathLike] = ()
    """More C files. One may define `td_configure`, to add back ends or CUSTOM kernels."""
    standalone: bool = False
    """Leave the link out: `sources` has a `main`."""
    root: PathLike | None = None
    """A copy of firmware_stubs to build instead."""
    compiler: str | None = None


@dataclass(frozen=True)
class Firmware:
    board: Board
    path: Path
    """The ELF file, in the cache."""

    @property
    def code_bytes(self) -> int:
        """All the flash that the image takes, less a linked-in program."""
        return _flash_bytes(self.path.read_bytes())


def build_firmware(board: Board, options: BuildOptions | None = None) -> Firmware:
    try:
        return Firmware(board, _Build(board, options or BuildOptions()).image())
    except OSError as error:
        raise DeviceError(f"cannot build the firmware: {error.filename}: {error.strerror}") from error


class _SourceChangedError(Exception):
    """A file was edited while the compiler read it."""


class _Build:
    def __init__(self, board: Board, options: BuildOptions) -> None:
        self._board = board
        self._options = options
        self._root = Path(options.root or data_directory("firmware_stubs")).resolve()
        self._extras = [Path(source).resolve() for source in options.sources]
        for path in (self._root / "include" / "td_link.h", *self._extras):
            if not path.is_file():
                raise UsageError(f"cannot build the firmware: there is no file {path}")
        if options.arena_bytes is not None and not 0 <= options.arena_bytes <= _LARGEST_ARENA:
            raise UsageError(f"an arena must have 0 to {_LARGEST_ARENA:,} bytes, not {options.arena_bytes:,}")
        self._toolchain = find_toolchain(board, options.compiler)
        self._identity = self._toolchain.identity
        self._cache = cache_folder()
        folders = [self._root / folder for folder in (*runtime.INCLUDE_FOLDERS, *_PORT_FOLDERS)]
        self._includes = list(dict.fromkeys([*folders, *(source.parent for source in self._extras)]))

    def image(self) -> Path:
        while True:
            try:
                return self._link(self._compile_all())
            except _SourceChangedError:
                continue

    def _sources(self) -> list[Path]:
        backend, ports = self._board.core.backend, self._root / "ports"
        sources = [*runtime.source_files(self._root, backend), ports / "common/td_board.c"]
        sources += [ports / name for name in self._board.sources]
        sources.append(
            self._generate("td_kernel_table", runtime.kernel_table(backend, self._options.kernels))
        )
        if not self._options.standalone:
            sources += [*sorted(self._root.glob("link/*.c")), ports / "common/td_main.c"]
            sources.append(self._generate("td_build_options", _options_source(self._options)))
        return sources + self._extras

    def _generate(self, name: str, text: str) -> Path:
        return produce(self._cache / f"{name}-{digest(text)}.c", lambda path: path.write_text(text))

    def _compile_all(self) -> list[Path]:
        hashes = SourceHashes(self._includes)
        objects = {source: self._object_path(source, hashes) for source in self._sources()}
        missing = [source for source, path in objects.items() if not is_cached(path)]
        if len(missing) > len(objects) // 2:
            log.info("building the firmware for %s; later runs will find it in the cache", self._board.name)
        # The largest first, so that no thread is left with one at the end.
        missing.sort(key=lambda source: -source.stat().st_size)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda source: self._compile(source, objects[source]), missing))
        return list(objects.values())

    def _flags(self, source: Path) -> list[str]:
        flags = self._toolchain.compile[1:]
        if source.name == "td_bare_metal.c":
            return [*flags, "-O2", "-fno-builtin"]
        is_link = source.parent == self._root / "link" or self._root / "ports" in source.parents
        return [*flags, "-Os" if is_link and not self._board.is_native else "-O2"]

    def _object_path(self, source: Path, hashes: SourceHashes) -> Path:
        key = digest(self._identity, *self._flags(source), hashes.of(source))
        return self._cache / f"{source.stem[:40]}-{key}.o"

    def _compile(self, source: Path, destination: Path) -> None:
        def make(path: Path) -> None:
            includes = [f"-I{folder}" for folder in self._includes]
            command = [self._toolchain.compile[0], *self._flags(source), *includes]
            run_tool([*command, "-c", source, "-o", path], f"compile {source} for {self._board.name}")
            if self._object_path(source, SourceHashes(self._includes)) != destination:
                raise _SourceChangedError

        produce(destination, make)

    def _link(self, objects: list[Path]) -> Path:
        flags = [
            "-Wl,-dead_strip" if sys.platform == "darwin" and self._board.is_native else "-Wl,--gc-sections"
        ]
        scripts = []
        if self._board.linker_script:
            scripts = [
                self._root / "ports" / name for name in (self._board.linker_script, "common/sections.ld")
            ]
            flags += [f"-L{scripts[1].parent}", *self._board.link_flags, f"-T{scripts[0]}", "-lgcc"]
        elif sys.platform == "linux":
            flags += ["-no-pie", "-lm"]  # a fault's PC is then an address in the file
        elif sys.platform == "win32":
            flags += ["-static", "-lws2_32"]
        key = digest(
            *self._toolchain.link,
            *self._board.link_flags,
            *(path.name for path in objects),
            *(path.read_bytes() for path in scripts),
        )
        command = [*self._toolchain.link, *map(str, objects), *flags]
        name = self._board.name.removeprefix("qemu:")
        suffix = "exe" if sys.platform == "win32" and self._board.is_native else "elf"
        return produce(
            self._cache / f"{name}-{key}.{suffix}",
            lambda path: run_tool([*command, "-o", path], f"link the firmware for {self._board.name}"),
        )


def _options_source(options: BuildOptions) -> str:
    definitions, statements = "", ["(void)port;"]
    if options.program:
        rows = (options.program[start : start + 32] for start in range(0, len(options.program), 32))
        values = ",\n".join(",".join(map(str, row)) for row in rows)
        definitions = (
            '#if defined(__ELF__)\n__attribute__((section(".td_program")))\n#endif\n'
            f"static const uint8_t program[] __attribute__((aligned(TD_ALIGNMENT))) = {{\n{values}}};\n"
        )
        statements += ["port->linked_program = program;", "port->linked_program_bytes = sizeof program;"]
    if options.arena_bytes is not None:
        statements.append(f"td_board_reserve_arena({options.arena_bytes}u);")
    body = "".join(f"    {statement}\n" for statement in statements)
    return f'#include "td_board.h"\n{definitions}void td_apply_build_options(td_port *port)\n{{\n{body}}}\n'


def _flash_bytes(elf: bytes) -> int:
    """The sizes of the sections that are loaded from the file, but for .td_program."""
    if not elf.startswith(MAGIC):
        return len(elf)
    return sum(section.size for name, section in Elf(elf).loaded.items() if name != ".td_program")
