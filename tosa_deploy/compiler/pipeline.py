"""The compiler's passes, by name and in order. The IR is verified after each."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from tosa_deploy.compiler.abi import KERNELS, Kernel
from tosa_deploy.compiler.backends import KERNEL_SETS, KernelSet
from tosa_deploy.compiler.backends.portable import needed_kernel
from tosa_deploy.compiler.calls import Listing
from tosa_deploy.compiler.emit.listing_text import listing_text
from tosa_deploy.compiler.emit.notes import describe
from tosa_deploy.compiler.emit.serialize import serialize
from tosa_deploy.compiler.ir import Body, Excerpt, Node, Shift
from tosa_deploy.compiler.ir.build import build_ir
from tosa_deploy.compiler.ir.text import ir_text
from tosa_deploy.compiler.ir.verify import find_faults
from tosa_deploy.compiler.limits import MAX_BYTES, too_large
from tosa_deploy.compiler.lowering import lower
from tosa_deploy.compiler.memory.arena import Arena, lay_out
from tosa_deploy.compiler.memory.pinning import pin_operands
from tosa_deploy.compiler.memory.proof import UnsoundError, prove
from tosa_deploy.compiler.memory.relocation import relocate
from tosa_deploy.compiler.passes import (
    crops,
    excerpts,
    fold,
    fuse,
    histories,
    lines,
    mixed_depthwise,
    order,
    prune,
    runs,
    settle,
    strips,
    unused,
    variables,
    views,
)
from tosa_deploy.compiler.passes.rewriting import Options
from tosa_deploy.compiler.program import Program
from tosa_deploy.compiler.support import support_findings
from tosa_deploy.errors import CheckError, InternalError
from tosa_deploy.files import PathLike, write_file
from tosa_deploy.findings import Location, Report
from tosa_deploy.graph import Graph
from tosa_deploy.spec.cores import BackendName, Optimize

Pass = Callable[[Body, Options], list[Node]]

PASSES: dict[str, Pass] = {
    "fold": fold.fold_constants,
    "fuse-layers": fuse.fuse_layers,
    "prune": prune.prune_channels,
    "fuse-elementwise": fuse.fuse_elementwise,
    "fuse-floats": fuse.fuse_floats,
    "views": views.make_views,
    "crops": crops.make_crops,
    "drop-unused": unused.drop_unused,
    "join-depthwise": mixed_depthwise.join_depthwise,
    "histories": histories.shift_histories,
    "lines": lines.fit_lines,
    "strips": strips.run_in_strips,
    "order": order.order_for_peak,
    "excerpts": excerpts.make_excerpts,
    "settle": settle.settle_channels,
    "lengthen-runs": runs.lengthen_all_runs,
    "variables": variables.use_variables_in_place,
}
"""`--optimize none` runs none of them."""

_FEWER_COPIES = ("histories", "excerpts")
"""The passes that may spend some bytes of arena to save a copy."""

_SCRATCH_SHARES = (1 / 2, 1 / 4, 1 / 8, 1 / 16)

Watcher = Callable[[str, Callable[[], str]], None]
"""Is given the name of each stage that has run, and a function that prints the result."""


def ignore_stage(name: str, text: Callable[[], str]) -> None:
    pass


def compile_graph(
    graph: Graph,
    backend: BackendName = "portable",
    optimize: Optimize = "speed",
    missing: Collection[Kernel] = (),
    watch: Watcher = ignore_stage,
    arena_budget: int | None = None,
) -> Program:
    """The graph must be legal TOSA with static shapes. Raises CheckError if no firmware can run it.

    The program does without the `missing` kernels where it can. It gives up some speed if that brings its
    arena within the budget.
    """
    if findings := support_findings(graph):
        raise CheckError(Report(findings))
    options = Options(
        optimize, lambda node: needed_kernel(node) not in missing, KERNELS["copy"] not in missing
    )
    compile_with = partial(_compile, graph, backend, missing, watch, arena_budget)
    program = compile_with(options)
    if optimize != "none" and any(kernel in missing for kernel in program.kernels):
        # Firmware that was built for this graph has a node's best kernel, and may lack its general one.
        fused = compile_with(replace(options, is_usable=lambda node: True))
        return program if any(kernel in missing for kernel in fused.kernels) else fused
    return program


def kernels_for_budgets(graph: Graph, backend: BackendName, optimize: Optimize) -> set[Kernel]:
    """What a graph that compiles may call once it has given up speed for some arena budget."""
    if optimize == "none":
        return set()
    entries = [run_passes(graph, Options(optimize))]
    if _spends_arena_on_copies(entries[0]):
        entries.append(run_passes(graph, Options(optimize), without=_FEWER_COPIES))
    kernels = {KERNELS["copy"]}  # another layout may relocate a tensor
    for entry, share in product(entries, (*_SCRATCH_SHARES, 0)):
        kernels.update(lower(entry, graph.variables, KERNEL_SETS[backend], optimize, share).kernels)
    return kernels


def _spends_arena_on_copies(entry: Body) -> bool:
    return any(isinstance(one, Shift | Excerpt) for one in entry.nodes)


def _compile(
    graph: Graph,
    backend: BackendName,
    missing: Collection[Kernel],
    watch: Watcher,
    arena_budget: int | None,
    options: Options,
) -> Program:
    entry, optimize = run_passes(graph, options, watch), options.optimize
    kernels = KERNEL_SETS[backend].without(missing)
    plan = partial(_plan, graph, kernels.plain() if optimize == "none" else kernels, optimize)
    listing, arena = plan(entry, 1, watch)
    if arena_budget is not None and arena.size > arena_budget:
        least = plan(entry, 0)
        if least.arena.size > arena_budget and _spends_arena_on_copies(entry):
            entry = run_passes(graph, options, without=_FEWER_COPIES)
            least = plan(entry, 0)
        if least.arena.size <= arena_budget:
            tighter = (plan(entry, share) for share in _SCRATCH_SHARES)
            listing, arena = next((one for one in tighter if one.arena.size <= arena_budget), least)
            watch("fit-budget", lambda: listing_text(listing, arena))
    if listing.pins and all("portable" in kernel.backends for kernel in listing.kernels):
        backend = "portable"  # so that the very bytes that ship also run on the model of the NPU
    if arena.size > MAX_BYTES:
        raise CheckError(Report([too_large("the arena", arena.size, Location(graph.source))]))
    try:
        prove(listing, arena)
    except UnsoundError as error:
        raise _internal_error(graph, str(error)) from error
    return describe(serialize(listing, arena, backend), backend, graph, listing, arena)


class _Plan(NamedTuple):
    listing: Listing
    arena: Arena


def _plan(
    graph: Graph,
    kernels: KernelSet,
    optimize: Optimize,
    entry: Body,
    scratch_share: float,
    watch: Watcher = ignore_stage,
) -> _Plan:
    listing = pin_operands(lower(entry, graph.variables, kernels, optimize, scratch_share))
    arena = lay_out(listing)
    watch("lower", lambda: listing_text(listing, arena))
    if optimize != "none" and KERNELS["copy"] not in kernels.missing:
        listing, arena = relocate(listing, arena, optimize)
        watch("relocate", lambda: listing_text(listing, arena))
    return _Plan(listing, arena)


def dump_to(folder: PathLike | None) -> Watcher:
    """Writes one numbered text file for each stage, in place of an earlier compile's."""
    names: list[str] = []

    def write(name: str, text: Callable[[], str]) -> None:
        if folder is None:
            return
        if not names:
            for path in Path(folder).glob("[0-9][0-9]-*.txt"):
                if path.stem[3:] in ("build", *PASSES, "lower", "relocate", "fit-budget"):
                    with suppress(OSError):  # writing will say what is wrong with the folder
                        path.unlink()
        write_file(Path(folder, f"{len(names):02}-{name}.txt"), text())
        names.append(name)

    return write


def run_passes(
    graph: Graph, options: Options, watch: Watcher = ignore_stage, without: Collection[str] = ()
) -> Body:
    entry = build_ir(graph)
    watch("build", lambda: ir_text(entry))
    for name, run in PASSES.items() if options.optimize != "none" else ():
        if name in without:
            continue
        changed = []
        for body in entry.walk():
            before, body.nodes = body.nodes, run(body, options)
            if body.nodes != before:
                changed.append((body, before))
        watch(name, lambda: ir_text(entry))
        for body, before in changed:
            for fault in find_faults(body, sound=set(before)):
                raise _internal_error(graph, f"after the pass '{name}', {fault}")
    return entry


def _internal_error(graph: Graph, fault: str) -> InternalError:
    return InternalError(
        f"{graph.source or 'the graph'}: internal error in the compiler: {fault}. No program was made. "
        "Please report this; --optimize none may avoid it."
    )
