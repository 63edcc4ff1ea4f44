"""Fuses the TFLite converter's int8 softmax: some forty int32 operators and four tables become one kernel."""

from dataclasses import dataclass

import numpy as np

from tosa_deploy.compiler.ir import Softmax
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.compiler.passes.patterns.chains import find_chain
from tosa_deploy.compiler.passes.patterns.rescales import find_narrowing, find_widening
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Element


@dataclass(frozen=True, eq=False)
class _Term:
    """The result of the named operator, or any tensor. An integer operand stands for a constant."""

    name: str | None = None
    operands: tuple["_Term | int", ...] = ()


def _term(name: str, *operands: _Term | int) -> _Term:
    return _Term(name, operands)


def _reciprocal(x: _Term) -> _Term:
    estimate = _term("ADD", _term("MUL", x, -1010580540, 31), 1515870810)
    for _ in range(3):
        error = _term("SUB", 1 << 29, _term("MUL", estimate, x, 31))
        estimate = _term("ADD", estimate, _term("MUL", _term("MUL", estimate, error, 31), 4, 0))
    return estimate


# What td_fused_softmax.c computes.
_EXPONENTIALS = _Term()
_SUM = _term("REDUCE_SUM", _term("ARITHMETIC_RIGHT_SHIFT", _EXPONENTIALS, 12))
_ZEROS = _term("CLZ", _SUM)
_SCALE = _reciprocal(_term("LOGICAL_LEFT_SHIFT", _SUM, _term("SUB", _ZEROS, 1)))
_SHARES = _term("ARITHMETIC_RIGHT_SHIFT", _term("MUL", _EXPONENTIALS, _SCALE, 30), _term("SUB", 35, _ZEROS))

_VALUES = _Term()
_DISTANCES = _term("SUB", _VALUES, _term("REDUCE_MAX", _VALUES))


def match_softmax(flow: Dataflow, last: Operator) -> Softmax | None:
    output = find_narrowing(flow, last) if last.name == "RESCALE" else None
    if output is None or output.result.element is not Element.INT8 or output.epilogue.scale.ratio != 1:
        return None
    found: dict[_Term, Tensor] = {}
    if not _matches(flow, _SHARES, output.source, found):
        return None
    chain = find_chain(flow, found[_EXPONENTIALS], lambda tensor: _matches(flow, _DISTANCES, tensor, {}))
    if chain is None or not _matches(flow, _DISTANCES, chain.source, found):
        return None
    source, shape = find_widening(flow, found[_VALUES], Element.INT8), output.result.shape
    if source is None or source.widening.scale or source.widening.factor != 1:
        return None
    if any(tensor.shape not in (shape, (*shape[:-1], 1)) for tensor in found.values()):
        return None
    if found[_VALUES].shape != shape or found[_EXPONENTIALS].shape != shape:
        return None
    middle = filter(None, (flow.producer(tensor) for tensor in found.values()))
    return Softmax(
        source.widening.source,
        output.result,
        shape[-1],
        chain.apply(flow, -np.arange(256)),
        output.epilogue.zero_point,
        operators=flow.exclusive([*source.operators, *chain.operators, *middle, last]),
    )


def _matches(flow: Dataflow, term: _Term | int, tensor: Tensor, found: dict[_Term, Tensor]) -> bool:
    if tensor.element not in (Element.INT8, Element.INT32):
        return False
    if isinstance(term, int):
        return flow.uniform(tensor) == term
    if term in found:
        return found[term] is tensor
    found[term] = tensor
    if term.name is None:
        return tensor.element is Element.INT32
    operator = flow.producer(tensor)
    return (
        operator is not None
        and operator.name == term.name
        and operator.attrs.get("round", True)
        and operator.attrs.get("axis", len(tensor.shape) - 1) == len(tensor.shape) - 1
        and all(_matches(flow, *pair, found) for pair in zip(term.operands, operator.inputs, strict=True))
    )
