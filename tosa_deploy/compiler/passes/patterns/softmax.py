"""Fuses TFLite's int8 softmax, as our importer or Arm's converter spells it, into one kernel."""

import numpy as np

from tosa_deploy.compiler.ir import Softmax
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.compiler.passes.patterns.chains import find_chain
from tosa_deploy.compiler.passes.patterns.rescales import find_narrowing, find_widening
from tosa_deploy.compiler.passes.patterns.terms import Found, Term, makers, matches, rounded, term
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Element


def _reciprocal(x: Term) -> Term:
    estimate = term("ADD", term("MUL", x, -1010580540, 31), 1515870810)
    for _ in range(3):
        error = term("SUB", 1 << 29, term("MUL", estimate, x, 31))
        estimate = term("ADD", estimate, term("MUL", term("MUL", estimate, error, 31), 4, 0))
    return estimate


# What td_fused_softmax.c computes.
_EXPONENTIALS = Term()
_SUM = term("REDUCE_SUM", rounded(_EXPONENTIALS, 12), axis=-1)
_ZEROS = term("CLZ", _SUM)
_SCALE = _reciprocal(term("LOGICAL_LEFT_SHIFT", _SUM, term("SUB", _ZEROS, 1)))
_PRODUCTS = term("MUL", _EXPONENTIALS, _SCALE, 30)
_SHARES = rounded(_PRODUCTS, term("SUB", 35, _ZEROS))
# For long rows, where that shift could exceed 31.
_LONG_SHARES = rounded(term("ARITHMETIC_RIGHT_SHIFT", _PRODUCTS, 4, round=False), term("SUB", 31, _ZEROS))
_LEAST_LONG_ROW = 1024
"""Each value adds at most 2^19 to the sum, and the shift exceeds 32 from a sum of 2^29."""

_VALUES = Term()
_DISTANCES = term("SUB", _VALUES, term("REDUCE_MAX", _VALUES, axis=-1))


def _find_shares(flow: Dataflow, tensor: Tensor) -> Found | None:
    for spelling in (_SHARES, _LONG_SHARES):
        found: Found = {}
        if matches(flow, spelling, tensor, found):
            return found
    return None


def match_softmax(flow: Dataflow, last: Operator) -> Softmax | None:
    output = find_narrowing(flow, last) if last.name == "RESCALE" else None
    if output is None or output.result.element is not Element.INT8 or output.epilogue.scale.ratio != 1:
        return None
    if not (found := _find_shares(flow, output.source)):
        return None
    chain = find_chain(flow, found[_EXPONENTIALS], lambda tensor: matches(flow, _DISTANCES, tensor, {}))
    if chain is None or not matches(flow, _DISTANCES, chain.source, found):
        return None
    source, shape = find_widening(flow, found[_VALUES], Element.INT8), output.result.shape
    if source is None or source.widening.scale or source.widening.factor != 1:
        return None
    if any(tensor.shape not in (shape, (*shape[:-1], 1)) for tensor in found.values()):
        return None
    if found[_VALUES].shape != shape or found[_EXPONENTIALS].shape != shape:
        return None
    return Softmax(
        source.widening.source,
        output.result,
        shape[-1],
        chain.apply(flow, -np.arange(256)),
        output.epilogue.zero_point,
        has_large_sums=_LONG_SHARES in found and shape[-1] >= _LEAST_LONG_ROW,
        operators=flow.exclusive([*source.operators, *chain.operators, *makers(flow, found), last]),
    )
