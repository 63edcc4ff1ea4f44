"""Matches users' arrays to a graph's tensors by name, shape and type."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tosa_deploy.errors import InputError
from tosa_deploy.graph.model import Tensor, Variable
from tosa_deploy.graph.names import DistinctNames, Role, positional_name
from tosa_deploy.spec.elements import Array, Element

_NAMES_SHOWN = 12
_NARROWED = {("int64", Element.INT32), ("float64", Element.FP32)}


def slots(tensors: Sequence[Tensor]) -> list[Tensor]:
    """One tensor for each array that users see, each with a name of its own.

    A block-scaled `x` is `x` and `x_scale`. A `y` that is listed twice is `y` and `y_1`.
    """
    names = DistinctNames()
    flat = []
    for tensor in tensors:
        name = names.take(tensor.name)
        flat.append(tensor if name == tensor.name else replace(tensor, name=name))
        if tensor.scaling:
            shape = (*tensor.shape[:-1], tensor.shape[-1] // tensor.scaling.size)
            flat.append(Tensor(names.take(f"{name}_scale"), shape, tensor.scaling.scale_element))
    return flat


def slot_keys(tensors: Sequence[Tensor], role: Role) -> dict[str, int]:
    """The slot that each key stands for. A name that the graph itself uses means that tensor."""
    positional = [
        positional_name(role, position) + suffix
        for position, tensor in enumerate(tensors)
        for suffix in (("", "_scale") if tensor.scaling else ("",))
    ]
    names = [slot.name for slot in slots(tensors)]
    return {key: index for keys in (positional, names) for index, key in enumerate(keys)}


def match_keys(
    wanted: Sequence[Tensor], known: Mapping[str, int], keys: Iterable[str], role: Role
) -> dict[int, str]:
    """The key that was given for each slot, for those that have one."""
    given: dict[int, str] = {}
    for key in keys:
        if key not in known:
            raise InputError(f"the graph has no {role} {key!r}; its {role}s are: {_listed(wanted)}")
        if known[key] in given:
            name = wanted[known[key]].name
            raise InputError(f"{role} '{name}' is given twice: as '{given[known[key]]}' and as '{key}'")
        given[known[key]] = key
    return given


def require_all(wanted: Sequence[Tensor], given: Mapping[int, object], role: Role) -> None:
    if missing := [tensor for index, tensor in enumerate(wanted) if index not in given]:
        raise InputError(f"no value is given for {role} {_listed(missing)}")


def describe(dtype: np.dtype[Any], shape: tuple[int, ...]) -> str:
    """For example `int8[1, 49, 10]`."""
    return f"{dtype.name}[{', '.join(map(str, shape))}]"


def fills(given: Sequence[int], shape: Sequence[int]) -> bool:
    """Whether `given` is flat with as many values as `shape`, or differs from it only in axes of 1."""
    squeezed = [[extent for extent in one if extent != 1] for one in (given, shape)]
    return squeezed[0] in (squeezed[1], [prod(shape)])


def _listed(tensors: Sequence[Tensor]) -> str:
    shown = [f"'{tensor.name}' {describe(tensor.dtype, tensor.shape)}" for tensor in tensors[:_NAMES_SHOWN]]
    more = [f"and {len(tensors) - _NAMES_SHOWN:,} more"] if len(tensors) > _NAMES_SHOWN else []
    return ", ".join(shown + more) or "none"


def coerce_value(tensor: Tensor, value: ArrayLike, role: Role) -> Array:
    """The same bits as a C-ordered array of the tensor's `element.dtype`."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{role} '{tensor.name}' is not an array: {error}") from error
    if array.shape != tensor.shape:
        raise mismatch(tensor, array, role)
    return coerce_elements(tensor, array, role)


def coerce_elements(tensor: Tensor, array: Array, role: Role) -> Array:
    """As `coerce_value`, for an array of any shape."""
    element = tensor.element
    if array.dtype.name == tensor.source_type:
        array = _narrowed(tensor, array, role)
    if not _holds(array.dtype, element):
        raise mismatch(tensor, array, role)
    if array.dtype.byteorder == ">":
        array = array.astype(array.dtype.newbyteorder("="))
    array = np.asarray(array, order="C").view(element.dtype)
    _check_range(tensor, array, role)
    return array


def keep_source_type(port: Tensor | Variable, name: str | None) -> None:
    """`name` is NumPy's for the type that the source model has."""
    port.source_type = name if (name, port.element) in _NARROWED else None


def _narrowed(tensor: Tensor, array: Array, role: Role) -> Array:
    """The one cast: from the type that the source model has. Floats are rounded; integers must fit."""
    cast, is_lost = checked_cast(array, tensor.dtype)
    if is_lost.any():
        index = tuple(map(int, np.unravel_index(is_lost.argmax(), array.shape)))
        raise InputError(
            f"{role} '{tensor.name}' holds {array[index]} at {list(index)}, but the model's"
            f" {tensor.source_type} is {tensor.dtype.name} here, which cannot hold that"
        )
    return cast


def checked_cast(array: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """Also where an integer has changed, or a float has overflowed."""
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        return cast, cast != array if dtype.kind in "biu" else np.isinf(cast) & np.isfinite(array)


def mismatch(tensor: Tensor, array: Array, role: Role, converts: bool = False) -> InputError:
    """`converts` says that the array's type would have been accepted, so only its shape is wrong."""
    wanted = describe(array.dtype if converts else tensor.dtype, tensor.shape)
    got = describe(array.dtype, array.shape)
    text = f"{role} '{tensor.name}' must be {wanted}, but is {got}"
    is_other_type = not _holds(array.dtype, tensor.element) and array.dtype.name != tensor.source_type
    if is_other_type and not converts:
        text += "; nothing is cast"
        if tensor.quantization and array.dtype.kind == "f":
            text += ", but --quantize converts real values with the model's scale"
    if _has_other_batch(tensor, array) and role != "variable":
        text += "; consecutive invocations go on an extra leading axis"
        if tensor.shape[0] == 1:
            text += f", as in {[len(array), *tensor.shape]}"
        text += ", and --shape sets a dynamic batch"
    return InputError(text)


def _has_other_batch(tensor: Tensor, array: Array) -> bool:
    is_alike = array.ndim == len(tensor.shape) > 0 and array.shape[1:] == tensor.shape[1:]
    return is_alike and array.shape != tensor.shape


def _holds(dtype: np.dtype[Any], element: Element) -> bool:
    own = element.dtype
    if dtype == own:
        return True
    if dtype.itemsize != own.itemsize:
        return False
    if own.kind == "i":
        return dtype.kind in "iu"
    if issubclass(own.type, np.floating | np.bool_):
        return dtype.type is own.type
    # .npy cannot name ml_dtypes' types, so they come as raw bits.
    return dtype.kind == "u" or (dtype.type is np.void and dtype.names is None)


def _check_range(tensor: Tensor, array: Array, role: Role) -> None:
    """For the types that are narrower than the NumPy type that holds them."""
    element = tensor.element
    if element is Element.BOOL:
        values, low, high = array.view(np.uint8), 0, 1
    elif element.bits == 8 * element.dtype.itemsize:
        return
    elif element.is_integer:
        values, low, high = array, *element.limits()
    else:
        values, low, high = array.view(np.uint8), 0, (1 << element.bits) - 1
    outside = (values < low) | (values > high)
    if outside.any():
        index = tuple(map(int, np.unravel_index(outside.argmax(), values.shape)))
        raise InputError(
            f"{role} '{tensor.name}' holds {values[index]} at {list(index)},"
            f" outside {element}'s range of {low} to {high}"
        )


def bind_values(tensors: Sequence[Tensor], values: Mapping[str, ArrayLike], role: Role) -> list[Array]:
    """One checked array for each slot."""
    if not isinstance(values, Mapping):
        raise InputError(f"{role}s are given as a dict of name to array, not as {type(values).__name__}")
    wanted = slots(tensors)
    given = match_keys(wanted, slot_keys(tensors, role), values, role)
    require_all(wanted, given, role)
    return [coerce_value(tensor, values[given[index]], role) for index, tensor in enumerate(wanted)]


def name_values(tensors: Sequence[Tensor], arrays: Sequence[Array]) -> dict[str, Array]:
    return {
        tensor.name: array.view(tensor.dtype) for tensor, array in zip(slots(tensors), arrays, strict=True)
    }
