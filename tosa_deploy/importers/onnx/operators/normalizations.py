"""Normalizations."""

import numpy as np

from tosa_deploy.importers.lowerings.arrays import moves
from tosa_deploy.importers.lowerings.arrays.arithmetic import absolute, cast, divide, power, sqrt, where
from tosa_deploy.importers.lowerings.arrays.convolution import Window
from tosa_deploy.importers.lowerings.arrays.dtypes import FLOAT, Unsupported
from tosa_deploy.importers.lowerings.arrays.normalizations import inverse_rms, per_channel, standardize
from tosa_deploy.importers.lowerings.arrays.pooling import sum_pool
from tosa_deploy.importers.lowerings.arrays.reductions import mean, reduce
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx import integer_layers
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.table import MICROSOFT, operator


@operator("BatchNormalization", integer=True, limits="Inference only")
def batch(node: Node, x: Value, scale: Value, bias: Value, centre: Value, variance: Value) -> Value:
    if node.get("training_mode"):
        raise Unsupported("it is in training mode; export the model after model.eval()")
    factor = cast(scale, x.dtype) * (cast(variance, FLOAT) + node["epsilon"]).apply("RSQRT")
    shift = cast(bias, x.dtype) - cast(centre, FLOAT) * factor
    if factor.rank == 1:
        factor, shift = per_channel(factor, x.rank), per_channel(shift, x.rank)
    return node.scales.folded(x, factor, shift) or integer_layers.affine(
        node.scales, x * factor + shift, x, factor, shift
    )


@operator("InstanceNormalization")
def instance(node: Node, x: Value, scale: Value, bias: Value) -> Value:
    standard = standardize(x, range(2, x.rank), node["epsilon"])[0]
    return standard * per_channel(scale, x.rank) + per_channel(bias, x.rank)


@operator("GroupNormalization")
def group(node: Node, x: Value, scale: Value, bias: Value) -> Value:
    """In opset 18 the scale and bias have a value for each group, and later one for each channel."""
    groups = x.reshape((x.shape[0], node["num_groups"], -1, *x.shape[2:]))
    shape = (node["num_groups"], -1, *[1] * (x.rank - 2))
    standard = standardize(groups, range(2, groups.rank), node["epsilon"])[0]
    return (standard * scale.reshape(shape) + bias.reshape(shape)).reshape(x.shape)


@operator("LayerNormalization")
def layer(node: Node, x: Value, scale: Value, bias: Value | None = None) -> list[Value]:
    axes = range(x.axis(node.get("axis", -1)), x.rank)
    standard, centre, factor = standardize(x, axes, node.get("epsilon", 1e-5))
    return [standard * scale + (bias or 0), cast(centre, FLOAT), cast(factor, FLOAT)]


@operator(MICROSOFT + "SkipLayerNormalization")
def skip_layer(
    node: Node, x: Value, skip: Value, scale: Value, shift: Value | None = None, bias: Value | None = None
) -> list[Value]:
    total = x + skip + (bias or 0)
    standard, centre, factor = standardize(total, [-1], node.get("epsilon", 1e-12))
    return [standard * scale + (shift or 0), centre, factor, total]


@operator("RMSNormalization", "SimplifiedLayerNormalization")
def root_mean_square(node: Node, x: Value, scale: Value) -> Value:
    return x * inverse_rms(x, range(x.axis(node.get("axis", -1)), x.rank), node.get("epsilon", 1e-5)) * scale


@operator("MeanVarianceNormalization")
def mean_variance(node: Node, x: Value) -> Value:
    deviations = x - mean(x, node["axes"])
    return divide(deviations, sqrt(mean(deviations * deviations, node["axes"])) + 1e-9)


@operator("LpNormalization")
def unit_norm(node: Node, x: Value) -> Value:
    norm = (
        reduce("SUM", absolute(x), [node["axis"]])
        if node["p"] == 1
        else sqrt(reduce("SUM", x * x, [node["axis"]]))
    )
    return where(norm > 0, divide(x, norm), 0)


@operator("LRN")
def local_response(node: Node, x: Value) -> Value:
    size, squares = node["size"], (x * x).move_axis(1, -1)
    rows = moves.pad_axis(squares.reshape((1, 1, -1, x.shape[1])), 3, (size - 1) // 2, size // 2)
    sums = (
        sum_pool(rows, Window((1, size), (1, 1), (1, 1), ((0, 0), (0, 0))))
        .reshape(squares.shape)
        .move_axis(-1, 1)
    )
    return x * power(sums * (node["alpha"] / size) + node["bias"], x.constant(np.negative(node["beta"])))
