"""What is known of a quantized model's float values, so that integer operators can stand in for float ones.

Every operator is first converted as it is written, in float. Beside its result it may leave a way to get
that result on any grid of integers. QuantizeLinear takes that way, and the float operators go unused.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_deploy.findings import Location
from tosa_deploy.graph import Quantization, Tensor
from tosa_deploy.importers.imported import TABLE_ERROR
from tosa_deploy.importers.lowerings import quantization, tables
from tosa_deploy.importers.lowerings.arrays.arithmetic import clamp
from tosa_deploy.importers.lowerings.arrays.dtypes import FLOAT, INT8, DType, element_of
from tosa_deploy.importers.lowerings.arrays.emitter import Emitter
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.lowerings.scaling import Scale, rescale
from tosa_deploy.spec.elements import Array


class Grid(NamedTuple):
    """real = scale * (stored - zero), where what is stored is int8 or int16."""

    scale: float
    zero: int
    dtype: DType

    @property
    def quantization(self) -> Quantization:
        return Quantization(self.scale, self.zero)

    @property
    def levels(self) -> Array:
        return np.arange(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max + 1)

    @property
    def reach(self) -> int:
        """No stored value is further than this from the zero point."""
        return int(np.iinfo(self.dtype).max) + 1 + abs(self.zero)

    def real(self, stored: Array) -> Array:
        return np.asarray((stored.astype(np.float32) - self.zero) * np.float32(self.scale))

    def nearest(self, real: Array) -> Array:
        steps, limits = np.rint(real.astype(np.float32) / np.float32(self.scale)), np.iinfo(self.dtype)
        return np.asarray(np.fmin(np.fmax(steps + self.zero, limits.min), limits.max), self.dtype)


class Exact(NamedTuple):
    """The integers that a float value was dequantized from."""

    integers: Value
    grid: Grid


class Curve(NamedTuple):
    """A value that depends only on one quantized tensor, element by element."""

    source: Exact
    results: Value
    """A constant, with the result for each of the source's levels."""
    location: Location


class Fold(NamedTuple):
    """A layer that can take in a factor and a shift for each channel."""

    axis: int
    rebuild: Callable[[Array, Array], Value]


Quantizer = Callable[[Grid], Value | None]


class Scales:
    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter
        self.is_quantized = False
        self.exact: dict[Value, Exact] = {}
        self.steps: dict[Value, Array] = {}
        """For a dequantized constant, the scale of each of its elements."""
        self.folds: dict[Value, Fold] = {}
        self.quotients: dict[Value, tuple[Value, Value]] = {}
        """The operands of each division, which is done again with more care if its result is rounded."""
        self._curves: dict[Value, Curve] = {}
        self._quantizers: dict[Value, tuple[Quantizer, Location]] = {}

    def offer(self, value: Value, quantizer: Quantizer) -> Value:
        """The quantizer may decline with None."""
        if value.data is None:
            self._quantizers.setdefault(value, (quantizer, self.emitter.location))
        return value

    def dequantize(self, integers: Value, grid: Grid) -> Value:
        if integers.data is not None:
            real = integers.constant(grid.real(integers.data), FLOAT)
            self.steps[real] = np.broadcast_to(np.float32(grid.scale), real.shape)
        else:
            tensor = self._marked(integers, grid).tensor(integers.order)
            dequantized = quantization.dequantize(self.emitter, tensor, grid.quantization)
            real = Value.of(self.emitter, dequantized, FLOAT, integers.order)
        self.exact[real] = Exact(integers, grid)
        return real

    def quantize(self, value: Value, grid: Grid) -> Value:
        return self.emitter.once((value, grid), lambda: self._marked(self._quantize(value, grid), grid))

    def moved(self, move: Callable[..., Value], *values: Value) -> Value:
        """For a function that keeps the order of values, and so gives the same before and after rounding."""
        result = move(*values)
        if not self.is_quantized or result in values or not result.is_float:
            return result
        if result.data is not None and all(value in self.steps for value in values):
            self.steps[result] = move(*(value.like(self.steps[value]) for value in values)).array
        grid = next((self.exact[value].grid for value in values if value in self.exact), None)
        if grid and all(self._is_on(value, grid) for value in values):
            integers = move(*(self.quantize(value, grid) for value in values))
            if result.data is None and all(value.data is not None for value in values):
                return self.dequantize(integers, grid)  # so that an embedding's table stays in integers
            self.exact[result] = Exact(integers, grid)
        elif grid or any(value in self._quantizers or value in self._curves for value in values):
            self.offer(result, lambda grid: move(*(self.quantize(value, grid) for value in values)))
        return result

    def trace(self, result: Value, inputs: Sequence[Value | None], function: Callable[..., Value]) -> None:
        """Notes the curve of an element-wise function, if its other inputs are single numbers."""
        varying = [one for one in inputs if one and (one.data is None or one.size != 1)]
        curves = {one: curve for one in varying if one.data is None and (curve := self._curve(one))}
        sources = {curve.source for curve in curves.values()}
        if len(sources) != 1 or set(curves) != set(varying) or result in inputs or not result.is_float:
            return
        if result.shape == (source := sources.pop()).integers.shape:
            operands = (one and (curves[one].results if one in curves else one.reshape(())) for one in inputs)
            self._curves[result] = Curve(source, function(*operands), self.emitter.location)

    def folded(self, x: Value, factor: Value | None = None, shift: Value | None = None) -> Value | None:
        """x * factor + shift, if x is a layer's result and they are finite constants along its channels."""
        if (fold := self.folds.get(x)) is None:
            return None
        vectors = []
        for operand, neutral in ((factor, 1), (shift, 0)):
            operand = operand or x.constant(neutral)
            if operand.data is None or operand.rank > x.rank or not np.isfinite(operand.data).all():
                return None
            length = operand.with_rank(x.rank).shape[fold.axis]
            if length != operand.size or length not in (1, x.shape[fold.axis]):
                return None
            vectors.append(np.broadcast_to(operand.data.ravel(), x.shape[fold.axis]))
        return fold.rebuild(*vectors)

    def _is_on(self, value: Value, grid: Grid) -> bool:
        if value.data is None:
            return value in self.exact and self.exact[value].grid == grid
        return np.array_equal(grid.real(grid.nearest(value.data)), value.data)

    def _curve(self, value: Value) -> Curve | None:
        if value in self._curves or (exact := self.exact.get(value)) is None:
            return self._curves.get(value)
        return Curve(exact, value.like(exact.grid.real(exact.grid.levels)), self.emitter.location)

    def _marked(self, integers: Value, grid: Grid) -> Value:
        """Keeps the scale on the tensor, and on those that it was only rearranged from."""
        tensor: Any = integers.held
        while isinstance(tensor, Tensor) and tensor.quantization is None:
            tensor.quantization = grid.quantization
            move = self.emitter.producer(tensor, "RESHAPE", "TRANSPOSE", "SLICE")
            tensor = move and move.inputs[0]
        return integers

    def _quantize(self, value: Value, grid: Grid) -> Value:
        if value.data is not None:
            return value.constant(grid.nearest(value.data), grid.dtype)
        exact, curve = self.exact.get(value), self._curve(value)
        if exact and exact.grid == grid:
            return exact.integers
        if curve and curve.source.grid.dtype == grid.dtype == INT8:
            with self.emitter.located(curve.location):
                return _look_up(curve.source.integers, grid.nearest(curve.results.array))
        if exact and exact.grid.scale < grid.scale * 4096:
            scale = Scale.of(exact.grid.scale / grid.scale)
            source = exact.integers.tensor(exact.integers.order)
            scaled = rescale(
                self.emitter,
                source,
                scale,
                element_of(grid.dtype),
                exact.grid.zero,
                grid.zero,
                round_twice=False,
            )
            return Value.of(self.emitter, scaled, grid.dtype, exact.integers.order)
        if value in self._quantizers:
            quantizer, location = self._quantizers[value]
            with self.emitter.located(location):
                if result := quantizer(grid):
                    return result
        if curve and curve.source.grid.dtype == grid.dtype:
            with self.emitter.located(curve.location):
                if result := _interpolate(curve.source.integers, grid.nearest(curve.results.array)):
                    return result
        return _from_float(value, grid)


def _from_float(value: Value, grid: Grid) -> Value:
    """The exact form has a table with a float for each level, which is too much for int16."""
    emitter, real, element = value.emitter, value.tensor(value.order), element_of(grid.dtype)
    if grid.dtype == INT8:
        tensor = quantization.quantize(emitter, real, grid.quantization, element, "even")
    elif grid.zero:
        tensor = quantization.quantize_roughly(emitter, real, grid.quantization, element)
    else:
        tensor = emitter.emit("CAST", emitter.emit("MUL", real, 1 / grid.scale), result=element)
    return Value.of(emitter, tensor, grid.dtype, value.order)


def _look_up(x: Value, results: Array) -> Value:
    if np.array_equal(results, tables.EVERY_INT8.clip(results[0], results[-1])):
        return clamp(x, int(results[0]), int(results[-1]))
    return x.like(tables.look_up(x.emitter, x.tensor(x.order), results), x.order)


def _interpolate(x: Value, results: Array) -> Value | None:
    wide = results.astype(np.int64)
    knots = np.append(wide[::128], np.clip(2 * wide[-1] - wide[-2], -32768, 32767))
    error = np.abs(np.interp(tables.EVERY_INT16, tables.KNOTS, knots) - wide).max()
    if error > TABLE_ERROR - 1 or np.abs(np.diff(knots)).max() > 32767:
        return None
    blended = tables.interpolate(x.emitter, x.tensor(x.order), knots).tensor
    return x.like(
        rescale(x.emitter, blended, Scale.of(1 / 128), element_of(x.dtype), round_twice=False), x.order
    )
