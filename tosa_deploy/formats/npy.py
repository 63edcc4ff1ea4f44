"""The .npy and .npz formats, and how they hold the types that NumPy cannot name."""

import ast
import re
import warnings
from collections.abc import Mapping
from math import prod
from mmap import mmap
from typing import Any

import numpy as np

from tosa_deploy.errors import ReadError
from tosa_deploy.formats.archive import archive_bytes, read_archive
from tosa_deploy.formats.value_bytes import pack_bits, unpack_bits
from tosa_deploy.graph import Tensor
from tosa_deploy.spec.elements import Array, Element

MAGIC = b"\x93NUMPY"

_HEADER_START = 10
"""In version 1. Later versions have two more bytes of header length."""
_DATA_ALIGNMENT = 64
_MAX_HEADER_BYTES = 10_000
_NUMBERS = re.compile(r"[<>|=]?(b1|[iu][1248]|f[248]|V[12])")
_RAW_BITS = {
    Element.BF16: "V2",
    Element.FP8E4M3: "V1",
    Element.FP8UE8M0: "V1",
    Element.FP8E5M2: "u1",
    Element.MXINT8: "u1",
    Element.FP6E2M3: "u1",
    Element.FP6E3M2: "u1",
    Element.FP4E2M1: "u1",
}
"""As Arm's tools store them."""


def read_npy(content: bytes | mmap, source: str) -> Array:
    """Unlike `np.load`, this allocates nothing for a header's claims, and reads ml_dtypes' `<f1`."""
    if content[: len(MAGIC)] != MAGIC:
        raise ReadError(f"{source}: this is not an .npy array")
    header_start = _HEADER_START + (0 if content[6:7] == b"\1" else 2)
    data_start = header_start + int.from_bytes(content[8:header_start], "little")
    if data_start > min(len(content), _MAX_HEADER_BYTES):
        raise ReadError(f"{source}: the .npy header is truncated or damaged")
    descr, shape, fortran = _read_header(content[header_start:data_start], source)
    dtype = _read_dtype(descr, source)
    needed, present = prod(shape) * dtype.itemsize, len(content) - data_start
    if needed != present:
        raise ReadError(f"{source}: its header promises {needed:,} bytes of data, but {present:,} follow")
    try:
        return np.frombuffer(content, dtype, offset=data_start).reshape(shape, order="F" if fortran else "C")
    except ValueError as error:
        raise ReadError(f"{source}: {error}") from error


def _read_header(text: bytes, source: str) -> tuple[object, tuple[int, ...], bool]:
    try:
        with warnings.catch_warnings(action="ignore"):
            header = ast.literal_eval(text.decode("latin-1"))
        descr, shape, fortran = header["descr"], tuple(header["shape"]), header["fortran_order"]
        if isinstance(fortran, bool) and all(type(extent) is int and extent >= 0 for extent in shape):
            return descr, shape, fortran
    except (SyntaxError, ValueError, TypeError, KeyError, MemoryError, RecursionError):
        pass
    raise ReadError(f"{source}: the .npy header is damaged")


def _read_dtype(descr: object, source: str) -> np.dtype[Any]:
    if descr == "|O":
        raise ReadError(f"{source}: it holds pickled Python objects, which are never loaded; save numbers")
    if descr == "<f1":
        return np.dtype("V1")
    if descr == ">V2":
        return np.dtype(">u2")
    if not isinstance(descr, str) or not _NUMBERS.fullmatch(descr):
        raise ReadError(f"{source}: its type, {str(descr)[:60]}, is not one that a TOSA tensor can have")
    return np.dtype(descr)


def read_npz(content: bytes | mmap, source: str) -> dict[str, Array]:
    return {
        name.removesuffix(".npy"): read_npy(entry, f"{source}: {name}")
        for name, entry in read_archive(content, source).items()
    }


def npy_bytes(array: Array) -> bytes:
    # NumPy would write `|V2`, which Arm's tools do not take for raw bits.
    descr = array.dtype.str.replace("|V", "<V")
    header = repr({"descr": descr, "fortran_order": False, "shape": array.shape})[:-1].encode() + b", }"
    header += b" " * (-(_HEADER_START + len(header) + 1) % _DATA_ALIGNMENT) + b"\n"
    return b"".join([MAGIC, b"\1\0", len(header).to_bytes(2, "little"), header, array.tobytes()])


def npz_bytes(arrays: Mapping[str, Array]) -> bytes:
    """Unlike `np.savez`, this takes any name."""
    return archive_bytes({f"{name}.npy": npy_bytes(array) for name, array in arrays.items()})


def stored_shape(tensor: Tensor) -> tuple[int, ...]:
    """fp4 and fp6 are packed along the last axis, if that fills whole bytes."""
    bits = tensor.element.bits
    if tensor.element.is_float and bits < 8 and tensor.shape and tensor.shape[-1] * bits % 8 == 0:
        return (*tensor.shape[:-1], tensor.shape[-1] * bits // 8)
    return tensor.shape


def to_stored(tensor: Tensor, array: Array) -> Array:
    """The tensor's values, with any leading axes, as a file holds them."""
    array = np.asarray(array, order="C")
    if stored_shape(tensor) != tensor.shape:
        return pack_bits(array, tensor.element.bits).reshape(*array.shape[:-1], -1)
    return array.view(_RAW_BITS.get(tensor.element, array.dtype))


def unpacked(tensor: Tensor, array: Array) -> Array:
    """Undo the packing of `to_stored`. Any other array comes back as it is."""
    packed = stored_shape(tensor)
    if (
        packed == tensor.shape
        or array.shape[-1:] != packed[-1:]
        or array.dtype not in (np.uint8, np.dtype("V1"))
    ):
        return array
    shape = (*array.shape[:-1], tensor.shape[-1])
    return unpack_bits(array.view(np.uint8), tensor.element.bits, prod(shape)).reshape(shape)
