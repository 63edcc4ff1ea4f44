"""Pools."""

from dataclasses import replace
from math import prod

import numpy as np

from tosa_deploy.importers.lowerings.arrays import indexing, pooling, reductions
from tosa_deploy.importers.lowerings.arrays.arithmetic import absolute, cast, power
from tosa_deploy.importers.lowerings.arrays.convolution import Window
from tosa_deploy.importers.lowerings.arrays.dtypes import INT32, INT64, Unsupported, checked_shape
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx import integer_forms, integer_layers
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.operators.indexing import take_along
from tosa_deploy.importers.onnx.operators.windows import auto_pad, declared_window, window_of
from tosa_deploy.importers.onnx.table import operator


def _windows(node: Node, x: Value) -> tuple[Window, Window]:
    """As declared, and with the padding that the windows reach."""
    extents = x.shape[2:]
    window = window_of(node, extents, node["kernel_shape"])
    if not node.get("ceil_mode") or auto_pad(node).startswith("SAME"):
        # ONNX Runtime divides towards zero, so a window that overhangs by less than a stride counts.
        axes = zip(extents, window.pads, window.spans, window.strides, strict=True)
        padded = [
            span if 0 < span - n - sum(pads) < stride else n + sum(pads) for n, pads, span, stride in axes
        ]
        return window, window.exact(extents, replace(window, pads=[(0, 0)] * len(extents)).counts(padded))
    counts = []
    for extent, (low, high), span, stride in zip(
        extents, window.pads, window.spans, window.strides, strict=True
    ):
        # No window may start in the padding at the end.
        counts.append(min(-((span - extent - low - high) // stride), (extent + low - 1) // stride) + 1)
    return window, window.exact(extents, checked_shape(counts))


@operator("MaxPool", integer=True)
def max_pool(node: Node, x: Value) -> list[Value]:
    window = _windows(node, x)[1]
    result = node.scales.moved(lambda x: pooling.max_pool(x, window), x)
    if not node.wants(1):
        return [result]
    positions = np.arange(x.size).reshape(x.shape)
    if node["storage_order"]:
        positions = positions.reshape(*x.shape[:2], *x.shape[:1:-1]).transpose(
            0, 1, *range(x.rank - 1, 1, -1)
        )
    places = pooling.patches(node.constant(positions), window, -1)
    values = pooling.patches(x, window, reductions.extreme(x, "MAX"))
    best = reductions.argmax((values >= result.unsqueeze(-1)) & (places >= 0), -1)
    return [result, cast(take_along(places, best, places.rank - 1).squeeze(-1), INT64)]


@operator("MaxUnpool", limits="A constant output shape; no index may come twice")
def max_unpool(node: Node, x: Value, indices: Value, shape: Value | None = None) -> Value:
    window = declared_window(node, node["kernel_shape"])
    axes = zip(x.shape[2:], window.strides, window.kernel, window.pads, strict=True)
    natural = (*x.shape[:2], *((n - 1) * stride + size - sum(pads) for n, stride, size, pads in axes))
    if shape and tuple(node.ints(shape)) != natural:
        raise Unsupported("ONNX and its runtime disagree on an output shape that the window does not give")
    table = indexing.scatter(
        x.full((prod(natural), 1)), cast(indices, INT32).reshape((-1,)), x.reshape((-1, 1))
    )
    return table.reshape(natural)


@operator("AveragePool", integer=True)
def average_pool(node: Node, x: Value) -> Value:
    declared, window = _windows(node, x)
    overhangs = any(reached[1] > given[1] for reached, given in zip(window.pads, declared.pads, strict=True))
    if overhangs and node.get("count_include_pad") and not node.get("ceil_mode"):
        raise Unsupported(
            "its window is larger than its padded input, where count_include_pad has no one meaning"
        )
    divisors = pooling.tap_counts(x.shape[2:], window, declared if node.get("count_include_pad") else None)
    return integer_layers.average_pool(
        node.scales, pooling.average_pool(x, window, divisors), x, window, divisors
    )


@operator("LpPool")
def lp_pool(node: Node, x: Value) -> Value:
    sums = pooling.sum_pool(power(absolute(x), x.constant(node["p"])), _windows(node, x)[1])
    return power(sums, x.constant(1 / node["p"]))


@operator("GlobalAveragePool", integer=True)
def global_average_pool(node: Node, x: Value) -> Value:
    axes = range(2, x.rank)
    return integer_forms.total(node.scales, reductions.mean(x, axes), x, axes, is_mean=True)


@operator("GlobalMaxPool", integer=True)
def global_max_pool(node: Node, x: Value) -> Value:
    def largest(x: Value) -> Value:
        if x.rank > 4 or x.dtype.itemsize > 2:
            return reductions.reduce("MAX", x, range(2, x.rank))
        ones = [1] * (x.rank - 2)  # NPUs have a pool, but may lack REDUCE_MAX
        return pooling.max_pool(x, Window(x.shape[2:], ones, ones, [(0, 0)] * len(ones)))

    return node.scales.moved(largest, x)


@operator("GlobalLpPool")
def global_lp_pool(node: Node, x: Value) -> Value:
    sums = reductions.reduce("SUM", power(absolute(x), x.constant(node["p"])), range(2, x.rank))
    return power(sums, x.constant(1 / node["p"]))
