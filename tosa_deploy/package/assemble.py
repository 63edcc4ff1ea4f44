"""Makes a package. The same graph, target and options always give the same bytes."""

from collections.abc import Sequence
from dataclasses import replace

from tosa_deploy.checker import check_runnable
from tosa_deploy.comparator.inputs import DEFAULT_RANDOM, random_inputs
from tosa_deploy.comparator.vectors import Vectors
from tosa_deploy.compiler import Program, compile_graph, dump_to
from tosa_deploy.errors import CheckError
from tosa_deploy.files import PathLike
from tosa_deploy.findings import Finding, Location, Report
from tosa_deploy.formats.flatbuffer import read_tosa, tosa_bytes
from tosa_deploy.formats.tensors import Invocations, state_bytes, tensor_bytes
from tosa_deploy.graph import Graph
from tosa_deploy.npu.placement import Plan, plan_for_npu
from tosa_deploy.npu.vela import accelerator_in
from tosa_deploy.package import manifest
from tosa_deploy.package.container import Manifest, seal
from tosa_deploy.package.contents import Golden
from tosa_deploy.package.goldens import make_goldens
from tosa_deploy.package.npu_parts import describe_parts
from tosa_deploy.records import Record
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.target import Target, backend_for, retargeted


def pack(
    graph: Graph,
    target: Target,
    *,
    optimize: Optimize = "speed",
    vectors: Vectors | None = None,
    seed: int = 0,
    vela_options: Sequence[str] = (),
    dump_passes: PathLike | None = None,
) -> bytes:
    """The package of a prepared graph. Raises CheckError if the graph does not fit the target.

    The goldens are made from `vectors`, or else from `seed`. Empty vectors give a package without any.
    """
    if target.npu and (named := accelerator_in(vela_options)):
        target = retargeted(target, named)
    _refuse(check_runnable(graph, cpu_side(target)).findings)
    content = tosa_bytes(graph)
    description: Manifest = {
        "target": manifest.describe_target(target),
        "optimize": optimize,
        "inputs": manifest.describe_tensors(graph.inputs),
        "outputs": manifest.describe_tensors(graph.outputs),
        "variables": list(map(manifest.describe_variable, graph.variables)),
    }
    # All else is made from the stored file, which is what a reader of the package has.
    stored = read_tosa(content, graph.source or manifest.MODEL_FILE)
    manifest.restore_ports(stored, Record(description, stored.source or "the graph"))
    program, plan = compile_for_target(stored, target, optimize, vela_options, dump_passes)
    description["program"] = manifest.describe_program(program, manifest.PROGRAM_FILE)
    files = {manifest.MODEL_FILE: content, manifest.PROGRAM_FILE: program.data}
    memory = memory_needs(program, plan)
    _refuse(budget_findings(target, Location(graph.source), **memory))

    golden, outputs_from = make_goldens(stored, vectors, seed, optimize)
    if plan:
        proof = golden.inputs or random_inputs(stored, DEFAULT_RANDOM)
        description["npu"] = describe_parts(plan, backend_for(target), optimize, proof, files)
    description["memory"] = memory
    description["golden"] = {
        "invocations": len(golden.inputs),
        "outputs_from": outputs_from,
    }
    return seal(description, files | _golden_files(stored, golden))


def compile_for_target(
    graph: Graph,
    target: Target,
    optimize: Optimize = "speed",
    vela_options: Sequence[str] = (),
    dump_passes: PathLike | None = None,
) -> tuple[Program, Plan | None]:
    """Raises CheckError if the target has an NPU that can run no part of the graph."""
    backend, watch = backend_for(target), dump_to(dump_passes)
    if not target.npu:
        return compile_graph(graph, backend, optimize, watch=watch), None
    plan = plan_for_npu(graph, target, optimize, vela_options)
    if not any(plan.compiled):
        _refuse(plan.obstacles)
    return plan.deployment.compile(backend, optimize, watch=watch), plan


def memory_needs(program: Program, plan: Plan | None) -> dict[str, int]:
    needs = {"program_bytes": len(program.data), "arena_bytes": program.arena_bytes}
    if plan:
        needs["fast_bytes"] = max((one.stream.fast_bytes for one in plan.compiled if one), default=0)
    return needs


def cpu_side(target: Target) -> Target:
    """What the whole graph must meet. Whatever an NPU lacks is left to the CPU beside it."""
    if not target.npu:
        return target
    everything = Target()
    return replace(
        target,
        profiles=everything.profiles,
        extensions=everything.extensions,
        limits={},
        dropped_operators=(),
    )


def budget_findings(
    target: Target, location: Location, program_bytes: int, arena_bytes: int, fast_bytes: int = 0
) -> list[Finding]:
    """An NPU's fast memory is apart from the arena, so the budget bounds each, and not their sum."""
    arena_bytes = max(arena_bytes, fast_bytes)
    budgets = (
        ("program", program_bytes, target.program_bytes, "use a smaller model, or raise program_bytes"),
        ("arena", arena_bytes, target.arena_bytes, "try --optimize memory, or raise arena_bytes"),
    )
    return [
        Finding(
            f"{what}-budget",
            "target",
            f"the {what} needs {needed:,} bytes, and the target allows {budget:,}",
            location,
            needed,
            budget,
            fix,
        )
        for what, needed, budget, fix in budgets
        if budget is not None and needed > budget
    ]


def _refuse(findings: list[Finding]) -> None:
    if findings:
        raise CheckError(Report(findings))


def _golden_files(graph: Graph, golden: Golden) -> dict[str, bytes]:
    if not golden.inputs:
        return {}
    return {
        manifest.GOLDEN_FILES["input"]: tensor_bytes(graph.inputs, Invocations(golden.inputs)),
        manifest.GOLDEN_FILES["output"]: tensor_bytes(graph.outputs, Invocations(golden.outputs)),
        manifest.GOLDEN_FILES["variable"]: state_bytes(graph.variables, Invocations(golden.states)),
    }
