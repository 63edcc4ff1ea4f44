"""The audit of some models against some targets."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import takewhile
from pathlib import PurePath

from tosa_deploy.checker import Audit, Headroom
from tosa_deploy.errors import ReadError
from tosa_deploy.report.causes import cause_parts, short_location, with_advice
from tosa_deploy.report.demands import LEGEND, demand_facts, demand_lines, demands_data
from tosa_deploy.report.document import (
    Bar,
    Case,
    Cell,
    Details,
    Document,
    Facts,
    Json,
    Link,
    Mark,
    Note,
    PageOnly,
    Part,
    Section,
    Table,
    counted,
    verdict_mark,
)
from tosa_deploy.report.sarif import sarif_log
from tosa_deploy.report.terminal import render_text
from tosa_deploy.spec.target import Target

_NEAR = 0.8
"""The share of a limit from which its headroom is shown without --details."""
_FINDINGS_SHOWN = 3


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


def audit_document(rows: Sequence[ModelAudit], details: bool = False) -> Document:
    """With `details`, the text too lists every finding and every limit."""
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
        parts = [_facts([audit]), *_finding_parts(model, audit, None if details else _FINDINGS_SHOWN)]
        summary = f"{model} conforms" if ok else f"{model} has {counted(len(findings), 'finding')}"
    else:
        parts = list(_many(rows, details))
        verb = "conforms" if len(rows) == 1 else "conform"
        summary = f"{sum(row.ok for row in rows)} of {counted(len(rows), 'model')} {verb} to every target"
    advised = [
        (model, _label(audit.target), finding)
        for model, audit in pairs
        for finding in with_advice(model, audit.target, audit.report.findings)
    ]
    sarif = sarif_log(advised, unreadable)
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
        "demands": demands_data(audit.demands),
    }


def _case(model: str, audit: Audit) -> Case:
    causes = list(cause_parts(model, audit.target, audit.report.findings, None))
    message = render_text(Document("", causes, {})).strip()
    return Case(_label(audit.target), model, "passed" if audit.report.ok else "failure", message)


def _facts(audits: Sequence[Audit]) -> Facts:
    """Of audits that differ only in their targets."""
    smallest = str(audits[0].smallest_target or "none holds it")
    targets = (("target", str(audit.target)) for audit in audits)
    return Facts([*targets, ("smallest target", smallest), *demand_facts(audits[0].demands)])


def _finding_parts(model: str, audit: Audit, shown: int | None) -> Iterator[Part]:
    """`shown` is how many findings of each cause are listed. None lists all, and every limit."""
    yield from cause_parts(model, audit.target, audit.report.findings, shown)
    yield from cause_parts(model, audit.target, audit.left_to_cpu, shown and 1, on_cpu=True)
    if shown is None:
        yield _headroom_table(audit.headroom)
    else:
        yield _headroom_table(_near_limits(audit))
        yield Details("Headroom on every limit", [_headroom_table(audit.headroom)])


def _near_limits(audit: Audit) -> list[Headroom]:
    return [room for room in audit.headroom if room.value and room.value >= _NEAR * room.limit]


def _headroom_table(rooms: Sequence[Headroom]) -> Table:
    return Table(("limit", "used", "allowed", "headroom", "peak at"), list(map(_headroom_row, rooms)))


def _headroom_row(room: Headroom) -> list[Cell]:
    name = f"{room.name} (bytes)" if room.name == "max_log2_size" else room.name
    used = Bar(f"{room.value:,}", min(room.value, room.limit) / max(room.limit, 1))
    spare = room.spare if room.spare >= 0 else Mark(f"{room.spare:,}", "bad")
    return [name, used, room.limit, spare, short_location(room.location) if room.location else ""]


def _many(rows: Sequence[ModelAudit], details: bool) -> Iterator[Part]:
    names = _short_paths([row.model for row in rows])
    yield _matrix(rows, names)
    if any(audit.demands for row in rows for audit in row.audits):
        yield Note(LEGEND)
    sections = (one for at, row in enumerate(rows) for one in _sections(row, at, names[at], details))
    yield from sorted(sections, key=lambda section: section.is_quiet)


def _sections(row: ModelAudit, number: int, name: str, details: bool) -> Iterator[Section]:
    if row.unreadable:
        yield Section(name, _anchor(number, 0), [Note(row.unreadable)])
    shown_in = _section_columns(row.audits)
    for column in dict.fromkeys(shown_in):
        audit = row.audits[column]
        alike = [one for one, place in zip(row.audits, shown_in, strict=True) if place == column]
        findings = _finding_parts(row.model, audit, None if details else 1)
        parts = [_facts(alike), *findings] if details else [PageOnly(_facts(alike)), *findings]
        is_notable = details or not audit.report.ok or audit.left_to_cpu or _near_limits(audit)
        title = f"{name} against {', '.join(_label(one.target) for one in alike)}"
        yield Section(title, _anchor(number, column), parts, is_quiet=not is_notable)


def _section_columns(audits: Sequence[Audit]) -> list[int]:
    """The column whose section shows each audit. Targets that fail in the same way share one."""
    keys = [at if one.report.ok else (one.report, one.headroom, one.demands) for at, one in enumerate(audits)]
    return list(map(keys.index, keys))


def _short_paths(paths: Sequence[str]) -> list[str]:
    """Without the folder that they all share."""
    levels = zip(*(PurePath(path).parent.parts for path in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [str(PurePath(*PurePath(path).parts[shared:])) if shared else path for path in paths]


def _anchor(row: int, column: int) -> str:
    return f"model-{row + 1}-target-{column + 1}"


def _matrix(rows: Sequence[ModelAudit], names: Sequence[str]) -> Table:
    # With no target given, each package or module may name its own, which then goes in its cell.
    by_column = zip(*(row.audits for row in rows if row.audits), strict=True)
    targets = [{audit.target.name for audit in audits} for audits in by_column]
    is_mixed = any(len(own) > 1 for own in targets)
    columns = [(None if is_mixed else next(iter(own))) or "verdict" for own in targets] or ["verdict"]
    has_needs = not any(audit.demands for row in rows for audit in row.audits)
    cells: list[list[Cell]] = []
    for number, (row, name) in enumerate(zip(rows, names, strict=True)):
        verdicts = [
            Link(_verdict(audit), _cell_lines(audit, is_mixed), _anchor(number, column))
            for column, audit in zip(_section_columns(row.audits), row.audits, strict=True)
        ] or [Link(Mark("unreadable", "bad"), (), _anchor(number, 0))] * len(columns)
        smallest = next((str(audit.smallest_target) for audit in row.audits if audit.smallest_target), "")
        cells.append([name, *verdicts, *[smallest] * has_needs])
    return Table(("model", *columns, *["smallest target"] * has_needs), cells)


def _cell_lines(audit: Audit, with_target: bool) -> list[str]:
    return [*[f"target {_label(audit.target)}"] * with_target, *demand_lines(audit.demands)]


def _verdict(audit: Audit) -> Mark:
    if findings := audit.report.findings:
        return Mark(counted(len(findings), "finding"), "bad")
    return Mark("conforms, partly on the CPU" if audit.left_to_cpu else "conforms", "good")
