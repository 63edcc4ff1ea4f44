"""Whether a graph fits a target, as far as only compiling it shows. `check` and `pack` both ask here."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from tosa_deploy import checker
from tosa_deploy.compiler import Program, compile_graph, dump_to
from tosa_deploy.device.base import runnable
from tosa_deploy.errors import CheckError, RunError, refuse
from tosa_deploy.files import PathLike
from tosa_deploy.findings import Finding, Location, Report
from tosa_deploy.graph import Graph
from tosa_deploy.graph.npu_operator import Stream, is_npu_operator, stream_of
from tosa_deploy.npu.placement import Judge, Plan, known_obstacles, plan_for_npu
from tosa_deploy.npu.vela import VelaMissingError
from tosa_deploy.package.demands import demands_of
from tosa_deploy.package.npu_proof import judge_for, proof_inputs
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.npus import ALIGNMENT, npu_of_payload
from tosa_deploy.spec.target import Target, backend_for

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    program: Program
    plan: Plan | None
    memory: dict[str, int]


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


def compile_for_target(
    graph: Graph,
    target: Target,
    optimize: Optimize = "speed",
    vela_options: Sequence[str] = (),
    dump_passes: PathLike | None = None,
    judge: Judge | None = None,
) -> Fitted:
    """Raises CheckError if the firmware cannot run the graph, or the target's NPU too little of it."""
    backend, watch, plan = backend_for(target), dump_to(dump_passes), None
    compiled = list(filter(is_npu_operator, graph.main.walk()))
    if target.npu and not compiled:
        plan = plan_for_npu(graph, target, optimize, vela_options, judge)
        if not (any(plan.compiled) and target.cpu_fallback):
            refuse(plan.obstacles)
        program = plan.deployment.compile(backend, optimize, watch=watch)
        if target.arena_bytes is not None and program.arena_bytes > target.arena_bytes:
            # Vela had the whole budget. Its parts must leave room for the state and the CPU's tensors.
            beside = program.arena_bytes - max(
                (one.stream.workspace_bytes for one in plan.compiled if one), default=0
            )
            if 0 < beside < target.arena_bytes:
                smaller = replace(target, arena_bytes=max(target.arena_bytes - beside - ALIGNMENT, 0))
                plan = plan_for_npu(graph, smaller, optimize, vela_options, judge)
                program = plan.deployment.compile(backend, optimize, watch=dump_to(dump_passes))
        streams = [one.stream for one in plan.compiled if one]
    else:
        program = compile_graph(graph, backend, optimize, watch=watch, arena_budget=target.arena_bytes)
        streams = list(map(stream_of, compiled))
        for stream in streams:
            _require_npu(stream, target, Location(graph.source))
    memory = {"program_bytes": len(program.data), "arena_bytes": program.arena_bytes}
    if streams:
        memory["fast_bytes"] = max(stream.fast_bytes for stream in streams)
    return Fitted(program, plan, memory)


def _require_npu(stream: Stream, target: Target, location: Location) -> None:
    """A target that names neither a core nor an NPU leaves the hardware open."""
    npu = npu_of_payload(stream.payload)
    if npu is None or not (target.npu or target.core):
        return
    if npu.name != target.npu:
        message = f"a command stream is for {npu.name}, and the target has {target.npu or 'no NPU'}"
        fix = f"give the file that Vela was given, or use --target {npu.name}"
        if target.core:
            fix += ", or a target file with both a core and an npu"
        refuse([Finding("device-npu", "target", message, location, fix=fix)])
    if stream.fast_bytes and target.memory_mode not in (None, "dedicated-sram"):
        needed = f"a command stream needs {stream.fast_bytes:,} bytes of fast memory"
        message = f"{needed}, and the memory mode {target.memory_mode} has none"
        fix = f"give the file that Vela was given, or use --target {npu.name}:dedicated-sram"
        refuse([Finding("device-npu", "target", message, location, fix=fix)])


def audit_compiled(
    graph: Graph, target: Target, optimize: Optimize = "speed", vela_options: Sequence[str] = ()
) -> checker.Audit:
    """The checker's audit, with the target's memory budgets and what its NPU leaves to the CPU."""
    result = checker.audit(graph, target)
    findings = checker.check(graph, cpu_side(target)).findings if target.npu else result.report.findings
    if result.smallest_target is None or (target.npu and findings):
        return replace(result, report=Report(findings))
    try:
        fitted = _compile_as_pack_would(runnable(graph), target, optimize, vela_options)
    except CheckError as error:
        return replace(result, report=Report([*findings, *error.report.findings]))
    except VelaMissingError as error:
        log.warning("%s. Until then, its limits on shapes and the memory budgets go unchecked", error)
        obstacles, has_rest = known_obstacles(runnable(graph), target)
        if has_rest and target.cpu_fallback:
            demands = checker.Demands(note="Vela is not installed")
            return replace(result, report=Report([]), left_to_cpu=tuple(obstacles), demands=demands)
        return replace(result, report=Report(obstacles))
    room = [
        checker.Headroom(f"{what}_bytes", *use, None) for what, use in _uses(target, **fitted.memory).items()
    ]
    return replace(
        result,
        report=Report([*findings, *budget_findings(target, Location(graph.source), **fitted.memory)]),
        headroom=(*result.headroom, *reversed(room)),
        left_to_cpu=tuple(fitted.plan.reasons) if fitted.plan else (),
        demands=demands_of(fitted.program, target, fitted.plan, fitted.memory.get("fast_bytes", 0)),
    )


def _compile_as_pack_would(
    graph: Graph, target: Target, optimize: Optimize, vela_options: Sequence[str]
) -> Fitted:
    compile_with = partial(compile_for_target, graph, target, optimize, vela_options)
    try:
        return compile_with(judge=judge_for(graph, target, proof_inputs(graph, target)))
    except RunError:  # random inputs do not suit it, so `pack` would be given others
        return compile_with(judge=judge_for(graph, target, []))


def budget_findings(
    target: Target, location: Location, program_bytes: int, arena_bytes: int, fast_bytes: int = 0
) -> list[Finding]:
    fixes = {
        "program": "use a smaller model, or raise program_bytes",
        "arena": "try --optimize memory, or raise arena_bytes",
    }
    return [
        Finding(
            f"{what}-budget",
            "target",
            f"the {what} needs {needed:,} bytes, and the target allows {budget:,}",
            location,
            needed,
            budget,
            fixes[what],
        )
        for what, (needed, budget) in _uses(target, program_bytes, arena_bytes, fast_bytes).items()
        if needed > budget
    ]


def _uses(
    target: Target, program_bytes: int, arena_bytes: int, fast_bytes: int = 0
) -> dict[str, tuple[int, int]]:
    """An NPU's fast memory is apart from the arena, so the budget bounds each, and not their sum."""
    uses = {
        "program": (program_bytes, target.program_bytes),
        "arena": (max(arena_bytes, fast_bytes), target.arena_bytes),
    }
    return {what: (needed, budget) for what, (needed, budget) in uses.items() if budget is not None}
