"""Writes the firmware's sources as a CMake library, for a board of the user's own."""

from collections.abc import Sequence
from pathlib import Path

from tosa_deploy.compiler.emit import kernel_table as runtime
from tosa_deploy.errors import UsageError
from tosa_deploy.files import PathLike, data_directory, write_file
from tosa_deploy.firmware.for_models import kernels_of
from tosa_deploy.graph import Graph
from tosa_deploy.spec.cores import BACKENDS, Core, Optimize

_LIBRARY_FOLDERS = ("include", "link", "runtime", "kernels")
_PORT = "port"


def export_firmware(
    folder: PathLike, only: Sequence[Graph] = (), optimize: Optimize = "speed", core: Core | None = None
) -> list[Path]:
    """Keeps the operators of the prepared graphs in `only`, or all. Returns the files written.

    With a `core`, its back end is the default, and a toolchain file has its flags. Exporting again updates
    the library, and leaves the files in `port` as the user has made them.
    """
    root, destination = data_directory("firmware_stubs"), Path(folder)
    template = root / "ports" / "template"
    cmake = (root / "CMakeLists.txt").read_bytes()
    _refuse_other_project(destination / "CMakeLists.txt", cmake)

    default = f"set(TD_CORE {core.backend if core else 'portable'} CACHE"
    files = {Path("CMakeLists.txt"): cmake.replace(b"set(TD_CORE portable CACHE", default.encode())}
    if core and core.flags:
        files[Path(f"{core.name}.cmake")] = _toolchain_file(core).encode()
    for name in _LIBRARY_FOLDERS:
        files |= {path.relative_to(root): path.read_bytes() for path in (root / name).rglob("*.[ch]")}
    for backend in BACKENDS:
        kernels = kernels_of(only, backend, optimize) if only else None
        files[Path("tables", f"td_kernel_table_{backend}.c")] = runtime.kernel_table(
            backend, kernels
        ).encode()
    for path in template.iterdir():
        if not (destination / _PORT / path.name).exists():
            files[Path(_PORT, path.name)] = path.read_bytes()
    for path, content in files.items():
        write_file(destination / path, content)
    return sorted(destination / path for path in files)


def _toolchain_file(core: Core) -> str:
    return (
        f"# Written by tosa-deploy, for a project that has no toolchain file: --toolchain {core.name}.cmake\n"
        "set(CMAKE_SYSTEM_NAME Generic)\n"
        f"set(CMAKE_C_COMPILER {core.architecture.gcc})\n"
        f'set(CMAKE_C_FLAGS_INIT "{core.flags} -ffreestanding -fbuiltin")\n'
        "set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)\n"
    )


def _refuse_other_project(path: Path, ours: bytes) -> None:
    first_line = ours.partition(b"\n")[0]
    if path.is_file() and not path.read_bytes().startswith(first_line):
        raise UsageError(f"{path} belongs to another project; export into a folder of its own")
