"""Where a sliding kernel meets its input. Arrays are [batch, *space, channel]."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np

from tosa_deploy.sim.kernels.kernel_site import KernelSite
from tosa_deploy.spec.elements import Array

Index = tuple[slice, ...]
Reader = Callable[[Array], Array]


@dataclass(frozen=True)
class Window:
    """Each field has one entry for each spatial axis."""

    source: Sequence[int]
    target: Sequence[int]
    kernel: Sequence[int]
    stride: Sequence[int]
    dilation: Sequence[int]
    before: Sequence[int]
    """The padding ahead of the first element."""
    transposed: bool = False

    def taps(self) -> Iterator[tuple[tuple[int, ...], Index, Index]]:
        """Each kernel position in order, with the inputs that it reads and the outputs that it adds to.

        Padding takes no part, so it needs no memory, and an infinite weight cannot meet it.
        """
        for overlaps in product(*map(self._overlaps, range(len(self.kernel)))):
            position, reads, writes = zip(*overlaps, strict=True)
            yield position, (slice(None), *reads), (slice(None), *writes)

    def _overlaps(self, axis: int) -> Iterator[tuple[int, slice, slice]]:
        # Element i of the dense side meets element i * stride + offset of the strided side.
        stride, before = self.stride[axis], self.before[axis]
        strided, dense = self.source[axis], self.target[axis]
        if self.transposed:
            strided, dense, before = dense, strided, -before
        for position in range(self.kernel[axis]):
            offset = position * self.dilation[axis] - before
            first, last = max(0, -(offset // stride)), min(dense - 1, (strided - 1 - offset) // stride)
            if first <= last:
                steps = slice(first * stride + offset, last * stride + offset + 1, stride)
                run = slice(first, last + 1)
                yield (position, run, steps) if self.transposed else (position, steps, run)

    @cached_property
    def padded(self) -> tuple[int, ...]:
        axes = zip(self.target, self.stride, self.kernel, self.dilation, strict=True)
        return tuple((n - 1) * stride + (k - 1) * dilation + 1 for n, stride, k, dilation in axes)

    @cached_property
    def patch_size(self) -> int:
        """The elements, for each channel of each batch, that padding and copying every patch takes."""
        return prod(self.padded) + prod(self.target) * prod(self.kernel)

    def patch_reader(self, channels: int, dtype: np.dtype[Any], fill: int, by_rows: bool = False) -> Reader:
        """A function that pads and converts an input, and gives a view [batch, *target, *kernel, channel].

        `by_rows` moves the last target axis next to the channels.
        """
        extents = (*self.padded, channels)
        batch, *space, channel = (prod(extents[axis:]) * dtype.itemsize for axis in range(len(extents) + 1))
        steps = [size * n for size, n in zip(space * 2, (*self.stride, *self.dilation), strict=True)]
        axes = list(zip((*self.target, *self.kernel), steps, strict=True))
        if by_rows:
            axes.append(axes.pop(len(space) - 1))
        shape, strides = (*(n for n, _ in axes), channels), (batch, *(step for _, step in axes), channel)
        inside = (slice(None), *(slice(b, b + n) for b, n in zip(self.before, self.source, strict=True)))
        is_padded = self.padded != tuple(self.source)

        def read(x: Array) -> Array:
            if is_padded:
                padded = np.empty((len(x), *extents), x.dtype)
                padded.fill(fill)
                padded[inside] = x
                x = padded
            return np.ndarray((len(x), *shape), dtype, x.astype(dtype, order="C"), 0, strides)

        return read


def sliding_window(
    site: KernelSite,
    kernel: Sequence[int],
    stride: Sequence[int],
    pad: Sequence[int],
    dilation: Sequence[int] = (1, 1),
) -> Window:
    return Window(site.input.shape[1:-1], site.output.shape[1:-1], kernel, stride, dilation, pad[::2])
