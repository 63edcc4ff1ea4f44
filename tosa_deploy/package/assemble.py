"""Makes a package. The same graph, target, options and source runtime always give the same bytes."""

from collections.abc import Callable, Sequence

from tosa_deploy.checker import check_runnable
from tosa_deploy.comparator.vectors import Values, Vectors
from tosa_deploy.errors import refuse
from tosa_deploy.files import PathLike
from tosa_deploy.findings import Location
from tosa_deploy.formats.flatbuffer import read_tosa, tosa_bytes
from tosa_deploy.formats.tensors import Invocations, state_bytes, tensor_bytes
from tosa_deploy.graph import Graph
from tosa_deploy.npu.vela import accelerator_in
from tosa_deploy.package import manifest
from tosa_deploy.package.container import Manifest, seal
from tosa_deploy.package.contents import Golden
from tosa_deploy.package.fitting import budget_findings, compile_for_target, cpu_side
from tosa_deploy.package.goldens import make_goldens
from tosa_deploy.package.npu_parts import describe_parts
from tosa_deploy.package.npu_proof import judge_for, proof_inputs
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
    source: Callable[[list[Values]], Manifest | None] = lambda inputs: None,
) -> bytes:
    """The package of a prepared graph. Raises CheckError if the graph does not fit the target.

    The goldens are made from `vectors`, or else from `seed`. Empty vectors give a package without any.
    `source` is given their inputs, and says where the graph came from.
    """
    if target.npu and (named := accelerator_in(vela_options)):
        target = retargeted(target, named)
    refuse(check_runnable(graph, cpu_side(target)).findings)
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
    golden, outputs_from = make_goldens(stored, vectors, seed, optimize)
    proof = proof_inputs(stored, target, golden.inputs)
    judge = judge_for(stored, target, proof)
    fitted = compile_for_target(stored, target, optimize, vela_options, dump_passes, judge)
    refuse(budget_findings(target, Location(graph.source), **fitted.memory))
    description["program"] = manifest.describe_program(fitted.program, manifest.PROGRAM_FILE)
    files = {manifest.MODEL_FILE: content, manifest.PROGRAM_FILE: fitted.program.data}
    if fitted.plan:
        description["npu"] = describe_parts(fitted.plan, backend_for(target), optimize, proof, files)
    description["memory"] = fitted.memory
    if origin := source(golden.inputs):
        description["source"] = origin
    description["golden"] = {
        "invocations": len(golden.inputs),
        "outputs_from": outputs_from,
    }
    return seal(description, files | _golden_files(stored, golden))


def _golden_files(graph: Graph, golden: Golden) -> dict[str, bytes]:
    if not golden.inputs:
        return {}
    return {
        manifest.GOLDEN_FILES["input"]: tensor_bytes(graph.inputs, Invocations(golden.inputs)),
        manifest.GOLDEN_FILES["output"]: tensor_bytes(graph.outputs, Invocations(golden.outputs)),
        manifest.GOLDEN_FILES["variable"]: state_bytes(graph.variables, Invocations(golden.states)),
    }
