"""How targets, tensors and programs are spelled in a package's manifest."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

from tosa_deploy.compiler.abi import KERNEL_ABI
from tosa_deploy.compiler.program import PROGRAM_VERSION, Program, byte_size
from tosa_deploy.graph import Quantization, Tensor, Variable
from tosa_deploy.graph.values import slots
from tosa_deploy.package.container import Manifest
from tosa_deploy.spec.target import Target

MODEL_FILE = "model.tosa"
PROGRAM_FILE = "program.bin"
GOLDEN_FILES = {"input": "golden/inputs.npz", "output": "golden/expected.npz", "variable": "golden/state.npz"}


def describe_target(target: Target) -> Manifest:
    return asdict(target)


def read_target(entry: Mapping[str, Any]) -> Target:
    """Keys that a later release has added are ignored."""
    return Target(**{field.name: entry[field.name] for field in fields(Target) if field.name in entry})


def describe_tensors(tensors: Sequence[Tensor]) -> list[Manifest]:
    return [
        {
            **_describe(tensor),
            "unsigned": tensor.unsigned,
            "quantization": tensor.quantization and asdict(tensor.quantization),
        }
        for tensor in slots(tensors)
    ]


def restore_tensors(tensors: Sequence[Tensor], entries: Sequence[Mapping[str, Any]]) -> None:
    """Give tensors from a .tosa file what that format cannot hold: signedness, scales and any name."""
    for tensor, entry in zip(tensors, entries, strict=True):
        tensor.name = text(entry["name"])
        if any(entry[key] != value for key, value in _describe(tensor).items()):
            raise ValueError(f"'{tensor.name}' is {tensor.type_text} in {MODEL_FILE}")
        tensor.unsigned = entry["unsigned"] is True and tensor.element.is_integer
        if quantization := entry["quantization"]:
            tensor.quantization = Quantization(float(quantization["scale"]), int(quantization["zero_point"]))
            if not math.isfinite(tensor.quantization.scale):
                raise ValueError(f"the scale of '{tensor.name}' is not a finite number")


def describe_variable(variable: Variable) -> Manifest:
    initialised = variable.initial is not None
    return {**_describe(variable.as_tensor()), "uid": variable.uid, "has_initial_value": initialised}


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


def text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not text")
    return value.encode().decode()


def _describe(tensor: Tensor) -> Manifest:
    return {
        "name": tensor.name,
        "shape": list(tensor.shape),
        "type": str(tensor.element),
        "bytes": byte_size(tensor),
    }
