"""What a package holds for an Ethos-U: each part's graph, and its command stream or CPU program."""

import logging
from collections.abc import Mapping, Sequence
from itertools import groupby

from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.backends.npu import npu_parameters
from tosa_deploy.compiler.program import encode_array
from tosa_deploy.errors import ReadError
from tosa_deploy.formats.flatbuffer import tosa_bytes
from tosa_deploy.graph import Graph
from tosa_deploy.graph.npu_operator import Stream
from tosa_deploy.npu.deployment import Deployment, Part
from tosa_deploy.npu.parts import CarriedState, Pipeline
from tosa_deploy.npu.placement import Plan
from tosa_deploy.npu.vela import Compiled
from tosa_deploy.package import manifest
from tosa_deploy.package.container import Manifest
from tosa_deploy.package.npu_proof import prove_equal
from tosa_deploy.spec.cores import BackendName, Optimize
from tosa_deploy.spec.elements import Array
from tosa_deploy.spec.npus import REGIONS

log = logging.getLogger(__name__)

_NO_SILICON = "No Ethos-U has run these command streams, and their cycles are Vela's estimate."
_ON_MODEL = (
    " On tosa-deploy's own model of the NPU, they give exactly the simulator's results for {} invocations."
)
_EACH_ALONE = (
    " On tosa-deploy's own model of the NPU, each gives exactly the simulator's results for noise. Nothing"
    " has run the whole graph, since the simulator has no function for a CUSTOM operator."
)


def describe_parts(
    plan: Plan,
    backend: BackendName,
    optimize: Optimize,
    invocations: Sequence[Mapping[str, Array]],
    files: dict[str, bytes],
) -> Manifest:
    """The manifest's `npu`. It proves the parts on the invocations, and adds to `files`."""
    pipeline, placed = plan.deployment.pipeline, plan.deployment.parts
    graphs = [pipeline.part(part.steps) for part in placed]
    if invocations:
        prove_equal(pipeline, graphs, invocations)
    proof = _ON_MODEL.format(len(invocations)) if invocations else _EACH_ALONE

    parts = []
    for number, (graph, part, compiled) in enumerate(zip(graphs, placed, plan.compiled, strict=True)):
        folder = f"parts/{number}/"
        entry = _describe_part(graph, part.steps, folder, files)
        if compiled:
            parts.append(entry | _describe_stream(compiled, folder, files))
        else:
            program, name = compile_graph(graph, backend, optimize), folder + manifest.PROGRAM_FILE
            files[name] = program.data
            parts.append(entry | {"unit": "cpu"} | manifest.describe_program(program, name))
    if plan.obstacles:
        on_cpu = sum(len(part.steps) for part in placed if not part.stream)
        reason = plan.obstacles[0].message
        log.info("%d of %d operators run on the CPU, first because %s", on_cpu, len(pipeline.steps), reason)
    return {
        "accelerator": plan.vela.accelerator,
        "vela_version": plan.vela.version,
        "vela_options": list(plan.vela.user_options),
        "ran_on_npu": False,
        "ran_on_model": any(plan.compiled),
        "note": _NO_SILICON + proof,
        "proved_on_invocations": len(invocations),
        "estimated_cycles": sum(part.get("estimated_cycles", 0) for part in parts),
        "obstacles": [f"{finding.location.item}: {finding.message}" for finding in plan.reasons],
        "state": [_describe_state(state, files) for state in pipeline.state],
        "parts": parts,
    }


def read_deployment(graph: Graph, npu: Manifest, files: Mapping[str, bytes]) -> Deployment:
    """The graph with the package's own command streams in it."""
    pipeline, parts, start = Pipeline(graph), [], 0
    damage = ReadError(f"{graph.source}: the package is damaged: its parts are not those of its graph")
    for entry in npu["parts"]:
        # 0.1.0 kept the graph's order, and wrote no steps.
        runs = entry.get("steps") or [{"first": start, "count": entry["operators"]}]
        start += entry["operators"]
        if any(run["first"] + run["count"] > len(pipeline.steps) for run in runs):
            raise damage
        steps = [index for run in runs for index in range(run["first"], run["first"] + run["count"])]
        stream = _read_stream(entry, files) if entry["unit"] == "npu" else None
        parts.append(Part(steps, stream, entry["estimated_cycles"] if stream else None))
    if sorted(index for part in parts for index in part.steps) != list(range(len(pipeline.steps))):
        raise damage
    known = {*pipeline.inputs, *(state.before for state in pipeline.state)}
    for part, entry in zip(parts, npu["parts"], strict=True):
        cut = pipeline.part(part.steps)
        if not part.steps or list(part.steps) != sorted(part.steps) or not known.issuperset(cut.inputs):
            raise damage
        known.update(cut.outputs)
        for side, tensors in (("input", cut.inputs), ("output", cut.outputs)):
            names = [one["name"] for one in entry[f"{side}s"]]
            places = entry.get(f"{side}_places", names)
            if names != [one.name for one in tensors] or len(places) != len(names):
                raise damage
    return Deployment(pipeline, parts)


def holds_streams(program: bytes, deployment: Deployment) -> bool:
    """Whether a stored program calls each stream, with the same weights and places for its tensors."""
    return all(
        content in program
        for part in deployment.parts
        if (stream := part.stream)
        for content in (stream.payload, stream.weights, npu_parameters(stream))
    )


def _read_stream(entry: Manifest, files: Mapping[str, bytes]) -> Stream:
    inputs, outputs = (
        tuple(one["offset"] for one in entry[f"{side}_places"]) for side in ("input", "output")
    )
    payload, weights = files[entry["command_stream"]], files[entry["weights"]]
    return Stream(payload, weights, entry["scratch_bytes"], entry["scratch_fast_bytes"], inputs, outputs)


def _describe_part(part: Graph, steps: Sequence[int], folder: str, files: dict[str, bytes]) -> Manifest:
    files[folder + manifest.MODEL_FILE] = tosa_bytes(part)
    runs = ([step for _, step in run] for _, run in groupby(enumerate(steps), lambda at: at[1] - at[0]))
    return {
        "model": folder + manifest.MODEL_FILE,
        "operators": len(steps),
        "steps": [{"first": run[0], "count": len(run)} for run in runs],
        "inputs": manifest.describe_tensors(part.inputs),
        "outputs": manifest.describe_tensors(part.outputs),
    }


def _describe_stream(compiled: Compiled, folder: str, files: dict[str, bytes]) -> Manifest:
    stream = compiled.stream
    names = {"command_stream": f"{folder}command_stream.bin", "weights": f"{folder}weights.bin"}
    files[names["command_stream"]], files[names["weights"]] = stream.payload, stream.weights
    return {
        "unit": "npu",
        **names,
        "system_config": compiled.system_config,
        "memory_mode": compiled.memory_mode,
        "estimated_cycles": compiled.cycles,
        **{f"{area}_region": region for area, region in REGIONS.items()},
        "scratch_bytes": stream.workspace_bytes,
        "scratch_fast_bytes": stream.fast_bytes,
        "input_places": [{"region": REGIONS["scratch"], "offset": one} for one in stream.input_offsets],
        "output_places": [{"region": REGIONS["scratch"], "offset": one} for one in stream.output_offsets],
        "program_bytes": len(stream.payload) + len(stream.weights),
        "arena_bytes": stream.workspace_bytes + stream.fast_bytes,
    }


def _describe_state(state: CarriedState, files: dict[str, bytes]) -> Manifest:
    variable, initial = state.variable, None
    if variable.initial is not None:
        initial = f"state/uid{variable.uid}.bin"
        files[initial] = encode_array(variable.initial)
    return {"uid": variable.uid, "before": state.before.name, "after": state.after.name, "initial": initial}
