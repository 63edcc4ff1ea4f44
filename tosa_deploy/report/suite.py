"""A suite's outcomes: models against devices."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Literal

from tosa_deploy.regression.costs import Cost
from tosa_deploy.regression.runner import Outcome
from tosa_deploy.report.comparison import (
    caveats_text,
    comparison_data,
    comparison_parts,
    mismatch_parts,
    references_text,
)
from tosa_deploy.report.document import (
    Bar,
    Case,
    Cell,
    Details,
    Document,
    Heading,
    Json,
    Mark,
    Note,
    Number,
    Part,
    Table,
    cell_text,
    counted,
    verdict_mark,
)
from tosa_deploy.report.evaluation import score_data, score_text
from tosa_deploy.report.profile import profile_parts
from tosa_deploy.report.terminal import render_text


def suite_document(suite: str, outcomes: Sequence[Outcome]) -> Document:
    failed = [outcome for outcome in outcomes if outcome.exit_status]
    parts: list[Part] = [_overview(outcomes), *_caveats(outcomes)]
    for outcome in failed:
        parts += [Heading(_title(outcome)), *_causes(outcome)]
    cases = [Details(_title(one), list(_details(one))) for one in outcomes if one.comparison]
    parts.append(Details("Each case", cases, unfolded=True))
    proven = all(outcome.proven for outcome in outcomes)
    data: Json = {"suite": suite, "ok": not failed, "proven": proven, "cases": list(map(_data, outcomes))}
    verdict = Note(f"{suite}: {_summary(outcomes)}", verdict_mark(not failed, proven))
    return Document(f"Suite {suite}", parts, data, verdict, list(map(_case, outcomes)))


def _summary(outcomes: Sequence[Outcome]) -> str:
    proven = [outcome for outcome in outcomes if outcome.proven]
    text = f"{len(proven)} of {counted(len(outcomes), 'case')} passed"
    if checks := [check for one in proven if one.comparison for check in one.comparison.checks]:
        text += f", against {references_text(checks)}"
    if unproven := sum(not one.exit_status and not one.proven for one in outcomes):
        text += f"; {unproven} unproven"
    return text


def failure_text(outcome: Outcome) -> str:
    return render_text(Document("", list(_causes(outcome)), {}))


def _title(outcome: Outcome) -> str:
    return f"{outcome.model} on {outcome.device}"


def _causes(outcome: Outcome) -> Iterator[Part]:
    if outcome.error:
        yield Note(str(outcome.error))
    if outcome.comparison:
        yield from mismatch_parts(outcome.comparison, outcome.explanation)
    if outcome.is_inaccurate:
        yield Note(f"{score_text(outcome.score)}, below its min_accuracy of {outcome.min_accuracy:.2%}")
    yield from (Note(cost.problem) for cost in outcome.costs if cost.problem)
    yield from (Note(caveat.message) for caveat in outcome.caveats if caveat.effect == "failure")


def _overview(outcomes: Sequence[Outcome]) -> Table:
    names = list(dict.fromkeys(cost.name for one in outcomes for cost in one.costs if cost.value is not None))
    rows: list[list[Cell]] = []
    is_scored = any(outcome.score for outcome in outcomes)
    for outcome in outcomes:
        costs = {cost.name: _cost_cell(cost) for cost in outcome.costs}
        verdict = (
            Mark("ERROR", "bad")
            if outcome.exit_status > 1
            else verdict_mark(not outcome.exit_status, outcome.proven)
        )
        invocations = len(outcome.comparison.vectors.inputs) if outcome.comparison else ""
        row: list[Cell] = [
            outcome.model,
            outcome.device,
            verdict,
            invocations,
            *(costs.get(name, "") for name in names),
        ]
        score = score_text(outcome.score)
        rows.append([*row, *[Mark(score, "bad") if outcome.is_inaccurate else score] * is_scored])
    return Table(("model", "device", "", "invocations", *names, *["score"] * is_scored), rows)


def _cost_cell(cost: Cost) -> Cell:
    return Mark(cell_text(_amount(cost.value)), "bad") if cost.problem else _amount(cost.value)


def _amount(value: float | None) -> Cell:
    return "" if value is None else value if isinstance(value, int) else Number(f"{value:,.3f}")


def _caveats(outcomes: Sequence[Outcome]) -> list[Note]:
    """Those that fail a case stand among its causes."""
    return [
        Note(f"{_title(outcome)}: {caveat.message}.")
        for outcome in outcomes
        for caveat in outcome.caveats
        if caveat.effect != "failure"
    ]


def _details(outcome: Outcome) -> Iterator[Part]:
    if outcome.comparison:
        yield from comparison_parts(outcome.comparison, outcome.explanation)
    held = [cost for cost in outcome.costs if cost.budget is not None or cost.baseline is not None]
    yield Table(("cost", "now", "budget", "used", "baseline", "change"), [_cost_row(cost) for cost in held])
    if outcome.profile:
        yield from profile_parts(outcome.profile)


def _cost_row(cost: Cost) -> list[Cell]:
    share = cost.value / cost.budget if cost.value is not None and cost.budget else None
    change = f"{cost.value / cost.baseline - 1:+.1%}" if cost.value is not None and cost.baseline else ""
    used = "" if share is None else Bar(f"{share:.0%}", share)
    return [cost.name, _cost_cell(cost), _amount(cost.budget or None), used, cost.baseline or "", change]


def _data(outcome: Outcome) -> Json:
    return {
        "model": outcome.model,
        "device": outcome.device,
        "ok": not outcome.exit_status,
        "proven": outcome.proven,
        "caveats": list(map(asdict, outcome.caveats)),
        "error": outcome.error and str(outcome.error),
        "comparison": outcome.comparison and comparison_data(outcome.comparison, outcome.explanation),
        "costs": list(map(asdict, outcome.costs)),
        "accuracy": outcome.accuracy,
        "score": outcome.score and score_data(outcome.score),
        "seconds": round(outcome.seconds, 3),
    }


def _case(outcome: Outcome) -> Case:
    if outcome.proven:
        return Case(outcome.device, outcome.model, "passed", seconds=outcome.seconds)
    if not outcome.exit_status:
        return Case(outcome.device, outcome.model, "skipped", caveats_text(outcome.caveats), outcome.seconds)
    kind: Literal["error", "failure"] = "error" if outcome.exit_status > 1 else "failure"
    return Case(outcome.device, outcome.model, kind, failure_text(outcome), outcome.seconds)
