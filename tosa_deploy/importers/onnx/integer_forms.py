"""The integer forms of operators without weights. Each notes one for the float result, and returns that."""

from collections.abc import Callable, Iterable
from math import prod

from tosa_deploy.graph import Tensor
from tosa_deploy.importers.lowerings import quantized_arithmetic, quantized_softmax
from tosa_deploy.importers.lowerings.arrays.dtypes import INT8, INT32, element_of
from tosa_deploy.importers.lowerings.arrays.reductions import reduce
from tosa_deploy.importers.lowerings.arrays.value import Value, aligned
from tosa_deploy.importers.lowerings.scaling import Scale, rescale, widen
from tosa_deploy.importers.onnx.scales import Exact, Grid, Scales

_LONGEST_SOFTMAX = 4095
"""The sum of the exponentials has 12 integer bits."""
_FINEST_SOFTMAX = 1 / 300
"""The integer softmax gives 256ths, which is too coarse for a result with much smaller steps."""


def _steps(exact: Exact) -> Value:
    """The integers less their zero point, in int32."""
    x = exact.integers
    return Value.of(x.emitter, widen(x.emitter, x.tensor(x.order), exact.grid.zero).tensor, INT32, x.order)


def _onto(grid: Grid, sums: Value, unit: float, reach: float) -> Value | None:
    """`unit` is the real value of 1. None if sums as large as `reach` could overflow."""
    scale = Scale.of(unit / grid.scale)
    if reach > 2.0 ** min(30 - scale.exponent, 31) - 1:
        return None
    tensor = rescale(
        sums.emitter, sums.tensor(sums.order), scale, element_of(grid.dtype), 0, grid.zero, round_twice=False
    )
    return Value.of(sums.emitter, tensor, grid.dtype, sums.order)


def binary(scales: Scales, result: Value, name: str, x: Value, y: Value) -> Value:
    """ADD, SUB or MUL."""
    first, second = scales.exact.get(x), scales.exact.get(y)
    if not first or not second:
        return result

    def on_grid(grid: Grid) -> Value | None:
        if name == "MUL" and first.grid.reach * second.grid.reach >= 1 << 31:
            return _quartered_product(grid, first, second)
        if name == "MUL":
            (a, b), order = aligned(first.integers, second.integers)
            wide = (widen(scales.emitter, one, exact.grid.zero) for one, exact in ((a, first), (b, second)))
            product = Value.of(scales.emitter, (next(wide) * next(wide)).tensor, INT32, order)
            return _onto(
                grid,
                product,
                first.grid.scale * second.grid.scale,
                first.grid.reach * second.grid.reach,
            )
        if not first.grid.dtype == second.grid.dtype == grid.dtype:
            return None
        if max(first.grid.scale, second.grid.scale) > grid.scale * 1024:
            return None
        if grid.dtype != INT8 and (first.grid.zero or second.grid.zero):
            return _wide_sum(grid, first, second, 1 if name == "ADD" else -1)
        tensors, order = aligned(first.integers, second.integers)
        combine: Callable[..., Tensor] = (
            quantized_arithmetic.add if name == "ADD" else quantized_arithmetic.subtract
        )
        sources = first.grid.quantization, second.grid.quantization
        return Value.of(
            scales.emitter, combine(scales.emitter, tensors, sources, grid.quantization), grid.dtype, order
        )

    return scales.offer(result, on_grid)


def _times(x: Value, y: Value, shift: int) -> Value:
    tensors, order = aligned(x, y)
    return x.like(x.emitter.emit("MUL", *tensors, shift), order)


def _quartered_product(grid: Grid, first: Exact, second: Exact) -> Value | None:
    """With zero points, two int16 values have 17 bits each."""
    product = _times(_steps(first), _steps(second), 2)
    return _onto(grid, product, 4 * first.grid.scale * second.grid.scale, 1 << 30)


def _wide_sum(grid: Grid, first: Exact, second: Exact, sign: int) -> Value | None:
    """TFLite's sum has no room for int16 values with zero points."""
    unit = max(first.grid.scale, second.grid.scale) / (1 << 12)
    terms = [
        _times(steps := _steps(one), steps.constant(round(one.grid.scale / unit * (1 << 18)) * side), 18)
        for one, side in ((first, 1), (second, sign))
    ]
    return _onto(grid, terms[0] + terms[1], unit, 1 << 29)


def total(scales: Scales, result: Value, x: Value, axes: Iterable[int], is_mean: bool) -> Value:
    if (exact := scales.exact.get(x)) is None:
        return result
    axes = list(axes)
    count = prod(x.shape[axis] for axis in axes)
    unit = exact.grid.scale / (count if is_mean else 1)
    return scales.offer(
        result,
        lambda grid: _onto(grid, reduce("SUM", _steps(exact), axes), unit, count * exact.grid.reach),
    )


def softmax(scales: Scales, result: Value, x: Value, axis: int) -> Value:
    if (exact := scales.exact.get(x)) is None or x.shape[axis] > _LONGEST_SOFTMAX:
        return result

    def on_grid(grid: Grid) -> Value | None:
        dtype = exact.grid.dtype
        if dtype == INT8 and grid.scale < _FINEST_SOFTMAX:
            return None
        order = [*(other for other in exact.integers.order if other != axis), axis]
        shares = quantized_softmax.softmax(scales.emitter, exact.integers.tensor(order), exact.grid.scale)
        own = Grid(1 / 256, -128, dtype) if dtype == INT8 else Grid(1 / 32768, 0, dtype)
        return scales.quantize(scales.dequantize(exact.integers.like(shares, order), own), grid)

    return scales.offer(result, on_grid)


def blend(scales: Scales, result: Value, x: Value, resize: Callable[[Value], Value], gain: int) -> Value:
    """`resize` blends int8 values, and multiplies them by `gain`."""
    if (exact := scales.exact.get(x)) is None or exact.grid.dtype != INT8:
        return result

    def on_grid(grid: Grid) -> Value | None:
        if grid == exact.grid:
            return _onto(Grid(1, 0, INT8), resize(exact.integers), 1 / gain, 128 * gain)
        return _onto(
            grid, resize(exact.integers) - exact.grid.zero * gain, exact.grid.scale / gain, 255 * gain
        )

    return scales.offer(result, on_grid)
