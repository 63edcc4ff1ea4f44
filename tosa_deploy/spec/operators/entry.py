"""The form of an operator's entry, and the notation that entries are written in.

Operands are separated by `;`. Each is `[const] [*]name: type[dims] [= 0]`:

- `const` marks a compile-time constant, `*` a list, and `= 0` an operand that the builder may fill in.
- `type` is an element type or a column of the entry's type rows; `zp(T)` is the type of T's zero point.
  The members of a list may take one type each, as in `T,S`.
- `dims` fixes the rank, and a symbol has one value throughout the operator. `[+]` is any rank from 1 up.

`spec.operators.types` describes type rows. A level rule bounds a term: an attribute or constant operand
(`pad`, `scale[0]`), a dimension (`KH`), the product or quotient of two, or a length (`#input`).
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache, cached_property

from tosa_deploy.spec.features import Need
from tosa_deploy.spec.operators.types import TypeTable, parse_need


class AttrKind(Enum):
    """How an attribute's value is held in `Operator.attrs`."""

    INT = auto()
    INTS = auto()  # tuple[int, ...]
    BOOL = auto()
    ELEMENT = auto()  # an Element
    ENUM = auto()  # the choice's name, such as "DOUBLE_ROUND"
    SCALAR = auto()  # an int or float, a value of the first operand's element type
    STRING = auto()
    BYTES = auto()


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: AttrKind
    default: object = None
    """What a file that leaves it out means; None if it must be given."""
    choices: tuple[tuple[str, int], ...] = ()
    """For ENUM: each name with its flatbuffer value."""


@dataclass(frozen=True)
class Operand:
    name: str
    variadic: bool = False
    types: tuple[str, ...] = ()
    """Empty for a tensor of any type. Only a list has more than one."""
    zero_point: bool = False
    dims: tuple[str, ...] | None = None
    min_rank: int = 0
    constant: bool = False
    optional: bool = False

    def type_at(self, position: int) -> str | None:
        return self.types[min(position, len(self.types) - 1)] if self.types else None


@dataclass(frozen=True)
class OperatorSpec:
    name: str
    opcode: int
    """The flatbuffer's `Op` value, which is also the tag of its `Attribute` union."""
    inputs: tuple[Operand, ...]
    attributes: tuple[Attribute, ...]
    """In the flatbuffer's field order. A variable's `name` is not stored there."""
    outputs: tuple[Operand, ...]
    regions: tuple[str, ...]
    since: str
    shape_rule: str | None
    """A rule of `graph.shapes`. None where the results' shapes are as the graph declares them."""
    type_rows: tuple[str, ...]
    level_rules: tuple[tuple[str, str], ...]
    """Each limit's name, with a term that it bounds."""
    options: Mapping[tuple[str, object], Need] = field(hash=False)
    """The attribute values that need more of a target than the operator does."""

    @cached_property
    def types(self) -> TypeTable:
        return TypeTable(self.type_rows, self.since)


_ROUNDING_MODES = (("SINGLE_ROUND", 1), ("INEXACT_ROUND", 2), ("DOUBLE_ROUND", 3))
_ATTRIBUTES = {
    attribute.name: attribute
    for attribute in (
        Attribute("axis", AttrKind.INT),
        *(Attribute(n, AttrKind.INTS) for n in ("kernel", "stride", "pad", "out_pad", "dilation", "perms")),
        *(
            Attribute(n, AttrKind.BOOL)
            for n in ("inverse", "round", "scale32", "per_channel", "allow_broadcast")
        ),
        *(Attribute(n, AttrKind.BOOL, False) for n in ("local_bound", "input_unsigned", "output_unsigned")),
        *(Attribute(n, AttrKind.SCALAR) for n in ("min_val", "max_val")),
        *(Attribute(n, AttrKind.STRING) for n in ("name", "operator_name", "domain_name")),
        Attribute("implementation_attrs", AttrKind.BYTES, b""),
        Attribute("acc_type", AttrKind.ELEMENT),
        Attribute("nan_mode", AttrKind.ENUM, "PROPAGATE", (("PROPAGATE", 1), ("IGNORE", 2))),
        Attribute("mode", AttrKind.ENUM, None, (("NEAREST", 1), ("BILINEAR", 2))),
        Attribute("rounding_mode", AttrKind.ENUM, None, _ROUNDING_MODES),
        Attribute("block_size", AttrKind.ENUM, None, (("BLOCK_SIZE_1", 1), ("BLOCK_SIZE_32", 32))),
    )
}

_OPERAND = re.compile(r"(const )?(\*)?(\w+)(?:: (zp\()?([\w,]+)\)?(?:\[(.*)\])?)?( = 0)?")


def _operand(text: str) -> Operand:
    match = _OPERAND.fullmatch(text)
    if match is None:
        raise ValueError(f"not an operand: {text!r}")
    constant, variadic, name, zero_point, types, dims, optional = match.groups()
    return Operand(
        name,
        variadic=bool(variadic),
        types=tuple(types.split(",")) if types else (),
        zero_point=bool(zero_point),
        dims=None if dims in (None, "+") else tuple(dims.split(",")),
        min_rank=int(dims == "+"),
        constant=bool(constant),
        optional=bool(optional),
    )


@cache
def _operands(text: str) -> tuple[Operand, ...]:
    return tuple(_operand(part.strip()) for part in text.split(";") if part)


def entry(
    name: str,
    opcode: int,
    inputs: str,
    outputs: str,
    attributes: str = "",
    *,
    shape: str | None,
    types: tuple[str, ...],
    limits: Mapping[str, str] | None = None,
    options: Mapping[tuple[str, object], str] | None = None,
    regions: str = "",
    since: str = "1.0",
) -> OperatorSpec:
    return OperatorSpec(
        name,
        opcode,
        _operands(inputs),
        tuple(_ATTRIBUTES[attribute] for attribute in attributes.split()),
        _operands(outputs),
        tuple(regions.split()),
        since,
        shape,
        types,
        tuple((limit, term) for limit, terms in (limits or {}).items() for term in terms.split()),
        {option: parse_need(tags) for option, tags in (options or {}).items()},
    )
