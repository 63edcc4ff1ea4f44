"""What the layer patterns share: a match that grows from one operator to those before and after it."""

from collections.abc import Callable
from dataclasses import replace
from math import prod

import numpy as np

from tosa_deploy.compiler.ir import (
    Axis,
    Group,
    Node,
    Requantize,
    Window,
    Windowed,
)
from tosa_deploy.compiler.passes.dataflow import VIEWS, Dataflow
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Array, Element

SUM_TYPES = {Element.INT8: Element.INT32, Element.INT16: Element.INT48}
_MAX_REACH = 1 << 28
"""td_layer.c refuses an axis whose positions could overflow."""


def complete(match: "Match", matcher: Callable[["Match"], Node]) -> Node | None:
    try:
        node = matcher(match)
    except MismatchError as error:
        match.flow.refusals[match.operator] = str(error) or "no fused kernel takes this form"
        return None
    layer = node.nodes[0] if isinstance(node, Group) else node
    if isinstance(layer, Windowed) and not _is_within_reach(layer.window):
        return None
    return replace(node, operators=match.flow.ordered(match.operators))


def _is_within_reach(window: Window) -> bool:
    return all(
        max(axis.size, axis.pad, axis.out * axis.stride, axis.kernel * axis.dilation) <= _MAX_REACH
        for axis in (window.rows, window.columns)
    )


class MismatchError(Exception):
    """The operators are not a layer that the fused kernels can run."""


class Match:
    """Grows from one operator, at both ends."""

    def __init__(self, flow: Dataflow, operator: Operator) -> None:
        self.flow = flow
        self.operator = operator
        self.operators = [operator]
        self.input, self.output = operator.inputs[0], operator.outputs[0]

    def constant(self, tensor: Tensor) -> Array:
        values = self.flow.constant(tensor)
        if values is None:
            raise MismatchError("its weights, bias, scales or zero points are not constants")
        return values

    def scalar(self, tensor: Tensor) -> int:
        return int(self.constant(tensor).item())

    def peek(self, name: str) -> list[Operator]:
        """The operators up to a `name`, if one alone reads the output and only reshapes come between."""
        path, tensor = [], self.output
        while (operator := self.flow.consumer(tensor)) and operator.name in (name, *VIEWS):
            path.append(operator)
            if operator.name == name:
                return path
            tensor = operator.outputs[0]
        return []

    def take(self, path: list[Operator]) -> Operator:
        if not path:
            raise MismatchError("its sums do not go to one RESCALE alone")
        self.operators += path
        self.output = path[-1].outputs[0]
        return path[-1]

    def take_bias(self, channels: int, dtype: type = np.int64) -> Array:
        """A constant that is added to each channel of the sums."""
        path = self.peek("ADD")
        if path:
            sums = path[-2].outputs[0] if len(path) > 1 else self.output
            values = self.flow.constant(path[-1].inputs[path[-1].inputs[0] is sums])
            if values is not None and (values.size == 1 or _is_per_channel(values, sums, channels)):
                self.take(path)
                return np.broadcast_to(values.ravel(), channels).astype(dtype)
        return np.zeros(channels, dtype)

    def take_clamps(self) -> tuple[int, int]:
        limits = np.iinfo(self.output.element.dtype)
        bounds = np.array([limits.min, limits.max])
        while path := self.peek("CLAMP"):
            attrs = self.take(path).attrs
            bounds = bounds.clip(attrs["min_val"], attrs["max_val"])
        return int(bounds[0]), int(bounds[1])

    def take_requantize(self, channels: int) -> Requantize:
        if self.output.element is not SUM_TYPES[self.input.element]:
            raise MismatchError
        rescale = self.take(self.peek("RESCALE"))
        multipliers, shifts = (self.constant(tensor).astype(np.int64) for tensor in rescale.inputs[1:3])
        if self.output.element is not self.input.element or rescale.attrs["output_unsigned"]:
            raise MismatchError(
                f"its sums are rescaled to another type than its input's {self.input.element}"
            )
        if (
            (multipliers.size > 1 and not _is_per_channel(multipliers, self.output, channels))
            or multipliers.min() < 0
            or not 2 <= shifts.min() <= shifts.max() <= 62
        ):
            raise MismatchError(
                "its RESCALE has scales along another axis than the channels, or out of range"
            )
        scale32 = bool(rescale.attrs["scale32"])
        if not scale32 and self.output.element is Element.INT8:
            # The same scale with a wider multiplier: kernels are quickest at shifts of 32 and more.
            gain = (32 - shifts).clip(0, 16)
            multipliers, shifts = multipliers << gain, shifts + gain
        return Requantize(
            np.broadcast_to(multipliers, channels),
            np.broadcast_to(shifts, channels),
            rescale.attrs["rounding_mode"] == "DOUBLE_ROUND",
            self.scalar(rescale.inputs[4]),
            *self.take_clamps(),
            scale32,
        )

    def take_margins(self, window: Window, filler: int | None, must_touch: bool = False) -> Window:
        """Reads past the SLICEs in front, and the PADs with `filler`. They go if nothing else needs them."""
        is_ours = True
        while (operator := self.flow.producer(self.input)) and (
            wider := self._window_before(operator, window, filler)
        ):
            if must_touch and not (wider.rows.touches_input and wider.columns.touches_input):
                break
            is_ours = is_ours and self.flow.is_private(self.input)
            if is_ours:
                self.operators.append(operator)
            window, self.input = wider, operator.inputs[0]
        return window

    def _window_before(self, operator: Operator, window: Window, filler: int | None) -> Window | None:
        if operator.name not in ("PAD", "SLICE"):
            return None
        batch, height, width, channels = operator.inputs[0].shape
        amounts = self.constant(operator.inputs[1])
        if (batch, channels) != (window.batch, window.channels):
            return None
        rows, columns, padding = window.rows, window.columns, self.flow.constant(operator.inputs[2])
        if operator.name == "PAD" and padding is not None and padding.ravel().tolist() == [filler]:
            top, left = int(amounts[2]), int(amounts[4])
        elif operator.name == "SLICE" and not amounts.any() and _can_grow(rows, height, columns, width):
            top = left = 0
        else:
            return None
        rows = replace(rows, size=height, pad=rows.pad + top)
        return replace(window, rows=rows, columns=replace(columns, size=width, pad=columns.pad + left))


def window_of(operator: Operator, kernel: tuple[int, ...]) -> Window:
    attrs, shape = operator.attrs, operator.inputs[0].shape
    rows, columns = (
        Axis(
            shape[1 + axis],
            operator.outputs[0].shape[1 + axis],
            kernel[axis],
            attrs["stride"][axis],
            attrs.get("dilation", (1, 1))[axis],
            attrs.get("pad", (0,) * 4)[2 * axis],
        )
        for axis in (0, 1)
    )
    return Window(shape[0], rows, columns, shape[3])


def matrix_window(rows: int, depth: int) -> Window:
    """Of a product with a constant matrix, as a pointwise convolution."""
    return Window(1, Axis(1, 1), Axis(rows, rows), depth)


def reduction_window(shape: tuple[int, ...], axis: int) -> Window:
    """Of a reduction, as a pool whose window is the whole axis."""
    outer, count = prod(shape[:axis]), shape[axis]
    return Window(1, Axis(1, 1), Axis(outer * count, outer, count, count), prod(shape[axis + 1 :]))


def matmul_sizes(operator: Operator) -> tuple[int, int, int, int]:
    """The batch, the rows, the depth and the columns."""
    left, right = operator.inputs[:2]
    if len(left.shape) != 3 or left.shape[:-2] != right.shape[:-2]:
        raise MismatchError("it broadcasts its batch, or its rank is not 3")
    batch, rows, depth = left.shape
    return batch, rows, depth, right.shape[2]


def _is_per_channel(values: Array, tensor: Tensor, channels: int) -> bool:
    return values.size == channels and values.shape[-1:] == tensor.shape[-1:] == (channels,)


def _can_grow(rows: Axis, height: int, columns: Axis, width: int) -> bool:
    """Whether a larger input would be read no further: no padding stands where it has more values."""
    return all(
        size == axis.size or axis.reach - axis.pad <= axis.size
        for axis, size in ((rows, height), (columns, width))
    )
