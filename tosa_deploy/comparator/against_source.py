"""Holds a device to an imported model's own runtime."""

import logging
from contextlib import closing
from dataclasses import replace

from tosa_deploy.comparator.caveats import Caveat
from tosa_deploy.comparator.comparison import Comparison, compare, judge_run, with_caveats
from tosa_deploy.comparator.source_operators import SourceDifference, first_difference
from tosa_deploy.comparator.tolerance import Tolerance
from tosa_deploy.comparator.vectors import Expectation, Vectors, execute
from tosa_deploy.device.base import Model
from tosa_deploy.device.source.model import SourceModel
from tosa_deploy.errors import Error
from tosa_deploy.spec.cores import Optimize

log = logging.getLogger(__name__)

_BY_OPERATOR = "within rounding at each operator"
_ALWAYS_FOLLOWED = 4


def compare_with_source(
    model: Model, device: str, vectors: Vectors, tolerance: Tolerance, optimize: Optimize
) -> Comparison:
    """A model that is itself in its own runtime is held to the simulator."""
    if isinstance(model, SourceModel):
        try:
            return compare_with(model, model, device, vectors, tolerance, optimize)
        finally:
            model.watch(())
    with closing(SourceModel(model.graph)) as source:
        return compare_with(source, model, device, vectors, tolerance, optimize)


def compare_with(
    source: SourceModel, model: Model, device: str, vectors: Vectors, tolerance: Tolerance, optimize: Optimize
) -> Comparison:
    """Where the results differ, the device still passes if it agrees with the simulator, and the simulator
    with the source at each operator. Rounding then explains the difference.
    """
    plain = given = replace(vectors, outputs=None, states=None)
    if model is not source:
        results = execute(source, plain)
        outputs, states = (
            Expectation(source.runtime.title, dict(enumerate(one)))
            for one in (results.outputs, results.states[1:])
        )
        given = replace(plain, outputs=outputs, states=states if source.link.pairs else None)
    comparison = compare(model, device, given, tolerance, optimize)
    wrong = sorted({index for check in comparison.checks for index in check.wrong})
    if comparison.agrees and not tolerance.is_default:
        return comparison
    try:
        # A saturated classifier gives the right outputs even with a wrong layer, so some are always followed.
        difference = first_difference(source, plain, wrong or range(min(len(plain.inputs), _ALWAYS_FOLLOWED)))
    except Error as error:
        log.warning("cannot follow the source's operators: %s", error)
        return comparison
    if comparison.agrees:
        hidden = [_hidden(difference)] if difference else []
        return replace(comparison, caveats=[*hidden, *comparison.caveats], source_difference=difference)
    if difference or not tolerance.is_default:
        return replace(comparison, source_difference=difference)
    if (
        model is not source
        and not judge_run(model.graph, device, plain, comparison.results, tolerance, optimize).agrees
    ):
        return comparison
    return _excused(comparison, source)


def _hidden(difference: SourceDifference) -> Caveat:
    message = (
        f"{difference.operator} differs by up to {difference.verdict.max_error:.3g}, which the outputs hide"
    )
    return Caveat("operator-differs", message, "unproven")


def _excused(comparison: Comparison, source: SourceModel) -> Comparison:
    drift = max(check.largest_error for check in comparison.checks if not check.passed)
    checks = [
        check
        if check.passed
        else replace(
            check,
            verdict=replace(
                check.verdict,
                rule=_BY_OPERATOR,
                wrong=0,
                first=None,
                worst=None,
                max_error=check.largest_error,
            ),
            wrong=(),
        )
        for check in comparison.checks
    ]
    note = Caveat(
        "rounding-adds-up",
        f"results differ from {source.runtime.title}'s by up to {drift:.3g}, as rounding adds up",
    )
    excused = with_caveats(source.graph, replace(comparison, checks=checks))
    return replace(excused, caveats=[note, *excused.caveats])
