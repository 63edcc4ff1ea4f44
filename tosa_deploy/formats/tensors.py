"""Files of inputs, outputs and state: .npz, .npy and raw .bin."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from tosa_deploy.errors import InputError, ReadError, UsageError
from tosa_deploy.files import PathLike, write_file
from tosa_deploy.formats import npy, quantization
from tosa_deploy.formats.detect import FileKind, file_content, kind_of
from tosa_deploy.formats.flatbuffer.names import variable_tensor_name
from tosa_deploy.formats.limits import MAX_INVOCATIONS
from tosa_deploy.formats.raw import RAW_SUFFIXES, require_raw
from tosa_deploy.graph import Tensor, Variable
from tosa_deploy.graph.names import Role
from tosa_deploy.graph.values import (
    coerce_elements,
    describe,
    match_keys,
    mismatch,
    require_all,
    slot_keys,
    slots,
)
from tosa_deploy.spec.elements import Array


@dataclass(frozen=True)
class Invocations:
    """For each of some consecutive invocations, arrays by the graph's own names and of its own types."""

    values: list[dict[str, Array]]
    stacked: bool = True
    """Whether the file has a leading axis for them. Without one there is exactly one."""


@dataclass(frozen=True)
class Arrays:
    """What a file would hold, given in memory. An array under None has no name."""

    label: str
    by_key: Mapping[str | None, Any]
    invocations: int | None = None
    """Their number, where the caller says it. A graph with no tensors has no arrays to show it."""

    def __str__(self) -> str:
        return self.label


Source = PathLike | Arrays


@dataclass(frozen=True)
class Given:
    """One array from a file. It has no key if its place among the arguments says what it is."""

    source: str
    key: str | None
    array: Array
    raw: bool = False


def read_tensors(
    files: Sequence[Source], tensors: Sequence[Tensor], role: Role, *, quantize: bool = False
) -> Invocations:
    """Values for all of `tensors`. Each file is `FILE` or `NAME=FILE`.

    With `quantize`, an integer tensor may be given as real values.
    """
    given = [one for file in files for one in read_arrays(file)]
    bound = _bind(given, ", ".join(map(str, files)), tensors, role, quantize)
    counts = [file.invocations for file in files if isinstance(file, Arrays) and file.invocations]
    return Invocations(bound.values * counts[0]) if counts and not given else bound


def parse_tensors(content: bytes, source: str, tensors: Sequence[Tensor], role: Role) -> Invocations:
    """The same, from the bytes of an .npz file."""
    given = [Given(source, key, array) for key, array in npy.read_npz(content, source).items()]
    return _bind(given, source, tensors, role, quantize=False)


def read_state(files: Sequence[Source], variables: Sequence[Variable]) -> Invocations:
    """Values for some of the variables, by variable name. The keys in the file are names or uids."""
    tensors = [variable.as_tensor() for variable in variables]
    known = slot_keys(tensors, "variable")
    for index, variable in enumerate(variables):
        known.setdefault(str(variable.uid), index)
        known.setdefault(variable_tensor_name(variable.name, variable.uid), index)
    given = [one for file in files for one in read_arrays(file)]
    with blaming(", ".join(map(str, files))):
        assigned = assign_arrays(given, tensors, known, "variable")
    return _split(tensors, assigned, "variable", quantize=False)


def write_tensors(
    path: PathLike, tensors: Sequence[Tensor], invocations: Invocations, *, dequantize: bool = False
) -> None:
    """An .npz file or, for one tensor and that suffix, .npy or .bin."""
    arrays = _stored_arrays(tensors, invocations, dequantize)
    suffix = Path(path).suffix.lower()
    if suffix not in (".npy", ".bin"):
        write_file(path, npy.npz_bytes(arrays))
    elif len(arrays) == 1:
        (array,) = arrays.values()
        write_file(path, npy.npy_bytes(array) if suffix == ".npy" else array.tobytes())
    else:
        raise UsageError(f"{path}: a {suffix} file holds one array, but there are {len(arrays)}; use .npz")


def tensor_bytes(tensors: Sequence[Tensor], invocations: Invocations) -> bytes:
    """The bytes of an .npz file."""
    return npy.npz_bytes(_stored_arrays(tensors, invocations, dequantize=False))


def write_state(path: PathLike, variables: Sequence[Variable], states: Invocations) -> None:
    """Keyed by name. A variable that lacks a value in any of the states is left out."""
    write_tensors(path, _with_values(variables, states), states)


def state_bytes(variables: Sequence[Variable], states: Invocations) -> bytes:
    return tensor_bytes(_with_values(variables, states), states)


def _with_values(variables: Sequence[Variable], states: Invocations) -> list[Tensor]:
    known = (one for one in variables if all(state.get(one.name) is not None for state in states.values))
    return [variable.as_tensor() for variable in known]


def _stored_arrays(tensors: Sequence[Tensor], invocations: Invocations, dequantize: bool) -> dict[str, Array]:
    wanted = slots(tensors)
    integers = [tensor for tensor in wanted if tensor.element.is_integer] if dequantize else []
    # An index stays an integer beside quantized outputs; with no scale at all, the request is an error.
    real = [tensor for tensor in integers if tensor.quantization] or integers
    arrays = {}
    for tensor in wanted:
        values = [invocation[tensor.name] for invocation in invocations.values]
        array = np.stack(values) if invocations.stacked or len(values) > 1 else values[0]
        convert = quantization.dequantize if tensor in real else npy.to_stored
        arrays[tensor.name] = convert(tensor, array)
    return arrays


@contextmanager
def blaming(source: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}" if source else str(error)) from None


def read_arrays(argument: Source) -> list[Given]:
    if isinstance(argument, Arrays):
        try:
            return [Given(argument.label, key, np.asarray(value)) for key, value in argument.by_key.items()]
        except ValueError as error:
            raise InputError(f"{argument}: a value is not an array: {error}") from error
    name, path = split_argument(argument)
    content = file_content(path)
    kind, suffix = kind_of(content), Path(path).suffix.lower()
    if kind is FileKind.NPY:
        return [Given(path, name, npy.read_npy(content, path))]
    if kind is FileKind.ZIP:
        arrays = npy.read_npz(content, path)
        if name is not None and len(arrays) != 1:
            raise InputError(f"{path}: NAME=FILE needs one array, but this holds {len(arrays)}")
        return [Given(path, key if name is None else name, array) for key, array in arrays.items()]
    if (
        not content
        or kind is FileKind.LFS_POINTER
        or (kind is FileKind.PICKLE and suffix not in RAW_SUFFIXES)
    ):
        raise ReadError(f"{path}: this is {kind.value}")
    if suffix not in RAW_SUFFIXES:
        raise ReadError(f"{path}: this is not an .npz or .npy file; raw data needs the suffix .bin")
    require_raw(content, path)
    return [Given(path, name, np.frombuffer(content, np.uint8), raw=True)]


def split_argument(argument: PathLike) -> tuple[str | None, str]:
    """`NAME=FILE` or `FILE`. Both a name and a path may hold `=`, so the split is where a file is found."""
    text = os.fspath(argument)
    if not isinstance(argument, str) or "=" not in text or os.path.lexists(text):
        return None, text
    splits = [(text[:at], text[at + 1 :]) for at, character in enumerate(text) if character == "="]
    return next((split for split in splits if os.path.lexists(split[1])), splits[0])


def _bind(
    given: list[Given], source: str, tensors: Sequence[Tensor], role: Role, quantize: bool
) -> Invocations:
    wanted = slots(tensors)
    with blaming(source):
        assigned = assign_arrays(given, wanted, slot_keys(tensors, role), role)
        if role != "variable":
            require_all(wanted, assigned, role)
    return _split(wanted, assigned, role, quantize)


def assign_arrays(
    given: list[Given], wanted: Sequence[Tensor], known: Mapping[str, int], role: Role
) -> dict[int, Given]:
    """Arrays with no key fill the remaining slots in order."""
    match_keys(wanted, known, [one.key for one in given if one.key is not None], role)
    assigned = {known[one.key]: one for one in given if one.key is not None}
    unnamed = [one for one in given if one.key is None]
    free = [index for index in range(len(wanted)) if index not in assigned]
    if len(unnamed) > len(free):
        raise InputError(f"{len(given)} arrays are given, but the graph has {len(wanted)} {role}s")
    return assigned | dict(zip(free, unnamed, strict=False))


def _split(
    wanted: Sequence[Tensor], assigned: Mapping[int, Given], role: Role, quantize: bool
) -> Invocations:
    arrays = {}
    counts: dict[int | None, str] = {}
    for index, given in sorted(assigned.items()):
        tensor = wanted[index]
        with blaming(given.source):
            arrays[tensor.name] = array = _checked(tensor, given, role, quantize)
        counts.setdefault(len(array) if array.ndim > len(tensor.shape) else None, tensor.name)
    if set(counts) <= {None}:
        return Invocations([arrays], stacked=False)
    if len({count or 1 for count in counts}) > 1:
        listed = ", ".join(f"'{name}' has {count or 1:,}" for count, name in counts.items())
        sources = ", ".join(dict.fromkeys(given.source for given in assigned.values()))
        raise InputError(f"{sources}: the {role}s differ in their number of invocations: {listed}")
    stacks = {
        wanted[index].name: arrays[wanted[index].name].reshape(-1, *wanted[index].shape)
        for index in sorted(assigned)
    }
    count = max(count or 1 for count in counts)
    return Invocations([{name: stack[step, ...] for name, stack in stacks.items()} for step in range(count)])


def _checked(tensor: Tensor, given: Given, role: Role, quantize: bool) -> Array:
    """The tensor's values, with or without a leading axis."""
    quantize = quantize and tensor.element.is_integer
    array = given.array
    if given.raw:
        array = _from_raw(tensor, array, role, real=quantize and tensor.quantization is not None)
    array = npy.unpacked(tensor, array)
    if tensor.shape not in (array.shape, array.shape[1:]):
        raise mismatch(tensor, array, role, converts=quantize and array.dtype.kind == "f")
    if array.shape != tensor.shape and not 1 <= len(array) <= MAX_INVOCATIONS:
        raise InputError(
            f"{role} '{tensor.name}' has {len(array):,} invocations, not 1 to {MAX_INVOCATIONS:,}"
        )
    if quantize and array.dtype.kind == "f":
        array = quantization.quantize(tensor, array)
    return coerce_elements(tensor, array, role).view(tensor.dtype)


def _from_raw(tensor: Tensor, raw: Array, role: Role, real: bool) -> Array:
    """Raw data is what an .npy file would hold after its header: little-endian, in C order."""
    shape = npy.stored_shape(tensor)
    dtype = np.dtype(np.float32 if real else tensor.dtype if shape == tensor.shape else np.uint8)
    size = prod(shape) * dtype.itemsize
    if size <= 0 or raw.size % size:
        raise InputError(
            f"{role} '{tensor.name}', {describe(dtype, shape)}, takes {size:,} bytes for each invocation,"
            f" but the file has {raw.size:,}"
        )
    return raw.view(dtype).reshape(shape if raw.size == size else (-1, *shape))
