"""How targets, tensors and programs are spelled in a package's manifest."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import asdict

from tosa_deploy.compiler.abi import KERNEL_ABI
from tosa_deploy.compiler.program import PROGRAM_VERSION, Program, byte_size
from tosa_deploy.graph import Graph, Quantization, Tensor, Variable
from tosa_deploy.graph.values import keep_source_type, slots
from tosa_deploy.package.container import Manifest
from tosa_deploy.records import Record
from tosa_deploy.spec.target import Target
from tosa_deploy.spec.target_file import target_fields

MODEL_FILE = "model.tosa"
PROGRAM_FILE = "program.bin"
GOLDEN_FILES = {"input": "golden/inputs.npz", "output": "golden/expected.npz", "variable": "golden/state.npz"}
NPU_MEMORY_KEYS = (
    "weights_region",
    "scratch_region",
    "scratch_bytes",
    "scratch_fast_region",
    "scratch_fast_bytes",
)


def describe_target(target: Target) -> Manifest:
    return asdict(target)


def read_target(entry: Record) -> Target:
    """Keys that a later release has added are ignored."""
    return entry.parsed(Target, **target_fields(entry))


def describe_tensors(tensors: Sequence[Tensor]) -> list[Manifest]:
    return [
        {
            **_describe(tensor),
            "unsigned": tensor.unsigned,
            "quantization": tensor.quantization and asdict(tensor.quantization),
            **_describe_source_type(tensor),
        }
        for tensor in slots(tensors)
    ]


def restore_ports(graph: Graph, manifest: Record) -> None:
    """Give the inputs and outputs what a .tosa file cannot hold: signedness, scales and any name."""
    for side, tensors in (("input", graph.inputs), ("output", graph.outputs)):
        entries = manifest.records(f"{side}s", side)
        if len(entries) != len(tensors):
            manifest.fail(f"it has {len(entries)} {side}s, and {MODEL_FILE} has {len(tensors)}")
        for tensor, entry in zip(tensors, entries, strict=True):
            _restore_tensor(tensor, entry)
    variables = {variable.uid: variable for variable in graph.variables}
    for entry in manifest.records("variables", "variable") if variables else ():
        if variable := variables.get(entry.require("uid", int)):
            keep_source_type(variable, entry.get("source_type", str))


def _restore_tensor(tensor: Tensor, entry: Record) -> None:
    tensor.name = _name(entry, "name")
    if any(entry.content.get(key) != value for key, value in _describe(tensor).items()):
        entry.fail(f"'{tensor.name}' is {tensor.type_text} in {MODEL_FILE}")
    tensor.unsigned = entry.require("unsigned", bool) and tensor.element.is_integer
    keep_source_type(tensor, entry.get("source_type", str))
    if (quantization := entry.get_record("quantization")).content:
        scale = quantization.require("scale", float)
        if not abs(scale) <= sys.float_info.max:
            quantization.fail("`scale` must be a finite number")
        tensor.quantization = Quantization(float(scale), quantization.require("zero_point", int))


def describe_variable(variable: Variable) -> Manifest:
    tensor, initialised = variable.as_tensor(), variable.initial is not None
    return {
        **_describe(tensor),
        "uid": variable.uid,
        "has_initial_value": initialised,
        **_describe_source_type(tensor),
    }


def _describe_source_type(tensor: Tensor) -> Manifest:
    return {"source_type": tensor.source_type} if tensor.source_type else {}


def describe_program(program: Program, file: str) -> Manifest:
    return {
        "file": file,
        "core": program.backend,
        "version": PROGRAM_VERSION,
        "kernel_abi": KERNEL_ABI,
        "kernels": sorted(kernel.name for kernel in program.kernels),
        "program_bytes": len(program.data),
        "arena_bytes": program.arena_bytes,
    }


def check_programs(manifest: Record, files: Collection[str]) -> None:
    """After this, reports and C export may take these keys as they are."""
    program = manifest.require_record("program")
    program.require("core", str)
    program.get("kernels", list)
    _require_counts(program, "version", "kernel_abi", "arena_bytes")
    _require_counts(manifest.require_record("memory"), "program_bytes", "arena_bytes")
    manifest.require_record("memory").get("fast_bytes", int)
    if "source" in manifest.content:
        _check_source(manifest.require_record("source"))
    if "npu" in manifest.content:
        _check_npu(manifest.require_record("npu"), files)


def _check_source(source: Record) -> None:
    source.require("notes", list)
    source.strings("notes")
    if not source.require("checked", bool):
        source.require("reason", str)
        return
    source.require("runtime", str)
    source.require("result", str)
    if source.require_amount("max_error", float) > sys.float_info.max:
        source.fail("`max_error` must be a finite number")


def _check_npu(npu: Record, files: Collection[str]) -> None:
    for key in ("accelerator", "vela_version", "note"):
        _name(npu, key)
    _require_counts(npu, "estimated_cycles")
    npu.require("obstacles", list)
    npu.strings("obstacles")
    npu.strings("vela_options")
    for part in npu.records("parts", "part"):
        _check_part(part, files)
    for state in npu.records("state", "state"):
        _name(state, "before")
        _name(state, "after")
        if state.get("initial", str):
            _require_files(state, files, "initial")


def _check_part(part: Record, files: Collection[str]) -> None:
    _require_counts(part, "operators", "program_bytes", "arena_bytes")
    for run in part.records("steps", "run of steps") if "steps" in part.content else ():
        _require_counts(run, "first", "count")
    on_npu = part.require("unit", str) == "npu"
    _require_files(part, files, *(("command_stream", "weights") if on_npu else ("file",)))
    if on_npu or "estimated_cycles" in part.content:
        _require_counts(part, "estimated_cycles", *NPU_MEMORY_KEYS)
    for side in ("input", "output"):
        for tensor in part.records(f"{side}s", side):
            _name(tensor, "name")
            _require_counts(tensor, "bytes")
        if on_npu or f"{side}_places" in part.content:
            for place in part.records(f"{side}_places", f"{side} place"):
                _require_counts(place, "region", "offset")


def _require_counts(record: Record, *keys: str) -> None:
    for key in keys:
        record.require_amount(key, int)


def _require_files(record: Record, files: Collection[str], *keys: str) -> None:
    for key in keys:
        if (name := record.require(key, str)) not in files:
            record.fail(f"`{key}` is {name!r}, which is not in the package")


def _name(record: Record, key: str) -> str:
    name = record.require(key, str)
    if name.encode(errors="replace").decode() != name:
        record.fail(f"`{key}` must be Unicode text, not {name!r}")
    return name


def _describe(tensor: Tensor) -> Manifest:
    return {
        "name": tensor.name,
        "shape": list(tensor.shape),
        "type": str(tensor.element),
        "bytes": byte_size(tensor),
    }
