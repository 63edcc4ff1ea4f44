"""Sums of products over sliding windows, in the type of the weights. Inputs are [batch, *space, channel]."""

from math import prod

import numpy as np

from tosa_deploy.sim.kernels.accumulation import Terms
from tosa_deploy.sim.kernels.windows import Reader, Window
from tosa_deploy.spec.elements import Array

_PATCH_LIMIT = 1 << 22
"""The most elements of patches to copy at once. Past it, a filter goes one kernel position at a time."""


def _product(rows: Array, matrix: Array) -> Array:
    """`dot` is the quicker, but it takes a lone 0 as a scale, and then makes 0 even of an infinity or NaN."""
    return np.asarray(rows @ matrix if 1 in (rows.size, matrix.size) else rows.dot(matrix))


def _multiplier(matrix: Array) -> Reader:
    """Where most of the matrix's columns are zero, as in a pruned model, one of them stands for all."""
    is_used = matrix.any(0)
    if 2 * is_used.sum() >= is_used.size:
        return lambda rows: _product(rows, matrix)
    used = np.pad(matrix[:, is_used], ((0, 0), (1, 0)))
    columns = is_used.cumsum() * is_used
    return lambda rows: _product(rows, used).take(columns, 1)


class Filter:
    """The weights are [*kernel, input channel, output channel]."""

    def __init__(self, window: Window, weights: Array) -> None:
        self.window = window
        self.weights = np.ascontiguousarray(weights)
        self.channels = weights.shape[-1]

    def summer(self, depth: int, fill: int = 0) -> Reader:
        """A function that sums inputs of `depth` channels, with `fill` wherever the kernel meets no input.

        It takes any array that holds whole inputs, and gives the sums in order, but in any shape.
        """
        source = (-1, *self.window.source, depth)
        most = _PATCH_LIMIT // (self.window.patch_size * self._patch_depth) * prod(source[1:])
        # Patches hold their padding, and zero times infinity would be NaN.
        if self.window.transposed or not most or not np.isfinite(self.weights).all():
            return lambda x: self._sum_taps(x.reshape(source), fill)
        sum_patches = self._patch_summer(fill)

        def sum_up(x: Array) -> Array:
            if x.size <= most:
                return sum_patches(x.reshape(source))
            return np.concatenate([sum_patches(one[None]) for one in x.reshape(source)])

        return sum_up

    def terms(self, x: Array) -> Terms:
        for position, reads, writes in self.window.taps():
            for channel, weights in enumerate(self.weights[position].astype(np.int64)):
                yield writes, x[reads][..., channel, None] * weights

    @property
    def _patch_depth(self) -> int:
        return int(self.weights.shape[-2])

    def _patch_summer(self, fill: int) -> Reader:
        matrix, window = self.weights.reshape(-1, self.channels), self.window
        dtype, width, multiply = matrix.dtype, len(matrix), _multiplier(matrix)
        if tuple(window.source) == window.padded == tuple(window.target):  # Each patch is one pixel.
            return lambda x: multiply(x.astype(dtype).reshape(-1, width))
        read = window.patch_reader(self._patch_depth, dtype, fill)
        return lambda x: multiply(read(x).reshape(-1, width))

    def _sum_taps(self, x: Array, fill: int) -> Array:
        x = x.astype(self.weights.dtype) - fill
        sums = np.zeros((len(x), *self.window.target, self.channels), x.dtype)
        for position, reads, writes in self.window.taps():
            sums[writes] += self._apply_tap(x[reads], self.weights[position])
        return sums + fill * self.weights.reshape(-1, self.channels).sum(0) if fill else sums

    def _apply_tap(self, x: Array, tap: Array) -> Array:
        return _product(x.reshape(-1, len(tap)), tap).reshape(*x.shape[:-1], -1)


class DepthwiseFilter(Filter):
    """The weights are [*kernel, 1, output channel]. Each input channel feeds its own run of outputs."""

    def terms(self, x: Array) -> Terms:
        x = self._spread(x)
        for position, reads, writes in self.window.taps():
            yield writes, x[reads] * self.weights[position].astype(np.int64)

    @property
    def _patch_depth(self) -> int:
        return int(self.channels)

    def _spread(self, x: Array) -> Array:
        return x if x.shape[-1] == self.channels else x.repeat(self.channels // x.shape[-1], -1)

    def _patch_summer(self, fill: int) -> Reader:
        # Whole rows of the result at once: NumPy is slow on short ones.
        weights = np.tile(self.weights[:, :, 0], self.window.target[1])
        read = self.window.patch_reader(self.channels, weights.dtype, fill, by_rows=True)
        rows = (-1, self.window.target[0], *weights.shape)
        return lambda x: np.einsum("nyijx,ijx->nyx", read(self._spread(x)).reshape(rows), weights)

    def _apply_tap(self, x: Array, tap: Array) -> Array:
        return np.asarray(self._spread(x) * tap)
