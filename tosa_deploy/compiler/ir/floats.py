"""Convolutions of fp32 or fp16 data. Their constants have the data's type."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from tosa_deploy.compiler.ir.layers import Windowed
from tosa_deploy.compiler.ir.nodes import size_faults
from tosa_deploy.spec.elements import Array


@dataclass(frozen=True)
class FloatEpilogue:
    """CLAMP. The default changes nothing."""

    minimum: float = -inf
    maximum: float = inf
    ignores_nan: bool = False
    """Whether NaN becomes the minimum. Otherwise it stays NaN."""


@dataclass(frozen=True, eq=False)
class FloatWeighted(Windowed):
    """output = epilogue(sum(input * weights) + bias). Padding adds nothing."""

    weights: Array
    bias: Array
    """One value, or one for each output channel."""
    epilogue: FloatEpilogue

    @property
    def depth(self) -> int:
        """The input channels under each output channel."""
        return self.window.channels

    @property
    def out_channels(self) -> int:
        return self.weights.size // (self.window.taps * self.depth)

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        if self.bias.size != 1:
            yield from size_faults(bias=(self.bias.size, self.out_channels))


class FloatConvolution(FloatWeighted):
    """`weights` is [output channel, kernel row, kernel column, input channel]."""


class FloatDepthwise(FloatWeighted):
    """`weights` is [kernel row, kernel column, input channel, multiplier]."""

    @property
    def depth(self) -> int:
        return 1
