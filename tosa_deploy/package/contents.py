"""A package, read back."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from mmap import mmap
from typing import get_args

from tosa_deploy.comparator.vectors import Values
from tosa_deploy.errors import InputError, ReadError, UsageError
from tosa_deploy.formats.flatbuffer import read_tosa
from tosa_deploy.formats.limits import MAX_INVOCATIONS
from tosa_deploy.formats.tensors import parse_tensors
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.values import Role
from tosa_deploy.package.container import Manifest, unseal
from tosa_deploy.package.manifest import GOLDEN_FILES, MODEL_FILE, PROGRAM_FILE, read_target, restore_tensors
from tosa_deploy.spec.cores import Optimize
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
        """The whole graph, compiled for the target's core."""
        return self.files[PROGRAM_FILE]


def read_package(content: bytes | mmap, source: str) -> Package:
    manifest, files = unseal(content, source)
    with reading_manifest(source):
        graph = read_tosa(files[MODEL_FILE], source)
        restore_tensors(graph.inputs, manifest["inputs"])
        restore_tensors(graph.outputs, manifest["outputs"])
        if manifest["optimize"] not in get_args(Optimize) or PROGRAM_FILE not in files:
            raise ValueError("there is no usable program")
        golden = _read_golden(graph, manifest["golden"]["invocations"], files, source)
        return Package(graph, read_target(manifest["target"]), manifest["optimize"], golden, manifest, files)


@contextmanager
def reading_manifest(source: str | None) -> Iterator[None]:
    """A manifest can be edited, so that a key is missing or holds the wrong thing."""
    try:
        yield
    except KeyError as error:
        raise ReadError(f"{source}: the package is damaged: it lacks {error}") from error
    except (TypeError, ValueError, AttributeError, OverflowError, UsageError, InputError) as error:
        raise ReadError(f"{source}: the package is damaged: its manifest does not fit: {error}") from error


def _read_golden(graph: Graph, count: int, files: Mapping[str, bytes], source: str) -> Golden:
    def read(tensors: Sequence[Tensor], role: Role) -> list[Values]:
        name = GOLDEN_FILES[role]
        return parse_tensors(files[name], f"{source}: {name}", tensors, role).values

    if not count:
        return Golden([], [], [])
    variables = [variable.as_tensor() for variable in graph.variables]
    lists = [read(graph.inputs, "input"), read(graph.outputs, "output"), read(variables, "variable")]
    # A file with no arrays cannot say how many invocations it stands for.
    if count > MAX_INVOCATIONS or any(values[0] and len(values) != count for values in lists):
        raise ValueError(f"the golden vectors are not of {count} invocations")
    return Golden(*(values if values[0] else values * count for values in lists))
