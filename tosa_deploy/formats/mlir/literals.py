"""Turns the text of numbers and constants into arrays. Bad text raises ValueError with the cause."""

import re
from collections.abc import Iterator
from math import prod

import numpy as np

from tosa_deploy.formats.mlir.scanner import COMMENT
from tosa_deploy.spec.elements import Array, Element

_NOISE = re.compile(rf"{COMMENT}|:\s*+[\w!.]++")
"""Comments, and the type that follows each value of a block-scaled constant."""
_NOT_STRUCTURE = bytes(set(range(256)) - set(b"[],"))
_BRACKETS_TO_SPACES = str.maketrans("[]", "  ")
_BOOLEANS = {"true": 1, "false": 0}
_CHUNK = 1 << 20


def from_numbers(literal: str, element: Element, shape: tuple[int, ...]) -> Array | None:
    """A nested list of numbers, or one number for every element."""
    literal = _NOISE.sub("", literal).strip()
    if element is Element.MXINT8:
        literal = literal.replace('"', "")  # MLIR writes each value of a dialect's own type as a string
    count = prod(shape)
    if not literal.strip("[], \t\r\n"):
        if count:
            raise ValueError(f"there are no values, but the type holds {count:,}")
        return splat(np.zeros(1, element.dtype), shape)
    if not literal.startswith("["):
        return splat(numbers([literal], element), shape)
    structure = literal.encode(errors="replace").translate(None, _NOT_STRUCTURE)
    if (found := structure.count(b",") + 1) != count:
        raise ValueError(f"there are {found:,} values, but the type holds {count:,}")
    if structure != _structure(shape, len(structure)):
        raise ValueError("the brackets do not nest as the type's dimensions do")
    return _shaped(np.concatenate([numbers(chunk, element) for chunk in _chunks(literal)]), shape)


def from_bytes(data: bytes | memoryview, element: Element, shape: tuple[int, ...]) -> Array | None:
    """MLIR's raw form: little-endian, each value in whole bytes; one value stands for all."""
    count = prod(shape)
    raw = np.frombuffer(data, np.uint8)
    if element is Element.BOOL and len(raw) != count:
        raw = _unpacked_booleans(raw, count)
    width = element.dtype.itemsize
    if element is Element.INT48 and len(raw) != count * width:
        width = 6
    if len(raw) not in (width, count * width):
        raise ValueError(f"there are {len(data):,} bytes, but the type holds {count * width:,}")
    if width == 6:
        raw = np.pad(raw.reshape(-1, width), ((0, 0), (0, 2))).reshape(-1)
    values = _from_bits(raw.view(f"<u{element.dtype.itemsize}"), element)
    return _shaped(values, shape) if len(values) == count else splat(values, shape)


def scales(literal: str, element: Element, shape: tuple[int, ...]) -> Array | None:
    """The flat list in a block-scaled type. There, a hexadecimal number is the bits of a double."""
    count = prod(shape)
    doubles = from_numbers(f"[{literal}]", Element.FP64, (count,))
    if doubles is None:
        return None
    with np.errstate(all="ignore"):
        return _shaped(doubles.astype(element.dtype), shape)


def numbers(tokens: list[str], element: Element) -> Array:
    return _floats(tokens, element) if element.is_float else _integers(tokens, element)


def splat(value: Array, shape: tuple[int, ...]) -> Array | None:
    """One value for every element, in no more memory. None for a shape that NumPy cannot describe."""
    try:
        return np.broadcast_to(value.reshape(()), shape)
    except ValueError:
        return None


def integer(token: str) -> int:
    token = token.strip()
    try:
        return _BOOLEANS[token] if token in _BOOLEANS else int(token, 16 if "x" in token else 10)
    except ValueError:
        raise ValueError(f"{token[:40]!r} is not an integer") from None


def _shaped(values: Array, shape: tuple[int, ...]) -> Array | None:
    values.flags.writeable = False
    try:
        return values.reshape(shape)
    except ValueError:
        return None


def _structure(shape: tuple[int, ...], limit: int) -> bytes:
    """The brackets and commas of a list of this shape, or nothing if they outnumber `limit`."""
    text = b""
    for extent in reversed(shape):
        if (len(text) + 1) * extent > limit:
            return b""
        text = b"[" + ((text + b",") * extent)[:-1] + b"]"
    return text


def _chunks(literal: str) -> Iterator[list[str]]:
    """The values in portions, since a Python string for each takes thirty times the text's memory."""
    start = 0
    while start < len(literal):
        end = literal.find(",", start + _CHUNK)
        end = len(literal) if end < 0 else end
        yield literal[start:end].translate(_BRACKETS_TO_SPACES).split(",")
        start = end + 1


def _integers(tokens: list[str], element: Element) -> Array:
    try:
        values = list(map(int, tokens))
    except ValueError:
        values = list(map(integer, tokens))
    bits = 1 if element is Element.BOOL else element.bits
    # MLIR's integers are signless: an i8 may be written as -128 to 255.
    if min(values) < -(1 << bits - 1) or max(values) >= 1 << bits:
        raise ValueError(f"a value does not fit in {element.mlir}")
    if max(values) >= 1 << 63:
        values = [value - (value >> 63 << 64) if value > 0 else value for value in values]
    return _from_bits(np.array(values, np.int64).astype(f"u{element.dtype.itemsize}"), element)


def _floats(tokens: list[str], element: Element) -> Array:
    """Decimal numbers are rounded from a double, as MLIR does; hexadecimal ones are the value's bits."""
    patterns = {index: integer(token) for index, token in enumerate(tokens) if "x" in token}
    if any(not 0 <= bits < 1 << element.bits for bits in patterns.values()):
        raise ValueError(f"a bit pattern does not fit in {element.mlir}")
    doubles = [0.0 if index in patterns else _double(token) for index, token in enumerate(tokens)]
    with np.errstate(all="ignore"):
        values = np.array(doubles).astype(element.dtype)
    if patterns:
        bits = values.view(f"u{element.dtype.itemsize}")
        bits[list(patterns)] = np.array(list(patterns.values()), bits.dtype)
    return values


def _double(token: str) -> float:
    try:
        return float(token)
    except ValueError:
        raise ValueError(f"{token.strip()[:40]!r} is not a number") from None


def _from_bits(bits: Array, element: Element) -> Array:
    if element is Element.BOOL:
        return bits.astype(np.bool_)
    bits = bits.astype(bits.dtype.newbyteorder("="), copy=False)
    spare = 8 * element.dtype.itemsize - element.bits
    if not spare:
        return bits.view(element.dtype)
    top = bits << spare
    narrowed: Array = (
        (top >> spare).view(element.dtype) if element.is_float else top.view(element.dtype) >> spare
    )
    return narrowed


def _unpacked_booleans(raw: Array, count: int) -> Array:
    """Up to LLVM 22, raw booleans take one bit each; later, one byte."""
    if len(raw) == 1 and raw[0] == 1 and count <= 8:
        raise ValueError("LLVM releases disagree on what these booleans are; write them as true and false")
    if len(raw) != (count + 7) // 8 or (len(raw) == 1 and raw[0] == 0xFF):
        return raw
    return np.unpackbits(raw, count=count, bitorder="little")
