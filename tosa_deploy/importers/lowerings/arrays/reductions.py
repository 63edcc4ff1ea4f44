"""Reductions and running totals along any axes."""

from collections.abc import Callable, Iterable
from math import inf, prod

import numpy as np

from tosa_deploy.importers.lowerings.arrays.arithmetic import cast, divide
from tosa_deploy.importers.lowerings.arrays.dtypes import BOOL, INT32
from tosa_deploy.importers.lowerings.arrays.moves import pad_axis, replaced, reverse, section
from tosa_deploy.importers.lowerings.arrays.value import Value

_UFUNCS: dict[str, np.ufunc] = {"SUM": np.add, "PRODUCT": np.multiply, "MAX": np.maximum, "MIN": np.minimum}


def extreme(x: Value, kind: str) -> float:
    """What never wins a reduction of this kind, MAX or MIN."""
    if x.is_float or x.dtype == BOOL:
        low, high = (-inf, inf) if x.is_float else (0, 1)
    else:
        limits = np.iinfo(INT32 if x.data is None and x.dtype.itemsize > 4 else x.dtype)
        low, high = limits.min, limits.max
    return low if kind == "MAX" else high


def reduce(kind: str, x: Value, axes: Iterable[int]) -> Value:
    """SUM, PRODUCT, MAX or MIN. The axes stay, with one element each."""
    axes = sorted({x.axis(axis) for axis in axes}, key=x.order.index)
    if x.data is not None:
        initial = extreme(x, kind) if kind in ("MAX", "MIN") else int(kind == "PRODUCT")
        return x.like(np.asarray(_UFUNCS[kind].reduce(x.data, tuple(axes), keepdims=True, initial=initial)))
    if kind in ("SUM", "PRODUCT") and not x.is_float and x.dtype.itemsize < 4:
        return cast(reduce(kind, cast(x, INT32), axes), x.dtype)
    name = {"MAX": "ANY", "MIN": "ALL"}[kind] if x.dtype == BOOL else kind
    for axis in axes:
        if kind == "PRODUCT" and not x.is_float:
            x = section(running(Value.__mul__, 1, x, axis), axis, range(x.shape[axis] - 1, x.shape[axis]))
        elif x.shape[axis] > 1:
            x = x.like(x.emitter.emit(f"REDUCE_{name}", x.tensor(x.order), axis=x.order.index(axis)), x.order)
    return x


def mean(x: Value, axes: Iterable[int]) -> Value:
    axes = {x.axis(axis) for axis in axes}
    return divide(reduce("SUM", x, axes), prod(x.shape[axis] for axis in axes))


def running(combine: Callable[[Value, Value], Value], neutral: float, x: Value, axis: int) -> Value:
    """Each position combined with all before it, in as many rounds as the axis's length has bits."""
    distance = 1
    while distance < x.shape[axis]:
        x, distance = combine(x, pad_axis(x, axis, distance, -distance, neutral)), distance * 2
    return x


def cumulative(
    combine: Callable[[Value, Value], Value],
    neutral: float,
    x: Value,
    axis: int,
    exclusive: bool,
    backwards: bool,
) -> Value:
    """`running`, perhaps without each position's own value, and perhaps from the end."""
    x = reverse(x, axis) if backwards else x
    x = running(combine, neutral, pad_axis(x, axis, 1, -1, neutral) if exclusive else x, axis)
    return reverse(x, axis) if backwards else x


def argmax(x: Value, axis: int, last: bool = False) -> Value:
    """As int32. The axis stays, with one element."""
    axis = x.axis(axis)
    if last:
        return x.shape[axis] - 1 - argmax(reverse(x, axis), axis)
    if x.data is not None:
        return x.constant(x.data.argmax(axis, keepdims=True), INT32)
    if x.dtype == BOOL or (not x.is_float and x.dtype.itemsize > 2):
        x = cast(x >= reduce("MAX", x, [axis]), np.dtype(np.int8))  # ARGMAX takes no int32
    tensor, place = x.tensor(x.order), x.order.index(axis)
    found = x.emitter.emit("ARGMAX", tensor, axis=place, result="int32")
    return Value.of(x.emitter, x.emitter.reshape(found, replaced(tensor.shape, place, 1)), INT32, x.order)
