"""A package, read back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from mmap import mmap

from tosa_deploy.comparator.vectors import Values
from tosa_deploy.errors import InputError, ReadError
from tosa_deploy.formats.flatbuffer import read_tosa
from tosa_deploy.formats.limits import MAX_INVOCATIONS
from tosa_deploy.formats.tensors import parse_tensors
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.names import Role
from tosa_deploy.npu.deployment import Deployment
from tosa_deploy.package.container import Manifest, unseal
from tosa_deploy.package.manifest import (
    GOLDEN_FILES,
    MODEL_FILE,
    PROGRAM_FILE,
    check_programs,
    read_target,
    restore_ports,
)
from tosa_deploy.package.npu_parts import read_deployment
from tosa_deploy.records import Record
from tosa_deploy.spec.cores import Optimize, optimize_mode
from tosa_deploy.spec.target import Target


@dataclass(frozen=True)
class Golden:
    """Consecutive invocations from the variables' initial values. The three lists have the same length."""

    inputs: list[Values]
    outputs: list[Values]
    states: list[Values]
    """After each invocation. A variable that has no value yet after the first is left out."""


@dataclass(frozen=True)
class Package:
    graph: Graph
    target: Target
    optimize: Optimize
    golden: Golden = field(repr=False)
    manifest: Manifest = field(repr=False)
    files: Mapping[str, bytes] = field(repr=False)

    @property
    def program(self) -> bytes:
        """The whole graph, compiled for the target's core and any NPU."""
        return self.files[PROGRAM_FILE]

    def deployment(self, graph: Graph) -> Deployment | None:
        """For an NPU: `graph`, which is the package's made runnable, with its parts' command streams."""
        npu = self.manifest.get("npu")
        return read_deployment(graph, npu, self.files) if npu else None

    @property
    def calls_npu(self) -> bool:
        """Whether `program` does. In a package from 0.1.0 it is for the CPU alone."""
        return "npu" in self.manifest["program"].get("kernels", ())


def read_package(content: bytes | mmap, source: str) -> Package:
    manifest, files = unseal(content, source)
    graph = read_tosa(_file(files, MODEL_FILE, source), source)
    _file(files, PROGRAM_FILE, source)
    restore_ports(graph, manifest)
    check_programs(manifest, files)
    target = read_target(manifest.require_record("target"))
    optimize = manifest.parsed(optimize_mode, manifest.require("optimize", str))
    golden = _read_golden(graph, manifest.require_record("golden"), files, source)
    return Package(graph, target, optimize, golden, dict(manifest.content), files)


def _file(files: Mapping[str, bytes], name: str, source: str) -> bytes:
    if name not in files:
        raise ReadError(f"{source}: the package is damaged: it lacks {name}")
    return files[name]


def _read_golden(graph: Graph, entry: Record, files: Mapping[str, bytes], source: str) -> Golden:
    def read(tensors: Sequence[Tensor], role: Role) -> list[Values]:
        name = GOLDEN_FILES[role]
        try:
            return parse_tensors(_file(files, name, source), f"{source}: {name}", tensors, role).values
        except InputError as error:
            entry.fail(f"the vectors do not fit the graph: {error}")

    if not (count := entry.require_amount("invocations", int)):
        return Golden([], [], [])
    variables = [variable.as_tensor() for variable in graph.variables]
    lists = [read(graph.inputs, "input"), read(graph.outputs, "output"), read(variables, "variable")]
    # A file with no arrays cannot say how many invocations it stands for.
    if count > MAX_INVOCATIONS or any(values[0] and len(values) != count for values in lists):
        entry.fail(f"the vectors are not of {count} invocations")
    return Golden(*(values if values[0] else values * count for values in lists))
