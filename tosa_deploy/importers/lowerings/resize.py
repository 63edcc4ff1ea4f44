"""Resizing along height and width. RESIZE is used where it picks the very pixels that the source does."""

from collections.abc import Iterator, Sequence
from math import gcd
from typing import NamedTuple

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.graph.shapes.windows import LARGEST_RESIZED_SIDE, LARGEST_SCALE_NUMERATOR, LARGEST_SHRINK
from tosa_deploy.spec.elements import Array
from tosa_deploy.spec.features import LEVELS

_LARGEST_GROWTH = LEVELS["8k"]["max_scale"]


class Grid(NamedTuple):
    """Along one axis, output `i` of `size` lies at the input's (i * step + offset) / unit."""

    size: int
    unit: int
    step: int
    offset: int

    def reduced(self) -> "Grid":
        common = gcd(self.unit, self.step, self.offset)
        return Grid(self.size, self.unit // common, self.step // common, self.offset // common)

    def border(self, extent: int) -> int:
        return (self.size - 1) * self.step + self.offset - (extent - 1) * self.unit

    def fits_resize(self, extent: int) -> bool:
        """Whether RESIZE allows it at level 8k."""
        reach = LARGEST_SHRINK * self.unit
        return (
            self.unit <= min(LARGEST_SCALE_NUMERATOR, _LARGEST_GROWTH * self.step)
            and self.step < reach
            and -self.unit <= self.offset < reach
            and -reach <= self.border(extent) < self.unit
            and max(extent, self.size) <= LARGEST_RESIZED_SIDE
        )

    def neighbours(self, extent: int) -> tuple[Array, Array, Array]:
        """For each output, the inputs on either side, and the upper one's weight in units."""
        whole, part = np.divmod(np.arange(self.size) * self.step + self.offset, self.unit)
        return whole.clip(0, extent - 1), (whole + 1).clip(0, extent - 1), part


def nearest_grid(indices: Array, extent: int) -> Grid | None:
    """One with which RESIZE takes just these inputs, if there is a simple one."""
    for grid in _likely_grids(len(indices), extent):
        if grid.fits_resize(extent):
            lower, upper, part = grid.neighbours(extent)
            if np.array_equal(np.where(2 * part >= grid.unit, upper, lower), indices):
                return grid
    return None


def _likely_grids(count: int, extent: int) -> Iterator[Grid]:
    for unit, step in ((count, extent), (count - 1, extent - 1)):
        if unit and step:
            common = gcd(unit, step)
            unit, step = unit // common, step // common
            for offset in (step - unit, -unit, 0, step, -1, step - unit - 1):
                yield Grid(count, 2 * unit, 2 * step, offset).reduced()


def resize(builder: Builder, x: Tensor, grids: Sequence[Grid], mode: str) -> Tensor:
    """Of NHWC, with grids that fit. Integers in BILINEAR mode come out multiplied by both units."""
    scale = [number for grid in grids for number in (grid.unit, grid.step)]
    borders = [grid.border(extent) for grid, extent in zip(grids, x.shape[1:3], strict=True)]
    return builder.op("RESIZE", x, scale, [grid.offset for grid in grids], borders, mode=mode)
