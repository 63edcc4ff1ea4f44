"""Reads the flatbuffer of a .tflite file, trusting none of it."""

import struct
from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Any, TypeVar

import ml_dtypes
import numpy as np
from flatbuffers import packer

from tosa_deploy.errors import ReadError
from tosa_deploy.formats.flatbuffer.checked_access import Buffer, FlatBuffer, Malformed, Table
from tosa_deploy.formats.limits import MAX_DIMENSIONS, MAX_OPERATORS, MAX_TENSORS, MAX_TFLITE_BYTES
from tosa_deploy.formats.value_bytes import decode_values
from tosa_deploy.importers.tflite.model import SourceModel, SourceOperator, SourceTensor, Subgraph
from tosa_deploy.importers.tflite.schema import BUILTINS, CHOICES, FIELDS, OPTIONS, TENSOR_TYPES, Field
from tosa_deploy.spec.elements import Array, Element

_Item = TypeVar("_Item")

_SCHEMA_VERSION = 3
_STORAGE: dict[str, np.dtype[Any]] = {
    **{name: np.dtype(name) for name in ("bool", "float16", "float32", "float64", "complex64", "complex128")},
    **{f"{sign}int{bits}": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
}


# Each table's fields, by their slots.
class _Model:
    VERSION, OPERATOR_CODES, SUBGRAPHS, _, BUFFERS, _, METADATA, SIGNATURES = range(8)


class _Code:
    OLD_BUILTIN, CUSTOM, _, BUILTIN = range(4)


class _Buffer:
    DATA, OFFSET, SIZE = range(3)


class _Metadata:
    NAME, BUFFER = range(2)


class _Signature:
    _, _, KEY, _, SUBGRAPH = range(5)


class _Subgraph:
    TENSORS, INPUTS, OUTPUTS, OPERATORS, NAME = range(5)


class _Tensor:
    SHAPE, TYPE, BUFFER, NAME, QUANTIZATION, IS_VARIABLE, SPARSITY, SIGNATURE, _, _, EXTERNAL = range(11)


class _Quantization:
    _, _, SCALE, ZERO_POINT, DETAILS_TYPE, _, AXIS = range(7)


class _Operator:
    CODE, INPUTS, OUTPUTS, OPTIONS_TYPE, OPTIONS, CUSTOM_OPTIONS = range(6)
    LARGE_OPTIONS_OFFSET, LARGE_OPTIONS_SIZE = 9, 10


def read_source_model(content: Buffer, source: str) -> SourceModel:
    """`source` names the file in messages. Constants stay views of `content`."""
    if len(content) > MAX_TFLITE_BYTES:
        raise ReadError(f"{source}: the file is larger than the limit of {MAX_TFLITE_BYTES:,} bytes")
    try:
        return _read_model(FlatBuffer(content))
    except Malformed as error:
        raise ReadError(f"{source}: {error}") from None


def _read_model(file: FlatBuffer) -> SourceModel:
    if bytes(file.bytes[4:8]) != b"TFL3":
        raise Malformed("not a .tflite file: bytes 4 to 7 are not 'TFL3'")
    root = file.root()
    if (version := root.number(_Model.VERSION)) != _SCHEMA_VERSION:
        raise Malformed(f"its schema is version {version}, but only {_SCHEMA_VERSION} can be read")
    for slot, kind in ((_Model.BUFFERS, "buffers"), (_Model.OPERATOR_CODES, "operator codes")):
        _within_limit(root.length(slot), MAX_TENSORS, kind)
    _within_limit(root.length(_Model.SUBGRAPHS), MAX_OPERATORS, "subgraphs")
    tables = list(root.tables(_Model.SUBGRAPHS))
    if not tables:
        raise Malformed("the model has no subgraph")
    _within_limit(sum(table.length(_Subgraph.OPERATORS) for table in tables), MAX_OPERATORS, "operators")
    _within_limit(sum(table.length(_Subgraph.TENSORS) for table in tables), MAX_TENSORS, "tensors")
    # Writers let the empty buffers share one table.
    buffers = _each("buffer", root.tables(_Model.BUFFERS, shared=True), lambda _, table: _read_buffer(table))
    codes = _each("operator code", root.tables(_Model.OPERATOR_CODES), lambda _, table: _read_code(table))
    subgraphs = _each("subgraph", tables, lambda index, table: _read_subgraph(index, table, buffers, codes))
    metadata = {
        entry.string(_Metadata.NAME): _pick(buffers, entry.number(_Metadata.BUFFER), "buffer")
        for entry in root.tables(_Model.METADATA)
    }
    signatures = {
        entry.string(_Signature.KEY): _pick(subgraphs, entry.number(_Signature.SUBGRAPH), "subgraph")
        for entry in root.tables(_Model.SIGNATURES)
    }
    return SourceModel(subgraphs, metadata, signatures)


def _within_limit(count: int, limit: int, kind: str) -> None:
    if count > limit:
        raise Malformed(f"it has {count:,} {kind}, more than the limit of {limit:,}")


def _each(kind: str, tables: Iterable[Table], read: Callable[[int, Table], _Item]) -> tuple[_Item, ...]:
    items: list[_Item] = []
    try:
        for table in tables:
            items.append(read(len(items), table))
    except Malformed as error:
        raise error.at(f"{kind} {len(items)}") from None
    return tuple(items)


def _pick(items: Sequence[_Item], index: int, kind: str) -> _Item:
    if not 0 <= index < len(items):
        raise Malformed(f"it refers to {kind} {index}, but there are {len(items)}")
    return items[index]


def _read_buffer(table: Table) -> Array:
    return table.raw_anywhere(_Buffer.DATA, _Buffer.OFFSET, _Buffer.SIZE)


def _read_code(table: Table) -> tuple[str, str]:
    number = max(table.number(_Code.OLD_BUILTIN, packer.int8), table.number(_Code.BUILTIN, packer.int32))
    name = BUILTINS[number] if 0 <= number < len(BUILTINS) else f"builtin {number}"
    return name, table.string(_Code.CUSTOM)


def _read_subgraph(
    index: int, table: Table, buffers: Sequence[Array], codes: Sequence[tuple[str, str]]
) -> Subgraph:
    tensors = _each("tensor", table.tables(_Subgraph.TENSORS), lambda at, one: _read_tensor(at, one, buffers))
    inputs, outputs = (_listed(table, slot, tensors) for slot in (_Subgraph.INPUTS, _Subgraph.OUTPUTS))
    operators = _each(
        "operator", table.tables(_Subgraph.OPERATORS), lambda at, one: _read_operator(at, one, tensors, codes)
    )
    return Subgraph(index, table.string(_Subgraph.NAME), tensors, inputs, outputs, operators)


def _listed(table: Table, slot: int, tensors: Sequence[SourceTensor]) -> tuple[SourceTensor, ...]:
    return tuple(_pick(tensors, index, "tensor") for index in table.integers(slot))


def _read_tensor(index: int, table: Table, buffers: Sequence[Array]) -> SourceTensor:
    shape, signature = table.integers(_Tensor.SHAPE), table.integers(_Tensor.SIGNATURE)
    _within_limit(len(shape), MAX_DIMENSIONS, "dimensions")
    if min(shape, default=0) < 0:
        signature, shape = shape, tuple(1 if extent < 0 else extent for extent in shape)
    number = table.number(_Tensor.TYPE, packer.uint8)
    type_ = TENSOR_TYPES[number] if number < len(TENSOR_TYPES) else f"type {number}"
    buffer = table.number(_Tensor.BUFFER)
    stored = _pick(buffers, buffer, "buffer") if buffer or buffers else np.empty(0, np.uint8)
    quantization = table.table(_Tensor.QUANTIZATION)
    unreadable = ""
    if table.has(_Tensor.SPARSITY):
        unreadable = "is sparse"
    elif table.number(_Tensor.EXTERNAL):
        unreadable = "is kept in another file"
    elif quantization and quantization.number(_Quantization.DETAILS_TYPE, packer.uint8):
        unreadable = "has block-wise or custom quantization"
    elif stored.size and type_ not in _STORAGE and type_ != "int4":
        unreadable = f"is a constant of {type_}"
    data = None
    if stored.size and not unreadable:
        data = _values(table.file, stored, type_, shape)
        if data is None:
            unreadable = f"has {stored.size:,} bytes, which is not the size of {type_}{list(shape)}"
    return SourceTensor(
        index,
        table.string(_Tensor.NAME),
        shape,
        type_,
        data,
        *(_read_quantization(quantization) if quantization else ((), (), 0)),
        is_variable=table.flag(_Tensor.IS_VARIABLE),
        signature=signature if len(signature) == len(shape) and signature != shape else (),
        unreadable=unreadable,
    )


def _values(file: FlatBuffer, stored: Array, type_: str, shape: tuple[int, ...]) -> Array | None:
    """None if the bytes are too few, as in a model with compressed weights. Some writers pad them."""
    count = prod(shape)
    size = (count + 1) // 2 if type_ == "int4" else count * _STORAGE[type_].itemsize
    if not 0 < size <= stored.size:
        return None
    stored = stored[:size]
    if type_ not in ("int4", "bool"):
        return stored.view(_STORAGE[type_]).reshape(shape)
    file.charge(size)
    if type_ == "bool":
        return np.asarray(stored != 0).reshape(shape)
    return decode_values(stored, Element.INT4, shape)


def _read_quantization(table: Table) -> tuple[tuple[float, ...], tuple[int, ...], int]:
    scales, zero_points = (
        table.numbers(_Quantization.SCALE, "f"),
        table.numbers(_Quantization.ZERO_POINT, "q"),
    )
    if len(zero_points) != len(scales):
        if scales and len(set(zero_points)) > 1:
            raise Malformed(f"it has {len(scales)} scales and {len(zero_points)} zero points")
        zero_points = (zero_points[:1] or (0,)) * len(scales)
    return scales, zero_points, table.number(_Quantization.AXIS, packer.int32)


def _read_operator(
    index: int, table: Table, tensors: Sequence[SourceTensor], codes: Sequence[tuple[str, str]]
) -> SourceOperator:
    name, custom_code = _pick(codes, table.number(_Operator.CODE), "operator code")
    inputs = table.integers(_Operator.INPUTS)
    custom_options = table.raw_anywhere(
        _Operator.CUSTOM_OPTIONS, _Operator.LARGE_OPTIONS_OFFSET, _Operator.LARGE_OPTIONS_SIZE
    )
    table.file.charge(custom_options.size)
    return SourceOperator(
        index,
        name,
        tuple(None if at == -1 else _pick(tensors, at, "tensor") for at in inputs),
        _listed(table, _Operator.OUTPUTS, tensors),
        _read_options(name, table),
        custom_code,
        custom_options.tobytes(),
    )


def _read_options(name: str, operator: Table) -> dict[str, Any]:
    """As in TFLite, a table of another operator's options counts as none."""
    member, fields = OPTIONS.get(name, (0, ()))
    is_own = member and operator.number(_Operator.OPTIONS_TYPE, packer.uint8) == member
    table = (operator.table(_Operator.OPTIONS) if is_own else None) or _NO_OPTIONS
    return {field: _read_field(table, slot, field) for slot, field in enumerate(fields) if field != "-"}


def _read_field(table: Table, slot: int, name: str) -> Any:
    if choices := CHOICES.get(name):
        number = table.number(slot, packer.uint8)
        return choices[number] if number < len(choices) else f"number {number}"
    match FIELDS.get(name, Field.INT):
        case Field.FLOAT:
            return float(table.number(slot, packer.float32))
        case Field.FLAG:
            return table.flag(slot)
        case Field.INTS:
            return table.integers(slot) if table.has(slot) else ()
        case Field.TEXT:
            return table.string(slot)
        case kind:
            return table.number(slot, packer.int32, int(kind is Field.FACTOR))


_NO_OPTIONS = FlatBuffer(struct.pack("<IHHi", 8, 4, 4, 4)).root()
"""A table with no fields."""
