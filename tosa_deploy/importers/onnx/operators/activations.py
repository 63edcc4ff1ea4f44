"""Activations."""

from math import inf, isfinite, prod

import numpy as np

from tosa_deploy.importers.lowerings.arrays import activations, arithmetic
from tosa_deploy.importers.lowerings.arrays.arithmetic import cast, equal, where
from tosa_deploy.importers.lowerings.arrays.reductions import argmax
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx import integer_forms, integer_layers
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.table import MICROSOFT, operator


def _clamp(node: Node, x: Value, low: float, high: float) -> Value:
    bounds = {
        name: x.constant(one) for name, one in (("low", low), ("high", high)) if x.is_float and isfinite(one)
    }

    def between(x: Value, *limits: Value) -> Value:
        return arithmetic.clamp(
            x, **{name: one.array.item() for name, one in zip(bounds, limits, strict=True)}
        )

    return node.scales.moved(between, x, *bounds.values()) if bounds else arithmetic.clamp(x, low, high)


@operator("Relu", pointwise=True, integer=True)
def relu(node: Node, x: Value) -> Value:
    return _clamp(node, x, 0, inf)


@operator("Clip", pointwise=True, integer=True)
def clip(node: Node, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    if any(bound is not None and bound.data is None for bound in (low, high)):
        x = arithmetic.maximum(x, low.reshape(())) if low else x
        return arithmetic.minimum(x, high.reshape(())) if high else x
    least = node.number(low) if low else node.get("min", -inf)
    return _clamp(node, x, least, node.number(high) if high else node.get("max", inf))


@operator("LeakyRelu", pointwise=True, integer=True)
def leaky_relu(node: Node, x: Value) -> Value:
    result = activations.leaky_relu(x, alpha := node.get("alpha", 0.01))
    return integer_layers.leaky_relu(node.scales, result, x, x.constant(alpha))


@operator("PRelu", pointwise=True, integer=True)
def prelu(node: Node, x: Value, slope: Value) -> Value:
    return integer_layers.leaky_relu(node.scales, activations.leaky_relu(x, slope), x, slope)


@operator("ThresholdedRelu", pointwise=True)
def thresholded_relu(node: Node, x: Value) -> Value:
    return where(x > node.get("alpha", 1.0), x, 0)


@operator("Elu", pointwise=True)
def elu(node: Node, x: Value) -> Value:
    return activations.elu(x, node["alpha"])


@operator("Selu", pointwise=True)
def selu(node: Node, x: Value) -> Value:
    return activations.elu(x, node["alpha"]) * float(node["gamma"])


@operator("Celu", pointwise=True)
def celu(node: Node, x: Value) -> Value:
    return where(x < 0, arithmetic.expm1(x * (1 / node["alpha"])) * node["alpha"], x)


@operator("HardSigmoid", pointwise=True)
def hard_sigmoid(node: Node, x: Value) -> Value:
    return activations.hard_sigmoid(x, node["alpha"], node["beta"])


@operator("HardSwish", pointwise=True)
def hard_swish(node: Node, x: Value) -> Value:
    return x * activations.hard_sigmoid(x, 1 / 6, 0.5)


@operator("Swish", pointwise=True)
def swish(node: Node, x: Value) -> Value:
    return x * activations.sigmoid(x * node["alpha"])


@operator(MICROSOFT + "QuickGelu", pointwise=True)
def quick_gelu(node: Node, x: Value) -> Value:
    return x * activations.sigmoid(x * node.get("alpha", 1.702))


@operator("Gelu", MICROSOFT + "Gelu", pointwise=True)
def gelu(node: Node, x: Value) -> Value:
    return activations.gelu(x, node.choice("approximate", "none", "tanh") == "tanh")


@operator(MICROSOFT + "BiasGelu", MICROSOFT + "FastGelu")
def biased_gelu(node: Node, x: Value, bias: Value | None = None) -> Value:
    return activations.gelu(x + bias if bias else x, "Fast" in node.name)


@operator("Mish", pointwise=True)
def mish(node: Node, x: Value) -> Value:
    return x * activations.tanh(activations.softplus(x))


@operator("Softplus", pointwise=True)
def softplus(node: Node, x: Value) -> Value:
    return activations.softplus(x)


@operator("Softsign", pointwise=True)
def softsign(node: Node, x: Value) -> Value:
    return activations.softsign(x)


@operator("Shrink", pointwise=True)
def shrink(node: Node, x: Value) -> Value:
    real, bias, limit = cast(x, np.dtype(np.float32)), node["bias"], node["lambd"]
    return cast(where(real < -limit, real + bias, where(real > limit, real - bias, 0)), x.dtype)


def _rows(node: Node, x: Value) -> tuple[Value, int]:
    """Before opset 13, all the axes from `axis` on count as one."""
    opset = node.get("opset", node.opset)
    axis = x.axis(node.get("axis", -1))
    if opset >= 13 or prod(x.shape[axis + 1 :]) == 1:
        return x, axis
    return node.scales.moved(lambda x: x.reshape((*x.shape[:axis], -1)), x), axis


@operator("Softmax", integer=True)
def softmax(node: Node, x: Value) -> Value:
    rows, axis = _rows(node, x)
    result = integer_forms.softmax(node.scales, activations.softmax(rows, axis), rows, axis)
    return node.scales.moved(lambda result: result.reshape(x.shape), result)


@operator("LogSoftmax")
def log_softmax(node: Node, x: Value) -> Value:
    return activations.log_softmax(*_rows(node, x)).reshape(x.shape)


@operator("Hardmax")
def hardmax(node: Node, x: Value) -> Value:
    rows, axis = _rows(node, x)
    positions = np.arange(rows.shape[axis]).reshape(-1, *[1] * (rows.rank - axis - 1))
    return cast(equal(argmax(rows, axis), positions), x.dtype).reshape(x.shape)
