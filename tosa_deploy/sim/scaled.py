"""Block-scaled tensors inside the simulator.

Outside it, one is two arrays: values and scales. Inside, it is one array of (value, scale) records, each
with its block's scale, so that operators which only move elements need not know the difference.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.spec.elements import Array


def join(values: Array, scales: Array) -> Array:
    records = np.empty(values.shape, [("value", values.dtype), ("scale", scales.dtype)])
    records["value"], records["scale"] = values, scales.repeat(values.shape[-1] // scales.shape[-1], -1)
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
