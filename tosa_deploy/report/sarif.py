"""Findings as a SARIF 2.1.0 log, which code-scanning services show beside the source line."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from tosa_deploy.checker import CODES
from tosa_deploy.findings import Finding, Location
from tosa_deploy.report.document import Json
from tosa_deploy.version import __version__


def sarif_log(findings: Sequence[tuple[str, str, Finding]], unreadable: Mapping[str, str]) -> Json:
    """Each finding comes with its model's path and its target's name."""
    rules = [
        {"id": code, "shortDescription": {"text": CODES[code].summary}, "help": {"text": CODES[code].fix}}
        for code in sorted({finding.code for _, _, finding in findings})
    ]
    notifications = [
        {"level": "error", "message": {"text": reason}, "locations": [_location(model, Location())]}
        for model, reason in unreadable.items()
    ]
    run = {
        "tool": {"driver": {"name": "tosa-deploy", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not unreadable, "toolExecutionNotifications": notifications}],
        "results": [_result(*one) for one in findings],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _result(model: str, target: str, finding: Finding) -> Json:
    # Without a line of its own, only the message can show which operator is meant.
    place = "" if finding.location.line else str(replace(finding.location, file=None))
    message = ": ".join(filter(None, (place, finding.message)))
    return {
        "ruleId": finding.code,
        "level": "error",
        "message": {"text": message + (f"; fix: {finding.fix}" if finding.fix else "")},
        "locations": [_location(model, finding.location)],
        "properties": {
            "kind": finding.kind,
            "target": target,
            "value": finding.value,
            "limit": finding.limit,
        },
    }


def _location(model: str, location: Location) -> Json:
    path = Path(model)
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    # GitHub requires a line, even in a binary file.
    region = {"startLine": location.line or 1, "startColumn": location.column or 1}
    physical: Json = {"artifactLocation": {"uri": uri}, "region": region}
    logical = [{"name": name} for name in (location.item, location.origin) if name]
    return {"physicalLocation": physical, "logicalLocations": logical}
