"""Fuses our importers' spelling of round(x / scale), which looks up the least input for each result."""

import numpy as np

from tosa_deploy.compiler.ir import ExactQuantize
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.compiler.passes.patterns.terms import Found, Term, makers, matches, term
from tosa_deploy.graph import Operator
from tosa_deploy.spec.elements import Array, Element

_FLOAT = Element.FP32
_INPUT, _INVERSE, _OFFSET, _TABLE = (Term(element=_FLOAT) for _ in range(4))
_LEAST = Term()
_STEPS = term("ADD", term("MUL", _INPUT, _INVERSE, 0, element=_FLOAT), _OFFSET, element=_FLOAT)
_CLAMPED = term("CLAMP", _STEPS, element=_FLOAT, min_val=0, nan_mode="IGNORE")
_LOWER = term("CAST", _CLAMPED)
_FOUND = term("GATHER", _TABLE, term("RESHAPE", _LOWER, Term(element=None)), element=_FLOAT)
_THRESHOLD = term("RESHAPE", _FOUND, Term(element=None), element=_FLOAT)
_IS_UPPER = term("GREATER_EQUAL", _INPUT, _THRESHOLD, element=Element.BOOL)
_RESULT = term("ADD", term("ADD", _LOWER, term("CAST", _IS_UPPER)), _LEAST)

_SCALES = 2.0**-101, 2.0**101


def match_exact_quantize(flow: Dataflow, last: Operator) -> ExactQuantize | None:
    if last.name != "CAST" or (result := last.outputs[0]).element not in (Element.INT8, Element.INT16):
        return None
    found: Found = {}
    if not matches(flow, _RESULT, last.inputs[0], found):
        return None
    inverse, offset, table = (flow.constant(found[one]) for one in (_INVERSE, _OFFSET, _TABLE))
    if inverse is None or offset is None or table is None or inverse.size != 1 or offset.size != 1:
        return None
    limits, clamp = np.iinfo(result.element.dtype), flow.producer(found[_CLAMPED])
    count, zero_point = limits.max - limits.min, offset.item() + 0.5 + limits.min
    if not (
        clamp
        and (table.shape, clamp.attrs["max_val"]) == ((1, count, 1), count - 1)
        and flow.uniform(found[_LEAST]) == limits.min
        and found[_INPUT].shape == found[_THRESHOLD].shape == result.shape
        and _SCALES[0] <= inverse.item() <= _SCALES[1]
        and limits.min <= zero_point <= limits.max
        and zero_point.is_integer()
    ):
        return None
    steps = np.arange(limits.min + 1, limits.max + 1) - int(zero_point)
    # The graph has only the scale's reciprocal, which neighbouring scales may share.
    nearest = np.float32(1 / inverse.item())
    for scale in (nearest, np.nextafter(nearest, np.float32(0)), np.nextafter(nearest, np.float32(np.inf))):
        for to_even in (False, True):
            if _steps_up_at(table.ravel(), steps, scale, to_even):
                operators = flow.exclusive([*makers(flow, found), last])
                return ExactQuantize(
                    found[_INPUT], result, float(scale), int(zero_point), to_even, operators=operators
                )
    return None


def _steps_up_at(thresholds: Array, steps: Array, scale: np.float32, to_even: bool) -> bool:
    """Whether the kernel's result first reaches each number of steps at its threshold."""
    with np.errstate(all="ignore"):
        inputs = np.stack([thresholds, np.nextafter(thresholds, np.float32(-np.inf))])
        quotients = (inputs / scale).astype(np.float64)
        at, below = np.rint(quotients) if to_even else np.trunc(quotients + np.copysign(0.5, quotients))
    return bool((at == steps).all() and (below == steps - 1).all())
