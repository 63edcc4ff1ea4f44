"""Writes the firmware's sources as a CMake library, for a board of the user's own."""

from collections.abc import Sequence
from pathlib import Path

from tosa_deploy.compiler.emit import kernel_table as runtime
from tosa_deploy.errors import UsageError
from tosa_deploy.files import PathLike, data_directory, write_file
from tosa_deploy.firmware.for_models import kernels_of
from tosa_deploy.graph import Graph
from tosa_deploy.spec.cores import BACKENDS, Optimize

_LIBRARY_FOLDERS = ("include", "link", "runtime", "kernels")
_PORT = "port"


def export_firmware(folder: PathLike, only: Sequence[Graph] = (), optimize: Optimize = "speed") -> list[Path]:
    """Keeps the operators of the prepared graphs in `only`, or all. Returns the files written.

    Exporting again updates the library, and leaves the files in `port` as the user has made them.
    """
    root, destination = data_directory("firmware_stubs"), Path(folder)
    template = root / "ports" / "template"
    cmake = (root / "CMakeLists.txt").read_bytes()
    _refuse_other_project(destination / "CMakeLists.txt", cmake)

    files = {Path("CMakeLists.txt"): cmake}
    for name in _LIBRARY_FOLDERS:
        files |= {path.relative_to(root): path.read_bytes() for path in (root / name).rglob("*.[ch]")}
    for core in BACKENDS:
        kernels = kernels_of(only, core, optimize) if only else None
        files[Path("tables", f"td_kernel_table_{core}.c")] = runtime.kernel_table(core, kernels).encode()
    for path in template.iterdir():
        if not (destination / _PORT / path.name).exists():
            files[Path(_PORT, path.name)] = path.read_bytes()
    for path, content in files.items():
        write_file(destination / path, content)
    return sorted(destination / path for path in files)


def _refuse_other_project(path: Path, ours: bytes) -> None:
    first_line = ours.partition(b"\n")[0]
    if path.is_file() and not path.read_bytes().startswith(first_line):
        raise UsageError(f"{path} belongs to another project; export into a folder of its own")
