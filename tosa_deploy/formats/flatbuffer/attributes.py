"""An operator's attribute table, in both directions. Its fields are in the order of the operator's entry."""

from typing import Any

from flatbuffers import packer

from tosa_deploy.formats.flatbuffer.read_tensors import read_element
from tosa_deploy.formats.flatbuffer.tables import Table
from tosa_deploy.formats.packing import decode_values, packed_size
from tosa_deploy.graph import Tensor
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
