"""Convolutions. Integers go through BLAS in a float type that is exact; floats are summed in float64."""

from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np

from tosa_deploy.sim.kernels.accumulation import Terms, exact_type, require_fit, require_partial_sums
from tosa_deploy.sim.kernels.site import Compute, Site, integers, kernel, zero_point
from tosa_deploy.sim.kernels.windows import Window, sliding_window
from tosa_deploy.sim.numerics import Range, narrow, range_of, widen
from tosa_deploy.sim.scaled import dequantize
from tosa_deploy.spec.elements import Array

_PATCH_LIMIT = 1 << 22
"""The most elements of patches to copy at once. Past it, a convolution goes one kernel position at a time."""


class Filter:
    """Sums of products with weights [*kernel, input channel, output channel], in the weights' type."""

    def __init__(self, window: Window, weights: Array) -> None:
        self.window = window
        self.weights = np.ascontiguousarray(weights)
        self.channels = weights.shape[-1]
        # Patches hold their padding, and zero times infinity would be NaN.
        self._takes_patches = not window.transposed and bool(np.isfinite(weights).all())

    def __call__(self, x: Array, zero: int = 0) -> Array:
        """From [batch, *space, channel], less its zero point, to the same layout."""
        if self._takes_patches and len(x) * self.window.patch_size * x.shape[-1] <= _PATCH_LIMIT:
            padded = self.window.pad(x, self.weights.dtype, zero)
            if zero:
                padded -= zero
            return self._sum_patches(padded)
        x = x.astype(self.weights.dtype) - zero
        sums = np.zeros((len(x), *self.window.target, self.channels), x.dtype)
        for position, reads, writes in self.window.taps():
            sums[writes] += self._apply_tap(x[reads], self.weights[position])
        return sums

    def _sum_patches(self, padded: Array) -> Array:
        matrix = self.weights.reshape(-1, self.channels)
        return np.asarray(np.dot(self.window.patches(padded).reshape(-1, len(matrix)), matrix))

    def _apply_tap(self, x: Array, tap: Array) -> Array:
        return np.asarray(np.dot(x.reshape(-1, len(tap)), tap)).reshape(*x.shape[:-1], -1)

    def terms(self, x: Array) -> Terms:
        for position, reads, writes in self.window.taps():
            for channel, weights in enumerate(self.weights[position].astype(np.int64)):
                yield writes, x[reads][..., channel, None] * weights


class DepthwiseFilter(Filter):
    """The weights are [*kernel, 1, output channel]. Each input channel feeds its own run of outputs."""

    def __call__(self, x: Array, zero: int = 0) -> Array:
        return super().__call__(self._spread(x), zero)

    def _spread(self, x: Array) -> Array:
        return x if x.shape[-1] == self.channels else x.repeat(self.channels // x.shape[-1], -1)

    @cached_property
    def _row_weights(self) -> Array:
        return np.tile(self.weights[:, :, 0], self.window.target[1])

    def _sum_patches(self, padded: Array) -> Array:
        patches = self.window.patches(padded).transpose(0, 1, 3, 4, 2, 5)
        rows = patches.reshape(*patches.shape[:4], -1)  # Whole rows: NumPy is slow on short ones.
        return np.asarray(np.einsum("nyijx,ijx->nyx", rows, self._row_weights))

    def _apply_tap(self, x: Array, tap: Array) -> Array:
        return np.asarray(x * tap)

    def terms(self, x: Array) -> Terms:
        x = self._spread(x)
        for position, reads, writes in self.window.taps():
            yield writes, x[reads] * self.weights[position].astype(np.int64)


def _window(site: Site, size: Sequence[int]) -> Window:
    attrs = site.attrs
    if "out_pad" not in attrs:
        return sliding_window(site, size, attrs["stride"], attrs["pad"], attrs["dilation"])
    source, target = site.input.shape[1:-1], site.output.shape[1:-1]
    return Window(source, target, size, attrs["stride"], (1, 1), attrs["out_pad"][::2], transposed=True)


@kernel("CONV2D", "CONV3D", "TRANSPOSE_CONV2D", parameters=4)
def convolve(site: Site, weight: Array, bias: Array, input_zp: Array, weight_zp: Array) -> Compute:
    return _prepare(site, Filter, np.moveaxis(weight, 0, -1), bias, input_zp, weight_zp)


@kernel("DEPTHWISE_CONV2D", parameters=4)
def convolve_depthwise(site: Site, weight: Array, bias: Array, input_zp: Array, weight_zp: Array) -> Compute:
    return _prepare(
        site, DepthwiseFilter, weight.reshape(*weight.shape[:2], 1, -1), bias, input_zp, weight_zp
    )


@kernel("CONV2D_BLOCK_SCALED", parameters=6)
def convolve_blocks(site: Site, weight: Array, weight_scale: Array, bias: Array, *geometry: Array) -> Compute:
    pad, stride, dilation = map(integers, geometry)
    window = sliding_window(site, weight.shape[1:3], stride, pad, dilation)
    compute = _convolve_floats(
        site, Filter(window, np.moveaxis(dequantize(weight, weight_scale), 0, -1)), bias
    )
    return lambda values, scales: compute(dequantize(values, scales))


def _prepare(
    site: Site, kind: type[Filter], weights: Array, bias: Array, input_zp: Array, weight_zp: Array
) -> Compute:
    window = _window(site, weights.shape[:-2])
    zero = zero_point(input_zp, site.input.element)
    weight_zero = zero_point(weight_zp, site.inputs[1].element)
    if site.output.element.is_float:
        return _convolve_floats(site, kind(window, widen(weights)), bias)
    weights = weights.astype(np.int32) - weight_zero
    gain = int(np.abs(weights).reshape(-1, weights.shape[-1]).sum(0, np.int64).max())
    bound = gain * site.range(0).shifted(-zero).magnitude
    sum_up = kind(window, weights.astype(exact_type(bound)))
    biases = range_of(bias)
    if site.proves(Range(min(biases.low, 0) - bound, max(biases.high, 0) + bound)):
        return _convolve_integers(site, sum_up, zero, bias)
    return _convolve_checked(site, sum_up, zero, bias)


def _convolve_floats(site: Site, sum_up: Filter, bias: Array) -> Compute:
    source, target = (-1, *site.input.shape[1:]), (-1, *site.output.shape)
    bias = widen(bias)
    return lambda x: narrow(sum_up(widen(x).reshape(source)).reshape(target) + bias, site.output.element)


def _convolve_integers(site: Site, sum_up: Filter, zero: int, bias: Array) -> Compute:
    source, target = (-1, *site.input.shape[1:]), (-1, *site.output.shape)
    row = np.broadcast_to(bias, site.output.shape[-2:]).reshape(prod(site.output.shape[-2:]))

    def compute(x: Array) -> Array:
        result = sum_up(x.reshape(source), zero).astype(bias.dtype).reshape(-1, row.size)
        result += row
        return result.reshape(target)

    return compute


def _convolve_checked(site: Site, sum_up: Filter, zero: int, bias: Array) -> Compute:
    element, target = site.output.element, (-1, *site.output.shape)
    sum_magnitudes = type(sum_up)(sum_up.window, np.abs(sum_up.weights))

    def compute(x: Array) -> Array:
        x = x.reshape(-1, *site.input.shape[1:]).astype(np.int64) - zero
        require_partial_sums(sum_magnitudes(np.abs(x)).reshape(target), sum_up.terms(x), element)
        result = sum_up(x).astype(np.int64).reshape(target) + bias
        require_fit(result, element, "the sum with its bias")
        return np.asarray(result, element.dtype)

    return compute
