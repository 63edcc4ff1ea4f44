"""Convolutions."""

from collections.abc import Callable
from dataclasses import replace

from tosa_deploy.importers.lowerings.arrays.convolution import Bias, convolve, convolve_transposed
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx.integer_layers import layer
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.operators.windows import auto_pad, declared_window, halves, window_of
from tosa_deploy.importers.onnx.table import operator


def convolver(node: Node, x: Value, weights: Value) -> Callable[[Value, Value, Bias], Value]:
    window = window_of(node, x.shape[2:], weights.shape[2:])
    return lambda x, weights, bias: convolve(x, weights, bias, window, node.get("group", 1))


@operator("Conv", integer=True, limits="One to three spatial dimensions")
def convolution(node: Node, x: Value, weights: Value, bias: Value | None = None) -> Value:
    return layer(node.scales, convolver(node, x, weights), x, weights, bias, axis=1)


@operator("ConvTranspose", integer=True, limits="One to three spatial dimensions")
def transposed_convolution(node: Node, x: Value, weights: Value, bias: Value | None = None) -> Value:
    window, mode, groups = declared_window(node, weights.shape[2:]), auto_pad(node), node["group"]
    extras = node.get("output_padding") or [0] * (x.rank - 2)
    wanted, pads = node.get("output_shape"), []
    for axis, (extent, stride) in enumerate(zip(x.shape[2:], window.strides, strict=True)):
        whole = (extent - 1) * stride + window.spans[axis] + extras[axis]
        low, high = (0, 0) if mode == "VALID" else window.pads[axis]
        if wanted or mode.startswith("SAME"):
            total = whole - (wanted[axis - x.rank + 2] if wanted else extent * stride)
            low, high = halves(total, mode == "SAME_UPPER") if total > 0 else (0, total if wanted else 0)
        pads.append((low, high - extras[axis]))

    def outputs_first(weights: Value) -> Value:
        grouped = weights.reshape((groups, -1, *weights.shape[1:])).move_axis(2, 1)
        return grouped.reshape((-1, *grouped.shape[2:]))

    def apply(x: Value, weights: Value, bias: Bias) -> Value:
        return convolve_transposed(x, weights, bias, replace(window, pads=pads), groups)

    return layer(node.scales, apply, x, node.scales.moved(outputs_first, weights), bias, axis=1)
