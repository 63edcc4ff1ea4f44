"""Convolutions with their padding and bias inside them, and sums as convolutions."""

from dataclasses import replace
from math import prod

import numpy as np

from tosa_deploy.compiler.ir import Axis, Crop, Depthwise, Group, Sum, Transpose, Weighted
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.importers.lowerings.scaling import clamp
from tosa_deploy.npu.spelling.context import LARGEST_KERNEL, TALLEST_KERNEL, Context, Fill, narrowed, reshaped
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.npus import Npu

_FEW_CHANNELS, _FEW_VALUES = 8, 16
"""Vela reshapes an element-wise operation that has fewer channels and more values than these."""


def weighted(node: Weighted, context: Context) -> Fill:
    """Vela folds a PAD only if it pads with 0, and takes a product with a constant for a slow MATMUL."""
    layer = _widened(node) if context.style.widens_kernels else node

    def fill(builder: Builder) -> Tensor:
        result = _layer(builder, layer, node.input)
        if context.style.spells_relus and hides_relu(node):
            return builder.op("CLAMP", result, min_val=-128, max_val=127)
        return result

    return fill


def hides_relu(node: Weighted) -> bool:
    """Whether the layer has few channels, and a ReLU that int8's own limits make needless.

    Vela pads a layer's result to 16 channels. But it runs a CLAMP of so few as an operation of its own, in
    another shape, and then does not pad them.
    """
    epilogue = node.epilogue
    is_hidden = (epilogue.zero_point, epilogue.minimum, epilogue.maximum) == (-128, -128, 127)
    return is_hidden and node.out_channels < _FEW_CHANNELS and node.output.size > _FEW_VALUES


def unread_columns(node: Weighted) -> int:
    return max(-_overhang(node.window.columns), 0)


def _widened(node: Weighted) -> Weighted:
    """With taps of zero over the columns that a stride leaves unread.

    TOSA would have them sliced off, and Vela then keeps the input out of its faster layout.
    """
    columns = node.window.columns.plain
    taps = -(-unread_columns(node) // columns.dilation)
    margins = [(0, 0)] * 4
    margins[1 if isinstance(node, Depthwise) else 2] = (0, taps)
    window = replace(node.window, columns=replace(columns, kernel=columns.kernel + taps))
    return replace(node, window=window, weights=np.pad(node.weights, margins))


def transposed(node: Group, context: Context) -> Fill | None:
    """For the U55 and U65, Vela fuses no RESCALE into a transposed convolution, and takes few strides."""
    layer, *moves = node.nodes
    if context.is_u85 or not isinstance(layer, Weighted):
        return None

    def fill(builder: Builder) -> Tensor:
        is_joined = context.style.joins_rows and interleaves_rows(node)
        x = _side_by_side(builder, layer) if is_joined else _layer(builder, layer, node.input)
        for move in moves:
            if isinstance(move, Transpose) and interleaves_rows(node) and not is_joined:
                batch, rows, *rest = move.shape
                x = builder.op("TRANSPOSE", reshaped(builder, x, (batch * rows, *rest)), perms=(0, 2, 1, 3))
            elif isinstance(move, Crop):
                x = builder.op("SLICE", reshaped(builder, x, move.shape), move.start, move.size)
        return x

    return fill


def interleaves_rows(node: Group) -> bool:
    """Whether each pixel of a transposed layer's plain convolution holds parts of several rows."""
    return any(isinstance(move, Transpose) and 1 not in move.shape[2:4] for move in node.nodes[1:])


def _side_by_side(builder: Builder, layer: Weighted) -> Tensor:
    """One convolution for each of those rows. Joined in width, their results are already in order."""
    rows = [
        replace(
            layer, weights=layer.weights[some], bias=layer.bias[some], epilogue=layer.epilogue.select(some)
        )
        for some in np.arange(layer.out_channels).reshape(layer.output.shape[3], -1)
    ]
    return builder.op("CONCAT", *(_layer(builder, row, layer.input) for row in rows), axis=2)


def least_cycles_with_zeros(graph: Graph, npu: Npu) -> int:
    """A bound for Vela's own form of the transposed layers, which puts zeros between the input's pixels."""
    layers = [one for one in graph.main.operators if one.name == "TRANSPOSE_CONV2D"]
    macs = sum(one.outputs[0].size * prod(one.inputs[1].shape[1:]) for one in layers)
    return 0 if npu.family == "ethos-u85" else macs // npu.macs


def total(node: Sum, context: Context) -> Fill | None:
    """A kernel of ones sums the narrow tensor where it lies. REDUCE_SUM would widen and transpose it."""
    source, zero_point = node.input.source, -node.input.offset
    is_int8 = source.element is Element.INT8
    if (
        node.input.factor != 1
        or node.input.scale
        or zero_point not in (range(-128, 128) if is_int8 else (0,))
    ):
        return None
    if node.count > LARGEST_KERNEL and node.inner > 1:
        return None

    def fill(builder: Builder) -> Tensor:
        shape, kernel = (1, node.outer, node.count, node.inner), (1, node.count)
        is_image = len(source.shape) == 4 and source.shape[::3] == (1, node.inner)
        if is_image and node.outer == 1 and source.shape[1] <= TALLEST_KERNEL:
            shape, kernel = (
                (1, source.shape[1], source.shape[2], node.inner),
                (source.shape[1], source.shape[2]),
            )
        name, ones = "DEPTHWISE_CONV2D", np.ones((*kernel, node.inner, 1), np.int8)
        if node.inner == 1:
            name, shape, ones = (
                "CONV2D",
                (1, 1, node.outer, node.count),
                np.ones((1, 1, 1, node.count), np.int8),
            )
        sums = builder.op(name, reshaped(builder, source, shape), ones, input_zp=zero_point)
        if not is_int8:
            sums = builder.op("RESCALE", sums, [1 << 14], [14], result=Element.INT32, scale32=False)
        return narrowed(builder, sums, node.epilogue, source.element)

    return fill


def _weight_zero_point(node: Weighted) -> int:
    """The one nearest to 0 with which the weights are int8."""
    return max(-128 - int(node.weights.min()), 0) + min(127 - int(node.weights.max()), 0)


def _overhang(axis: Axis) -> int:
    """How far the last window reaches past the input. It is negative if the input's end goes unread."""
    return (axis.out - 1) * axis.stride + axis.span - axis.pad - axis.size


def _reads_only_padding(axis: Axis) -> bool:
    """Whether a window may, or a piece that Vela splits it into. The NPU would be given an empty input."""
    is_split = axis.dilation > 2 or axis.stride > 3
    return max(axis.pad, _overhang(axis)) >= (1 if is_split else axis.span)


def _layer(builder: Builder, node: Weighted, x: Tensor) -> Tensor:
    window, epilogue = node.window, node.epilogue
    axes = [axis.plain for axis in (window.rows, window.columns)]
    x = reshaped(builder, x, (window.batch, axes[0].size, axes[1].size, window.channels))
    margins = [(axis.pad, _overhang(axis)) for axis in axes]
    if any(_reads_only_padding(axis) for axis in axes):
        amounts = [0, 0, *(max(one, 0) for pair in margins for one in pair), 0, 0]
        x = builder.op("PAD", x, amounts, [node.input_zero_point])
        margins = [(min(before, 0), min(after, 0)) for before, after in margins]
    (top, bottom), (left, right) = ((max(-before, 0), max(-after, 0)) for before, after in margins)
    if top or bottom or left or right:
        size = (window.batch, x.shape[1] - top - bottom, x.shape[2] - left - right, window.channels)
        x = builder.op("SLICE", x, (0, top, left, 0), size)
    is_int8, weight_zero_point = x.element is Element.INT8, _weight_zero_point(node)
    sums = builder.op(
        "DEPTHWISE_CONV2D" if isinstance(node, Depthwise) else "CONV2D",
        x,
        (node.weights.astype(np.int16) + weight_zero_point).astype(np.int8),
        builder.constant(
            node.bias.astype(np.int32) if is_int8 else node.bias, "int32" if is_int8 else "int48"
        ),
        input_zp=node.input_zero_point,
        weight_zp=weight_zero_point,
        pad=[max(amount, 0) for pair in margins for amount in pair],
        stride=[axis.stride for axis in axes],
        dilation=[axis.dilation for axis in axes],
    )
    count = 1 if epilogue.is_uniform else None
    scaled = builder.op(
        "RESCALE",
        sums,
        epilogue.multipliers[:count].tolist(),
        epilogue.shifts[:count].tolist(),
        0,
        epilogue.zero_point,
        result=x.element,
        scale32=is_int8,
        rounding_mode="DOUBLE_ROUND" if epilogue.double_round else "SINGLE_ROUND",
    )
    return clamp(builder, scaled, epilogue.minimum, epilogue.maximum)
