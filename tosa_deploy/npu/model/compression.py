"""The NPU's weight decoder.

A stream is a run of slices. A slice has a header, perhaps a palette, and Golomb-Rice codes for indices and,
optionally, for the runs of zeros between them. The codes come in chunks: the unary quotients of up to 12
symbols, and then the remainders of the chunk before. Only finding the chunks is sequential, so that is a
Python loop, and NumPy decodes a slice's chunks together.

Vela's wheel has a decoder too, but it ends the process on a damaged stream, and running needs no Vela.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.memory import Integers

_NO_ZERO_RUNS, _END_OF_STREAM, _UNCOMPRESSED = 6, 7, 7


class _Bits:
    """Least significant bit first."""

    def __init__(self, data: bytes) -> None:
        padded = np.frombuffer(data + bytes(4), np.uint8).astype(np.int64)
        self.windows = padded[:-3] | padded[1:-2] << 8 | padded[2:-1] << 16 | padded[3:] << 24
        self.window_list: list[int] = self.windows.tolist()
        self.at = 0
        self.end = 8 * len(data)

    def take(self, count: int) -> int:
        value = self.window_list[self.at >> 3] >> (self.at & 7) & (1 << count) - 1
        self.at += count
        return value


@dataclass
class _Codes:
    """The chunks of one kind of symbol in a slice."""

    count: int
    remainder_bits: int
    chunk: int
    unary: list[int] = field(default_factory=list)
    more_unary: list[int] = field(default_factory=list)
    remainders_at: list[int] = field(default_factory=list)
    symbols: list[int] = field(default_factory=list)

    def flags(self) -> Integers:
        return np.asarray(np.array(self.unary)[:, None] >> np.arange(self.chunk) & 1)

    def values(self, bits: _Bits, steps: Integers, last: NDArray[np.bool_]) -> Integers:
        """Each quotient is the sum of `steps` up to a place that `last` marks."""
        quotients = np.diff(np.cumsum(steps)[last.ravel()][: self.count], prepend=0)
        symbols = np.array(self.symbols)
        origins = np.array(self.remainders_at) - (np.cumsum(symbols) - symbols) * self.remainder_bits
        at = np.repeat(origins, symbols) + np.arange(self.count) * self.remainder_bits
        remainders = bits.windows[at >> 3] >> (at & 7) & (1 << self.remainder_bits) - 1
        return np.asarray((quotients << self.remainder_bits) + remainders)


@dataclass(frozen=True)
class _Palette:
    has_zero_runs: bool
    size: int
    entry_bits: int
    weights: NDArray[np.int16]
    """For each of the 512 indices. Those past the palette stand for themselves, with an offset."""


def decode(data: bytes, count: int) -> NDArray[np.int16]:
    """The weights in a stream, which must hold exactly `count`."""
    bits = _Bits(data)
    weights = np.zeros(count, np.int16)
    done = 0
    palette = None
    try:
        while bits.at < bits.end:
            zero_bits = bits.take(3)
            if zero_bits == _END_OF_STREAM:
                bits.at += -bits.at % 8
                palette = None
                continue
            palette, values, places, length = _slice(bits, zero_bits, palette)
            if done + length > count:
                raise Fault(f"the weight stream holds more than the {count} weights that the operation takes")
            weights[done + places] = values
            done += length
    except IndexError:
        raise Fault("the weight stream ends inside a slice") from None
    if done < count:
        raise Fault(f"the weight stream holds {done} weights, and the operation takes {count}")
    return weights


def _slice(
    bits: _Bits, zero_bits: int, palette: _Palette | None
) -> tuple[_Palette, NDArray[np.int16], Integers, int]:
    """The palette in force, the coded weights, their places among the zeros, and the slice's length."""
    damaged = Fault(f"the weight stream has a damaged slice at its byte {bits.at // 8}")
    has_zero_runs = zero_bits != _NO_ZERO_RUNS
    count, index_bits, truncated, is_new = bits.take(15) + 1, bits.take(3), bits.take(1), bits.take(1)
    if is_new:
        palette = _palette(bits, has_zero_runs)
    if palette is None or palette.has_zero_runs != has_zero_runs or zero_bits in (4, 5) or index_bits == 6:
        raise damaged
    plain = index_bits == _UNCOMPRESSED
    if plain:
        index_bits = (palette.size - 1).bit_length() if palette.size else palette.entry_bits
    indices = _Codes(count, index_bits, 8 if index_bits > 5 else 12)
    # A slice with a new palette may also start with zeros.
    zeros = _Codes(count + is_new if has_zero_runs else 0, zero_bits, 12 if zero_bits < 3 else 8)
    _find_chunks(bits, indices, zeros, plain, bool(truncated))

    first = indices.flags()
    second = np.array(indices.more_unary)[:, None] >> np.cumsum(first, axis=1) - first & first
    chosen = indices.values(bits, first + second, (second == 0) | bool(truncated))
    if bits.at > bits.end or chosen.max() >= palette.weights.size:
        raise damaged
    if not has_zero_runs:
        return palette, palette.weights[chosen], np.arange(count), count
    flags = zeros.flags()
    runs = zeros.values(bits, flags, flags == 0)
    before = np.cumsum(runs if is_new else np.concatenate(([0], runs)))
    return palette, palette.weights[chosen], np.arange(count) + before[:-1], count + int(before[-1])


def _palette(bits: _Bits, has_zero_runs: bool) -> _Palette:
    offset, size, entry_bits = bits.take(5), bits.take(5), bits.take(3) + 2
    size += size > 0
    codes = np.arange(512) - size + offset
    codes[:size] = [bits.take(entry_bits) for _ in range(size)]
    return _Palette(has_zero_runs, size, entry_bits, unfolded(codes))


def unfolded(codes: Integers) -> NDArray[np.int16]:
    """A code has a weight's sign in its lowest bit."""
    return np.where(codes & 1, -(codes >> 1), codes >> 1).astype(np.int16)


def _find_chunks(bits: _Bits, indices: _Codes, zeros: _Codes, plain: bool, truncated: bool) -> None:
    windows, at = bits.window_list, bits.at
    indices_seen = zeros_seen = 0
    indices_due = zeros_due = -1
    zero_mask = (1 << zeros.chunk) - 1
    while True:
        # Neither kind may run far ahead of the other.
        lead = indices_seen - zeros_seen if zeros.count else 0
        has_indices = lead < 8 and indices_seen < indices.count
        has_zeros = lead >= 0 and zeros_seen < zeros.count
        unary = 0
        new_indices = new_zeros = -1
        if has_indices and not plain:
            unary = windows[at >> 3] >> (at & 7) & 0xFFF
            at += 12
        if has_zeros:
            flags = windows[at >> 3] >> (at & 7) & zero_mask
            at += zeros.chunk
            zeros.unary.append(flags)
            found = zeros.chunk - flags.bit_count()
            new_zeros = min(found, zeros.count - zeros_seen)
            zeros_seen += found
        if has_indices:
            length = unary.bit_count()
            more = windows[at >> 3] >> (at & 7) & (1 << length) - 1
            at += length
            indices.unary.append(unary)
            indices.more_unary.append(more)
            found = indices.chunk if truncated else indices.chunk - more.bit_count()
            new_indices = min(found, indices.count - indices_seen)
            indices_seen += found
        if indices_due >= 0:
            indices.remainders_at.append(at)
            indices.symbols.append(indices_due)
            at += indices_due * indices.remainder_bits
        if zeros_due >= 0:
            zeros.remainders_at.append(at)
            zeros.symbols.append(zeros_due)
            at += zeros_due * zeros.remainder_bits
        if not (has_indices or has_zeros):
            bits.at = at
            return
        indices_due, zeros_due = new_indices, new_zeros
