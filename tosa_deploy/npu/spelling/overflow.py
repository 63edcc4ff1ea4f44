"""Finds the operators that could, for some input, overflow or round otherwise on the NPU."""

from collections.abc import Callable
from functools import cached_property
from itertools import product
from operator import add, mul, sub

import numpy as np

from tosa_deploy.graph import Block, Operator, Tensor
from tosa_deploy.graph.macs import CONVOLUTIONS
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.npus import Npu

Range = tuple[int, int]
"""The least and the greatest value."""

_U55_SUM_BITS = 40
_MOVES = ("IDENTITY", "RESHAPE", "REVERSE", "SLICE", "TILE", "TRANSPOSE", "GATHER", "CAST")
_EXTREMES = ("REDUCE_MAX", "REDUCE_MIN", "MAX_POOL2D")

_MONOTONIC: dict[str, Callable[..., int]] = {
    "ADD": add,
    "SUB": sub,
    "MAXIMUM": max,
    "MINIMUM": min,
    "MUL": lambda a, b, shift: a * b + (1 << shift >> 1) >> shift,
    "LOGICAL_LEFT_SHIFT": lambda a, bits: a << _places(bits),
}
"""Each has its extremes where each operand has one."""


class Overflows:
    """It works out a range for each integer tensor, which holds whatever the function's inputs are."""

    def __init__(self, function: Block, npu: Npu) -> None:
        self._function, self._npu = function, npu
        self._ranges: dict[Tensor, Range] = {}

    @cached_property
    def reasons(self) -> dict[Tensor, str]:
        """By the operator's result."""
        reasons = {}
        for operator in self._function.walk():
            if len(operator.outputs) != 1 or not all(
                map(_is_integer, (*operator.inputs[:1], *operator.outputs))
            ):
                continue
            (result,), exact = operator.outputs, self._unbounded(operator)
            if exact and _fits(exact, result.element.bits):
                self._ranges[result] = exact
            if exact and (reason := self._reason(operator, exact)):
                reasons[result] = reason
        return reasons

    def _reason(self, operator: Operator, exact: Range) -> str | None:
        """Any other overflow is unpredictable in TOSA too."""
        if operator.name == "MUL" and self._of(operator.inputs[2])[0] <= 0 and not _fits(exact, 32):
            return "the product may wrap around, and the NPU would saturate it"
        if operator.name == "MUL" and self._of(operator.inputs[2])[1] > 31:
            return "Vela has the NPU round twice where the shift is over 31"
        is_wide = operator.name in CONVOLUTIONS and operator.outputs[0].element is Element.INT48
        if is_wide and self._npu.family != "ethos-u85" and not _fits(exact, _U55_SUM_BITS):
            return f"its sums may need more than the NPU's {_U55_SUM_BITS} bits"
        return None

    def _of(self, tensor: Tensor) -> Range:
        if tensor.data is not None:
            return int(tensor.data.min()), int(tensor.data.max())
        return self._ranges.get(tensor, tensor.element.limits())

    def _unbounded(self, operator: Operator) -> Range | None:
        """The result's range if its type had no limits, or None if nothing is known of it."""
        name, inputs, attrs = operator.name, operator.inputs, operator.attrs
        if name in _MONOTONIC:
            ranges = [self._of(one) for one in inputs]
            if name == "MUL":
                ranges[2] = _places(ranges[2][0], 63), _places(ranges[2][1], 63)
            return _corners(_MONOTONIC[name], *ranges)
        if name in CONVOLUTIONS:
            return self._of_layer(operator)
        if name == "RESCALE":
            return self._of_rescale(operator)
        if name in (*_MOVES, *_EXTREMES):
            return self._of(inputs[0])
        if name == "ARITHMETIC_RIGHT_SHIFT":
            low, high = _corners(lambda a, bits: a >> _places(bits), *map(self._of, inputs))
            return low, high + bool(attrs["round"])
        if name in ("CONCAT", "PAD"):
            return _around(*map(self._of, inputs[:: 2 if name == "PAD" else 1]))
        if name == "ABS":
            return 0, _magnitude(self._of(inputs[0]))
        if name == "CLZ":
            return 0, 32
        if name == "CLAMP":
            return int(attrs["min_val"]), int(attrs["max_val"])
        if name == "REDUCE_SUM":
            return _corners(mul, self._of(inputs[0]), (1, inputs[0].shape[attrs["axis"]]))
        if name == "TABLE":
            return _corners(mul, self._of(inputs[1]), (1, 1 if inputs[0].element is Element.INT8 else 128))
        if name == "BITWISE_AND":
            masks = [high for low, high in map(self._of, inputs) if low >= 0]
            return (0, min(masks)) if masks else None
        return None

    def _of_rescale(self, operator: Operator) -> Range | None:
        if operator.attrs["input_unsigned"] or operator.attrs["output_unsigned"]:
            return None
        x, multiplier, shift, before, after = map(self._of, operator.inputs)
        low, high = _corners(
            lambda a, b, c: a * b >> _places(c, 63), _corners(sub, x, before), multiplier, shift
        )
        if (
            multiplier[0] != multiplier[1]
            or shift[0] != shift[1]
            or multiplier[0] % (1 << _places(shift[0], 63))
        ):
            low, high = low - 1, high + 1
        return _corners(add, (low, high), after)

    def _of_layer(self, operator: Operator) -> Range:
        x, weights, bias, input_zero, weight_zero = operator.inputs
        axis = (0, 1) if operator.name == "DEPTHWISE_CONV2D" else tuple(range(1, len(weights.shape)))
        if weights.data is None or weight_zero.data is None:
            steps = np.full(weights.shape, 255)
        else:
            steps = np.abs(weights.data.astype(np.int16) - weight_zero.data)
        gain = int(steps.sum(axis, dtype=np.int64).max())
        reach = gain * _magnitude(_corners(sub, self._of(x), self._of(input_zero))) + _magnitude(
            self._of(bias)
        )
        return -reach, reach


def _is_integer(tensor: Tensor) -> bool:
    return tensor.element in (Element.INT8, Element.INT16, Element.INT32, Element.INT48)


def _places(bits: int, most: int = 31) -> int:
    """A shift beyond these is unpredictable."""
    return min(max(bits, 0), most)


def _corners(function: Callable[..., int], *ranges: Range) -> Range:
    values = [function(*corner) for corner in product(*ranges)]
    return min(values), max(values)


def _around(*ranges: Range) -> Range:
    return min(map(min, ranges)), max(map(max, ranges))


def _magnitude(values: Range) -> int:
    return max(map(abs, values))


def _fits(values: Range, bits: int) -> bool:
    return -(1 << bits - 1) <= values[0] and values[1] < 1 << bits - 1
