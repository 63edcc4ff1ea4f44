"""A model as a user names it: any of the graph formats, or a package."""

import logging
import os
from dataclasses import dataclass, replace
from functools import cached_property
from mmap import mmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from tosa_deploy.checker import resolve_target
from tosa_deploy.errors import ReadError, UsageError
from tosa_deploy.files import PathLike, same_file, text_encoding
from tosa_deploy.formats.c_array import holds_model_array, read_model_array, refuse_c_file
from tosa_deploy.formats.detect import FileKind, file_content, kind_of, read_model
from tosa_deploy.graph import Graph
from tosa_deploy.graph.prepare import resolve_shapes
from tosa_deploy.model_options import ModelOptions, check_options, import_options, in_own_names
from tosa_deploy.spec.cores import Optimize, optimize_mode
from tosa_deploy.spec.target import Target

if TYPE_CHECKING:
    from tosa_deploy.comparator.caveats import Caveat
    from tosa_deploy.comparator.comparison import Comparison
    from tosa_deploy.comparator.tolerance import Tolerance
    from tosa_deploy.comparator.vectors import Vectors
    from tosa_deploy.device.base import Device, Model
    from tosa_deploy.importers.imported import Imported
    from tosa_deploy.package import Package

log = logging.getLogger(__name__)


# Devices, the compiler and packages are imported where they are used: `convert` needs none of them.
@dataclass(frozen=True)
class ModelFile:
    path: str
    graph: Graph
    """As written, unless shapes were given."""
    package: "Package | None" = None
    imported: "Imported | None" = None
    """For a .tflite or ONNX file."""
    former_package: "Package | None" = None
    """The package of a graph whose ports have changed. Its settings hold, but not its program or goldens."""

    @cached_property
    def runnable(self) -> Graph:
        from tosa_deploy.device.base import runnable

        return runnable(self.graph)

    @property
    def any_package(self) -> "Package | None":
        """The package whose settings hold, whether or not the ports have changed."""
        return self.package or self.former_package

    def optimize(self, wanted: Optimize | None) -> Optimize:
        return optimize_mode(wanted or (self.any_package.optimize if self.any_package else "speed"))

    def choose(self, **options: Unpack[ModelOptions]) -> "ModelFile":
        """With another entry function, shapes for its dynamic inputs, or fewer ports."""
        check_options(options)
        if options.get("approximate"):
            raise UsageError(f"{self.path}: --approximate applies only where a .tflite file is imported")
        options = in_own_names(options)
        entry, shapes = options.get("entry"), options.get("shapes")
        changes_ports = any(options.get(key) for key in ("fix", "state_pairs", "scales", "rename"))
        if entry is None and not (shapes or changes_ports):
            return self
        graph = self.graph if entry is None else replace(self.graph, entry=entry)
        _ = graph.main  # raises if there is no such function
        graph = resolve_shapes(graph, shapes) if shapes or changes_ports else graph
        if not changes_ports:
            return replace(self, graph=graph)
        from tosa_deploy.model_ports import change_ports

        return replace(
            self, graph=change_ports(graph, options), package=None, former_package=self.any_package
        )

    def target(self, source: Target | PathLike | None, to_pack: bool = False, **flags: Any) -> Target:
        """A package's own target stands where a module's `tosa.target_env` would."""
        if isinstance(source, Target):
            return replace(source, **flags)
        if (package := self.any_package) and source is None:
            from tosa_deploy.package import cpu_side

            # What its NPU lacks has been moved to the CPU, so only a new package is held to the NPU again.
            return replace(package.target if to_pack else cpu_side(package.target), **flags)
        return resolve_target(self.graph, source, **flags)

    def protect(self, *outputs: PathLike | None) -> None:
        """Refuses a file to be written that is the model itself."""
        for path in outputs:
            if path and same_file(path, self.path):
                raise UsageError(f"writing {path} would overwrite the model; give it a file of its own")

    def load_on(self, device: "Device", optimize: Optimize | None = None) -> "Model":
        """A board gets a package's own program, so that what is tested is what ships."""
        mode = self.optimize(optimize)
        if self.package:
            from tosa_deploy.device.board_device import BoardDevice
            from tosa_deploy.package.loading import load_package

            if isinstance(device, BoardDevice):
                return load_package(self.package, self.runnable, device, mode)
        return device.load_runnable(self.runnable, mode)

    def compare(
        self,
        model: "Model",
        device: str,
        vectors: "Vectors",
        tolerance: "Tolerance",
        optimize: Optimize | None,
        against_source: bool = False,
    ) -> "Comparison":
        """`model` is what `load_on` gave."""
        from tosa_deploy.comparator.comparison import compare

        mode, is_source = self.optimize(optimize), device == "source"
        if against_source or (is_source and not (vectors.outputs or vectors.states)):
            from tosa_deploy.comparator.against_source import compare_with_source

            result = compare_with_source(model, device, vectors, tolerance, mode)
        else:
            result = compare(model, device, vectors, tolerance, mode)
            has_goldens = vectors.outputs and not vectors.outputs.is_simulated
            if result.agrees and not (has_goldens or is_source):
                result = replace(result, caveats=[*result.caveats, *self._import_caveats()])
        if result.agrees and (device.startswith("npu:") or (self.package and self.package.target.npu)):
            from tosa_deploy.package.loading import npu_caveats

            return replace(result, caveats=[*npu_caveats(self.package, model), *result.caveats])
        return result

    @property
    def source_record(self) -> "dict[str, Any] | None":
        """What the package that it came from says of its import."""
        return self.any_package.manifest.get("source") if self.any_package else None

    def _import_caveats(self) -> "list[Caveat]":
        from tosa_deploy.comparator.caveats import about_import

        return about_import(self.source_record, is_imported=self.graph.origin is not None)


def model_name(path: PathLike) -> str:
    """`kws` for both kws.tosa and kws/model.tosa."""
    file = Path(path)
    return file.absolute().parent.name if file.stem == "model" else file.stem


def is_package(path: PathLike) -> bool:
    """A pipe can be read only once, so it is not looked into."""
    return Path(path).is_file() and kind_of(file_content(path)) is FileKind.ZIP


def open_model(path: PathLike, **options: Unpack[ModelOptions]) -> ModelFile:
    check_options(options)
    return open_content(os.fspath(path), file_content(path), **options)


def open_content(source: str, content: bytes | mmap, **options: Unpack[ModelOptions]) -> ModelFile:
    kind = kind_of(content)
    if kind is FileKind.ZIP:
        from tosa_deploy.package import read_package

        package = read_package(content, source)
        for note in package.manifest.get("source", {}).get("notes", ()):
            log.info("%s: %s", source, note)
        return ModelFile(source, package.graph, package).choose(**options)
    options = in_own_names(options)
    if imported := _import(kind, content, source, options):
        return _from_import(imported, source, options)
    try:
        graph = read_model(source, content)
    except ReadError:
        if kind is FileKind.TEXT:
            refuse_c_file(source)
            _refuse_text(source, content)
        raise
    return ModelFile(source, graph).choose(**options)


def _refuse_text(source: str, content: bytes | mmap) -> None:
    """A failed download keeps its name, and the errors of MLIR would only mislead its owner."""
    if (suffix := Path(source).suffix.lower()) in (".tflite", ".onnx", ".tdpkg"):
        start = (
            content[:60]
            .decode(text_encoding(content[:2]), errors="replace")
            .strip()
            .partition("\n")[0]
            .strip()
        )
        raise ReadError(f"{source}: this is text that starts with {start!r}, not a binary {suffix} file")


def _from_import(imported: "Imported", source: str, options: ModelOptions) -> ModelFile:
    from tosa_deploy.importers.source_link import SourceLink

    for note in imported.notes:
        log.info("%s: %s", source, note)
    graph = replace(imported.graph, origin=SourceLink.of(imported, import_options(options)))
    left: ModelOptions = {**options, "shapes": None, "fix": None}
    if imported.format == "tflite":
        left["approximate"] = None
    return ModelFile(source, graph, imported=imported).choose(**left)


def _import(kind: FileKind, content: bytes | mmap, source: str, options: ModelOptions) -> "Imported | None":
    """None unless it is a framework's own file."""
    # C that starts with a brace or an attribute looks like JSON.
    if kind in (FileKind.TEXT, FileKind.JSON) and holds_model_array(content):
        kind, content = FileKind.TFLITE, read_model_array(content, source)
    if kind is FileKind.TFLITE:
        from tosa_deploy.importers.tflite.importer import import_tflite

        return import_tflite(content, source, import_options(options))
    if kind is FileKind.ONNX:
        from tosa_deploy.importers.onnx import import_onnx

        return import_onnx(content, source, import_options(options))
    return None
