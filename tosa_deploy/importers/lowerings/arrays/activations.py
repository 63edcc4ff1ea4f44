"""Float activations and softmax."""

from math import pi, sqrt

from tosa_deploy.importers.lowerings.arrays.arithmetic import (
    absolute,
    clamp,
    divide,
    expm1,
    log1p,
    maximum,
    where,
)
from tosa_deploy.importers.lowerings.arrays.reductions import reduce
from tosa_deploy.importers.lowerings.arrays.value import Operand, Value


def relu(x: Value) -> Value:
    return clamp(x, 0)


def sigmoid(x: Value) -> Value:
    return x.apply("SIGMOID")


def tanh(x: Value) -> Value:
    return x.apply("TANH")


def leaky_relu(x: Value, slope: Operand) -> Value:
    slope = x.constant(slope)
    if slope.data is not None and x.is_float and ((slope.data > 0) & (slope.data <= 1)).all():
        return maximum(x, x * slope)
    return where(x < 0, x * slope, x)


def elu(x: Value, alpha: float) -> Value:
    return where(x < 0, expm1(x) * alpha, x)


def hard_sigmoid(x: Value, alpha: float, beta: float) -> Value:
    return clamp(x * alpha + beta, 0, 1)


def softplus(x: Value) -> Value:
    return relu(x) + log1p((-absolute(x)).apply("EXP"))


def softsign(x: Value) -> Value:
    return divide(x, absolute(x) + 1)


def gelu(x: Value, approximate: bool = False) -> Value:
    if approximate:
        return x * sigmoid(x * (x * x * (0.044715 * sqrt(8 / pi)) + sqrt(8 / pi)))
    return x * ((x * sqrt(0.5)).apply("ERF") * 0.5 + 0.5)


def softmax(x: Value, axis: int) -> Value:
    powers = (x - reduce("MAX", x, [axis])).apply("EXP")
    return divide(powers, reduce("SUM", powers, [axis]))


def log_softmax(x: Value, axis: int) -> Value:
    distances = x - reduce("MAX", x, [axis])
    return distances - reduce("SUM", distances.apply("EXP"), [axis]).apply("LOG")
