"""The kernel's geometry, and the input as the kernel sees it: upscaled and padded."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tosa_deploy.npu.model.commands import Registers, mode
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.feature_maps import Shape, check_size
from tosa_deploy.npu.model.memory import Integers

BEYOND_ANY_INPUT = 1 << 40


class Upscale(Enum):
    NONE = "none"
    NEAREST = "each value is repeated"
    ZEROS = "each value is followed by a zero"


UPSCALES = {0: Upscale.NONE, 1: Upscale.NEAREST, 2: Upscale.ZEROS}


@dataclass(frozen=True)
class Axis:
    outputs: int
    reach: int
    """The kernel's size with its dilation."""
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def taps(self) -> int:
        return (self.reach - 1) // self.dilation + 1

    @property
    def padded(self) -> int:
        return (self.outputs - 1) * self.stride + self.reach

    @property
    def inputs(self) -> int:
        """After upscaling. No register has the input's height or width: they follow from the output's."""
        return max(self.padded - self.before - self.after, 0)


@dataclass(frozen=True)
class Window:
    y: Axis
    x: Axis
    upscale: Upscale

    @property
    def is_padded(self) -> bool:
        return any((self.y.before, self.y.after, self.x.before, self.x.after))

    @property
    def is_pointwise(self) -> bool:
        return self.y.reach == self.x.reach == 1 and self.upscale is Upscale.NONE and not self.is_padded

    def input_shape(self, depth: int) -> Shape:
        check_size("the padded IFM", (self.y.padded, self.x.padded, depth))
        factor = 1 if self.upscale is Upscale.NONE else 2
        return -(-self.y.inputs // factor), -(-self.x.inputs // factor), depth

    def sub_kernel(self, registers: Registers) -> tuple[int, int]:
        """The taps that the NPU takes in one pass."""
        side = 4 if registers.field("KERNEL_STRIDE", 5) else 8
        return side // self.y.dilation, side // self.x.dilation

    def inputs_under(self) -> Integers:
        """The divisors of an average."""
        if max(self.y.reach, self.x.reach) > 8:
            raise Fault(f"the NPU divides by at most 8x8, and the kernel is {self.y.reach}x{self.x.reach}")
        counts: Integers = self.patches(np.ones(self.input_shape(1), np.int64), 0).sum(axis=(2, 3))
        if not counts.all():
            raise Fault("a window of the average holds only padding")
        return counts

    def patches(self, values: NDArray[Any], padding: int) -> NDArray[Any]:
        """A view as [output row, output column, kernel row, kernel column, channel]."""
        y, x = self.y, self.x
        if self.upscale is not Upscale.NONE:
            values = values.repeat(2, axis=0).repeat(2, axis=1)
        if self.upscale is Upscale.ZEROS:
            values[1::2] = values[:, 1::2] = 0
        canvas = np.full((y.padded, x.padded, values.shape[2]), padding, values.dtype)
        canvas[y.before : y.before + y.inputs, x.before : x.before + x.inputs] = values[
            : y.inputs, : x.inputs
        ]
        every = sliding_window_view(canvas, (y.reach, x.reach, canvas.shape[2]))
        return every[:: y.stride, :: x.stride, 0, :: y.dilation, :: x.dilation]


def window_of(registers: Registers, output: Shape) -> Window:
    def axis(outputs: int, side: str, bits: tuple[int, int, int], before: str, after: str) -> Axis:
        low, high, dilated = (registers.field("KERNEL_STRIDE", bit) for bit in bits)
        reach = registers[f"KERNEL_{side}_M1"] + 1
        if (reach - 1) % (dilated + 1):
            raise Fault(f"KERNEL_{side}_M1 is {reach - 1}, which is odd, and the kernel is dilated")
        pads = registers[f"IFM_PAD_{before}"], registers[f"IFM_PAD_{after}"]
        return Axis(outputs, reach, (high << 1 | low) + 1, dilated + 1, *pads)

    return Window(
        axis(output[0], "HEIGHT", (1, 9, 4), "TOP", "BOTTOM"),
        axis(output[1], "WIDTH", (0, 6, 3), "LEFT", "RIGHT"),
        mode("IFM_UPSCALE", registers["IFM_UPSCALE"], UPSCALES),
    )


def weighted_sums(window: Window, values: Integers, weights: NDArray[Any], depthwise: bool) -> Integers:
    """In doubles, for speed. They are exact: 2**26 products of 17 by 9 bits stay under 2**53."""
    patches, exact = window.patches(values.astype(np.float64), 0), weights.astype(np.float64)
    if depthwise:
        sums = np.einsum("yxijc,ijc->yxc", patches, exact[:, :, 0])
    else:
        sums = sum(np.tensordot(patches[:, :, row], exact[row], 2) for row in range(len(exact)))
    return np.asarray(sums).astype(np.int64)


def cut(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def groups(count: int, size: int) -> int:
    return -(-count // size)
