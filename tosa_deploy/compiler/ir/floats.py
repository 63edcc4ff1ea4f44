"""Layers and element-wise groups of fp32 or fp16 data. They may sum in any order, and do so in fp32."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf, prod
from typing import Literal, Self

from tosa_deploy.compiler.ir.layers import Windowed
from tosa_deploy.compiler.ir.nodes import Node, size_faults
from tosa_deploy.compiler.ir.walks import Stride, cut_walk, matching_operands
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Array


def ignores_nan(operator: Operator) -> bool:
    return bool(operator.attrs.get("nan_mode") == "IGNORE")


@dataclass(frozen=True)
class FloatEpilogue:
    """CLAMP. The default changes nothing."""

    minimum: float = -inf
    maximum: float = inf
    ignores_nan: bool = False
    """Whether NaN becomes the minimum. Otherwise it stays NaN."""


@dataclass(frozen=True, eq=False)
class FloatWeighted(Windowed):
    """output = epilogue(sum(input * weights) * scales + bias). Padding adds nothing."""

    weights: Array
    """Of the data's type, or int8 for fp32 data."""
    bias: Array
    """One for each output channel."""
    epilogue: FloatEpilogue
    scales: Array | None = None
    """For int8 weights, one for each output channel."""

    @property
    def out_channels(self) -> int:
        return len(self.bias)

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        depth = self.window.channels if isinstance(self, FloatConvolution) else 1
        yield from size_faults(weights=(self.weights.size, self.out_channels * self.window.taps * depth))


class FloatConvolution(FloatWeighted):
    """`weights` is [output channel, kernel row, kernel column, input channel]."""


class FloatDepthwise(FloatWeighted):
    """`weights` is [kernel row, kernel column, channel, 1]. There are at least four channels."""


@dataclass(frozen=True, eq=False)
class FloatPool(Windowed):
    kind: Literal["average", "maximum", "sum", "maximum of numbers"]
    """The last ignores NaN."""
    epilogue: FloatEpilogue


@dataclass(frozen=True, eq=False)
class FloatPair(Node):
    first: Tensor
    second: Tensor
    output: Tensor
    epilogue: FloatEpilogue

    @property
    def reads(self) -> Sequence[Tensor]:
        return self.first, self.second

    @property
    def writes(self) -> Sequence[Tensor]:
        return (self.output,)


@dataclass(frozen=True, eq=False)
class FloatMatmul(FloatPair):
    """[batch, rows, depth] times [batch, depth, columns]. There are at least four columns."""

    batch: int
    rows: int
    depth: int
    columns: int

    def faults(self) -> Iterator[str]:
        return size_faults(
            first=(self.first.size, self.batch * self.rows * self.depth),
            second=(self.second.size, self.batch * self.depth * self.columns),
            output=(self.output.size, self.batch * self.rows * self.columns),
        )


@dataclass(frozen=True, eq=False)
class FloatBinary(FloatPair):
    operation: Literal["ADD", "SUB", "MUL"]
    axes: Sequence[Stride]
    """At most four, innermost first: an extent, and each operand's stride along it."""

    def faults(self) -> Iterator[str]:
        return size_faults(output=(self.output.size, prod(extent for extent, _ in self.axes)))

    def matching_reads(self, row: int) -> Sequence[Tensor]:
        return matching_operands(self.reads, self.axes, row)

    def on_parts(self, parts: Mapping[Tensor, Tensor]) -> Self:
        first, second, output = (parts.get(tensor, tensor) for tensor in (*self.reads, self.output))
        return replace(self, first=first, second=second, output=output, axes=cut_walk(self.axes, output.size))
