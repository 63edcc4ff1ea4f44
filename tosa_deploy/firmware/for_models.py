"""Finds the kernels that given models need, and builds firmware with only those."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.abi import KERNELS, Kernel
from tosa_deploy.compiler.emit.read_back import needs_of
from tosa_deploy.compiler.pipeline import kernels_for_budgets
from tosa_deploy.files import PathLike
from tosa_deploy.firmware.boards import find_board
from tosa_deploy.firmware.build import BuildOptions, Firmware, build_firmware
from tosa_deploy.graph import Graph
from tosa_deploy.spec.cores import BACKENDS, BackendName, Optimize

_FIRST_RELEASE_IDS = frozenset(
    (*range(1, 76), *range(128, 133), *range(136, 140), 160, 161, 162, 164, 165, 170, *range(192, 204))
)


class KeptModel(NamedTuple):
    """A model whose kernels a build must keep."""

    graph: Graph
    """Prepared."""
    optimize: Optimize
    program: bytes | None = None
    """A package's own, which another release may have compiled."""


def kernels_to_export(
    models: Sequence[KeptModel], with_first_release: bool = False
) -> dict[BackendName, set[Kernel]]:
    """What each back end's build needs to run these models, compiled for it or as portable programs.

    They may be packed to any arena budget. `with_first_release` adds the kernels that 0.1.0 had for them,
    which its C arrays call.
    """
    newer = {kernel for kernel in KERNELS.values() if kernel.id not in _FIRST_RELEASE_IDS}
    kernels = {backend: set[Kernel]() for backend in BACKENDS}
    for model in models:
        for backend in BACKENDS:
            needed = kernels_of([model.graph], backend, model.optimize)
            kernels[backend] |= needed | kernels_for_budgets(model.graph, backend, model.optimize)
            if with_first_release and not model.program and needed & newer:
                kernels[backend].update(compile_graph(model.graph, backend, model.optimize, newer).kernels)
        if model.program:
            needs = needs_of(model.program, model.graph.source)
            kernels[needs.backend] |= needs.kernels
    return {backend: some | kernels["portable"] for backend, some in kernels.items()}


def kernels_of(
    graphs: Iterable[Graph], backend: BackendName, optimize: Optimize = "speed"
) -> frozenset[Kernel]:
    """The kernels that prepared graphs need."""
    return frozenset(kernel for graph in graphs for kernel in compile_graph(graph, backend, optimize).kernels)


def _kernels_as_packed(model: KeptModel, backend: BackendName) -> frozenset[Kernel]:
    kernels = kernels_of([model.graph], backend, model.optimize)
    needs = needs_of(model.program, model.graph.source) if model.program else None
    return kernels.union(needs.kernels) if needs and needs.backend == backend else kernels


def build_for_models(
    board_name: str,
    only: Sequence[Graph] = (),
    linked: Graph | None = None,
    *,
    optimize: Optimize = "speed",
    arena_bytes: int | None = None,
    sources: Sequence[PathLike] = (),
    compiler: str | None = None,
    packed: Sequence[KeptModel] = (),
) -> Firmware:
    """With the operators of the graphs in `only`, or all if there are none, and `linked` in the image.

    `packed` has those of `only` that come from packages.
    """
    board = find_board(board_name)
    backend = board.core.backend
    program = compile_graph(linked, backend, optimize, arena_budget=arena_bytes) if linked else None
    kernels = kernels_of(only, backend, optimize).union(program.kernels if program else ()) if only else None
    if kernels is not None:
        models = [*(KeptModel(graph, optimize) for graph in only), *packed]
        for model in packed:
            kernels |= _kernels_as_packed(model, backend)
        if arena_bytes is not None:
            kernels = kernels.union(*(kernels_for_budgets(graph, backend, optimize) for graph in only))
        if sources:  # a host compiles for the device's kernels, but the user's C may load a portable program
            kernels = kernels.union(*(_kernels_as_packed(model, "portable") for model in models))
    options = BuildOptions(
        kernels, program.data if program else None, arena_bytes, sources, compiler=compiler
    )
    return build_firmware(board, options)
