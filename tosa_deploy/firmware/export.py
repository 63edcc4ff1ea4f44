"""Writes the firmware's sources for a build of the user's own."""

from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from tosa_deploy.compiler.emit.kernel_table import kernels_for
from tosa_deploy.errors import UsageError
from tosa_deploy.files import PathLike, write_file
from tosa_deploy.firmware.for_models import KeptModel, kernels_to_export
from tosa_deploy.firmware.library import Library
from tosa_deploy.firmware.single_file import single_files
from tosa_deploy.firmware.source_tree import tree_files
from tosa_deploy.graph import Graph
from tosa_deploy.spec.cores import BACKENDS, Core, Optimize
from tosa_deploy.version import __version__

_MARKER_FILES = {
    "tree": ("runtime/td_kernel.h",),
    "single": ("tosa_deploy.c",),
    "arduino": ("src/tosa_deploy.c", "library.properties"),
    "zephyr": ("src/tosa_deploy.c", "zephyr/module.yml"),
    "esp-idf": ("src/tosa_deploy.c", "idf_component.yml"),
}
"""The files by which a folder is known to hold each layout."""
LAYOUTS = tuple(_MARKER_FILES)
_USERS_FOLDERS = ("port", "agent", "examples")
_MANIFESTS = (
    "CMakeLists.txt",
    "library.properties",
    "library.json",
    "idf_component.yml",
    "zephyr/module.yml",
)


def export_firmware(
    folder: PathLike,
    only: Sequence[Graph | KeptModel] = (),
    optimize: Optimize = "speed",
    core: Core | None = None,
    layout: str = "tree",
) -> list[Path]:
    """Keeps the kernels of the models in `only`, or all. Returns the files written.

    `optimize` is for the prepared graphs among them. Exporting again updates the library, and leaves the
    port or agent as the user has made it.
    """
    if layout not in LAYOUTS:
        raise UsageError(f"unknown layout '{layout}'; choose from {', '.join(LAYOUTS)}")
    library, destination = Library(), Path(folder)
    _refuse_other_layout(destination, layout)
    models = [KeptModel(one, optimize) if isinstance(one, Graph) else one for one in only]
    if models:
        # C arrays from 0.1.0 are built with the tree layout, and need that release's kernels.
        kernels = kernels_to_export(models, with_first_release=layout == "tree")
    else:
        kernels = {one: set(kernels_for(one)) for one in BACKENDS}
    if layout == "tree":
        files = tree_files(library, kernels, core)
    elif layout == "single":
        files = single_files(library, kernels)
    else:
        files = {f"src/{name}": text for name, text in single_files(library, kernels).items()}
        files |= _platform_files(library.root / "platforms" / layout)

    for name in _MANIFESTS:
        if name in files:
            _refuse_other_project(destination / name, files[name])
    names = [name for name in files if not (_is_users(name) and (destination / name).exists())]
    for name in names:
        write_file(destination / name, files[name])
    return sorted(destination / name for name in names)


def _platform_files(folder: Path) -> Iterable[tuple[str, str]]:
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            yield (
                path.relative_to(folder).as_posix(),
                path.read_text("utf-8").replace("@VERSION@", __version__),
            )


def _is_users(name: str) -> bool:
    return PurePosixPath(name).parts[0] in _USERS_FOLDERS


def _refuse_other_layout(folder: Path, layout: str) -> None:
    """A build that takes every file would get the library twice, or keep the stale one."""
    held = [one for one, names in _MARKER_FILES.items() if all((folder / name).is_file() for name in names)]
    if held and layout not in held:
        raise UsageError(
            f"{folder} holds the layout '{held[0]}': give --layout {held[0]} to update it,"
            " or export into a folder of its own"
        )


def _refuse_other_project(path: Path, ours: str) -> None:
    if path.is_file() and not path.read_bytes().startswith(ours.partition("\n")[0].encode()):
        raise UsageError(f"{path} belongs to another project; export into a folder of its own")
