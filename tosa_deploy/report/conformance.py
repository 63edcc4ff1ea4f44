"""A device's conformance, as a matrix of operators and types."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from tosa_deploy.regression.conformance import INVALID, TestResult
from tosa_deploy.regression.failures import Explanation
from tosa_deploy.report.comparison import mismatch_parts
from tosa_deploy.report.document import (
    Case,
    Cell,
    Document,
    Json,
    Mark,
    Note,
    Part,
    Table,
    counted,
    verdict_mark,
)
from tosa_deploy.report.terminal import render_text
from tosa_deploy.spec.elements import Element

_TYPE_ORDER = [*map(str, Element), INVALID, "?"]
_OUTCOMES = ("passed", "failure", "error", "skipped")
_LEGEND = "Each cell is passed/run. (+N) were not run: the device lacks the operator, type or memory."
_ABOUT_INVALID = (
    f"\nThe tests under '{INVALID}' pass if the host refuses them, so they never reach the device."
)


def conformance_document(folder: str, device: str, results: Sequence[TestResult]) -> Document:
    matrix: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for result in results:
        matrix[result.operator][result.type][result.outcome] += 1
    types = [name for name in _TYPE_ORDER if any(name in row for row in matrix.values())]
    rows = [[name, *(_cell(row.get(one)) for one in types)] for name, row in sorted(matrix.items())]
    cases = [Case(f"{one.operator}.{one.type}", one.folder.name, one.outcome, _cause(one)) for one in results]
    totals: Counter[str] = Counter(result.outcome for result in results)
    ok = not totals["failure"] and not totals["error"]
    # An invalid graph is refused before it reaches the device.
    proven = ok and any(one.outcome == "passed" and one.type != INVALID for one in results)
    parts: list[Part] = [
        Note(_LEGEND + (_ABOUT_INVALID if INVALID in types else "")),
        Table(("operator", *types), rows),
        *(Note(f"{one.folder}: {_cause(one)}") for one in results if one.exit_status),
    ]
    summary = (
        f"{device}: {totals['passed']:,} of {counted(len(results), 'test')} passed, "
        f"{totals['failure'] + totals['error']:,} failed, {totals['skipped']:,} not run"
    ) + ("; but none ran on the device" if ok and not proven else "")
    data: Json = {
        "device": device,
        "ok": ok,
        "proven": proven,
        "totals": {outcome: totals[outcome] for outcome in _OUTCOMES},
        "matrix": {
            name: {one: {outcome: row[one][outcome] for outcome in _OUTCOMES} for one in types if one in row}
            for name, row in sorted(matrix.items())
        },
        "tests": [
            {
                "folder": str(one.folder),
                "operator": one.operator,
                "type": one.type,
                "outcome": one.outcome,
                "cause": case.message,
            }
            for one, case in zip(results, cases, strict=True)
        ],
    }
    return Document(
        f"Conformance of {device} to {folder}", parts, data, Note(summary, verdict_mark(ok, proven)), cases
    )


def _cause(result: TestResult) -> str:
    if result.comparison:
        return render_text(Document("", list(mismatch_parts(result.comparison, Explanation())), {})).strip()
    return result.cause


def _cell(counts: Counter[str] | None) -> Cell:
    if not counts:
        return ""
    run = counts.total() - counts["skipped"]
    text = (f"{counts['passed']}/{run}" if run else "") + (
        f"(+{counts['skipped']})" if counts["skipped"] else ""
    )
    return Mark(text, "bad" if counts["passed"] < run else "good" if run else "muted")
