"""Reads a .tflite file through Arm's converter, and keeps the names and scales that its text leaves out."""

import importlib.util
import os
import re
import struct
import subprocess
import sys
import tempfile
from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from tosa_deploy.errors import ReadError, UsageError
from tosa_deploy.files import PathLike, read_bytes
from tosa_deploy.findings import Location
from tosa_deploy.formats.flatbuffer.checked_access import Buffer, FlatBuffer, Malformed, Table
from tosa_deploy.formats.limits import MAX_TEXT_BYTES
from tosa_deploy.formats.mlir import read_mlir
from tosa_deploy.graph import Block, Graph, Quantization, Tensor

_CONVERTER = "tosa_converter_for_tflite"
_TIMEOUT_SECONDS = 600
_MAX_MODEL_BYTES = MAX_TEXT_BYTES // 2
"""The converter's text takes two digits for each byte of weights."""
_COMPLAINT = re.compile(r"(?:error:|\[ERROR\]|\w+Error:) *(.+)")
_NPU_COMPILERS = {"ethos-u": "Vela", "edgetpu-custom-op": "the Edge TPU compiler"}
"""By the custom operator that each leaves in place of the layers."""
_MAX_COMPLAINTS = 3
_MAX_COMPLAINT_LENGTH = 300


class _Slot(IntEnum):
    """Fields of TFLite's schema."""

    MODEL_OPERATOR_CODES = 1
    MODEL_SUBGRAPHS = 2
    OPERATOR_CUSTOM_CODE = 1
    SUBGRAPH_TENSORS = 0
    SUBGRAPH_INPUTS = 1
    SUBGRAPH_OUTPUTS = 2
    TENSOR_NAME = 3
    TENSOR_QUANTIZATION = 4
    QUANTIZATION_SCALE = 2
    QUANTIZATION_ZERO_POINT = 3


class _Port(NamedTuple):
    """An input or output of the model."""

    name: str
    quantization: Quantization | None


def read_tflite(path: PathLike, content: Buffer | None = None) -> Graph:
    """Operators that the converter leaves behind stay foreign, and a dynamic batch stays dynamic."""
    source = os.fspath(path)
    model = read_bytes(path, _MAX_MODEL_BYTES) if content is None else content
    if len(model) > _MAX_MODEL_BYTES:
        raise ReadError(f"{source}: the file is larger than the limit of {_MAX_MODEL_BYTES:,} bytes")
    try:
        subgraphs = _read_ports(model)
        _refuse_compiled(model, source)
    except Malformed as error:
        raise ReadError(f"{source}: {error}") from None
    graph = read_mlir(_convert(model, source), f"{source} (as MLIR)")
    for function in graph.functions:
        _restore_ports(function, subgraphs)
    _relocate(graph, source)
    return graph


def _read_ports(model: Buffer) -> list[tuple[list[_Port], list[_Port]]]:
    """The inputs and outputs of each subgraph."""
    file = FlatBuffer(model)
    if bytes(file.bytes[4:8]) != b"TFL3":
        raise Malformed("not a .tflite file: bytes 4 to 7 are not 'TFL3'")
    subgraphs = []
    for subgraph in file.root().tables(_Slot.MODEL_SUBGRAPHS):
        tensors = list(subgraph.tables(_Slot.SUBGRAPH_TENSORS))
        inputs, outputs = (
            [_read_port(tensors, index) for index in subgraph.integers(slot)]
            for slot in (_Slot.SUBGRAPH_INPUTS, _Slot.SUBGRAPH_OUTPUTS)
        )
        subgraphs.append((inputs, outputs))
    if not subgraphs:
        raise Malformed("the model has no subgraph")
    return subgraphs


def _refuse_compiled(model: Buffer, source: str) -> None:
    for code in FlatBuffer(model).root().tables(_Slot.MODEL_OPERATOR_CODES):
        if compiler := _NPU_COMPILERS.get(code.string(_Slot.OPERATOR_CUSTOM_CODE)):
            raise ReadError(
                f"{source}: {compiler} has already turned this model's layers into NPU commands; "
                "use the .tflite file that it was made from"
            )


def _read_port(tensors: list[Table], index: int) -> _Port:
    if not 0 <= index < len(tensors):
        raise Malformed(f"an input or output is tensor {index}, but there are {len(tensors)}")
    name = tensors[index].string(_Slot.TENSOR_NAME)
    table = tensors[index].table(_Slot.TENSOR_QUANTIZATION)
    if table is None or table.length(_Slot.QUANTIZATION_SCALE) != 1:
        return _Port(name, None)
    # The first 32 bits of each vector: a float, and the low half of a little-endian int64.
    (scale,) = struct.unpack("<f", struct.pack("<i", *table.integers(_Slot.QUANTIZATION_SCALE)))
    zero_point, *_ = table.integers(_Slot.QUANTIZATION_ZERO_POINT) or (0,)
    return _Port(name, Quantization(scale, zero_point))


def _convert(model: Buffer, source: str) -> str:
    """The converter is C++ that prints as it goes and aborts on some files, so it gets its own process."""
    if importlib.util.find_spec(_CONVERTER) is None:
        raise UsageError(f"{source}: reading .tflite files needs an extra: pip install 'tosa-deploy[tflite]'")
    command = [sys.executable, "-P", "-m", f"{_CONVERTER}.cli", "model.tflite"]
    command += ["--text", "--emit-debug-info", "-o", "model.mlir"]
    try:
        with tempfile.TemporaryDirectory(prefix="tosa-deploy-") as folder:
            Path(folder, "model.tflite").write_bytes(model)
            run = subprocess.run(
                command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS
            )
            if run.returncode == 0:
                return Path(folder, "model.mlir").read_text("utf-8", errors="replace")
    except subprocess.TimeoutExpired:
        raise ReadError(f"{source}: the TFLite converter took more than {_TIMEOUT_SECONDS} s") from None
    except OSError as error:
        raise ReadError(f"{source}: cannot run the TFLite converter: {error.strerror}") from error
    raise ReadError(f"{source}: the TFLite converter {_failure(run)}")


def _failure(run: subprocess.CompletedProcess[bytes]) -> str:
    complaints = list(dict.fromkeys(_COMPLAINT.findall(run.stderr.decode(errors="replace"))))
    outcome = f"crashed (signal {-run.returncode})" if run.returncode < 0 else "failed"
    causes = "; ".join(text.strip()[:_MAX_COMPLAINT_LENGTH] for text in complaints[:_MAX_COMPLAINTS])
    return f"{outcome}: {causes}" if causes else f"{outcome}; the file may be corrupt"


def _restore_ports(function: Block, subgraphs: list[tuple[list[_Port], list[_Port]]]) -> None:
    """The converter's text has no scales, and joins the names with commas, which a name may also hold."""
    tensors = function.inputs + function.outputs
    fitting = [
        inputs + outputs
        for inputs, outputs in subgraphs
        if (len(inputs), len(outputs)) == (len(function.inputs), len(function.outputs))
    ]
    if not fitting:
        return
    names = {tensor.name for tensor in tensors}
    ports = max(fitting, key=lambda ports: sum(port.name in names for port in ports))
    by_name = {port.name: port for port in ports if port.name}
    taken = {tensor.name for tensor in _tensors(function)}
    for tensor, in_same_place in zip(tensors, ports, strict=True):
        port = by_name.get(tensor.name, in_same_place)
        tensor.quantization = port.quantization if tensor.element.is_integer else None
        if port.name and port.name not in taken:
            tensor.name = port.name
            taken.add(port.name)


def _tensors(block: Block) -> list[Tensor]:
    return block.inputs + [tensor for operator in block.operators for tensor in operator.outputs]


def _relocate(graph: Graph, source: str) -> None:
    """Lines of the converter's text mean nothing to the user, who has only the layers' names."""

    def moved(location: Location) -> Location:
        return Location(source, origin=location.origin)

    graph.source = source
    graph.defects = [replace(defect, location=moved(defect.location)) for defect in graph.defects]
    for variable in graph.variables:
        variable.location = moved(variable.location)
    inner = [
        block for function in graph.functions for operator in function.walk() for block in operator.blocks
    ]
    for block in graph.functions + inner:
        block.location = moved(block.location)
        for operator in block.operators:
            operator.location = moved(operator.location)
        for tensor in _tensors(block):
            tensor.location = moved(tensor.location)
