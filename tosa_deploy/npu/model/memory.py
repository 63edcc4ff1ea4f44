"""What a stream can address: the regions at the driver's base addresses, and the look-up tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tosa_deploy.npu.model.commands import Registers
from tosa_deploy.npu.model.faults import Fault

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

TABLE_BYTES = 2048
TABLES = -1
"""In place of a region's number: the 2 KiB for look-up tables. On the U55 and U65 they end the SHRAM."""


class Span(NamedTuple):
    region: int
    start: int
    stop: int

    def overlaps(self, other: "Span") -> bool:
        return self.region == other.region and max(self.start, other.start) < min(self.stop, other.stop)

    def __str__(self) -> str:
        place = "the table memory" if self.region == TABLES else f"region {self.region}"
        return f"bytes {self.start} to {self.stop - 1} of {place}"


def stream_span(registers: Registers, kind: str, number: int) -> Span:
    """Where a stream of weights or of scales is."""
    name = f"{kind}{number or ''}"
    base, length = registers.address(f"{name}_BASE"), registers.word(f"{name}_LENGTH")
    if (base | length) % 16:
        raise Fault(f"{name}_BASE and {name}_LENGTH are {base} and {length}, not multiples of 16")
    return Span(registers[f"{kind}_REGION"], base, base + length)


@dataclass(frozen=True)
class Strided:
    """An array somewhere in a region. The strides are in bytes."""

    region: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def span(self) -> Span:
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        start = self.offset + sum(reach for reach in reaches if reach < 0)
        stop = self.offset + sum(reach for reach in reaches if reach > 0) + self.dtype.itemsize
        return Span(self.region, start, stop)

    def over(self, data: Bytes) -> NDArray[Any]:
        return np.ndarray(self.shape, self.dtype, data, self.offset, self.strides)


class Memory:
    def __init__(self, regions: Sequence[Bytes]) -> None:
        self._regions = regions
        self._tables = np.zeros(TABLE_BYTES, np.uint8)
        self._loaded = np.zeros(TABLE_BYTES, bool)
        self.held: dict[str, Integers] = {}
        """What a U85 keeps between operations: its accumulators, chain buffers and result flag."""

    def check(self, span: Span, writing: bool) -> None:
        verb = "writes" if writing else "reads"
        if span.region >= len(self._regions):
            raise Fault(f"it {verb} {span}, but there are only {len(self._regions)} base addresses")
        data = self.region(span.region)
        if span.start < 0 or span.stop > data.size:
            raise Fault(f"it {verb} {span}, which has {data.size} bytes")
        if writing and not data.flags.writeable:
            raise Fault(f"it writes {span}, which holds constants")
        if span.region == TABLES:
            if writing:
                self._loaded[span.start : span.stop] = True
            elif not self._loaded[span.start : span.stop].all():
                raise Fault(f"it reads {span}, where no table has been loaded or kept")

    def region(self, number: int) -> Bytes:
        return self._tables if number == TABLES else self._regions[number]

    def view(self, array: Strided) -> NDArray[Any]:
        return array.over(self.region(array.region))

    def read(self, span: Span) -> bytes:
        return self.region(span.region)[span.start : span.stop].tobytes()

    def lose_tables(self) -> None:
        self._loaded[:] = False
