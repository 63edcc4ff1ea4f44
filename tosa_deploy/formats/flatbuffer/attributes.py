"""An operator's attribute table, in both directions. Its fields are in the order of the operator's entry."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from flatbuffers import Builder, packer

from tosa_deploy.formats.flatbuffer.checked_access import Table
from tosa_deploy.formats.flatbuffer.read_tensors import read_element
from tosa_deploy.formats.flatbuffer.schema import DATA_ALIGNMENT
from tosa_deploy.formats.flatbuffer.vectors import byte_vector, integer_vector, start_table
from tosa_deploy.formats.value_bytes import decode_values, encode_values, packed_size
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import Attribute, AttrKind, OperatorSpec


def read_attributes(table: Table | None, spec: OperatorSpec, inputs: list[Tensor]) -> dict[str, Any]:
    """An attribute that has neither a value nor a default is left out, for the checker to report."""
    element = inputs[0].element if inputs else Element.FOREIGN
    attrs = {}
    for slot, attribute in enumerate(spec.attributes):
        value = _read(table, slot, attribute, element) if table else None
        value = attribute.default if value is None else value
        if value is not None:
            attrs[attribute.name] = value
    return attrs


def _read(table: Table, slot: int, attribute: Attribute, element: Element) -> object:
    match attribute.kind:
        case AttrKind.INT:
            return table.number(slot, packer.int32)
        case AttrKind.INTS:
            return table.integers(slot)
        case AttrKind.BOOL:
            return table.flag(slot)
        case AttrKind.STRING:
            return table.string(slot)
        case AttrKind.BYTES:
            raw = table.raw(slot)
            table.file.charge(raw.size)
            return raw.tobytes()
        case AttrKind.ELEMENT:
            return read_element(code) if (code := table.number(slot)) else None
        case AttrKind.ENUM:
            return _read_choice(table.number(slot), attribute)
        case AttrKind.SCALAR:
            raw = table.raw(slot)
            if raw.size < packed_size(element, 1):
                return None
            value = decode_values(raw, element, ())
            return float(value) if element.is_float else int(value)


def _read_choice(code: int, attribute: Attribute) -> str | None:
    """A value that has no name is kept as its number, for the checker to report."""
    return next((name for name, value in attribute.choices if value == code), str(code) if code else None)


def write_attributes(builder: Builder, spec: OperatorSpec, operator: Operator, regions: Sequence[str]) -> int:
    """The offset of a new table. COND_IF and WHILE_LOOP keep the names of their regions in it."""
    values = [operator.attrs.get(attribute.name, attribute.default) for attribute in spec.attributes]
    fields = [
        (slot, attribute, value)
        for slot, (attribute, value) in enumerate(zip(spec.attributes, values, strict=True))
        if value is not None
    ]
    offsets = {slot: builder.CreateString(name) for slot, name in enumerate(regions)}
    for slot, attribute, value in fields:
        if offset := _write_vector(builder, attribute.kind, value, operator):
            offsets[slot] = offset
    start_table(builder, len(spec.attributes) + len(regions), offsets)
    for slot, attribute, value in fields:
        if slot not in offsets:
            _write_number(builder, slot, attribute, value)
    return int(builder.EndObject())


def _write_vector(builder: Builder, kind: AttrKind, value: Any, operator: Operator) -> int | None:
    match kind:
        case AttrKind.INTS:
            return integer_vector(builder, value)
        case AttrKind.STRING:
            return int(builder.CreateString(value, errors="replace"))
        case AttrKind.BYTES:
            return byte_vector(builder, [value], len(value))
        case AttrKind.SCALAR:
            element = operator.inputs[0].element
            raw = b"".join(encode_values(np.array(value).astype(element.dtype), element))
            return byte_vector(builder, [raw.ljust(DATA_ALIGNMENT, b"\0")], DATA_ALIGNMENT)
    return None


def _write_number(builder: Builder, slot: int, attribute: Attribute, value: Any) -> None:
    match attribute.kind:
        case AttrKind.INT:
            builder.PrependInt32Slot(slot, int(value), 0)
        case AttrKind.BOOL:
            builder.PrependBoolSlot(slot, bool(value), False)
        case AttrKind.ELEMENT:
            builder.PrependUint32Slot(slot, value.code, 0)
        case AttrKind.ENUM:
            builder.PrependUint32Slot(slot, dict(attribute.choices).get(value) or int(value), 0)
