"""The audit of some models against some targets."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from tosa_deploy.checker import Audit, Headroom
from tosa_deploy.errors import ReadError
from tosa_deploy.report.document import (
    Bar,
    Case,
    Cell,
    Details,
    Document,
    Facts,
    Heading,
    Json,
    Mark,
    Note,
    Part,
    Table,
    counted,
    verdict_mark,
)
from tosa_deploy.report.sarif import sarif_log
from tosa_deploy.spec.target import Target


@dataclass(frozen=True)
class ModelAudit:
    """A model with one audit for each target or, if it could not be read, the reason."""

    model: str
    audits: Sequence[Audit] = ()
    unreadable: str | None = None

    @property
    def ok(self) -> bool:
        return self.unreadable is None and all(audit.report.ok for audit in self.audits)

    @property
    def exit_status(self) -> int:
        return ReadError.exit_status if self.unreadable else int(not self.ok)


def audit_document(rows: Sequence[ModelAudit]) -> Document:
    pairs = [(row.model, audit) for row in rows for audit in row.audits]
    findings = [(model, audit.target, finding) for model, audit in pairs for finding in audit.report.findings]
    unreadable = {row.model: row.unreadable for row in rows if row.unreadable}
    ok = all(row.ok for row in rows)
    data: Json = {
        "ok": ok,
        "findings": [
            {"model": model, "target": _label(target), **asdict(finding)}
            for model, target, finding in findings
        ],
        "results": [_result_data(model, audit) for model, audit in pairs],
        "unreadable": unreadable,
    }
    cases = [_case(model, audit) for model, audit in pairs]
    cases += [Case("check", model, "error", reason) for model, reason in unreadable.items()]
    if len(rows) == len(pairs) == 1:
        model, audit = pairs[0]
        parts = [*_finding_notes(audit), *_needs(audit)]
        summary = f"{model} conforms" if ok else f"{model} has {counted(len(findings), 'finding')}"
    else:
        parts = list(_many(rows))
        summary = f"{sum(row.ok for row in rows)} of {counted(len(rows), 'model')} conform to every target"
    sarif = sarif_log([(model, _label(target), finding) for model, target, finding in findings], unreadable)
    return Document("TOSA audit", parts, data, Note(summary, verdict_mark(ok)), cases, sarif)


def target_data(target: Target | None) -> Json | None:
    if target is None:
        return None
    return {
        "name": target.name,
        "spec": target.spec,
        "level": target.level,
        "profiles": list(target.profiles),
        "extensions": list(target.extensions),
    }


def _label(target: Target) -> str:
    return target.name or f"{target.spec}/{target.level}"


def _result_data(model: str, audit: Audit) -> Json:
    return {
        "model": model,
        "ok": audit.report.ok,
        "target": target_data(audit.target),
        "smallest_target": target_data(audit.smallest_target),
        "headroom": {
            room.name: {"value": room.value, "limit": room.limit, "spare": room.spare}
            for room in audit.headroom
        },
        "left_to_cpu": list(map(asdict, audit.left_to_cpu)),
    }


def _case(model: str, audit: Audit) -> Case:
    message = "\n".join(map(str, audit.report.findings))
    return Case(_label(audit.target), model, "passed" if audit.report.ok else "failure", message)


def _finding_notes(audit: Audit) -> list[Part]:
    on_cpu = (f"On the CPU: {one.location}: {one.message}" for one in audit.left_to_cpu)
    return [*map(Note, map(str, audit.report.findings)), *map(Note, on_cpu)]


def _needs(audit: Audit) -> list[Part]:
    smallest = str(audit.smallest_target or "none holds it")
    return [
        Facts([("target", str(audit.target)), ("smallest target", smallest)]),
        Table(
            ("limit", "used", "allowed", "headroom", "peak at"),
            [_headroom_row(room) for room in audit.headroom],
        ),
    ]


def _headroom_row(room: Headroom) -> list[Cell]:
    name = f"{room.name} (bytes)" if room.name == "max_log2_size" else room.name
    used = Bar(f"{room.value:,}", min(room.value, room.limit) / max(room.limit, 1))
    spare = room.spare if room.spare >= 0 else Mark(f"{room.spare:,}", "bad")
    return [name, used, room.limit, spare, str(room.location or "")]


def _many(rows: Sequence[ModelAudit]) -> Iterator[Part]:
    yield _matrix(rows)
    for row in rows:
        for audit in row.audits:
            title = f"{row.model} against {_label(audit.target)}"
            if not audit.report.ok or audit.left_to_cpu:
                yield Heading(title)
                yield from _finding_notes(audit)
            yield Details(f"Headroom of {title}", _needs(audit))


def _matrix(rows: Sequence[ModelAudit]) -> Table:
    audits = next((row.audits for row in rows if row.audits), ())
    # With no target given, each module may name its own.
    columns = [audit.target.name or "verdict" for audit in audits] or ["verdict"]
    cells: list[list[Cell]] = []
    for row in rows:
        verdicts = [_verdict(audit) for audit in row.audits]
        smallest = next((str(audit.smallest_target) for audit in row.audits if audit.smallest_target), "")
        cells.append([row.model, *(verdicts or [Mark("unreadable", "bad")] * len(columns)), smallest])
    return Table(("model", *columns, "smallest target"), cells)


def _verdict(audit: Audit) -> Mark:
    if findings := audit.report.findings:
        return Mark(counted(len(findings), "finding"), "bad")
    return Mark("conforms, partly on the CPU" if audit.left_to_cpu else "conforms", "good")
