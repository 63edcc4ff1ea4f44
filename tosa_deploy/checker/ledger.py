"""Collects what one check learns: findings, what the graph needs, and how near it comes to each limit."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tosa_deploy.checker.codes import CODES
from tosa_deploy.findings import Finding, Location
from tosa_deploy.graph import Tensor
from tosa_deploy.spec.features import LEVELS, LIMITS, Need
from tosa_deploy.spec.target import Target


@dataclass(slots=True)
class Place:
    """Where the checker is. Few places ever need their Location, so it is made on demand."""

    source: Location
    scope: str
    index: int | None = None
    operator: str | None = None

    def location(self) -> Location:
        if self.source.item:
            return self.source
        item = (
            self.scope if self.operator is None else f"{self.scope}: operator {self.index} ({self.operator})"
        )
        return replace(self.source, item=item)


def bound(limits: Target | str, name: str) -> int:
    """The largest value allowed by a target or a level. MAX_LOG2_SIZE bounds bytes."""
    limit = LEVELS[limits][name] if isinstance(limits, str) else limits.limit(name)
    return (1 << limit) - 1 if name == "max_log2_size" else limit


class Ledger:
    def __init__(self, target: Target, file: str | None) -> None:
        self.target = target
        self.place = Place(Location(), "module")
        self.needs: dict[tuple[Need, ...], bool] = {}
        """Each choice of needs that the graph has, and whether the target meets it."""
        self.peaks: dict[str, tuple[int, Place]] = {}
        self.count = 0
        """Of all findings so far, withdrawn ones included."""
        self._file = file
        self._findings: dict[int, Finding] = {}
        self._provisional: dict[Tensor, range] = {}
        self._bounds = {name: bound(target, name) for name in LIMITS}

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings.values())

    def locate(self, place: Place) -> Location:
        location = place.location()
        return location if location.file else replace(location, file=self._file)

    def report(
        self,
        code: str,
        message: str,
        value: int | None = None,
        limit: int | None = None,
        fix: str | None = None,
    ) -> None:
        kind, _, usual_fix = CODES[code]
        self._findings[self.count] = Finding(
            code, kind, message, self.locate(self.place), value, limit, fix or usual_fix
        )
        self.count += 1

    def has_error_since(self, number: int) -> bool:
        return any(self._findings[later].kind == "error" for later in range(number, self.count))

    @contextmanager
    def at(self, place: Place) -> Iterator[None]:
        outer, self.place = self.place, place
        yield
        self.place = outer

    def make_provisional(self, constant: Tensor, since: int) -> None:
        """The findings from number `since` on are about a constant."""
        self._provisional[constant] = range(since, self.count)

    def withdraw(self, operands: Iterable[Tensor], *codes: str) -> None:
        """An operator's finding stands for those of its constants that have the same cause."""
        for tensor in operands:
            for number in self._provisional.get(tensor, ()):
                if number in self._findings and self._findings[number].code in codes:
                    del self._findings[number]

    def measure(self, name: str, value: int, what: str, quiet: bool = False) -> None:
        """Holds a value against the limit `name`. A quiet one counts only toward the peak."""
        if name not in self.peaks or value > self.peaks[name][0]:
            self.peaks[name] = value, self.place
        limit = self._bounds[name]
        if value <= limit or quiet:
            return
        code = name.replace("_", "-")
        owner = "the target" if name in self.target.limits else f"level {self.target.level}"
        setting = f"{name.upper()} = {self.target.limit(name)}"
        level = next((level for level in LEVELS if value <= bound(level, name)), self.target.level)
        fix = CODES[code].fix + (
            f", or use level {level}" if bound(level, name) > bound(self.target.level, name) else ""
        )
        self.report(code, f"{what} is {value}, but {owner} allows {limit} ({setting})", value, limit, fix)

    def meets(self, choices: tuple[Need, ...]) -> bool:
        """Notes that the graph needs any one of these, and tells whether the target offers one."""
        met = self.needs.get(choices)
        if met is None:
            met = self.needs[choices] = any(map(self.target.meets, choices))
        return met

    def report_unmet(self, what: str, choices: tuple[Need, ...]) -> None:
        need = min(choices, key=lambda need: len(self._lacking(need)) + need.lenient)
        lacking = self._lacking(need)
        if not lacking:
            self.report("nonstandard", f"{what} is not in the specification, though common tools accept it")
            return
        if need.version > self.target.spec:
            # A target of an older version may list a later one's extensions, but cannot use them.
            lacking += [
                ("extension", name) for name in sorted(need.extensions) if ("extension", name) not in lacking
            ]
        parts = [f"TOSA {name}" if kind == "version" else f"the {kind} {name}" for kind, name in lacking]
        wanted = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
        fix = f"use a target with {wanted}, or change the model to do without"
        self.report(f"needs-{lacking[0][0]}", f"{what} needs {wanted}", fix=fix)

    def require(self, what: str, *choices: Need) -> None:
        if not self.meets(choices):
            self.report_unmet(what, choices)

    def _lacking(self, need: Need) -> list[tuple[str, str]]:
        lacking = [("version", need.version)] if need.version > self.target.spec else []
        if need.profile and need.profile not in self.target.profiles:
            lacking.append(("profile", need.profile))
        return lacking + [("extension", name) for name in sorted(need.extensions - {*self.target.extensions})]
