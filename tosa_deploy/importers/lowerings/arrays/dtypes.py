"""How TOSA holds each of NumPy's types, and what it cannot hold."""

from collections.abc import Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np

from tosa_deploy.spec.elements import Array, Element

DType: TypeAlias = np.dtype[Any]

MAX_ELEMENTS = 1 << 27
"""In one tensor. A few bytes of a model can ask for a constant of any size."""

BOOL, INT8, INT16, INT32, INT64, FLOAT = map(np.dtype, ("bool", "int8", "int16", "int32", "int64", "float32"))

_ELEMENTS = {
    "bool": Element.BOOL,
    **dict.fromkeys(("int8", "uint8"), Element.INT8),
    **dict.fromkeys(("int16", "uint16"), Element.INT16),
    **dict.fromkeys(("int32", "int64"), Element.INT32),
    **dict.fromkeys(("float16", "bfloat16", "float32", "float64"), Element.FP32),
}
_OFFSETS = {"uint8": 1 << 7, "uint16": 1 << 15}


class Unsupported(Exception):
    """The model is valid, but has no form in static TOSA that we can write. The text says why."""


def element_of(dtype: DType) -> Element:
    if dtype.name not in _ELEMENTS:
        raise Unsupported(f"tensors of {'strings' if dtype.kind == 'O' else dtype.name} are not supported")
    return _ELEMENTS[dtype.name]


def offset_of(dtype: DType) -> int:
    """A value less what TOSA holds for it: unsigned types are shifted into the signed range."""
    return _OFFSETS.get(dtype.name, 0)


def is_float(dtype: DType) -> bool:
    return "float" in dtype.name


def stored(values: Array, dtype: DType) -> Array:
    """The values as TOSA holds them."""
    element = element_of(dtype)
    if element is Element.INT32 and not -(1 << 31) <= values.min() <= values.max() < 1 << 31:
        raise Unsupported("an int64 constant does not fit int32")
    if offset := offset_of(dtype):
        values = values.astype(np.int32) - offset
    return values.astype(element.dtype, copy=False)


def checked_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """Call it before an array of that shape is made."""
    extents = tuple(map(int, shape))
    if min(extents, default=0) < 0:
        raise ValueError(f"the shape {list(extents)} has a negative dimension")
    if prod(max(extent, 1) for extent in extents) > MAX_ELEMENTS:
        raise Unsupported(f"a tensor of shape {list(extents)} passes the limit of {MAX_ELEMENTS:,} values")
    return extents
