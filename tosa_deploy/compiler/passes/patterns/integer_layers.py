"""Finds int8 and int16 layers, with the padding before them and the rescale and clamps that follow."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from tosa_deploy.compiler.ir import (
    Convolution,
    Depthwise,
    Matmul,
    Node,
    Pool,
)
from tosa_deploy.compiler.ir.ranges import product_range
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.compiler.passes.patterns.matching import (
    SUM_TYPES,
    Match,
    MismatchError,
    complete,
    matmul_sizes,
    matrix_window,
    reduction_window,
    window_of,
)
from tosa_deploy.compiler.passes.patterns.transposed import as_phases
from tosa_deploy.graph import Operator
from tosa_deploy.spec.elements import Element


def match_layer(flow: Dataflow, operator: Operator) -> Node | None:
    matcher = _MATCHERS.get(operator.name)
    if matcher is None or operator.inputs[0].element not in SUM_TYPES:
        return None
    return complete(Match(flow, operator), matcher)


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
    batch, rows, depth, columns = matmul_sizes(match.operator)
    left_zero, right_zero = match.scalar(left_zp), match.scalar(right_zp)
    matrix = match.flow.constant(right)
    if matrix is not None and batch == 1:
        weights = (matrix[0].T.astype(np.int16) - right_zero).reshape(columns, 1, 1, depth)
        bias, requantize = match.take_bias(columns), match.take_requantize(columns)
        window = matrix_window(rows, depth)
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


def _reduce_max(match: Match) -> Node:
    shape, axis = match.input.shape, match.operator.attrs["axis"]
    if not shape:
        raise MismatchError
    window = reduction_window(shape, axis)
    bounds = match.take_clamps()
    return Pool(match.input, match.output, window, "maximum", 0, 0, *bounds)


_MATCHERS: dict[str, Callable[[Match], Node]] = {
    "CONV2D": _weighted,
    "DEPTHWISE_CONV2D": _weighted,
    "TRANSPOSE_CONV2D": _weighted,
    "MATMUL": _matmul,
    "AVG_POOL2D": _pool,
    "MAX_POOL2D": _pool,
    "REDUCE_MAX": _reduce_max,
}
