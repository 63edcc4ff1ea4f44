"""The check, and the audit that adds what the graph needs and how much room it has."""

from dataclasses import dataclass
from itertools import product

from tosa_deploy.checker.ledger import Ledger, bound
from tosa_deploy.checker.targets import resolve_target
from tosa_deploy.checker.walker import check_graph
from tosa_deploy.errors import UsageError
from tosa_deploy.findings import Finding, Location, Report
from tosa_deploy.graph import Graph
from tosa_deploy.spec.features import LEVELS, LIMITS, PROFILES, VERSIONS, Need
from tosa_deploy.spec.target import Target

_RUN_TIME_CODES = ("unpredictable", "variable-uninitialised")


@dataclass(frozen=True)
class Headroom:
    """The most that a graph uses of one limit. For `max_log2_size`, both figures are bytes."""

    name: str
    value: int
    limit: int
    location: Location | None
    """Where the graph first reaches `value`; None if nothing in it is subject to the limit."""

    @property
    def spare(self) -> int:
        return self.limit - self.value


@dataclass(frozen=True)
class Demands:
    """What one invocation of the compiled program takes. The sizes are None if it does not compile."""

    arena_bytes: int | None = None
    program_bytes: int | None = None
    fast_bytes: int = 0
    estimated_cycles: int | None = None
    clock_hz: float | None = None
    is_partial: bool = False
    """Whether the cycles leave out what the CPU does beside an NPU."""
    note: str = ""
    """Where the cycles are from, or why a figure is missing."""

    @property
    def estimated_ms(self) -> float | None:
        cycles = self.estimated_cycles
        return None if cycles is None or self.clock_hz is None else round(cycles * 1000 / self.clock_hz, 6)


@dataclass(frozen=True)
class Audit:
    target: Target
    report: Report
    smallest_target: Target | None
    """None if the graph is illegal, or exceeds every level."""
    headroom: tuple[Headroom, ...]
    left_to_cpu: tuple[Finding, ...] = ()
    """What the target's NPU cannot run, where the CPU beside it will."""
    demands: Demands | None = None


def check(graph: Graph, target: Target | None = None) -> Report:
    """Every finding in every function. Without a target, the module's own or else the default one applies."""
    return _report(graph, _examine(graph, target))


def check_runnable(graph: Graph, target: Target) -> Report:
    """`check` of a graph that was just made runnable. It looks again only if it might find something."""
    needs = graph.needs
    is_covered = (
        needs is not None
        and not (target.strict or target.limits or target.dropped_operators)
        and needs.spec <= target.spec
        and all(needs.limit(name) <= target.limit(name) for name in LIMITS)
        and {*needs.profiles} <= {*target.profiles}
        and {*needs.extensions} <= {*target.extensions}
    )
    return Report([]) if is_covered else check(graph, target)


def obstacles_to_running(report: Report) -> Report:
    """Leaves out what only foretells a run's failure: the run says more, and a given state may avert it."""
    return Report([finding for finding in report.findings if finding.code not in _RUN_TIME_CODES])


def audit(graph: Graph, target: Target | None = None) -> Audit:
    ledger = _examine(graph, target)
    report = _report(graph, ledger)
    headroom = []
    for name in LIMITS:
        value, place = ledger.peaks.get(name, (0, None))
        location = ledger.locate(place) if place else None
        headroom.append(Headroom(name, value, bound(ledger.target, name), location))
    legal = all(finding.kind != "error" for finding in report.findings)
    return Audit(ledger.target, report, _smallest_target(ledger) if legal else None, tuple(headroom))


def _report(graph: Graph, ledger: Ledger) -> Report:
    return Report([*graph.defects, *(graph.nonstandard if ledger.target.strict else ()), *ledger.findings])


def _examine(graph: Graph, target: Target | None) -> Ledger:
    try:
        ledger = Ledger(target or resolve_target(graph), graph.source)
    except UsageError as error:
        ledger = Ledger(Target(), graph.source)
        ledger.report("target-env", str(error).removeprefix(f"{graph.source}: "))
    check_graph(ledger, graph)
    return ledger


def _smallest_target(ledger: Ledger) -> Target | None:
    """Prefers the older version, then one profile to two, then few extensions."""
    fitting = (
        level
        for level in LEVELS
        if all(value <= bound(level, name) for name, (value, _) in ledger.peaks.items())
    )
    level = next(fitting, None)
    if level is None:
        return None
    for version, profiles in product(VERSIONS, (PROFILES[:1], PROFILES[1:], PROFILES)):
        generous = Target(spec=version, profiles=profiles)
        met = [[need for need in choices if generous.meets(need)] for choices in ledger.needs]
        if all(met):
            return Target(
                spec=version,
                level=level,
                profiles=profiles,
                extensions=_fewest_extensions(met),
                validate_function_signature=ledger.target.validate_function_signature,
                allow_invalid_op_datatype_combinations=ledger.target.allow_invalid_op_datatype_combinations,
            )
    return None


def _fewest_extensions(choices: list[list[Need]]) -> set[str]:
    """Settles the needs that leave no choice first, so that the others can share their extensions."""
    chosen: set[str] = set()
    for needs in sorted(choices, key=len):
        chosen |= min((need.extensions - chosen for need in needs), key=len)
    return chosen
