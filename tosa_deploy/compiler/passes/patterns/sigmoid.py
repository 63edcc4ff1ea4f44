"""Fuses TFLite's int16 logistic and tanh, as our importer spells them."""

from tosa_deploy.compiler.ir import Sigmoid
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.compiler.passes.patterns.terms import Found, Term, makers, matches, rounded, term
from tosa_deploy.graph import Operator
from tosa_deploy.spec.elements import Element

_INPUT, _MULTIPLIER, _SHIFT, _REACH = Term(element=Element.INT16), Term(), Term(element=None), Term()
_TABLES = Term(element=Element.INT16), Term(element=Element.INT16)
_WIDE = term("MUL", term("CAST", _INPUT), _MULTIPLIER, _SHIFT)
_DISTANCE = term("MINIMUM", term("ABS", _WIDE), _REACH)


def _height(position: Term, table: Term) -> Term:
    return term("TABLE", term("CAST", term("SUB", position, 32768), element=Element.INT16), table)


def _signed(size: Term) -> Term:
    is_upper = term("GREATER_EQUAL", _WIDE, 0, element=Element.BOOL)
    return term("SELECT", is_upper, size, term("SUB", 0, size))


# What td_fused_sigmoid.c computes.
_TANH = _signed(rounded(term("ADD", _height(_DISTANCE, _TABLES[0]), 1 << 22), 8))
_NEIGHBOURS = term("ARITHMETIC_RIGHT_SHIFT", _DISTANCE, 1, round=False), rounded(_DISTANCE, 1)
_HEIGHTS = term("ADD", *map(_height, _NEIGHBOURS, _TABLES))
_LOGISTIC = term("ADD", _signed(rounded(term("ADD", _HEIGHTS, 1 << 23), 10)), 1 << 14)


def match_sigmoid(flow: Dataflow, last: Operator) -> Sigmoid | None:
    if last.name != "CAST" or (result := last.outputs[0]).element is not Element.INT16:
        return None
    for spelling in (_TANH, _LOGISTIC):
        found: Found = {}
        if matches(flow, spelling, last.inputs[0], found):
            break
    else:
        return None
    is_logistic = spelling is _LOGISTIC
    multiplier, shift, reach = (flow.uniform(found[one]) for one in (_MULTIPLIER, _SHIFT, _REACH))
    knots, others = (flow.constant(found[table]) for table in (_TABLES[0], _TABLES[is_logistic]))
    if multiplier is None or shift is None or reach is None or knots is None or others is None:
        return None
    is_within_limits = 0 <= multiplier < 1 << 16 and 0 <= shift < 32 and 0 <= reach <= 65535 << is_logistic
    if not is_within_limits or (knots != others).any() or found[_INPUT].size != result.size:
        return None
    operators = flow.exclusive([*makers(flow, found), last])
    return Sigmoid(found[_INPUT], result, multiplier, shift, reach, is_logistic, knots, operators=operators)
