"""Element-wise operators with two or more operands."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from tosa_deploy.graph import Quantization, Tensor
from tosa_deploy.importers.lowerings import fixed_point, quantized_arithmetic
from tosa_deploy.importers.lowerings.arrays import arithmetic
from tosa_deploy.importers.lowerings.arrays.dtypes import BOOL as BOOLEAN
from tosa_deploy.importers.lowerings.arrays.dtypes import INT8, INT32, Unsupported
from tosa_deploy.importers.lowerings.arrays.value import Value, aligned
from tosa_deploy.importers.lowerings.scaling import Scale, narrow, rescale, widen
from tosa_deploy.importers.lowerings.words import Words
from tosa_deploy.importers.tflite.operators.fused import activated
from tosa_deploy.importers.tflite.operators.table import (
    ANY,
    BOOL,
    BYTES,
    FLOAT,
    NUMBERS,
    QUANTIZED,
    WHOLE,
    lowers,
)
from tosa_deploy.importers.tflite.site import LITERT, Site
from tosa_deploy.spec.elements import Element

_Integers = Callable[[Sequence[Tensor], Sequence[Quantization], Quantization], Tensor]

_COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "EQUAL": arithmetic.equal,
    "NOT_EQUAL": lambda a, b: ~arithmetic.equal(a, b),
    "GREATER": Value.__gt__,
    "GREATER_EQUAL": Value.__ge__,
    "LESS": Value.__lt__,
    "LESS_EQUAL": Value.__le__,
}
_COMPARISON_HEADROOM = 8
_SPLITTER = 2**12 + 1
"""Multiplying by this splits a float32 into two halves whose products are exact."""


def _plain_or_quantized(site: Site, plain: Callable[[Value, Value], Value], quantized: _Integers) -> Value:
    operands = site.alike(0, 1)
    if site.source().type not in QUANTIZED:
        return plain(*operands)
    site.require_result_like()
    tensors, order = aligned(*operands)
    return site.produced(quantized(tensors, [site.quantization(0), site.quantization(1)], site.to), order)


@lowers("ADD", NUMBERS, "Like TFLite Micro, it ignores an activation on int32.")
def _add(site: Site) -> Value:
    total = _plain_or_quantized(site, Value.__add__, partial(quantized_arithmetic.add, site.builder))
    if site.result.type == "int32" and site.options["activation"] != "NONE":
        site.note("an ADD of int32 ignores its fused activation, as in TFLite Micro but not in LiteRT")
        site.misread_by(LITERT, "an ADD of int32 with an activation")
        return total
    return activated(site, total)


@lowers("SUB", NUMBERS)
def _subtract(site: Site) -> Value:
    return activated(
        site, _plain_or_quantized(site, Value.__sub__, partial(quantized_arithmetic.subtract, site.builder))
    )


@lowers("MUL", NUMBERS)
def _multiply(site: Site) -> Value:
    return activated(
        site, _plain_or_quantized(site, Value.__mul__, partial(quantized_arithmetic.multiply, site.builder))
    )


@lowers("DIV", (*FLOAT, *BYTES, *WHOLE), "A quantized quotient near 0 is 0, where TFLite shifts too far.")
def _divide(site: Site) -> Value:
    def integers(tensors: Sequence[Tensor], sources: Sequence[Quantization], to: Quantization) -> Tensor:
        site.note_inexact("a quantized DIV gives 0 for a quotient near 0, where TFLite's shift is undefined")
        x, y = (widen(site.builder, one, own.zero_point) for one, own in zip(tensors, sources, strict=True))
        x, y = (y < 0).choose(-x, x), abs(y).at_least(1)  # TFLite aborts on a divisor of 0
        zeros, room = y.leading_zeros(), x.at_least(-1 - x).leading_zeros() - 1
        inverse = fixed_point.multiply_by_power(fixed_point.reciprocal(y << zeros - 1), 1)
        real = np.float32 if site.result.type == "uint8" else float  # LiteRT divides the scales in float32
        scale = Scale.of(real(sources[0].scale) / (real(sources[1].scale) * real(to.scale)))
        product, bits = (
            (x << room).times(inverse).times(scale.multiplier),
            room - zeros + (31 - scale.exponent),
        )
        quotient = (bits > 31).choose(0, fixed_point.divide_by_power(product, bits.at_least(0).at_most(31)))
        return narrow(quotient.at_least(-256).at_most(256), site.element, to.zero_point)

    return activated(site, _plain_or_quantized(site, arithmetic.divide, integers))


@lowers("SQUARED_DIFFERENCE", NUMBERS)
def _squared_difference(site: Site) -> Value:
    def integers(tensors: Sequence[Tensor], sources: Sequence[Quantization], to: Quantization) -> Tensor:
        left, common = 7 if site.element is Element.INT8 else 0, 2 * max(one.scale for one in sources)
        x, y = (
            quantized_arithmetic.scaled_term(
                site.builder, one, own.zero_point, left, Scale.of(own.scale / common)
            )
            for one, own in zip(tensors, sources, strict=True)
        )
        difference, scale = x - y, Scale.of(common * common / (4**left * to.scale))
        return rescale(site.builder, (difference * difference).tensor, scale, site.element, 0, to.zero_point)

    return _plain_or_quantized(site, lambda a, b: (a - b) * (a - b), integers)


@lowers("MAXIMUM MINIMUM", NUMBERS)
def _extreme(site: Site) -> Value:
    """TFLite compares the stored values, whatever their scales."""
    operands, name = site.alike(0, 1), site.operator.name
    if site.source().type not in QUANTIZED:
        return (arithmetic.maximum if name == "MAXIMUM" else arithmetic.minimum)(*operands)
    tensors, order = aligned(*operands)
    chosen = site.builder.op(name, *(widen(site.builder, tensor).tensor for tensor in tensors))
    return operands[0].like(narrow(Words(chosen, site.builder), tensors[0].element), order)


@lowers(
    "ADD_N", (*FLOAT, "int8", "int32"), "Like TFLite Micro, it takes an int8 zero point off once too often."
)
def _add_all(site: Site) -> Value:
    operands = site.alike()
    if operands[0].dtype != INT8:
        return reduce(Value.__add__, operands)
    terms = [centred_term(site, x) for x in operands]
    return narrowed_sum(site, reduce(Value.__add__, terms))


def centred_term(site: Site, x: Value) -> Value:
    """A term of ADD_N or CUMSUM in int32."""
    left = quantized_arithmetic.SUM_HEADROOM[Element.INT8] - 1
    wide = widen(site.builder, x.tensor(x.order), site.quantization().zero_point, left)
    return Value.of(site.builder, wide.tensor, INT32, x.order)


def narrowed_sum(site: Site, total: Value) -> Value:
    """TFLite Micro starts these sums from the term that a stored 0 would give."""
    source, left = site.quantization(), quantized_arithmetic.SUM_HEADROOM[Element.INT8] - 1
    total -= source.zero_point << left
    scale = Scale.of(source.scale / (site.to.scale * 2**left))
    result = rescale(site.builder, total.tensor(total.order), scale, Element.INT8, 0, site.to.zero_point)
    return site.produced(result, total.order)


@lowers(" ".join(_COMPARISONS), (*NUMBERS, *BOOL))
def _compare(site: Site) -> Value:
    def comparable(index: int, x: Value) -> Value:
        if x.dtype == BOOLEAN:
            return arithmetic.cast(x, INT32)
        if site.source().type not in BYTES or not site.source(index).scales:
            return x
        own = site.quantization(index)
        wide = quantized_arithmetic.scaled_term(
            site.builder, x.tensor(x.order), own.zero_point, _COMPARISON_HEADROOM, Scale.of(own.scale)
        )
        return Value.of(site.builder, wide.tensor, INT32, x.order)

    if (
        site.source().type == "int16"
        and len({(one.scales, one.zero_points) for one in map(site.source, (0, 1))}) > 1
    ):
        raise Unsupported(
            "its int16 operands are quantized differently, which TFLite Micro does not provide for"
        )
    return _COMPARISONS[site.operator.name](*(comparable(*pair) for pair in enumerate(site.alike(0, 1))))


@lowers("LOGICAL_AND LOGICAL_OR", BOOL)
def _logical(site: Site) -> Value:
    a, b = site.alike(0, 1)
    return a & b if site.operator.name == "LOGICAL_AND" else a | b


@lowers("SELECT SELECT_V2", ANY)
def _select(site: Site) -> Value:
    condition, (chosen, other) = site.input(), site.alike(1, 2)
    if site.operator.name == "SELECT" and condition.rank == 1 and chosen.rank:
        condition = condition.reshape((-1, *[1] * (chosen.rank - 1)))
    return arithmetic.where(condition, chosen, other)


@lowers("POW", (*FLOAT, "int32"))
def _power(site: Site) -> Value:
    return arithmetic.power(*site.alike(0, 1))


@lowers("FLOOR_DIV FLOOR_MOD", (*FLOAT, *WHOLE), "Float quotients must be less than 2**22 in size.")
def _floor_divide(site: Site) -> Value:
    x, y = site.alike(0, 1)
    if x.is_float:
        quotient = (arithmetic.divide(x, y) + 0.5).apply("FLOOR")
        rest = _minus_product(x, quotient, y)
    else:
        quotient = arithmetic.divide(x, y)
        rest = x - quotient * y
    is_over = arithmetic.where(y < 0, rest > 0, rest < 0)
    if site.operator.name == "FLOOR_DIV":
        return arithmetic.where(is_over, quotient - 1, quotient)
    return arithmetic.where(is_over, rest + y, rest)


def _minus_product(x: Value, a: Value, b: Value) -> Value:
    """x - a * b without rounding the product, whose last bit decides a floor."""

    def halves(value: Value) -> tuple[Value, Value]:
        spread = value * _SPLITTER
        high = spread - (spread - value)
        return high, value - high

    (a_high, a_low), (b_high, b_low), product = halves(a), halves(b), a * b
    error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    return x - product - error
