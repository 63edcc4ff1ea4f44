"""Finds sums of products that stay int32: a recurrent cell's dense layers, and an SVDF's time filters."""

from itertools import product

import numpy as np

from tosa_deploy.compiler.ir import Products
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.compiler.passes.patterns.terms import Found, Term, makers, matches, term
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Array, Element


def match_dense(flow: Dataflow, operator: Operator) -> Products | None:
    if operator.name not in ("CONV2D", "MATMUL"):
        return None
    source, filters, *_, source_zero, filters_zero = operator.inputs
    weights, zero_point, weights_zero = (
        flow.constant(filters),
        flow.scalar(source_zero),
        flow.scalar(filters_zero),
    )
    if weights is None or zero_point is None or weights_zero is None:
        return None
    if source.element is not Element.INT8 or filters.element not in (Element.INT8, Element.INT4):
        return None
    depth, output, bias = source.shape[-1], operator.outputs[0], np.zeros(1, np.int32)
    if operator.name == "MATMUL":
        weights = weights.swapaxes(-1, -2)
    elif any(operator.attrs["pad"]) or (given := flow.constant(operator.inputs[2])) is None:
        return None
    else:
        bias = given
    channels = output.shape[-1]
    if weights.size != channels * depth or source.size * channels != output.size * depth:
        return None
    weights = weights.astype(np.int64).reshape(channels, depth) - weights_zero
    if not _fits(weights, source):
        return None
    biases = np.broadcast_to(bias.ravel(), channels).astype(np.int64)
    return Products(source, output, weights, biases, zero_point, operators=(operator,))


def _fits(weights: Array, source: Tensor) -> bool:
    limits = np.iinfo(source.element.dtype)
    return bool(weights.min() >= limits.min and weights.max() <= limits.max)


_SOURCE, _ZERO, _WEIGHTS = Term(element=None), Term(), Term()
_LOW_BIAS, _HIGH_BIAS = Term(), Term()


def _reshaped(value: Term) -> Term:
    return term("RESHAPE", value, Term(element=None))


def _spellings() -> list[tuple[Term, Term, Term]]:
    """Each result, with its products and those as rows."""
    spellings = []
    wide = term("CAST", _SOURCE)
    for values, has_rank in product((wide, term("SUB", wide, _ZERO)), (False, True)):
        terms = term("MUL", values, _WEIGHTS, 0)
        rows = _reshaped(terms) if has_rank else terms
        spellings.append((term("REDUCE_SUM", rows, axis=-1), terms, rows))
        spellings += [(_wrapped(rows, *biases), terms, rows) for biases in product((False, True), repeat=2)]
    return spellings


def _wrapped(rows: Term, has_low_bias: bool, has_high_bias: bool) -> Term:
    """How our importer spells a sum that may overflow: each half of the words has a sum of its own."""

    def high(value: Term) -> Term:
        return term("ARITHMETIC_RIGHT_SHIFT", value, 16, round=False)

    def low(value: Term) -> Term:
        return term("BITWISE_AND", value, 0xFFFF)

    lows, highs = (_reshaped(term("REDUCE_SUM", half(rows), axis=-1)) for half in (low, high))
    lows = term("ADD", lows, _LOW_BIAS) if has_low_bias else lows
    highs = term("ADD", highs, _HIGH_BIAS) if has_high_bias else highs
    return term("BITWISE_OR", term("LOGICAL_LEFT_SHIFT", term("ADD", highs, high(lows)), 16), low(lows))


_SPELLINGS = _spellings()


def match_filters(flow: Dataflow, last: Operator) -> Products | None:
    """Each output is a row of the input times its own weights."""
    for spelling, terms, rows in _SPELLINGS if last.name in ("REDUCE_SUM", "BITWISE_OR") else ():
        found: Found = {}
        if matches(flow, spelling, last.outputs[0], found):
            return _filters(flow, last.outputs[0], found, found[terms], found[rows].shape[-1])
    return None


def _filters(flow: Dataflow, output: Tensor, found: Found, terms: Tensor, depth: int) -> Products | None:
    source, zero_point = found[_SOURCE], flow.uniform(found[_ZERO]) if _ZERO in found else 0
    weights = _repeating(flow, found[_WEIGHTS], terms)
    if source.element not in (Element.INT8, Element.INT16) or zero_point is None or weights is None:
        return None
    if (
        not source.size == terms.size == output.size * depth
        or weights.size % depth
        or not _fits(weights, source)
    ):
        return None
    bias = np.zeros(weights.size // depth, np.int64)
    for half, shift in ((_LOW_BIAS, 0), (_HIGH_BIAS, 16)):
        part = _repeating(flow, found[half], output) if half in found else bias * 0
        if part is None or part.size not in (1, bias.size):
            return None
        bias = bias + (part << shift)
    operators = flow.exclusive(makers(flow, found))
    return Products(source, output, weights.reshape(-1, depth), bias, zero_point, True, operators=operators)


def _repeating(flow: Dataflow, constant: Tensor, result: Tensor) -> Array | None:
    """The values of a constant that is broadcast, if at all, only along the first axes."""
    values = flow.constant(constant)
    first = next((axis for axis, extent in enumerate(constant.shape) if extent > 1), len(constant.shape))
    if values is None or constant.shape[first:] != result.shape[first:]:
        return None
    return values.astype(np.int64).ravel()
