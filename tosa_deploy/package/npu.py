"""What a package holds for an Ethos-U: command streams, and CPU programs for what the NPU lacks."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.program import byte_size, encode_array
from tosa_deploy.errors import CheckError
from tosa_deploy.findings import Report
from tosa_deploy.formats.flatbuffer import tosa_bytes
from tosa_deploy.graph import Graph
from tosa_deploy.package import manifest
from tosa_deploy.package.container import Manifest
from tosa_deploy.package.parts import CarriedState, Pipeline, prove_equal
from tosa_deploy.package.placement import Placer
from tosa_deploy.package.vela import CommandStream, Vela
from tosa_deploy.spec.cores import BackendName, Optimize
from tosa_deploy.spec.elements import Array
from tosa_deploy.spec.target import Target

_log = logging.getLogger(__name__)

NOT_RUN = (
    "No Ethos-U has run these command streams, and their cycles are Vela's estimate. In the simulator,"
    " the parts' .tosa files together give exactly the whole graph's results."
)


@dataclass(frozen=True)
class NpuBuild:
    description: Manifest
    files: dict[str, bytes]
    memory: dict[str, int]
    """With a place of its own for each part, and for the state that the application holds."""


def build_for_npu(
    graph: Graph,
    target: Target,
    backend: BackendName,
    optimize: Optimize,
    invocations: Sequence[Mapping[str, Array]],
    vela_options: Sequence[str],
) -> NpuBuild:
    """Raises CheckError if the NPU can run no part of the graph."""
    vela = Vela(str(target.npu), [*_memory_options(target, optimize), *vela_options])
    pipeline = Pipeline(graph)
    placer = Placer(pipeline, target, vela)
    placements = placer.place()
    if placer.obstacles and not any(placement.stream for placement in placements):
        raise CheckError(Report(placer.obstacles))
    graphs = [pipeline.part(placement.span) for placement in placements]
    prove_equal(pipeline, graphs, invocations)

    files: dict[str, bytes] = {}
    parts = []
    for number, (part, placement) in enumerate(zip(graphs, placements, strict=True)):
        folder = f"parts/{number}/"
        entry = _describe_part(part, len(placement.span), folder, files)
        if placement.stream:
            parts.append(entry | _describe_stream(placement.stream, folder, files))
        else:
            program = compile_graph(part, backend, optimize)
            files[folder + manifest.PROGRAM_FILE] = program.data
            parts.append(
                entry | {"unit": "cpu"} | manifest.describe_program(program, folder + manifest.PROGRAM_FILE)
            )
    description = {
        "accelerator": target.npu,
        "vela_version": vela.version,
        "ran_on_npu": False,
        "note": NOT_RUN,
        "proved_on_invocations": len(invocations),
        "estimated_cycles": sum(part.get("estimated_cycles", 0) for part in parts),
        "obstacles": [f"{finding.location.item}: {finding.message}" for finding in placer.obstacles],
        "state": [_describe_state(state, files) for state in pipeline.state],
        "parts": parts,
    }
    memory = {key: sum(part[key] for part in parts) for key in ("program_bytes", "arena_bytes")}
    memory["arena_bytes"] += sum(byte_size(state.before) for state in pipeline.state)
    if placer.obstacles:
        on_cpu = sum(len(placement.span) for placement in placements if not placement.stream)
        _log.info(
            "%d of %d operators run on the CPU, first because %s",
            on_cpu,
            len(pipeline.steps),
            placer.obstacles[0].message,
        )
    return NpuBuild(description, files, memory)


def _memory_options(target: Target, optimize: Optimize) -> list[str]:
    if optimize == "memory":
        return ["--optimise", "Size"]
    return [] if target.arena_bytes is None else ["--arena-cache-size", str(target.arena_bytes)]


def _describe_part(part: Graph, operators: int, folder: str, files: dict[str, bytes]) -> Manifest:
    files[folder + manifest.MODEL_FILE] = tosa_bytes(part)
    return {
        "model": folder + manifest.MODEL_FILE,
        "operators": operators,
        "inputs": manifest.describe_tensors(part.inputs),
        "outputs": manifest.describe_tensors(part.outputs),
    }


def _describe_stream(stream: CommandStream, folder: str, files: dict[str, bytes]) -> Manifest:
    names = {"command_stream": f"{folder}command_stream.bin", "weights": f"{folder}weights.bin"}
    files[names["command_stream"]], files[names["weights"]] = stream.commands, stream.weights
    return {
        "unit": "npu",
        **names,
        **stream.description,
        "program_bytes": len(stream.commands) + len(stream.weights),
        "arena_bytes": stream.description["scratch_bytes"] + stream.description["scratch_fast_bytes"],
    }


def _describe_state(state: CarriedState, files: dict[str, bytes]) -> Manifest:
    variable, initial = state.variable, None
    if variable.initial is not None:
        initial = f"state/uid{variable.uid}.bin"
        files[initial] = encode_array(variable.initial)
    return {"uid": variable.uid, "before": state.before.name, "after": state.after.name, "initial": initial}
