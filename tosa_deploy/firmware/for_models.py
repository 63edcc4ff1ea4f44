"""Firmware for given models."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.abi import Kernel
from tosa_deploy.compiler.emit.read_back import needs_of
from tosa_deploy.files import PathLike
from tosa_deploy.firmware.boards import find_board
from tosa_deploy.firmware.build import BuildOptions, Firmware, build_firmware
from tosa_deploy.graph import Graph
from tosa_deploy.spec.cores import BACKENDS, BackendName, Optimize


class Model(NamedTuple):
    graph: Graph
    """Prepared."""
    optimize: Optimize
    program: bytes | None = None
    """A package's own, which another release may have compiled."""


def kernels_to_export(models: Sequence[Model]) -> dict[BackendName, set[Kernel]]:
    """What each back end's build needs to run these models, compiled for it or as portable programs."""
    kernels = {backend: set[Kernel]() for backend in BACKENDS}
    for model in models:
        for backend in BACKENDS:
            kernels[backend] |= kernels_of([model.graph], backend, model.optimize)
        if model.program:
            needs = needs_of(model.program, model.graph.source or "the package")
            kernels[needs.backend] |= needs.kernels
    return {backend: some | kernels["portable"] for backend, some in kernels.items()}


def kernels_of(
    graphs: Iterable[Graph], backend: BackendName, optimize: Optimize = "speed"
) -> frozenset[Kernel]:
    """The kernels that prepared graphs need."""
    return frozenset(kernel for graph in graphs for kernel in compile_graph(graph, backend, optimize).kernels)


def build_for_models(
    board_name: str,
    only: Sequence[Graph] = (),
    linked: Graph | None = None,
    *,
    optimize: Optimize = "speed",
    arena_bytes: int | None = None,
    sources: Sequence[PathLike] = (),
    compiler: str | None = None,
) -> Firmware:
    """With the operators of the graphs in `only`, or all if there are none, and `linked` in the image."""
    board = find_board(board_name)
    backend = board.core.backend
    program = compile_graph(linked, backend, optimize) if linked else None
    kernels = kernels_of(only, backend, optimize).union(program.kernels if program else ()) if only else None
    options = BuildOptions(
        kernels, program.data if program else None, arena_bytes, sources, compiler=compiler
    )
    return build_firmware(board, options)
