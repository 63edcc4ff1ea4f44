"""Makes a package. The same graph, target and options always give the same bytes."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from numpy.typing import ArrayLike

from tosa_deploy.checker import check
from tosa_deploy.comparator.caveats import about_outputs
from tosa_deploy.comparator.inputs import DEFAULT_RANDOM, random_inputs
from tosa_deploy.comparator.vectors import Values, Vectors, execute
from tosa_deploy.compiler import compile_graph
from tosa_deploy.device.simulator import SimulatorModel
from tosa_deploy.errors import CheckError, InputError
from tosa_deploy.findings import Finding, Location, Report
from tosa_deploy.formats.flatbuffer import read_tosa, tosa_bytes
from tosa_deploy.formats.tensors import Invocations, state_bytes, tensor_bytes
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.values import Role, bind_values, name_values
from tosa_deploy.package import manifest
from tosa_deploy.package.container import Manifest, seal
from tosa_deploy.package.contents import Golden
from tosa_deploy.package.npu import build_for_npu
from tosa_deploy.records import Record
from tosa_deploy.sim.custom import can_simulate
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.target import Target, backend_for

Given = Sequence[Mapping[str, ArrayLike]]

log = logging.getLogger(__name__)


def pack(
    graph: Graph,
    target: Target,
    *,
    optimize: Optimize = "speed",
    inputs: Given | None = None,
    expected: Given | None = None,
    vela_options: Sequence[str] = (),
) -> bytes:
    """The package of a prepared graph. Raises CheckError if the graph does not fit the target.

    The golden vectors are `inputs` (by default, random ones) with `expected` (by default, the simulator's
    outputs). Empty `inputs` give a package without any.
    """
    _refuse(check(graph, cpu_side(target)).findings)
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
    program = compile_graph(stored, backend_for(target), optimize)
    description["program"] = manifest.describe_program(program, manifest.PROGRAM_FILE)
    files = {manifest.MODEL_FILE: content, manifest.PROGRAM_FILE: program.data}
    memory = {"program_bytes": len(program.data), "arena_bytes": program.arena_bytes}

    golden = _make_golden(stored, inputs, expected, optimize)
    for caveat in about_outputs(golden.outputs):
        log.warning("the goldens show little: %s; give inputs of your own", caveat.message)
    if target.npu:
        proof = golden.inputs or random_inputs(stored, DEFAULT_RANDOM)
        build = build_for_npu(stored, target, program.backend, optimize, proof, vela_options)
        description["npu"], memory = build.description, build.memory
        files |= build.files
    _refuse(budget_findings(target, Location(graph.source), **memory))
    description["memory"] = memory
    description["golden"] = {
        "invocations": len(golden.inputs),
        "outputs_from": "simulator" if expected is None else "user",
    }
    return seal(description, files | _golden_files(stored, golden))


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
    target: Target, location: Location, program_bytes: int, arena_bytes: int
) -> list[Finding]:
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


def _make_golden(graph: Graph, inputs: Given | None, expected: Given | None, optimize: Optimize) -> Golden:
    if expected is not None and (inputs is None or len(inputs) != len(expected)):
        raise InputError(
            f"there are expected outputs for {len(expected)} invocations, but inputs for {len(inputs or ())}"
        )
    if not can_simulate(graph) and inputs is None:
        log.warning("the simulator has no function for a CUSTOM operator, so the package has no goldens")
        inputs = []
    given = random_inputs(graph, DEFAULT_RANDOM) if inputs is None else _named(graph.inputs, inputs, "input")
    outputs: list[Values] = []
    states: list[Values] = []
    if expected is not None and not graph.variables and not can_simulate(graph):
        states = [{} for _ in given]
    elif given:
        results = execute(SimulatorModel(graph, optimize), Vectors(given))
        outputs, states = results.outputs, results.states[1:]
    return Golden(given, outputs if expected is None else _named(graph.outputs, expected, "output"), states)


def _named(tensors: Sequence[Tensor], invocations: Given, role: Role) -> list[Values]:
    return [name_values(tensors, bind_values(tensors, values, role)) for values in invocations]


def _golden_files(graph: Graph, golden: Golden) -> dict[str, bytes]:
    if not golden.inputs:
        return {}
    return {
        manifest.GOLDEN_FILES["input"]: tensor_bytes(graph.inputs, Invocations(golden.inputs)),
        manifest.GOLDEN_FILES["output"]: tensor_bytes(graph.outputs, Invocations(golden.outputs)),
        manifest.GOLDEN_FILES["variable"]: state_bytes(graph.variables, Invocations(golden.states)),
    }
