"""Groups of element-wise operators as single nodes, whose int32 or float tensors are never stored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Literal, Self

import numpy as np

from tosa_deploy.compiler.ir.evaluate import apply_scale
from tosa_deploy.compiler.ir.nodes import Node, Unary, size_faults
from tosa_deploy.compiler.ir.walks import Stride, cut_walk, matching_operands
from tosa_deploy.graph import Tensor
from tosa_deploy.spec.elements import Array

EVERY_INT8 = np.arange(-128, 128)

Operation = Literal["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"]
"""In the order of the kernels' codes for them."""


@dataclass(frozen=True)
class Scale:
    multiplier: int
    shift: int
    double_round: bool

    @property
    def rounds_twice(self) -> bool:
        return self.double_round and self.shift > 31

    @property
    def ratio(self) -> float:
        return self.multiplier / (1 << self.shift)

    def apply(self, values: Array) -> Array:
        return apply_scale(values, self.multiplier, self.shift, self.double_round)

    def raised(self, least_shift: int) -> tuple[int, "Scale"]:
        """How far to shift values left, and the scale that is then equal. Values fit `shift` bits."""
        left = max(least_shift - self.shift, 0)
        return left, Scale(self.multiplier, self.shift + left, self.rounds_twice)


@dataclass(frozen=True)
class Widening:
    """scale(source * factor + offset), from an int8 or int16 tensor to int32."""

    source: Tensor
    factor: int = 1
    offset: int = 0
    scale: Scale | None = None

    def apply(self, values: Array) -> Array:
        values = values * self.factor + self.offset
        return self.scale.apply(values) if self.scale else values

    @property
    def slope(self) -> float:
        return self.factor * (self.scale.ratio if self.scale else 1.0)

    @property
    def reach(self) -> int:
        """The largest magnitude before the scale."""
        half = 1 << (self.source.element.bits - 1)
        return max(abs(x * self.factor + self.offset) for x in (-half, half - 1))

    def raised(self, least_shift: int) -> "Widening":
        if self.scale is None:
            return self
        left, scale = self.scale.raised(least_shift)
        return replace(self, factor=self.factor << left, offset=self.offset << left, scale=scale)


@dataclass(frozen=True)
class Narrowing:
    """An epilogue for all channels alike: clip(scale(value << left) + zero_point, minimum, maximum)."""

    scale: Scale
    zero_point: int
    minimum: int
    maximum: int
    left: int = 0

    def apply(self, values: Array) -> Array:
        return np.clip(self.scale.apply(values << self.left) + self.zero_point, self.minimum, self.maximum)

    def raised(self, least_shift: int) -> "Narrowing":
        left, scale = self.scale.raised(least_shift)
        return replace(self, left=self.left + left, scale=scale)


@dataclass(frozen=True, eq=False)
class Binary(Node):
    """output = epilogue(operation(first, second)). Both sources have the output's type."""

    operation: Operation
    first: Widening
    second: Widening
    output: Tensor
    epilogue: Narrowing
    axes: Sequence[Stride]
    """At most four, innermost first: an extent, and each source's stride along it."""

    @property
    def reads(self) -> Sequence[Tensor]:
        return self.first.source, self.second.source

    @property
    def writes(self) -> Sequence[Tensor]:
        return (self.output,)

    def faults(self) -> Iterator[str]:
        yield from size_faults(output=(self.output.size, prod(extent for extent, _ in self.axes)))
        for side, source in enumerate(self.reads):
            if source.element is not self.output.element:
                yield f"it reads {source.element} and writes {self.output.element}"
            if sum((extent - 1) * strides[side] for extent, strides in self.axes) >= source.size:
                yield f"it reads past the end of '{source.name}'"

    def matching_reads(self, row: int) -> Sequence[Tensor]:
        return matching_operands(self.reads, self.axes, row)

    def on_parts(self, parts: Mapping[Tensor, Tensor]) -> Self:
        first, second = (
            replace(side, source=parts.get(side.source, side.source)) for side in (self.first, self.second)
        )
        output = parts[self.output]
        return replace(self, first=first, second=second, output=output, axes=cut_walk(self.axes, output.size))

    def raised(self, least_shift: int) -> Self:
        first, second = self.first.raised(least_shift), self.second.raised(least_shift)
        return replace(self, first=first, second=second, epilogue=self.epilogue.raised(least_shift))

    def swapped(self) -> Self:
        axes = [(extent, strides[::-1]) for extent, strides in self.axes]
        return replace(self, first=self.second, second=self.first, axes=axes)


class LinearAdd(Binary):
    """An int8 sum with no scales: clip((first + second) >> (epilogue.scale.shift - 31)), in 32 bits.

    Only the second source may broadcast along the innermost axis.
    """


@dataclass(frozen=True, eq=False)
class Sum(Node):
    """The input is [outer, count, inner], and the output is epilogue(the sum along the middle axis)."""

    input: Widening
    output: Tensor
    epilogue: Narrowing
    outer: int
    count: int
    inner: int

    @property
    def reads(self) -> Sequence[Tensor]:
        return (self.input.source,)

    @property
    def writes(self) -> Sequence[Tensor]:
        return (self.output,)

    def faults(self) -> Iterator[str]:
        sums = self.outer * self.inner
        return size_faults(input=(self.input.source.size, sums * self.count), output=(self.output.size, sums))


@dataclass(frozen=True, eq=False)
class Elementwise(Unary):
    """A node that makes one value for each that it reads."""

    def faults(self) -> Iterator[str]:
        return size_faults(output=(self.output.size, self.input.size))

    def matching_reads(self, row: int) -> Sequence[Tensor]:
        return (self.input,)

    def on_parts(self, parts: Mapping[Tensor, Tensor]) -> Self:
        return replace(self, input=parts[self.input], output=parts[self.output])


@dataclass(frozen=True, eq=False)
class Table(Elementwise):
    values: Array
    """The int8 or bool result for each of EVERY_INT8, as int8."""


@dataclass(frozen=True, eq=False)
class Softmax(Elementwise):
    """TFLite's int8 softmax along rows of `length` values."""

    length: int
    exponentials: Array
    """For each distance below the row's greatest value, from 0 to 255, in int32 with 31 fraction bits."""
    zero_point: int
    has_large_sums: bool = False
    """Whether the graph defines the result for a sum so large that the last shift exceeds 32 bits."""

    def matching_reads(self, row: int) -> Sequence[Tensor]:
        return () if row % self.length else (self.input,)


@dataclass(frozen=True, eq=False)
class Quantize(Elementwise):
    """From fp32: clip(round(input * scale), minimum, maximum) + zero_point, cut to the output's type."""

    scale: float
    zero_point: int
    minimum: int
    maximum: int


@dataclass(frozen=True, eq=False)
class Dequantize(Elementwise):
    """To fp32: (input - zero_point) * scale."""

    scale: float
    zero_point: float


@dataclass(frozen=True, eq=False)
class ExactQuantize(Elementwise):
    """From fp32: round(input / scale) + zero_point, saturated. NaN gives the least value."""

    scale: float
    zero_point: int
    to_even: bool
    """Otherwise halves round away from zero."""


@dataclass(frozen=True, eq=False)
class Sigmoid(Elementwise):
    """TFLite's int16 logistic or tanh. `knots` is an int16 TABLE of the curve's upper half."""

    multiplier: int
    shift: int
    reach: int
    is_logistic: bool
    knots: Array


class Truncate(Elementwise):
    """From fp32 to int32, towards zero."""
