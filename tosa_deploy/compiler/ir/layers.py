"""Groups of operators as the layers that they stand for, before any back end has laid them out.

Activations are int8 or int16, in NHWC order. A layer's tensors may have any shape: its `Window` says how
their bytes are read. Constants are int64 arrays unless stated.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tosa_deploy.compiler.ir.evaluate import apply_scale
from tosa_deploy.compiler.ir.nodes import Node, Unary, size_faults
from tosa_deploy.compiler.multiples import divide_up
from tosa_deploy.graph import Tensor
from tosa_deploy.spec.elements import Array


@dataclass(frozen=True, eq=False)
class Requantize:
    """The integer epilogue: clip(apply_scale(sum) + zero_point, minimum, maximum)."""

    multipliers: Array
    """One for each output channel. None is negative; those of int48 sums are below 2^15."""
    shifts: Array
    """One for each output channel, from 2 to 62."""
    double_round: bool
    zero_point: int
    minimum: int
    maximum: int
    sums_fit_shifts: bool = True
    """Whether a sum of more than `shift` bits is unpredictable, as it is only with a 32-bit multiplier."""

    @property
    def is_uniform(self) -> bool:
        return not (np.ptp(self.multipliers) or np.ptp(self.shifts))

    def select(self, channels: Array) -> "Requantize":
        return replace(self, multipliers=self.multipliers[channels], shifts=self.shifts[channels])

    def apply(self, sums: Array) -> Array:
        """The outputs for `sums`, whose last axis is the channel."""
        scaled = apply_scale(sums, self.multipliers, self.shifts, self.double_round)
        return np.asarray(np.clip(scaled + self.zero_point, self.minimum, self.maximum))


@dataclass(frozen=True)
class Axis:
    """Output position `o` reads the input at `o * stride - pad + k * dilation` for each `k` below `kernel`.

    Positions outside the input are padding. The end of the input may go unread.
    """

    size: int
    out: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def reach(self) -> int:
        """From the first position that any window reads to the last, padding included."""
        return (self.out - 1) * self.stride + self.span

    @property
    def unpadded(self) -> int:
        """How many windows have no padding."""
        first, last = divide_up(self.pad, self.stride), (self.size + self.pad - self.span) // self.stride
        return max(min(last + 1, self.out) - first, 0)

    @property
    def plain(self) -> "Axis":
        """Without a stride or a dilation that has no effect."""
        stride, dilation = self.stride if self.out > 1 else 1, self.dilation if self.kernel > 1 else 1
        return Axis(self.size, self.out, self.kernel, stride, dilation, self.pad)

    @property
    def is_padded(self) -> bool:
        return self.pad > 0 or self.reach > self.size

    @property
    def touches_input(self) -> bool:
        """Whether no window is all padding, if there is no dilation."""
        return self.pad < self.kernel and (self.out - 1) * self.stride < self.size + self.pad

    @property
    def is_identity(self) -> bool:
        return self.kernel == 1 and self.out == self.size and not self.is_padded

    def starts(self) -> Array:
        """For each output position, its first tap's position."""
        return np.arange(self.out, dtype=np.int64) * self.stride - self.pad


@dataclass(frozen=True)
class Window:
    batch: int
    rows: Axis
    columns: Axis
    channels: int
    """Of the input."""

    @property
    def pixels(self) -> int:
        """Of the output, the whole batch."""
        return self.batch * self.rows.out * self.columns.out

    @property
    def taps(self) -> int:
        return self.rows.kernel * self.columns.kernel

    @property
    def is_padded(self) -> bool:
        return self.rows.is_padded or self.columns.is_padded

    @property
    def reads_single_pixels(self) -> bool:
        """Whether each window is one pixel of the input, so that a kernel can read it where it lies."""
        return self.taps == 1 and not self.is_padded

    @property
    def is_pointwise(self) -> bool:
        """Whether the input is a matrix with one row for each output pixel."""
        return self.rows.is_identity and self.columns.is_identity

    def first_needed(self) -> Array:
        """For each output pixel, the lowest input pixel that it or any later one reads."""
        images = np.arange(self.batch, dtype=np.int64)[:, None, None] * self.rows.size
        rows = images + np.clip(self.rows.starts(), 0, self.rows.size)[:, None]
        first = rows * self.columns.size + np.clip(self.columns.starts(), 0, self.columns.size)
        return np.minimum.accumulate(first.ravel()[::-1])[::-1]


@dataclass(frozen=True, eq=False)
class Windowed(Unary):
    """A layer that slides a window over its input. The output has the input's element type."""

    window: Window

    @property
    def out_channels(self) -> int:
        return self.window.channels

    def faults(self) -> Iterator[str]:
        window = self.window
        inputs = window.batch * window.rows.size * window.columns.size * window.channels
        return size_faults(
            input=(self.input.size, inputs), output=(self.output.size, window.pixels * self.out_channels)
        )


@dataclass(frozen=True, eq=False)
class Weighted(Windowed):
    """output = epilogue(sum((input - input_zero_point) * weights) + bias). Padding adds nothing."""

    input_zero_point: int
    weights: Array
    """int16, less their zero point, so they span at most 256 values. Nearly always they fit int8."""
    bias: Array
    """One for each output channel: int32 values for an int8 input, int48 for int16."""
    epilogue: Requantize

    @property
    def out_channels(self) -> int:
        return len(self.bias)

    @property
    def weight_offset(self) -> int:
        """The least that must be taken from every weight for all of them to fit int8. Usually 0."""
        return int(np.clip(0, self.weights.max() - 127, self.weights.min() + 128))

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        depth = self.window.channels if isinstance(self, Convolution) else 1
        yield from size_faults(
            weights=(self.weights.size, self.out_channels * self.window.taps * depth),
            epilogue=(len(self.epilogue.shifts), self.out_channels),
        )


class Convolution(Weighted):
    """`weights` is [output channel, kernel row, kernel column, input channel].

    A fully connected layer, or a product with a constant matrix, is a pointwise one with a single row.
    """


class Depthwise(Weighted):
    """`weights` is [kernel row, kernel column, input channel, multiplier]. Products add up within int32."""


@dataclass(frozen=True, eq=False)
class Pool(Windowed):
    """AVG_POOL2D or MAX_POOL2D, then a clamp. Every window holds part of the input."""

    kind: Literal["average", "maximum"]
    input_zero_point: int
    output_zero_point: int
    minimum: int
    maximum: int


@dataclass(frozen=True, eq=False)
class Matmul(Node):
    """[batch, rows, depth] times [batch, depth, columns], both int8, and neither known before it runs."""

    left: Tensor
    right: Tensor
    output: Tensor
    batch: int
    rows: int
    depth: int
    columns: int
    left_zero_point: int
    right_zero_point: int
    epilogue: Requantize

    @property
    def reads(self) -> Sequence[Tensor]:
        return self.left, self.right

    @property
    def writes(self) -> Sequence[Tensor]:
        return (self.output,)

    def faults(self) -> Iterator[str]:
        return size_faults(
            left=(self.left.size, self.batch * self.rows * self.depth),
            right=(self.right.size, self.batch * self.depth * self.columns),
            output=(self.output.size, self.batch * self.rows * self.columns),
            epilogue=(len(self.epilogue.shifts), self.columns),
        )
