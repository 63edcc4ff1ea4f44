"""Functions of one value. In int8, each is a table that TFLite's own arithmetic fills."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.importers.lowerings import fixed_point, tables
from tosa_deploy.importers.lowerings.arrays import activations, arithmetic
from tosa_deploy.importers.lowerings.arrays.dtypes import Unsupported
from tosa_deploy.importers.lowerings.arrays.value import Value, aligned
from tosa_deploy.importers.lowerings.scaling import ONE, Scale, narrow, rescale, widen
from tosa_deploy.importers.lowerings.sigmoids import Sigmoid
from tosa_deploy.importers.lowerings.words import Words
from tosa_deploy.importers.tflite.operators.fused import activated, clamped
from tosa_deploy.importers.tflite.operators.table import BOOL, BYTES, FLOAT, QUANTIZED, WHOLE, lowers
from tosa_deploy.importers.tflite.site import LITERT, Site
from tosa_deploy.spec.elements import Array, Element

_FLOAT_FUNCTIONS: dict[str, Callable[[Value], Value]] = {
    **{name: partial(Value.apply, name=name) for name in ("CEIL", "COS", "EXP", "FLOOR", "LOG", "SIN")},
    "ROUND": arithmetic.round_to_even,
    "SQRT": arithmetic.sqrt,
    "SQUARE": lambda x: x * x,
}
_INPUT_BITS = 4
"""The integer bits of an int8 logistic's or tanh's argument."""
_ROOT_BITS = 20


def _is_float(site: Site) -> bool:
    site.require_result_like()
    return site.source().type == "float32"


def _tabulated(site: Site, function: Callable[[Array], Array]) -> Value:
    """`function` takes each int8 value's distance from the zero point."""
    values = function(tables.EVERY_INT8 - site.quantization().zero_point)
    return site.mapped(lambda x: tables.look_up(site.builder, x, values))


def _from_floats(site: Site, function: Callable[[Array], Array]) -> Value:
    return site.mapped(lambda x: tables.tabulate(site.builder, x, function, site.quantization(), site.to))


def _ratio(site: Site, factor: float = 1) -> Scale:
    return Scale.of(site.quantization().scale * factor / site.to.scale)


@lowers(" ".join(_FLOAT_FUNCTIONS), FLOAT)
def _float_function(site: Site) -> Value:
    return _FLOAT_FUNCTIONS[site.operator.name](site.input())


@lowers("NEG", (*FLOAT, *WHOLE))
def _negate(site: Site) -> Value:
    return -site.input()


@lowers("LOGICAL_NOT", BOOL)
def _invert(site: Site) -> Value:
    return ~site.input()


@lowers("GELU", FLOAT)
def _gelu(site: Site) -> Value:
    return activations.gelu(site.input(), site.options["approximate"])


@lowers(
    "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1", (*FLOAT, *QUANTIZED), "Like TFLite Micro, RELU6 does not rescale."
)
def _relu(site: Site) -> Value:
    name = site.operator.name
    if _is_float(site):
        # Unlike a fused one, this RELU passes infinity on.
        return arithmetic.clamp(site.input(), 0) if name == "RELU" else activated(site, site.input(), name)
    source, to, scale = site.quantization(), site.to, _ratio(site)
    if (scale, source.zero_point) == (ONE, to.zero_point):
        return clamped(site.input(), name, to)
    if name == "RELU6" and site.result.type != "uint8":
        site.note("a RELU6 keeps its input's scale, as in TFLite Micro but not in LiteRT")
        site.misread_by(LITERT, "a RELU6 that changes the scale")
        return clamped(site.input(), name, source)
    scaled = site.mapped(
        lambda x: rescale(site.builder, x, scale, site.element, source.zero_point, to.zero_point)
    )
    return clamped(scaled, name, to)


@lowers("ABS", (*FLOAT, "int8", "int16", "int32"))
def _absolute(site: Site) -> Value:
    if _is_float(site) or site.result.type == "int32" or not site.source().scales:
        return arithmetic.absolute(site.input())

    def integers(x: Tensor) -> Tensor:
        size = abs(widen(site.builder, x, site.quantization().zero_point))
        return rescale(site.builder, size.tensor, _ratio(site), site.element, 0, site.to.zero_point)

    return site.mapped(integers)


@lowers("LEAKY_RELU", (*FLOAT, *QUANTIZED))
def _leaky_relu(site: Site) -> Value:
    alpha = site.options["alpha"]
    if _is_float(site):
        return activations.leaky_relu(site.input(), alpha)
    scales, sign = (_ratio(site), _ratio(site, abs(alpha))), -1 if alpha < 0 else 1
    every = tables.EVERY_INT8 if site.element is Element.INT8 else tables.EVERY_INT16
    steps = every - site.quantization().zero_point
    upper, lower = (scale.apply(Words(steps)).array for scale in scales)
    wanted = np.where(steps >= 0, upper, sign * lower)
    if site.element is Element.INT8:
        return _tabulated(site, lambda _: wanted + site.to.zero_point)

    def integers(x: Tensor) -> Tensor:
        builder, zero = site.builder, site.quantization().zero_point
        first, second = (Words(rescale(builder, x, scale, Element.INT32, zero), builder) for scale in scales)
        # The first two reach a fused kernel. Rounding can upset the lines' order, so every value is tried.
        if np.array_equal(wanted, np.maximum(upper, lower)):
            chosen = first.at_least(second)
        elif np.array_equal(wanted, np.minimum(upper, lower)):
            chosen = first.at_most(second)
        else:
            chosen = (widen(builder, x, zero) >= 0).choose(first, second * sign)
        return narrow(chosen, site.element, site.to.zero_point)

    return site.mapped(integers)


@lowers("PRELU", (*FLOAT, *QUANTIZED))
def _prelu(site: Site) -> Value:
    if _is_float(site):
        return activations.leaky_relu(*site.alike(0, 1))
    builder, source, slope, to = site.builder, site.quantization(0), site.quantization(1), site.to
    (x, alpha), order = aligned(site.input(0), site.input(1))
    steps = widen(builder, x, source.zero_point)
    upper, lower = (
        Words(
            rescale(builder, part.tensor, Scale.of(source.scale * factor / to.scale), Element.INT32), builder
        )
        for part, factor in ((steps, 1), (steps * widen(builder, alpha, slope.zero_point), slope.scale))
    )
    return site.produced(narrow((steps >= 0).choose(upper, lower), site.element, to.zero_point), order)


@lowers("ELU", (*FLOAT, "int8"))
def _elu(site: Site) -> Value:
    if _is_float(site):
        return activations.elu(site.input(), 1)
    return _from_floats(
        site, lambda x: np.where(x < 0, np.exp(x, dtype=np.float64).astype(np.float32) - 1, x)
    )


@lowers("RSQRT", (*FLOAT, "int8", "int16"), "A negative integer, which stops TFLite Micro, counts as 0.")
def _inverse_root(site: Site) -> Value:
    if _is_float(site):
        return site.input().apply("RSQRT")
    source, most = site.quantization(), site.element.limits()[1]
    multiplier, exponent = Scale.of(1 / (math.sqrt(source.scale) * site.to.scale))
    scale = Scale(multiplier, exponent - _ROOT_BITS)

    def results(steps: Words) -> Words:
        multipliers, shifts = fixed_point.inverse_root(steps)
        roots = (((shifts & 0) + 1) << _ROOT_BITS - shifts).times(multipliers)
        return (steps > 0).choose(scale.apply(roots).at_most(2 * most + 1) + site.to.zero_point, most)

    if site.element is Element.INT8:
        return _tabulated(site, lambda steps: results(Words(steps)).array)
    site.misread_by(LITERT, "an RSQRT of int16")
    return site.mapped(lambda x: narrow(results(widen(site.builder, x, source.zero_point)), site.element))


@lowers("HARD_SWISH", (*FLOAT, *BYTES))
def _hard_swish(site: Site) -> Value:
    x = site.input()
    if _is_float(site):
        return x * arithmetic.clamp(x + 3, 0, 6) * (1 / 6)
    fine = site.quantization().scale / 128
    outer, inner = Scale.of(fine / site.to.scale), Scale.of(fine / (3 / 32768))
    if outer.exponent > 0:
        raise Unsupported("its input's scale is 128 or more times its result's")

    def integers(steps: Array) -> Array:
        """In 16-bit fixed point."""
        wide, bounds = Words(steps << 7), Element.INT16.limits()
        gate = Words((wide.array << min(max(inner.exponent - 1, 0), 16)).clip(*bounds))
        gate = gate.times(inner.short_multiplier, 15)
        gate = gate * 2 if inner.exponent > 0 else fixed_point.divide_by_power(gate, -inner.exponent)
        product = (gate.array.clip(*bounds) + 32768 >> 1) * wide.times(outer.short_multiplier, 15).array
        truncated = Words(np.sign(product) * (np.abs(product) >> 15))
        return fixed_point.divide_by_power(truncated, -outer.exponent).array + site.to.zero_point

    return _tabulated(site, integers)


@lowers("LOGISTIC TANH", (*FLOAT, *QUANTIZED))
def _sigmoid(site: Site) -> Value:
    is_tanh = site.operator.name == "TANH"
    if _is_float(site):
        return site.input().apply("TANH" if is_tanh else "SIGMOID")
    step = site.quantization().scale
    if site.result.type == "uint8":
        return _from_floats(site, np.tanh if is_tanh else lambda x: 1 / (1 + np.exp(-x)))
    if site.element is Element.INT16:
        return site.mapped(lambda x: apply_sigmoid(site, x, _int16_sigmoid(is_tanh, step)))
    scale = Scale.of(step * 2 ** (31 - _INPUT_BITS))
    radius = math.floor(math.ldexp(2**_INPUT_BITS - 1, 31 - _INPUT_BITS - scale.exponent))
    if radius < 2:  # TFLite Micro then saturates values that are far from the curve's ends
        site.misread_by(LITERT, f"a {site.operator.name} of int8 whose input's scale is 4 or more")

    def integers(steps: Array) -> Array:
        curve = (fixed_point.tanh if is_tanh else fixed_point.logistic)(
            scale.apply(Words(steps)), _INPUT_BITS
        )
        values = fixed_point.divide_by_power(curve, 24 if is_tanh else 23).array - (0 if is_tanh else 128)
        return np.select([steps <= -radius, steps >= radius], [-128, 127], values)

    return _tabulated(site, integers)


def _int16_sigmoid(is_tanh: bool, step: float) -> Sigmoid:
    power = math.log2(step) + 12
    if abs(power - round(power)) < 1e-3 and round(power) in (0, is_tanh):
        return Sigmoid(is_tanh, 3 << round(power), 0)
    multiplier, shift = step * 4096 * 3, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    return Sigmoid(is_tanh, int(multiplier), shift)


def apply_sigmoid(site: Site, x: Tensor, sigmoid: Sigmoid) -> Tensor:
    if sigmoid.multiplier >= 1 << 16:
        raise Unsupported("its input's scale is so large that TFLite's arithmetic overflows")
    if not site.approximates("activations"):
        return sigmoid.exact(site.builder, x)
    result, bound = sigmoid.rough(site.builder, x)
    name = "tanh" if sigmoid.is_tanh else "logistic"
    site.note_inexact(f"approximate activations: the int16 {name} of {site.operator} can be off by {bound}")
    return result
