"""Findings grouped by their cause, each group with one fix."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from tosa_deploy.checker import CODES
from tosa_deploy.findings import Finding, Location
from tosa_deploy.report.document import Details, Mark, Note, Part, TextOnly, counted, short_name
from tosa_deploy.spec.target import Target

_ERRORS_SHOWN = 10
_FLOAT = "float"
_NEEDS = ("needs-profile", "needs-extension")
_FLOAT_TYPE = re.compile(r"\b(fp32|fp16|bf16)\b")
_LAYER = re.compile(r"\w*(CONV[23]D|MATMUL)\b")


def cause_parts(
    model: str, target: Target, findings: Sequence[Finding], shown: int | None, on_cpu: bool = False
) -> Iterator[Part]:
    """`shown` is how many findings of each cause are listed, or None for all."""
    groups: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[_cause(finding, target)].append(finding)
    # Illegal TOSA comes first, since no target mends it.
    ranked = sorted(groups.items(), key=lambda item: (item[1][0].kind != "error", -len(item[1])))
    for (code, need), group in ranked:
        summary, fix = (
            _float_advice(model, group, on_cpu) if code == _FLOAT else _advice(code, need, group, on_cpu)
        )
        if len(group) == 1 and not on_cpu:
            yield Note(str(replace(group[0], fix=fix)))
            continue
        count = f"On the CPU: {counted(len(group), 'operator')}" if on_cpu else counted(len(group), "finding")
        codes = ", ".join(dict.fromkeys(one.code for one in group))
        has_own_fixes = code != _FLOAT and len({one.fix for one in group}) > 1
        chosen = _examples(group, shown)
        listed = [_line(one, has_own_fixes) for at, one in enumerate(group) if at in chosen]
        rest = [_line(one, has_own_fixes) for at, one in enumerate(group) if at not in chosen]
        text = "\n  ".join([f"{summary} [{codes}]", *([f"fix: {fix}"] if fix else []), *listed])
        yield Note(text, Mark(f"{count}.", "warning" if on_cpu else "bad"))
        if rest:
            yield TextOnly(Note(f"  and {len(rest):,} more, which --details lists"))
            yield Details(f"The other {len(rest):,}", list(map(Note, rest)))


def with_advice(model: str, target: Target, findings: Sequence[Finding]) -> list[Finding]:
    """For a report that lists findings one by one. Those about floats get the fix of their group."""
    floats = [one for one in findings if _cause(one, target)[0] == _FLOAT]
    fix = _float_advice(model, floats, on_cpu=False)[1]
    return [replace(one, fix=fix) if _cause(one, target)[0] == _FLOAT else one for one in findings]


def _examples(group: Sequence[Finding], shown: int | None) -> Collection[int]:
    """The first with each message. One fix seldom mends all illegal TOSA, so more of that is listed."""
    if shown is None or len(group) <= shown:
        return range(len(group))
    firsts: dict[str, int] = {}
    for index, finding in enumerate(group):
        firsts.setdefault(finding.message, index)
    return list(firsts.values())[: _ERRORS_SHOWN if group[0].kind == "error" else shown]


def _cause(finding: Finding, target: Target) -> tuple[str, str]:
    """The code, and the profile or extension that is needed."""
    if finding.code not in _NEEDS:
        return finding.code, ""
    if "pro-fp" not in target.profiles and _FLOAT_TYPE.search(finding.message):
        return _FLOAT, ""
    return finding.code, finding.message.rpartition(" needs ")[2]


def _advice(code: str, need: str, group: Sequence[Finding], on_cpu: bool) -> tuple[str, str | None]:
    known, fixes = CODES[code], {one.fix for one in group}
    fix = fixes.pop() if len(fixes) == 1 else known.fix
    if on_cpu and (need or fix == known.fix):  # those are for a target with no CPU to fall back on
        fix = None
    if code == "dropped-operator":
        need = ", ".join(dict.fromkeys(one.message.rpartition(" has no ")[2] for one in group))
    return f"The {'NPU' if on_cpu else 'target'} lacks {need}." if need else known.summary, fix


def _float_advice(model: str, group: Sequence[Finding], on_cpu: bool) -> tuple[str, str]:
    lack = f"the {'NPU' if on_cpu else 'target'} takes only integers"
    if not any(_LAYER.match(finding.message) for finding in group):
        return (
            f"The model does some work in floats, and {lack}.",
            "export the model with integer operators, inputs and outputs",
        )
    is_source = PurePath(model).suffix.lower() in (".onnx", ".tflite")
    subject = "it" if is_source else "the .onnx or .tflite file that it came from"
    command = f"tosa-deploy quantize {shlex.quote(model) if is_source else 'FILE'} --inputs CALIBRATION.npz"
    return f"This model is float, and {lack}.", f"quantize {subject}: {command} -o int8.tdpkg"


def _line(finding: Finding, with_fix: bool) -> str:
    kind = "error" if finding.kind == "error" else ""  # which editors look for
    text = ": ".join(filter(None, (short_location(finding.location), kind, finding.message)))
    return f"{text}; {finding.fix}" if with_fix and finding.fix else text


def short_location(place: Location) -> str:
    """The file's name stays where a line number needs it."""
    return str(replace(place, file=place.file if place.line else None, origin=short_name(place.origin or "")))
