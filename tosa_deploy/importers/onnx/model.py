"""Reads an ONNX file, with its external data."""

from collections.abc import Iterator, Sequence
from mmap import mmap
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import Error as ProtobufError
from onnx import external_data_helper, helper, numpy_helper

from tosa_deploy.errors import ReadError
from tosa_deploy.importers.lowerings.arrays.dtypes import DType, checked_shape
from tosa_deploy.spec.elements import Array

OLDEST_OPSET = 7
"""Before it, broadcasting had other rules."""
NEWEST_OPSET = 26
"""A later one is read too, but an attribute that this one lacks is refused."""

MAX_BYTES = (1 << 31) - 1
"""Of a model with its external data. A protocol buffer can hold no more."""


def read_model(content: bytes | mmap, source: str) -> tuple[onnx.ModelProto, bytes]:
    """The model, and its bytes with the external data inside."""
    if len(content) > MAX_BYTES:
        raise ReadError(f"{source}: an ONNX file cannot be larger than 2 GiB")
    whole = bytes(content)
    try:
        model = onnx.load_model_from_string(whole)
    except (ProtobufError, UnicodeDecodeError) as error:
        raise ReadError(
            f"{source}: this is not an ONNX model, or it is damaged or cut short ({error})"
        ) from None
    if not model.graph.output:
        raise ReadError(f"{source}: this is a protocol buffer, but not an ONNX model with outputs")
    if not model.opset_import:
        raise ReadError(f"{source}: the ONNX model names no opset; the file may be cut short")
    if (opset := opsets_of(model.opset_import).get("", OLDEST_OPSET)) < OLDEST_OPSET:
        raise ReadError(
            f"{source}: the model has ONNX opset {opset}, and the oldest that can be read is {OLDEST_OPSET};"
            " onnx.version_converter makes a newer one"
        )
    return model, model.SerializeToString() if _load_external_data(model, source) else whole


def opsets_of(imports: Sequence[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(one.domain): one.version for one in imports}


def domain_of(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def dtype_of(code: int) -> DType:
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        raise ValueError(f"{code} is not an element type of ONNX") from None


def array_of(tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Array:
    shape = checked_shape(tensor.dims)
    if isinstance(tensor, onnx.TensorProto):
        dtype_of(tensor.data_type)
        return numpy_helper.to_array(tensor)
    values, indices = array_of(tensor.values), array_of(tensor.indices)
    dense = np.zeros(shape, values.dtype)
    dense[np.unravel_index(indices, shape) if indices.ndim == 1 else tuple(indices.T)] = values
    return dense


def _load_external_data(model: onnx.ModelProto, source: str) -> bool:
    """The onnx package refuses a file that is outside the model's folder, or a link."""
    functions = [tensor for function in model.functions for tensor in _node_tensors(function.node)]
    external = list(filter(external_data_helper.uses_external_data, [*_tensors(model.graph), *functions]))
    folder, total = Path(source).absolute().parent, model.ByteSize() if external else 0
    for tensor in external:
        try:
            info = external_data_helper.ExternalDataInfo(tensor)
            file = folder / info.location
            total += info.length or (file.stat().st_size - (info.offset or 0) if file.is_file() else 0)
            if total > MAX_BYTES:
                raise ValueError("with its data, the model is larger than the limit of 2 GiB")
            external_data_helper.load_external_data_for_tensor(tensor, str(folder))
        except (OSError, ValueError, TypeError, RuntimeError, onnx.checker.ValidationError) as error:
            raise ReadError(f"{source}: cannot read the external data of '{tensor.name}': {error}") from None
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]
    return bool(external)


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    yield from _node_tensors(graph.node)


def _node_tensors(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.TensorProto]:
    for node in nodes:
        for attribute in node.attribute:
            yield from (attribute.t, attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
            yield from attribute.tensors
        for graph in subgraphs(node):
            yield from _tensors(graph)
