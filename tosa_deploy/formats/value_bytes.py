"""Arrays to and from the little-endian, bit-packed bytes that TOSA files hold."""

from collections.abc import Iterator
from math import lcm, prod

import numpy as np

from tosa_deploy.spec.elements import Array, Element

_CHUNK = 1 << 20
"""Elements encoded at a time. A multiple of 4, so that packed chunks end on a byte."""


def packed_size(element: Element, count: int) -> int:
    return (count * element.bits + 7) // 8


def pack_bits(values: Array, bits: int) -> Array:
    """The low `bits` of each one-byte value as a stream of bytes, least significant bit first."""
    stream = np.unpackbits(values.reshape(-1, 1).view(np.uint8), axis=1, count=bits, bitorder="little")
    return np.packbits(stream, bitorder="little")


def unpack_bits(packed: Array, bits: int, count: int) -> Array:
    """The first `count` values of such a stream, one in each byte."""
    group_bits = lcm(bits, 8)
    per_group, group_bytes = group_bits // bits, group_bits // 8
    groups = np.zeros((-(-count // per_group), group_bytes), np.uint8)
    used = packed.reshape(-1)[: groups.size]
    groups.reshape(-1)[: used.size] = used
    values = np.empty((len(groups), per_group), np.uint8)
    for index in range(per_group):
        byte, shift = divmod(index * bits, 8)
        values[:, index] = groups[:, byte] >> shift
        if shift + bits > 8:
            values[:, index] |= groups[:, byte + 1] << np.uint8(8 - shift)
    values &= (1 << bits) - 1
    return values.reshape(-1)[:count]


def decode_values(raw: Array, element: Element, shape: tuple[int, ...]) -> Array:
    """A read-only array from enough `uint8`s. It shares their memory, unless the element is packed."""
    count = prod(shape)
    raw = raw[: packed_size(element, count)]
    if element is Element.INT4:
        values = (unpack_bits(raw, 4, count) << 4).view(np.int8) >> 4
    elif element is Element.INT48:
        wide = np.zeros((count, 8), np.uint8)
        wide[:, 2:] = raw.reshape(count, 6)
        values = wide.view("<i8") >> 16
    elif element.bits < 8:
        values = unpack_bits(raw, element.bits, count).view(element.dtype)
    elif element is Element.BOOL and raw.max(initial=0) > 1:
        values = raw != 0
    else:
        values = raw.view(element.dtype)
    values = values.reshape(shape)
    values.flags.writeable = False
    return values


def encode_values(values: Array, element: Element) -> Iterator[bytes]:
    """The array's bytes, a piece at a time, so that a mapped or broadcast array is never copied whole."""
    flat = values.reshape(-1) if values.flags.c_contiguous or not any(values.strides) else values.flat
    for start in range(0, values.size, _CHUNK):
        chunk = np.ascontiguousarray(flat[start : start + _CHUNK])
        if element is Element.INT48:
            chunk = chunk.view(np.uint8).reshape(-1, 8)[:, :6]
        elif element.bits < 8:
            chunk = pack_bits(chunk, element.bits)
        yield chunk.tobytes()
