"""Layers with weights: what follows is folded into them, and quantized ones are computed in integers."""

from collections.abc import Callable
from dataclasses import replace
from math import inf, prod

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.importers.lowerings.arrays import pooling, products
from tosa_deploy.importers.lowerings.arrays.arithmetic import cast, clamp
from tosa_deploy.importers.lowerings.arrays.convolution import Bias, IntegerSums, Window, convolve
from tosa_deploy.importers.lowerings.arrays.dtypes import INT8, element_of
from tosa_deploy.importers.lowerings.arrays.moves import broadcast
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.lowerings.scaling import Scale, rescale
from tosa_deploy.importers.onnx import integer_forms
from tosa_deploy.importers.onnx.scales import Exact, Fold, Grid, Scales
from tosa_deploy.spec.elements import Array

Apply = Callable[[Value, Value, Bias], Value]
"""From an input, weights whose first axis is the output's channels, and a bias."""

_MOST_POOL_TAPS = 256
"""A pool that changes the scale is a convolution, with a weight for each tap."""


def layer(scales: Scales, apply: Apply, x: Value, weights: Value, bias: Value | None, axis: int) -> Value:
    """`axis` is that of the result's channels."""
    if weights.data is None or (bias and bias.data is None):
        return apply(x, weights, bias)
    offsets = np.broadcast_to(bias.array if bias else 0.0, weights.shape[:1])
    exact, location = scales.exact.get(x), scales.emitter.location
    quantized = _integer_weights(weights.data, scales.steps.get(weights)) if exact else None
    if exact and quantized:
        integer = _IntegerLayer(apply, exact, *quantized, offsets)
        result = scales.offer(integer.in_float(x, axis) or apply(x, weights, bias), integer.on_grid)
    else:
        result = apply(x, weights, bias)

    def rebuild(factor: Array, shift: Array) -> Value:
        column = factor.reshape(-1, *[1] * (weights.rank - 1))
        scaled = weights.like(weights.array * column)
        if weights in scales.steps:
            scales.steps[scaled] = scales.steps[weights] * np.abs(column)
        with scales.emitter.located(location):
            return layer(scales, apply, x, scaled, weights.like(offsets * factor + shift), axis)

    scales.folds[result] = Fold(axis, rebuild)
    return result


def _integer_weights(real: Array, steps: Array | None) -> tuple[Array, Array] | None:
    """The weights in steps, and each channel's scale, if they fit 8 bits around one zero point."""
    if steps is None:
        return None
    rows = steps.reshape(len(real), -1)
    counts = np.where(steps == 0, 0, real / steps)
    whole = np.rint(counts)
    if (rows != rows[:, :1]).any() or not np.abs(counts - whole).max() < 1e-3:
        return None
    if max(whole.max(), 0) - min(whole.min(), 0) > 255:
        return None
    return whole, rows[:, 0].astype(np.float64)


class _IntegerLayer:
    def __init__(self, apply: Apply, x: Exact, counts: Array, steps: Array, bias: Array) -> None:
        self._apply, self._x, self._counts, self._bias = apply, x, counts, bias.astype(np.float64)
        self._units = steps * x.grid.scale
        """The real value of 1 in each channel's sums."""

    def in_float(self, like: Value, axis: int) -> Value | None:
        """For a result that is not quantized again. TOSA cannot cast int16's sums."""
        if self._x.grid.dtype != INT8 or self._reach(self._counts).max() >= 1 << 31:
            return None
        sums = self._sums(self._counts, IntegerSums())
        shape = (-1, *[1] * (sums.rank - 1 - sums.axis(axis)))
        return cast(sums, like.dtype) * self._units.reshape(shape) + self._bias.reshape(shape)

    def on_grid(self, grid: Grid) -> Value | None:
        is_narrow = self._x.grid.dtype == INT8
        # A nearly dead channel has so small a unit that its bias would overflow. It gets a larger one.
        units = np.maximum(self._units, np.abs(self._bias) / (2**30 if is_narrow else 2**31))
        units = np.maximum(units, grid.scale * 2.0 ** (-31 if grid.dtype == INT8 else -28))
        counts = np.rint(self._counts * (self._units / units).reshape(-1, *[1] * (self._counts.ndim - 1)))
        if not (units < grid.scale * 4096).all():
            return None
        multipliers = [Scale.of(unit / grid.scale) for unit in units]
        exponents = np.array([one.exponent for one in multipliers])
        bias, zero = self._bias / units, grid.zero
        if grid.dtype != INT8:  # which has no zero point in TOSA
            fractions = [
                one.multiplier / 2**31 if is_narrow else one.short_multiplier / 2**15 for one in multipliers
            ]
            bias, zero = bias + zero / np.ldexp(fractions, exponents), 0
        limit = 2.0 ** np.minimum(30 - exponents, 31 if is_narrow else 47)
        if not (self._reach(counts) + np.abs(bias) < limit - 1).all():
            return None

        def finish(sums: Tensor, channels: slice) -> Tensor:
            own = multipliers[channels] if len(set(multipliers)) > 1 else multipliers[0]
            return rescale(
                self._x.integers.emitter, sums, own, element_of(grid.dtype), 0, zero, round_twice=False
            )

        return self._sums(
            counts, IntegerSums(bias=np.rint(bias).astype(np.int64), finish=finish, dtype=grid.dtype)
        )

    def _reach(self, counts: Array) -> Array:
        return np.asarray(np.abs(counts).reshape(len(counts), -1).sum(1, np.float64) * self._x.grid.reach)

    def _sums(self, counts: Array, sums: IntegerSums) -> Value:
        zero = int(np.clip(0, -128 - counts.min(), 127 - counts.max()))
        weights = self._x.integers.constant(counts + zero, INT8)
        return self._apply(
            self._x.integers, weights, replace(sums, input_zero=self._x.grid.zero, weight_zero=zero)
        )


def _per_channel(scales: Scales, x: Value, window: Window, weight: Array, bias: Value | None) -> Value:
    """A depthwise layer whose taps all have their channel's weight."""
    channels = x.shape[1]
    column = np.broadcast_to(weight.reshape(-1, *[1] * (x.rank - 1)), (channels, 1, *window.kernel))
    weights = x.constant(column)
    scales.steps[weights] = np.abs(weights.array) / (127 if prod(window.kernel) == 1 else 1)
    return layer(scales, lambda x, w, b: convolve(x, w, b, window, channels), x, weights, bias, axis=1)


def affine(scales: Scales, result: Value, x: Value, factor: Value, shift: Value) -> Value:
    """`result` is x * factor + shift. It is a layer if both are constants that vary along one axis alone."""
    if x not in scales.exact or factor.data is None or shift.data is None or result.shape != x.shape:
        return result
    shape = np.broadcast_shapes((1,) * max(x.rank, 1), factor.shape, shift.shape)
    axis = int(np.argmax(shape))
    if not x.rank or shape[axis] != prod(shape):
        return result
    axis = axis if shape[axis] > 1 else x.order[-1]
    order = [*(other for other in x.order if other != axis), axis]
    rows = x.transpose(order).shape

    def as_image(x: Value) -> Value:
        return x.transpose(order).reshape((1, -1, prod(rows[-2:-1]), rows[-1])).transpose((0, 3, 1, 2))

    def on_grid(grid: Grid) -> Value:
        image = scales.moved(as_image, x)
        scaled = _per_channel(
            scales, image, products.POINT, factor.array, broadcast(shift.reshape((-1,)), rows[-1:])
        )
        held = scales.quantize(scaled, grid).transpose((0, 2, 3, 1)).reshape(rows)
        return held.transpose(np.argsort(order).tolist())

    return scales.offer(result, on_grid)


def leaky_relu(scales: Scales, result: Value, x: Value, slope: Value) -> Value:
    """The sum of the two sides. One of them is always zero, so nothing is rounded twice."""
    if (exact := scales.exact.get(x)) is None or slope.data is None:
        return result

    def on_grid(grid: Grid) -> Value:
        zero = exact.grid.zero
        above, below = (
            scales.dequantize(clamp(exact.integers, *bounds), exact.grid)
            for bounds in ((zero, inf), (-inf, zero))
        )
        below = affine(scales, below * slope, below, slope, x.constant(0))
        first, second = (scales.dequantize(scales.quantize(side, grid), grid) for side in (above, below))
        return scales.quantize(integer_forms.binary(scales, first + second, "ADD", first, second), grid)

    return scales.offer(result, on_grid)


def average_pool(scales: Scales, result: Value, x: Value, window: Window, divisors: Array) -> Value:
    if (exact := scales.exact.get(x)) is None:
        return result
    is_plain = pooling.is_native(window) and (pooling.tap_counts(x.shape[2:], window) == divisors).all()

    def on_grid(grid: Grid) -> Value | None:
        if not (is_plain and grid == exact.grid):
            if tuple(window.kernel) == x.shape[2:] and not np.any(window.pads):
                return scales.quantize(
                    integer_forms.total(scales, replace(result), x, range(2, x.rank), is_mean=True), grid
                )
            if divisors.size == 1 and x.rank <= 4 and prod(window.kernel) <= _MOST_POOL_TAPS:
                return scales.quantize(_per_channel(scales, x, window, 1 / divisors, None), grid)
        if not is_plain:
            return None
        zero = exact.grid.zero if exact.grid.dtype == INT8 else 0
        pooled = pooling.native_pool("AVG_POOL2D", exact.integers, window, zero, zero)
        return scales.quantize(scales.dequantize(pooled, exact.grid), grid)

    return scales.offer(result, on_grid)


def matmul(scales: Scales, result: Value, a: Value, b: Value) -> Value:
    left, right = scales.exact.get(a), scales.exact.get(b)
    if not left or not right or left.grid.dtype != right.grid.dtype:
        return result
    if left.grid.dtype != INT8 and (left.grid.zero or right.grid.zero):
        return result

    def on_grid(grid: Grid) -> Value | None:
        scale, emitter = Scale.of(left.grid.scale * right.grid.scale / grid.scale), scales.emitter
        bits = 16 * left.grid.dtype.itemsize
        if a.shape[-1] << bits >= 2.0 ** min(30 - scale.exponent, bits + 15):
            return None

        def multiply(first: Tensor, second: Tensor) -> Value:
            sums = emitter.emit("MATMUL", first, second, left.grid.zero, right.grid.zero)
            return Value.of(
                emitter,
                rescale(emitter, sums, scale, element_of(grid.dtype), 0, grid.zero, round_twice=False),
            )

        return products.matmul(left.integers, right.integers, multiply)

    return scales.offer(result, on_grid)
