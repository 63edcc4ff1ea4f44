"""Turns parsed attributes into the values that a graph holds."""

from collections.abc import Callable

import numpy as np

from tosa_deploy.formats.mlir import dialect
from tosa_deploy.formats.mlir.attributes import Attributes, Number, Value
from tosa_deploy.formats.mlir.context import Context
from tosa_deploy.formats.mlir.scanner import as_text
from tosa_deploy.formats.mlir.types import Type
from tosa_deploy.graph import ChannelQuantization, Operator, Quantization
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import OPERATORS, Attribute, AttrKind


def as_number(value: Value | None) -> int | float | None:
    value = value.value if isinstance(value, Number) else value
    return value if isinstance(value, float) else as_integer(value)


def as_integer(value: Value | None) -> int | None:
    value = value.value if isinstance(value, Number) else value
    return value if type(value) is int and -(1 << 63) <= value < 1 << 64 else None


def as_integers(value: Value | None) -> tuple[int, ...] | None:
    if not isinstance(value, list):
        return None
    integers = tuple(integer for item in value if (integer := as_integer(item)) is not None)
    return integers if len(integers) == len(value) else None


def as_boolean(value: Value | None) -> bool | None:
    value = value.value if isinstance(value, Number) else value
    return bool(value) if value in (0, 1) else None


def as_string(value: Value | None) -> str | None:
    if isinstance(value, bytes):
        return as_text(value)
    return value if isinstance(value, str) else None


def as_list(value: Value | None) -> list[Value]:
    """A list as it is, and anything else as a list of one."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def as_quantization(value: Value | None) -> Quantization | None:
    if not isinstance(value, list) or len(value) != 2:
        return None
    scale, zero_point = as_number(value[0]), as_integer(value[1])
    return Quantization(scale, zero_point) if isinstance(scale, float) and zero_point is not None else None


def as_channel_quantization(value: Value | None) -> ChannelQuantization | None:
    if not isinstance(value, list) or len(value) != 3:
        return None
    scales = tuple(scale for item in as_list(value[0]) if isinstance(scale := as_number(item), float))
    zero_points, axis = as_integers(value[1]), as_integer(value[2])
    if not zero_points or len(scales) != len(zero_points) or axis is None:
        return None
    return ChannelQuantization(scales, zero_points, axis)


def _as_element(value: Value | None) -> Element | None:
    return value.of.element if isinstance(value, Type) and value.is_scalar else None


def _as_bytes(value: Value | None) -> bytes | None:
    return value if isinstance(value, bytes) else None


_KINDS: dict[AttrKind, tuple[Callable[[Value | None], object], str]] = {
    AttrKind.INT: (as_integer, "an integer"),
    AttrKind.INTS: (as_integers, "a list of integers"),
    AttrKind.BOOL: (as_boolean, "true or false"),
    AttrKind.ELEMENT: (_as_element, "an element type"),
    AttrKind.STRING: (as_string, "a string"),
    AttrKind.BYTES: (_as_bytes, "a string"),
}


def set_attributes(operator: Operator, attributes: Attributes, context: Context) -> None:
    """Fills in the attributes that the operator's entry lists. MLIR lets a file add any others."""
    missing, faults = [], []
    for attribute in OPERATORS[operator.name].attributes:
        given = attributes.get(attribute.name)
        if given is None:
            if attribute.default is None:
                missing.append(f"{operator.name}: the attribute {attribute.name} is missing")
            else:
                operator.attrs[attribute.name] = attribute.default
            continue
        value, wanted = _convert(attribute, given, operator)
        if value is None:
            faults.append(f"{operator.name}'s {attribute.name} must be {wanted}")
        else:
            operator.attrs[attribute.name] = value
    # The checker finds what is missing, unless it cannot tell that from what was left out here.
    for message in faults + missing if faults else ():
        context.defect("attribute-value", message, operator.location)


def _convert(attribute: Attribute, given: Value, operator: Operator) -> tuple[object, str]:
    """The value, or None, and what it has to be."""
    if attribute.kind is AttrKind.ENUM:
        choices = {dialect.CHOICES.get(name, name): name for name, _ in attribute.choices}
        choice = (as_string(given) or "").upper()
        return choices.get(dialect.CHOICES.get(choice, choice)), f"one of {', '.join(choices)}"
    if attribute.kind is AttrKind.SCALAR:
        element = operator.inputs[0].element if operator.inputs else Element.FOREIGN
        return _as_scalar(given, element), f"a value of the input's type, {element.mlir}"
    convert, wanted = _KINDS[attribute.kind]
    return convert(given), wanted


def _as_scalar(given: Value, element: Element) -> int | float | None:
    number = as_number(given)
    if number is None or element is Element.FOREIGN:
        return number
    if isinstance(given, Number):
        return number if given.of.element is element else None
    nearest = nearest_value(number, element)
    return nearest if element.is_float or (isinstance(number, int) and nearest == number) else None


def nearest_value(number: int | float, element: Element, unsigned: bool = False) -> int | float:
    """A float is rounded to the type, and an integer is held within its range."""
    if element.is_float:
        with np.errstate(all="ignore"):
            return float(np.array(float(number)).astype(element.dtype))
    low, high = element.limits(unsigned)
    return min(max(number, low), high)
