"""Fuses our importers' spelling of a cast that truncates. TOSA's own CAST rounds to the nearest."""

from tosa_deploy.compiler.ir import Truncate
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.compiler.passes.patterns.terms import Found, Term, makers, matches, term
from tosa_deploy.graph import Operator
from tosa_deploy.spec.elements import Element

_INPUT, _ZERO = Term(element=Element.FP32), Term(element=Element.FP32)
_WHOLE = term(
    "SELECT",
    term("GREATER", _ZERO, _INPUT, element=Element.BOOL),
    term("CEIL", _INPUT, element=Element.FP32),
    term("FLOOR", _INPUT, element=Element.FP32),
    element=Element.FP32,
)


def match_truncate(flow: Dataflow, last: Operator) -> Truncate | None:
    found: Found = {}
    if last.name != "CAST" or (result := last.outputs[0]).element is not Element.INT32:
        return None
    if not matches(flow, _WHOLE, last.inputs[0], found):
        return None
    zero = flow.constant(found[_ZERO])
    if zero is None or zero.any() or found[_INPUT].size != result.size:
        return None
    return Truncate(found[_INPUT], result, operators=flow.exclusive([*makers(flow, found), last]))
