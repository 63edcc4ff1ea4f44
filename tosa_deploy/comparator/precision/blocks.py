"""The rules for converting to and from block-scaled types."""

from collections.abc import Sequence

import numpy as np

from tosa_deploy.comparator.precision.reference import ResultSite, flushed, same, ulp, within
from tosa_deploy.comparator.verdict import Verdict, make_verdict
from tosa_deploy.graph import Operator
from tosa_deploy.sim import evaluate
from tosa_deploy.sim.numerics import float_format, widen
from tosa_deploy.sim.scaled import block_scales, spread, to_slots
from tosa_deploy.spec.elements import Array, Element


def from_blocks(site: ResultSite, actual: Array) -> Array:
    """The specification's tosa_reference_check_from_block."""
    source, reference = site.operator.inputs[0], site.reference
    scales = widen(site.stored[0]["scale"]) if source.scaling else spread(site.operands[1], source.shape[-1])
    form = float_format(site.element)
    bound = np.maximum(form.ulp(reference / scales) * scales, form.smallest_normal)
    return within(site.element, reference, actual, np.where(reference == 0, 0, bound))


def judge_blocks(operator: Operator, operands: Sequence[Array], results: Sequence[Array]) -> list[Verdict]:
    """For an operator that gives values and scales: a verdict on each."""
    element = operator.outputs[0].element
    values, scales = map(widen, to_slots(operator.outputs, results))
    if operator.name.startswith("CAST"):
        size = values.shape[-1] // scales.shape[-1]
        attempts = [
            _judge_rounding(element, x, block_scales(x, size, element), values, scales)
            for x in (widen(operands[0]), widen(flushed(operator.inputs[0], operands[0])))
        ]
        return min(attempts, key=lambda verdicts: sum(verdict.wrong for verdict in verdicts))
    (moved,) = evaluate(operator, operands)
    expected = list(map(widen, to_slots(operator.outputs, [moved])))
    if operator.name == "RESIZE":
        return _judge_rounding(element, widen(moved), expected[1], values, scales)
    return [
        make_verdict("exact", same(*pair), *pair) for pair in zip(expected, (values, scales), strict=True)
    ]


def _judge_rounding(
    element: Element, x: Array, best_scales: Array, values: Array, scales: Array
) -> list[Verdict]:
    """The specification's tosa_reference_check_scale: values are judged by their own scales."""
    is_open = np.isnan(best_scales)
    good_scales = is_open | within(Element.FP8UE8M0, best_scales, scales, best_scales)
    count, reference = 2 if element is Element.FP8E4M3 else 1, x / spread(scales, x.shape[-1])
    good_values = spread(is_open, x.shape[-1]) | within(
        element, reference, values, count * ulp(element, reference)
    )
    return [
        make_verdict(f"{count} ulp", good_values, reference, values),
        make_verdict("1 ulp", good_scales, best_scales, scales),
    ]
