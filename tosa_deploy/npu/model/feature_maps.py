"""Feature maps: up to four tiles, each in NHWC order or in bricks of 16 channels (NHCWB16)."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from tosa_deploy.npu.model.commands import Registers, mode
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.memory import Integers, Memory, Span, Strided

Shape = tuple[int, int, int]
Box = tuple[slice, slice, slice]

BRICK = 16
MOST_ELEMENTS = 1 << 26
_TYPES = {0: "u1", 1: "i1", 2: "<u2", 3: "<i2", 5: "<i4", 7: "<i8"}


@dataclass(frozen=True)
class FeatureMap:
    name: str
    shape: Shape
    dtype: np.dtype[Any]
    zero_point: int
    pieces: tuple[tuple[Box, Strided], ...]

    @property
    def spans(self) -> list[Span]:
        return [array.span for _, array in self.pieces]

    def addresses(self) -> Integers:
        """Of each element's first byte."""
        addresses = np.empty(self.shape, np.int64)
        for box, array in self.pieces:
            steps = (
                index * step
                for index, step in zip(np.indices(array.shape, sparse=True), array.strides, strict=True)
            )
            addresses[box] = (array.offset + np.asarray(sum(steps))).reshape(addresses[box].shape)
        return addresses

    def read(self, memory: Memory) -> Integers:
        """The values, less the zero point."""
        values = np.empty(self.shape, np.int64)
        for box, array in self.pieces:
            values[box] = memory.view(array).reshape(values[box].shape)
        return values - self.zero_point

    def write(self, memory: Memory, values: Integers) -> None:
        for box, array in self.pieces:
            memory.view(array)[...] = values[box].reshape(array.shape)


def element_type(registers: Registers, name: str) -> np.dtype[Any]:
    precision = f"{name}_PRECISION"
    size = registers.field(precision, 1 if name == "OFM" else 2, 2)
    return np.dtype(mode(f"{precision}'s type", size << 1 | registers.field(precision, 0), _TYPES))


def zero_point(registers: Registers, name: str) -> int:
    return registers.value(f"{name}_ZERO_POINT", element_type(registers, name).kind == "i")


def output_shape(registers: Registers) -> Shape:
    height, width, depth = (registers[f"OFM_{side}_M1"] + 1 for side in ("HEIGHT", "WIDTH", "DEPTH"))
    return height, width, depth


def broadcast_shape(shape: Shape, flags: int) -> Shape:
    height, width, depth = (1 if flags >> axis & 1 else size for axis, size in enumerate(shape))
    return height, width, depth


def check_size(what: str, shape: tuple[int, ...]) -> None:
    if prod(shape) > MOST_ELEMENTS:
        size = "x".join(map(str, shape))
        raise Fault(f"{what} would be {size}, and the model takes at most {MOST_ELEMENTS:,} elements")


def feature_map(registers: Registers, name: str, shape: Shape) -> FeatureMap:
    check_size(f"the {name}", shape)
    dtype, precision = element_type(registers, name), f"{name}_PRECISION"
    bricks = mode(f"{precision}'s format", registers.field(precision, 6, 2), {0: False, 1: True})
    pieces = tuple(_pieces(registers, name, shape, dtype, bricks))
    return FeatureMap(name, shape, dtype, zero_point(registers, name), pieces)


def _pieces(
    registers: Registers, name: str, shape: Shape, dtype: np.dtype[Any], bricks: bool
) -> Iterator[tuple[Box, Strided]]:
    depth, size = shape[2], dtype.itemsize
    region = registers[f"{name}_REGION"]
    stride_y = registers.stride(f"{name}_STRIDE_Y")
    # Each format uses two of the three strides, and fixes the other.
    stride = registers.stride(f"{name}_STRIDE_C" if bricks else f"{name}_STRIDE_X")
    alignment = BRICK if bricks else size
    for tile, rows, columns in _tiles(registers, name, shape):
        base = registers.address(f"{name}_BASE{tile}")
        if (base | stride_y | stride) % alignment:
            raise Fault(
                f"the address or a stride of the {name}'s tile {tile} is not a multiple of {alignment}"
            )
        area = rows.stop - rows.start, columns.stop - columns.start
        if not bricks:
            array = Strided(region, base, (*area, depth), (stride_y, stride, size), dtype)
            yield (rows, columns, slice(0, depth)), array
            continue
        strides = stride_y, BRICK * size, stride, size
        whole, rest = divmod(depth, BRICK)
        if whole:
            array = Strided(region, base, (*area, whole, BRICK), strides, dtype)
            yield (rows, columns, slice(0, depth - rest)), array
        if rest:
            array = Strided(region, base + whole * stride, (*area, 1, rest), strides, dtype)
            yield (rows, columns, slice(depth - rest, depth)), array


def _tiles(registers: Registers, name: str, shape: Shape) -> Iterator[tuple[int, slice, slice]]:
    """Tiles 0 and 2 are on the left, and 1 and 3 on the right. Each side has its own dividing row."""
    height, width, _ = shape
    left = min(registers[f"{name}_WIDTH0_M1"] + 1, width)
    for side, columns in enumerate((slice(0, left), slice(left, width))):
        if height and columns.start < columns.stop:
            top = min(registers[f"{name}_HEIGHT{side}_M1"] + 1, height)
            yield side, slice(0, top), columns
            if top < height:
                yield side + 2, slice(top, height), columns
