"""Matches users' arrays to a graph's tensors by name, shape and type. Nothing is cast."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from tosa_deploy.errors import InputError
from tosa_deploy.graph.model import Tensor
from tosa_deploy.spec.elements import Array

Role = Literal["input", "output", "variable"]


def slots(tensors: Sequence[Tensor]) -> list[Tensor]:
    """One tensor for each array that users see: a block-scaled `x` is `x` and `x_scale`."""
    flat = []
    for tensor in tensors:
        flat.append(tensor)
        if tensor.scaling:
            shape = (*tensor.shape[:-1], tensor.shape[-1] // tensor.scaling.size)
            flat.append(Tensor(f"{tensor.name}_scale", shape, tensor.scaling.scale_element))
    return flat


def coerce_value(tensor: Tensor, value: ArrayLike, role: Role) -> Array:
    array = np.asarray(value)
    if array.shape != tensor.shape or array.dtype not in (tensor.dtype, tensor.element.dtype):
        raise InputError(f"{role} '{tensor.name}' must be {tensor.type_text}")
    return array.view(tensor.element.dtype)


def bind_values(tensors: Sequence[Tensor], values: Mapping[str, ArrayLike], role: Role) -> list[Array]:
    return [coerce_value(tensor, values[tensor.name], role) for tensor in slots(tensors)]


def name_values(tensors: Sequence[Tensor], arrays: Sequence[Array]) -> dict[str, Array]:
    return {
        tensor.name: array.view(tensor.dtype) for tensor, array in zip(slots(tensors), arrays, strict=True)
    }
