"""Finds the rule for an operator, and applies it to each result."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from tosa_deploy.comparator.precision.blocks import judge_blocks
from tosa_deploy.comparator.precision.reference import ResultSite, flushed, is_real, widened
from tosa_deploy.comparator.precision.rescale import judge_inexact_rescale
from tosa_deploy.comparator.precision.rules import EXACT, RULES
from tosa_deploy.comparator.verdict import Verdict, make_verdict
from tosa_deploy.errors import UnpredictableError
from tosa_deploy.graph import Graph, Operator, Tensor
from tosa_deploy.graph.values import slots
from tosa_deploy.sim.scaled import constant_value, from_slots
from tosa_deploy.spec.elements import Array


def operator_has_rule(operator: Operator) -> bool:
    """Whether it computes on floats by itself, or is allowed to round inexactly."""
    if operator.name == "RESCALE":
        return bool(operator.attrs["rounding_mode"] == "INEXACT_ROUND")
    is_plain = not operator.blocks and not operator.name.startswith(("CUSTOM", "VARIABLE", "CONST"))
    return is_plain and any(map(is_real, (*operator.inputs, *operator.outputs)))


def has_rule(graph: Graph) -> bool:
    """Whether the graph is one such operator, constants aside."""
    operators = _computing(graph)
    return len(operators) == 1 and operators[0].outputs == graph.outputs and operator_has_rule(operators[0])


def judge_graph(graph: Graph, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> list[Verdict]:
    """One verdict for each array of the outputs: two for a block-scaled one."""
    (operator,) = _computing(graph)
    given = dict(zip(graph.inputs, _by_position(graph.inputs, inputs), strict=True))
    operands = [given[one] if one in given else np.asarray(constant_value(one)) for one in operator.inputs]
    return _judge(operator, operands, _by_position(graph.outputs, outputs))


def judge_operator(operator: Operator, operands: Sequence[Array], results: Sequence[Array]) -> list[Verdict]:
    """One verdict for each result. The arrays are as the simulator holds them."""
    verdicts = _judge(operator, operands, results)
    if operator.outputs[0].scaling:
        values, scales = verdicts
        return [values if scales.passed else scales]
    return verdicts


def _computing(graph: Graph) -> list[Operator]:
    return [operator for operator in graph.main.operators if not operator.is_constant]


def _by_position(tensors: Sequence[Tensor], arrays: Mapping[str, Array]) -> list[Array]:
    return from_slots(tensors, (arrays[slot.name].view(slot.element.dtype) for slot in slots(tensors)))


def _judge(operator: Operator, operands: Sequence[Array], results: Sequence[Array]) -> list[Verdict]:
    with np.errstate(all="ignore"):
        if operator.name == "RESCALE":
            return [judge_inexact_rescale(operator, operands, results[0])]
        if operator.outputs[0].scaling or operator.name == "CAST_TO_BLOCK_SCALED":
            return judge_blocks(operator, operands, results)
        return [
            _judge_result(ResultSite(operator, operands, index), result)
            for index, result in enumerate(results)
        ]


def _judge_result(site: ResultSite, result: Array) -> Verdict:
    operator, actual = site.operator, widened(site.output, result)
    name, rule = RULES.get(operator.name, EXACT) if is_real(site.output) else EXACT
    acceptable = rule(site, actual)
    if operator.name in RULES and not acceptable.all():
        with suppress(UnpredictableError):
            other = ResultSite(operator, list(map(flushed, operator.inputs, site.stored)), site.position)
            acceptable = acceptable | rule(other, actual)
    return make_verdict(name, acceptable, site.reference, actual)
