"""Where a sliding kernel meets its input. Arrays are [batch, *space, channel]."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np

from tosa_deploy.sim.kernels.site import Site
from tosa_deploy.sim.rules import error_if
from tosa_deploy.spec.elements import Array

Index = tuple[slice, ...]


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

    @cached_property
    def _inside(self) -> Index | None:
        if self.padded == tuple(self.source):
            return None
        return (slice(None), *(slice(b, b + n) for b, n in zip(self.before, self.source, strict=True)))

    def pad(self, x: Array, dtype: np.dtype[Any], fill: int) -> Array:
        """A contiguous copy of another type."""
        if self._inside is None:
            return x.astype(dtype, order="C")
        padded = np.empty((len(x), *self.padded, x.shape[-1]), dtype)
        padded.fill(fill)
        padded[self._inside] = x
        return padded

    def patches(self, padded: Array) -> Array:
        """A view [batch, *target, *kernel, channel] of what `pad` gave."""
        batch, *space, channel = padded.strides
        steps = [size * n for size, n in zip(space * 2, (*self.stride, *self.dilation), strict=True)]
        shape = (len(padded), *self.target, *self.kernel, padded.shape[-1])
        return np.ndarray(shape, padded.dtype, padded, 0, (batch, *steps, channel))


def sliding_window(
    site: Site, kernel: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int]
) -> Window:
    """It is checked here too, since in TOSA 1.1 these may be operands, known only at run time."""
    window = Window(site.input.shape[1:-1], site.output.shape[1:-1], kernel, stride, dilation, pad[::2])
    padded = tuple(map(sum, zip(pad[::2], window.source, pad[1::2], strict=True)))
    error_if(
        min(*kernel, *stride, *dilation) < 1 or min(pad) < 0 or window.padded != padded,
        f"kernel {list(kernel)}, stride {list(stride)}, pad {list(pad)} and dilation {list(dilation)} "
        f"cannot make {site.output.type_text} from {site.input.type_text}",
    )
    return window
