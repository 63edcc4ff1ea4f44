"""The table of operators. docs/tflite.md is made from it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.tflite.site import Handle, Site

Lowering = Callable[[Site], Value | Handle | Sequence[Value | Handle]]
_Lowering = TypeVar("_Lowering", bound=Lowering)

FLOAT = ("float32",)
BYTES = ("int8", "uint8")
QUANTIZED = (*BYTES, "int16")
WHOLE = ("int32", "int64")
NUMBERS = (*FLOAT, *QUANTIZED, *WHOLE)
BOOL = ("bool",)
ANY = ()


class Entry(NamedTuple):
    lower: Lowering
    types: Sequence[str]
    """Those that one operand may have."""
    operand: int
    remark: str


OPERATORS: dict[str, Entry] = {}


def lowers(
    names: str, types: Sequence[str], remark: str = "", operand: int = 0
) -> Callable[[_Lowering], _Lowering]:
    def register(lower: _Lowering) -> _Lowering:
        OPERATORS.update(dict.fromkeys(names.split(), Entry(lower, types, operand, remark)))
        return lower

    return register
