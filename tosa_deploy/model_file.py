"""A model as a user names it: any of the graph formats, or a package."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosa_deploy.checker import resolve_target
from tosa_deploy.errors import UsageError
from tosa_deploy.files import PathLike, same_file
from tosa_deploy.formats.detect import FileKind, file_content, kind_of, read_model
from tosa_deploy.graph import Graph
from tosa_deploy.graph.prepare import prepare, resolve_shapes
from tosa_deploy.spec.cores import Optimize, optimize_mode
from tosa_deploy.spec.target import Target

if TYPE_CHECKING:
    from tosa_deploy.comparator.comparison import Comparison
    from tosa_deploy.comparator.tolerance import Tolerance
    from tosa_deploy.comparator.vectors import Vectors
    from tosa_deploy.device.base import Device, Model
    from tosa_deploy.importers.imported import Imported
    from tosa_deploy.package import Package

Shapes = Mapping[str, Sequence[int]]


# Devices, the compiler and packages are imported where they are used: `convert` needs none of them.
@dataclass(frozen=True)
class ModelFile:
    path: str
    graph: Graph
    """As written, unless shapes were given."""
    package: "Package | None" = None
    imported: "Imported | None" = None
    """For a .tflite or ONNX file."""

    @cached_property
    def runnable(self) -> Graph:
        from tosa_deploy.device.base import runnable

        return runnable(self.graph)

    def optimize(self, wanted: Optimize | None) -> Optimize:
        return optimize_mode(wanted or (self.package.optimize if self.package else "speed"))

    def choose(self, entry: str | None, shapes: Shapes | None) -> "ModelFile":
        """With another entry function, or shapes for its dynamic inputs."""
        if entry is None and not shapes:
            return self
        graph = self.graph if entry is None else replace(self.graph, entry=entry)
        _ = graph.main  # raises if there is no such function
        return replace(self, graph=resolve_shapes(graph, shapes) if shapes else graph)

    def target(self, source: Target | PathLike | None, to_pack: bool = False, **flags: Any) -> Target:
        """A package's own target stands where a module's `tosa.target_env` would."""
        if isinstance(source, Target):
            return replace(source, **flags)
        if self.package and source is None:
            from tosa_deploy.package import cpu_side

            # What its NPU lacks has been moved to the CPU, so only a new package is held to the NPU again.
            return replace(self.package.target if to_pack else cpu_side(self.package.target), **flags)
        return resolve_target(self.graph, source, **flags)

    def protect(self, *outputs: PathLike | None) -> None:
        """Refuses a file to be written that is the model itself."""
        for path in outputs:
            if path and same_file(path, self.path):
                raise UsageError(f"writing {path} would overwrite the model; give it a file of its own")

    def load_on(self, device: "Device", optimize: Optimize | None = None) -> "Model":
        """A board gets a package's own program, so that what is tested is what ships."""
        mode = self.optimize(optimize)
        if self.package and mode == self.package.optimize:
            from tosa_deploy.device.board_device import BoardDevice

            if isinstance(device, BoardDevice):
                return device.load_program(self.runnable, self.package.program, mode)
        return device.load_runnable(self.runnable, mode)

    def compare(
        self,
        model: "Model",
        device: str,
        vectors: "Vectors",
        tolerance: "Tolerance",
        optimize: Optimize | None,
    ) -> "Comparison":
        """`model` is what `load_on` gave, and that never holds a package's command streams."""
        from tosa_deploy.comparator.caveats import NPU_NOT_RUN
        from tosa_deploy.comparator.comparison import compare

        result = compare(model, device, vectors, tolerance, self.optimize(optimize))
        if self.package and self.package.target.npu and result.agrees:
            return replace(result, caveats=[NPU_NOT_RUN, *result.caveats])
        return result


def model_name(path: PathLike) -> str:
    """`kws` for both kws.tosa and kws/model.tosa."""
    file = Path(path)
    return file.absolute().parent.name if file.stem == "model" else file.stem


def open_model(path: PathLike, entry: str | None = None, shapes: Shapes | None = None) -> ModelFile:
    source, content = os.fspath(path), file_content(path)
    kind, package = kind_of(content), None
    if kind is FileKind.ZIP:
        from tosa_deploy.package import read_package

        package = read_package(content, source)
    file = ModelFile(source, package.graph if package else read_model(path, content), package)
    if kind is FileKind.TFLITE:
        # The open batch and the forms that need repair are the converter's doing, not the user's.
        return replace(file, graph=prepare(file.choose(entry, None).graph, shapes))
    return file.choose(entry, shapes)
