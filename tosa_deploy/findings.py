"""What a check says about a graph, and where."""

from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["error", "level", "target"]


@dataclass(frozen=True, slots=True)
class Location:
    """A place in a model. Text files have a line; binary ones name the operator or tensor."""

    file: str | None = None
    line: int | None = None
    column: int | None = None
    item: str | None = None
    """For example `main: operator 12 (CONV2D)`."""
    origin: str | None = None
    """The layer's name in the framework that made the model, from MLIR's `loc(...)`."""

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line, self.column) if part is not None)
        text = ": ".join(part for part in (place, self.item) if part)
        return f"{text} [{self.origin}]".lstrip() if self.origin else text


@dataclass(frozen=True, slots=True)
class Finding:
    """A broken rule. `kind` is `error` (illegal TOSA), `level` or `target` (profile, extension, version)."""

    code: str
    kind: Kind
    message: str
    location: Location = Location()
    value: int | None = None
    limit: int | None = None
    fix: str | None = None

    def __str__(self) -> str:
        text = ": ".join(part for part in (str(self.location), self.kind, self.message) if part)
        return f"{text} [{self.code}]" + (f"\n  fix: {self.fix}" if self.fix else "")


@dataclass(slots=True)
class Report:
    """Every finding of one check."""

    findings: list[Finding] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.findings
