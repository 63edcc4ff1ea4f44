"""Walks over row-major tensors."""

from collections.abc import Sequence
from math import prod

from tosa_deploy.graph import Tensor

Stride = tuple[int, tuple[int, ...]]
"""An axis of a walk: its extent, and each operand's stride along it."""
BINARY_RANK = 4
"""The most axes that a fused kernel walks over two operands."""


def row_major_strides(shape: Sequence[int], unit: int = 1) -> list[int]:
    strides = []
    for extent in reversed(shape):
        strides.append(unit)
        unit *= extent
    return strides[::-1]


def broadcast_strides(shape: Sequence[int]) -> list[int]:
    return [
        0 if extent == 1 else stride for extent, stride in zip(shape, row_major_strides(shape), strict=True)
    ]


def merge_axes(shape: Sequence[int], *strides: Sequence[int]) -> list[Stride]:
    """The fewest axes that make the same walk, innermost first."""
    axes: list[Stride] = []
    for extent, *steps in reversed(list(zip(shape, *strides, strict=True))):
        if axes and steps == [step * axes[-1][0] for step in axes[-1][1]]:
            axes[-1] = (axes[-1][0] * extent, axes[-1][1])
        elif extent != 1:
            axes.append((extent, tuple(steps)))
    return axes


def binary_walk(shape: Sequence[int], *operands: Sequence[int]) -> list[Stride] | None:
    """Over two operands whose shapes broadcast to `shape`. None if that takes too many axes."""
    axes = merge_axes(shape, *map(broadcast_strides, operands)) or [(1, (1, 1))]
    return axes if len(axes) <= BINARY_RANK else None


def matching_operands(operands: Sequence[Tensor], axes: Sequence[Stride], row: int) -> list[Tensor]:
    """Those that do not broadcast, if every `row` steps of the walk read the others alike."""
    if not axes or row % prod(extent for extent, _ in axes[:-1]):
        return []
    size = prod(extent for extent, _ in axes)
    if any(stride and operand.size != size for operand, stride in zip(operands, axes[-1][1], strict=True)):
        return []
    return [operand for operand in operands if operand.size == size]


def cut_walk(axes: Sequence[Stride], size: int) -> list[Stride]:
    """The first `size` steps, which must be whole steps of the outermost axis."""
    *inner, (_, strides) = axes
    return [*inner, (size // prod(extent for extent, _ in inner), strides)]
