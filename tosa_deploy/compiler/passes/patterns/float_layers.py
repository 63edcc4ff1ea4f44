"""Finds float layers and element-wise operators, with the bias and the clamps that follow them."""

from collections.abc import Callable
from dataclasses import replace
from math import inf, prod
from typing import Literal

import numpy as np

from tosa_deploy.compiler.ir import (
    FloatBinary,
    FloatConvolution,
    FloatDepthwise,
    FloatEpilogue,
    FloatMatmul,
    FloatPool,
    Node,
    Window,
)
from tosa_deploy.compiler.ir.floats import ignores_nan
from tosa_deploy.compiler.ir.walks import binary_walk
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.compiler.passes.patterns.matching import (
    Match,
    MismatchError,
    complete,
    matmul_sizes,
    matrix_window,
    reduction_window,
    window_of,
)
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Array, Element

_QUAD = 4
"""The channels that the kernels take at a time."""
_OPERATIONS: dict[str, Literal["ADD", "SUB", "MUL"]] = {"ADD": "ADD", "SUB": "SUB", "MUL": "MUL"}
_CLAMPS = ("CLAMP", "MAXIMUM", "MINIMUM")


def match_float_layer(flow: Dataflow, operator: Operator) -> Node | None:
    return _match(flow, operator, _LAYERS.get(operator.name))


def match_float_elementwise(flow: Dataflow, operator: Operator) -> Node | None:
    """It is given the first operator of a group."""
    matcher = _binary if operator.name in _OPERATIONS else _lone_clamp if operator.name in _CLAMPS else None
    return _match(flow, operator, matcher)


def _match(flow: Dataflow, operator: Operator, matcher: Callable[[Match], Node] | None) -> Node | None:
    element = operator.outputs[0].element if matcher else None
    if matcher is None or element not in (Element.FP32, Element.FP16):
        return None
    if any(tensor.element is not element for tensor in operator.inputs[:2]):
        return None
    return complete(Match(flow, operator), matcher)


def _as_clamp(flow: Dataflow, operator: Operator) -> FloatEpilogue | None:
    """CLAMP, or a MAXIMUM or MINIMUM whose second operand is one number."""
    dtype = operator.outputs[0].element.dtype
    if operator.name == "CLAMP":
        with np.errstate(over="ignore"):
            low, high = (
                np.array([operator.attrs["min_val"], operator.attrs["max_val"]]).astype(dtype).tolist()
            )
        return FloatEpilogue(low, high, ignores_nan(operator))
    bound = flow.constant(operator.inputs[1])
    if bound is None or bound.size != 1 or np.isnan(bound).any():
        return None
    if operator.name == "MAXIMUM":
        return FloatEpilogue(bound.item(), inf, ignores_nan(operator))
    return None if ignores_nan(operator) else FloatEpilogue(-inf, bound.item())


def _take_clamps(match: Match, epilogue: FloatEpilogue | None = None) -> FloatEpilogue:
    while path := next(filter(None, map(match.peek, _CLAMPS)), None):
        clamp = _as_clamp(match.flow, path[-1])
        if clamp is None or (epilogue and clamp.ignores_nan and not epilogue.ignores_nan):
            break
        match.take(path)
        if epilogue:
            low, high = (
                min(max(x, clamp.minimum), clamp.maximum) for x in (epilogue.minimum, epilogue.maximum)
            )
            clamp = FloatEpilogue(low, high, epilogue.ignores_nan)
        epilogue = clamp
    return epilogue or FloatEpilogue()


def _binary(match: Match) -> Node:
    operator, shape = match.operator, match.output.shape
    first, second = operator.inputs[:2]
    if (axes := binary_walk(shape, first.shape, second.shape)) is None:
        raise MismatchError
    epilogue = _take_clamps(match)
    return FloatBinary(first, second, match.output, epilogue, _OPERATIONS[operator.name], axes)


def _lone_clamp(match: Match) -> Node:
    """Adding minus zero changes no value."""
    if (own := _as_clamp(match.flow, match.operator)) is None:
        raise MismatchError
    source, epilogue = match.input, _take_clamps(match, own)
    zero = Tensor("zero", (), source.element, np.array(-0.0, source.element.dtype))
    return FloatBinary(source, zero, match.output, epilogue, "ADD", [(source.size, (1, 0))])


def _as_int8(flow: Dataflow, tensor: Tensor, rows: Array) -> tuple[Array, Array] | None:
    """If the weights were restored from int8, that and a scale for each of `rows`, one for each channel."""
    while (maker := flow.folded_from(tensor)) and maker.name not in ("MUL", "CAST"):
        tensor = maker.inputs[0]
    if maker is None or rows.dtype != np.float32:
        return None
    scales = flow.constant(maker.inputs[1]) if maker.name == "MUL" else np.ones(1, np.float32)
    if scales is None or scales.size not in (1, len(rows)):
        return None
    scales = np.broadcast_to(scales.ravel(), len(rows))
    with np.errstate(all="ignore"):
        steps = np.nan_to_num(np.rint(rows / scales[:, None])).clip(-128, 127).astype(np.int8)
    return (steps, scales) if np.array_equal(steps * scales[:, None], rows) else None


def _layer(match: Match, window: Window, rows: Array, bias: Array, is_depthwise: bool = False) -> Node:
    """`rows` has the weights of each output channel."""
    channels = len(rows)
    if not np.isfinite(rows).all():
        raise MismatchError("a weight is not finite")  # the kernels skip padding, and 0 times that is NaN
    bias = np.broadcast_to(bias.ravel(), channels).astype(np.float32)
    if not bias.any():
        bias = match.take_bias(channels, np.float32)
    epilogue = _take_clamps(match)
    rows, scales = _as_int8(match.flow, match.operator.inputs[1], rows) or (rows, None)
    kernel = window.rows.kernel, window.columns.kernel
    if is_depthwise:
        weights = rows.T.reshape(*kernel, channels, 1)
        return FloatDepthwise(match.input, match.output, window, weights, bias, epilogue, scales)
    weights = rows.reshape(channels, *kernel, window.channels)
    return FloatConvolution(match.input, match.output, window, weights, bias, epilogue, scales)


def _convolution(match: Match) -> Node:
    weights, bias = map(match.constant, match.operator.inputs[1:3])
    window = match.take_margins(window_of(match.operator, weights.shape[1:3]), 0)
    return _layer(match, window, weights.reshape(len(weights), -1), bias)


def _depthwise(match: Match) -> Node:
    """With one input channel it is an ordinary convolution."""
    weights, bias = map(match.constant, match.operator.inputs[1:3])
    channels, multiplier = weights.shape[2:]
    if channels > 1 and (channels < _QUAD or multiplier > 1):
        raise MismatchError("a float depthwise layer needs four channels, and a multiplier of 1")
    window = match.take_margins(window_of(match.operator, weights.shape[:2]), 0)
    return _layer(match, window, weights.reshape(window.taps, -1).T, bias, is_depthwise=channels > 1)


def _matmul(match: Match) -> Node:
    left, right = match.operator.inputs[:2]
    batch, rows, depth, columns = matmul_sizes(match.operator)
    if batch == 1 and (matrix := match.flow.constant(right)) is not None:
        return _layer(match, matrix_window(rows, depth), matrix[0].T, np.zeros(1))
    if columns < _QUAD:
        raise MismatchError("its result has fewer than four columns")
    epilogue = _take_clamps(match)
    return FloatMatmul(left, right, match.output, epilogue, batch, rows, depth, columns)


def _pooled(match: Match, window: Window) -> Node:
    name, epilogue = match.operator.name, _take_clamps(match)
    pool = FloatPool(match.input, match.output, window, "maximum", epilogue)
    if "MAX" not in name:
        return replace(pool, kind="sum" if name == "REDUCE_SUM" else "average")
    return replace(pool, kind="maximum of numbers") if ignores_nan(match.operator) else pool


def _pool(match: Match) -> Node:
    window = window_of(match.operator, match.operator.attrs["kernel"])
    return _pooled(match, match.take_margins(window, None, must_touch=True))


def _reduction(match: Match) -> Node:
    """The innermost axis is left to the operator's own kernel."""
    shape, axis = match.input.shape, match.operator.attrs["axis"]
    if prod(shape[axis + 1 :]) < _QUAD:
        raise MismatchError
    return _pooled(match, reduction_window(shape, axis))


_LAYERS: dict[str, Callable[[Match], Node]] = {
    "CONV2D": _convolution,
    "DEPTHWISE_CONV2D": _depthwise,
    "MATMUL": _matmul,
    "AVG_POOL2D": _pool,
    "MAX_POOL2D": _pool,
    "REDUCE_MAX": _reduction,
    "REDUCE_SUM": _reduction,
}
