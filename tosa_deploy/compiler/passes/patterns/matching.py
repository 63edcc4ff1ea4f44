"""Finds the operators that make up each layer: what leads into it, the operator itself, and what follows."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Literal

import numpy as np

from tosa_deploy.compiler.ir import (
    Axis,
    Convolution,
    Depthwise,
    Group,
    Matmul,
    Node,
    Pool,
    Requantize,
    Window,
    Windowed,
)
from tosa_deploy.compiler.ir.ranges import product_range
from tosa_deploy.compiler.passes.dataflow import VIEWS, Dataflow
from tosa_deploy.compiler.passes.patterns.transposed import as_phases
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Array, Element

_SUMS = {Element.INT8: Element.INT32, Element.INT16: Element.INT48}
_MAX_REACH = 1 << 28
"""td_layer.c refuses an axis whose positions could overflow."""


def match_layer(flow: Dataflow, operator: Operator) -> Node | None:
    matcher = _MATCHERS.get(operator.name)
    if matcher is None or operator.inputs[0].element not in _SUMS:
        return None
    return complete(Match(flow, operator), matcher)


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
        if self.output.element is not _SUMS[self.input.element]:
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


def _is_per_channel(values: Array, tensor: Tensor, channels: int) -> bool:
    return values.size == channels and values.shape[-1:] == tensor.shape[-1:] == (channels,)


def _can_grow(rows: Axis, height: int, columns: Axis, width: int) -> bool:
    """Whether a larger input would be read no further: no padding stands where it has more values."""
    return all(
        size == axis.size or (axis.out - 1) * axis.stride - axis.pad + axis.span <= axis.size
        for axis, size in ((rows, height), (columns, width))
    )


def _weighted(match: Match) -> Node:
    operator = match.operator
    _, weight, bias, input_zp, weight_zp = operator.inputs
    if weight.element not in (Element.INT8, Element.INT4):
        raise MismatchError(f"its weights are {weight.element}")
    weights = match.constant(weight).astype(np.int16) - match.scalar(weight_zp)
    zero_point, channels = match.scalar(input_zp), match.output.shape[3]
    is_depthwise = operator.name == "DEPTHWISE_CONV2D"
    window = window_of(operator, weights.shape[:2] if is_depthwise else weights.shape[1:3])
    if operator.name != "TRANSPOSE_CONV2D":
        window = match.take_margins(window, zero_point)
    biases = match.constant(bias) + match.take_bias(channels)
    requantize = match.take_requantize(channels)
    kind = Depthwise if is_depthwise else Convolution
    layer = kind(match.input, match.output, window, zero_point, weights, biases, requantize)
    if operator.name == "TRANSPOSE_CONV2D":
        return as_phases(layer, operator.attrs["out_pad"][::2])
    if is_depthwise and product_range(layer).magnitude >= 1 << 31:
        raise MismatchError("its many int16 taps could overflow a 32-bit sum")
    return layer


def _matmul(match: Match) -> Node:
    left, right, left_zp, right_zp = match.operator.inputs
    if left.element is not Element.INT8 or right.element is not Element.INT8:
        raise MismatchError(f"it is a MATMUL of {left.element}")
    if len(left.shape) != 3 or left.shape[:-2] != right.shape[:-2]:
        raise MismatchError("it broadcasts its batch, or its rank is not 3")
    (batch, rows, depth), columns = left.shape, right.shape[2]
    left_zero, right_zero = match.scalar(left_zp), match.scalar(right_zp)
    matrix = match.flow.constant(right)
    if matrix is not None and batch == 1:
        weights = (matrix[0].T.astype(np.int16) - right_zero).reshape(columns, 1, 1, depth)
        bias, requantize = match.take_bias(columns), match.take_requantize(columns)
        window = Window(1, Axis(1, 1), Axis(rows, rows), depth)
        return Convolution(left, match.output, window, left_zero, weights, bias, requantize)
    requantize = match.take_requantize(columns)
    return Matmul(left, right, match.output, batch, rows, depth, columns, left_zero, right_zero, requantize)


def _pool(match: Match) -> Node:
    operator = match.operator
    kind: Literal["average", "maximum"] = "average" if operator.name == "AVG_POOL2D" else "maximum"
    input_zero, output_zero = map(match.scalar, operator.inputs[1:]) if kind == "average" else (0, 0)
    window, bounds = window_of(operator, operator.attrs["kernel"]), match.take_clamps()
    # To a maximum, padding is the least value. It is no value at all to an average.
    filler = int(np.iinfo(match.input.element.dtype).min) if kind == "maximum" else None
    window = match.take_margins(window, filler, must_touch=True)
    return Pool(match.input, match.output, window, kind, input_zero, output_zero, *bounds)


def _largest(match: Match) -> Node:
    """REDUCE_MAX is a pool whose window is the whole axis."""
    shape, axis = match.input.shape, match.operator.attrs["axis"]
    if not shape:
        raise MismatchError
    outer, count = prod(shape[:axis]), shape[axis]
    window = Window(1, Axis(1, 1), Axis(outer * count, outer, count, count), prod(shape[axis + 1 :]))
    bounds = match.take_clamps()
    return Pool(match.input, match.output, window, "maximum", 0, 0, *bounds)


_MATCHERS: dict[str, Callable[[Match], Node]] = {
    "CONV2D": _weighted,
    "DEPTHWISE_CONV2D": _weighted,
    "TRANSPOSE_CONV2D": _weighted,
    "MATMUL": _matmul,
    "AVG_POOL2D": _pool,
    "MAX_POOL2D": _pool,
    "REDUCE_MAX": _largest,
}
