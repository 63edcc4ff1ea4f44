"""Block-scaled tensors inside the simulator.

Outside it, one is two arrays: values and scales. Inside, it is one array of (value, scale) records, each
with its block's scale, so that operators which only move elements need not know the difference.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.sim.numerics import float_format, widen
from tosa_deploy.spec.elements import Array, Element

_SCALE_EXPONENTS = (-127, 127)


def spread(scales: Array, extent: int) -> Array:
    """Each block's scale for each of its values, given the values' last extent."""
    return scales.repeat(extent // scales.shape[-1], -1)


def dequantize(values: Array, scales: Array) -> Array:
    """In float64, which is exact."""
    return np.asarray(widen(values) * spread(widen(scales), values.shape[-1]))


def block_scales(x: Array, size: int, element: Element) -> Array:
    """For each block, the least power of two that keeps its numbers from rounding past `element`'s range."""
    form = float_format(element)
    largest = np.abs(x).reshape(*x.shape[:-1], -1, size).max(-1)
    fraction, exponent = np.frexp(largest / (form.largest + form.ulp(np.array(form.largest)) / 2))
    if element is Element.FP8E4M3:  # Its largest number is even, so the tie rounds down to it.
        exponent -= fraction == 0.5
    exponent = np.where(largest == 0, _SCALE_EXPONENTS[0], exponent).clip(*_SCALE_EXPONENTS)
    return np.where(np.isfinite(largest), np.ldexp(1.0, exponent), np.nan)


def join(values: Array, scales: Array) -> Array:
    records = np.empty(values.shape, [("value", values.dtype), ("scale", scales.dtype)])
    records["value"], records["scale"] = values, spread(scales, values.shape[-1])
    return records


def from_slots(tensors: Sequence[Tensor], arrays: Iterable[Array]) -> list[Array]:
    """One array for each tensor, from those that users see."""
    rest = iter(arrays)
    return [join(next(rest), next(rest)) if tensor.scaling else next(rest) for tensor in tensors]


def to_slots(tensors: Sequence[Tensor], arrays: Iterable[Array]) -> list[Array]:
    """The arrays that users see: copies, which share memory with nothing."""
    flat = []
    for tensor, array in zip(tensors, arrays, strict=True):
        parts = (array["value"], array["scale"][..., :: tensor.scaling.size]) if tensor.scaling else (array,)
        flat += [np.array(part, order="C") for part in parts]
    return flat


def constant_value(tensor: Tensor) -> Array | None:
    if tensor.data is None or tensor.scale_data is None:
        return tensor.data
    return join(tensor.data, tensor.scale_data)
