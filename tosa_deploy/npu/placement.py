"""Decides which steps the NPU runs. The target says what it lacks, and Vela has the last word."""

import heapq
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from tosa_deploy.checker import check
from tosa_deploy.findings import Finding
from tosa_deploy.graph import Graph, Operator
from tosa_deploy.graph.macs import operator_macs
from tosa_deploy.graph.npu_operator import Stream
from tosa_deploy.npu.deployment import Deployment, Part
from tosa_deploy.npu.parts import Pipeline, is_pure
from tosa_deploy.npu.spelling import Spelling
from tosa_deploy.npu.vela import Compiled, Refused, Vela
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.npus import NPUS
from tosa_deploy.spec.target import Target

_VIEWS = ("RESHAPE", "IDENTITY")
_POOLS = ("AVG_POOL2D", "MAX_POOL2D")
_WORTHWHILE_ELEMENTS = 4096
"""Beside CPU parts, a stretch with no layer must compute this many to be worth two more hand-overs."""


Judge = Callable[[Pipeline, Graph, Stream], str | None]
"""Says what is wrong with a part's command stream, if anything is."""


class _WrongResults(Refused):
    """The judge found a stream wrong. That depends on the values, so units of the same form may be right."""


@dataclass(frozen=True)
class Plan:
    deployment: Deployment
    compiled: Sequence[Compiled | None]
    """For each part: what Vela made of it, or None if the CPU runs it."""
    obstacles: list[Finding]
    """Why the NPU cannot run the whole graph."""
    reasons: list[Finding]
    """The first of those for each group of operators."""
    vela: Vela


def plan_for_npu(
    graph: Graph,
    target: Target,
    optimize: Optimize,
    vela_options: Sequence[str] = (),
    judge: Judge | None = None,
) -> Plan:
    """What `judge` finds wrong is left to the CPU, like what Vela refuses."""
    vela, pipeline = Vela(target, optimize, vela_options), Pipeline(graph)
    placer = _Placer(pipeline, target, vela, judge)
    placed = placer.place()
    parts = [Part(steps, one.stream, one.cycles) if one else Part(steps, None) for steps, one in placed]
    obstacles = [finding for unit in placer.units for finding in unit.obstacles]
    reasons = [unit.obstacles[0] for unit in placer.units if unit.obstacles]
    return Plan(Deployment(pipeline, parts), [compiled for _, compiled in placed], obstacles, reasons, vela)


def known_obstacles(graph: Graph, target: Target) -> tuple[list[Finding], bool]:
    """Those that show without Vela, and whether they leave anything for the NPU."""
    units = _find_units(Pipeline(graph), target)
    return [one for unit in units for one in unit.obstacles], any(not unit.obstacles for unit in units)


@dataclass(eq=False)
class _Unit:
    """Steps that are never separated, such as a layer and its RESCALE."""

    steps: list[int]
    obstacles: list[Finding] = field(default_factory=list)
    followers: list["_Unit"] = field(default_factory=list)


class _Placer:
    def __init__(self, pipeline: Pipeline, target: Target, vela: Vela, judge: Judge | None) -> None:
        self.units = _find_units(pipeline, target)
        self._pipeline, self._vela, self._judge = pipeline, vela, judge
        self._results: dict[tuple[int, ...], Compiled | Refused] = {}

    def place(self) -> list[tuple[list[int], Compiled | None]]:
        """Parts that cover every step, in an order in which they can run."""
        while True:
            placed: list[tuple[list[int], Compiled | None]] = []
            for stretch in self._stretches():
                result = self._compile(stretch) if self._is_for_npu(stretch) else None
                if isinstance(result, Refused):
                    self._find_culprits(stretch)
                    break
                if placed and not (result or placed[-1][1]):
                    placed[-1] = (sorted(placed[-1][0] + _steps(stretch)), None)
                else:
                    placed.append((_steps(stretch), result))
            else:
                return placed

    def _stretches(self) -> Iterator[list[_Unit]]:
        """The CPU and the NPU take turns, and each does all that it can before it hands over."""
        waiting = dict.fromkeys(self.units, 0)
        for follower in (one for unit in self.units for one in unit.followers):
            waiting[follower] += 1
        ready: tuple[list[tuple[int, _Unit]], ...] = ([], [])
        for unit in self.units:
            if not waiting[unit]:
                heapq.heappush(ready[not unit.obstacles], (unit.steps[-1], unit))
        while any(ready):
            for queue in ready:
                stretch = []
                while queue:
                    stretch.append(heapq.heappop(queue)[1])
                    for follower in stretch[-1].followers:
                        waiting[follower] -= 1
                        if not waiting[follower]:
                            heapq.heappush(ready[not follower.obstacles], (follower.steps[-1], follower))
                yield from [stretch] if stretch else ()

    def _is_for_npu(self, stretch: list[_Unit]) -> bool:
        if stretch[0].obstacles:
            return False
        steps = [self._pipeline.steps[index] for index in _steps(stretch)]
        ends = (self._pipeline.steps[unit.steps[-1]] for unit in stretch)
        return (
            len(stretch) == len(self.units)
            or any(step.name in _POOLS or operator_macs(step) for step in steps)
            or sum(end.outputs[0].size for end in ends if end.name not in _VIEWS) >= _WORTHWHILE_ELEMENTS
        )

    def _compile(self, units: list[_Unit]) -> Compiled | Refused:
        key = tuple(_steps(units))
        if key not in self._results:
            try:
                part = self._pipeline.part(key)
                compiled = self._vela.compile(part)
                fault = self._judge(self._pipeline, part, compiled.stream) if self._judge else None
                self._results[key] = _WrongResults(fault) if fault else compiled
            except Refused as refusal:
                self._results[key] = refusal
        return self._results[key]

    def _find_culprits(self, stretch: list[_Unit]) -> None:
        """Vela does not say where it stopped, so this is bisection."""
        good, bad = 0, len(stretch)
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (
                (good, middle) if isinstance(self._compile(stretch[:middle]), Refused) else (middle, bad)
            )
        culprits, reason = [stretch[good]], str(self._compile(stretch[:bad]))
        if type(self._compile(culprits)) is Refused:
            form = self._form(stretch[good])
            culprits = [unit for unit in self.units if not unit.obstacles and self._form(unit) == form]
        for unit in culprits:
            unit.obstacles.append(_obstacle(self._pipeline, unit, self._vela.accelerator, reason))

    def _form(self, unit: _Unit) -> Hashable:
        """Units of one form are refused alike, which saves asking about each step of an unrolled loop."""
        return tuple(
            (
                step.name,
                repr(step.attrs),
                *((one.shape, one.element) for one in (*step.inputs, *step.outputs)),
            )
            for step in map(self._pipeline.steps.__getitem__, unit.steps)
        )


def _steps(units: list[_Unit]) -> list[int]:
    return sorted(index for unit in units for index in unit.steps)


def _obstacle(pipeline: Pipeline, unit: _Unit, npu: str | None, reason: str) -> Finding:
    steps = [pipeline.steps[index] for index in unit.steps]
    step = next((one for one in steps if one.name not in (*_VIEWS, "RESCALE")), steps[0])
    return Finding("npu-operator", "target", f"{npu} cannot run this {step.name}; {reason}", step.location)


def _find_units(pipeline: Pipeline, target: Target) -> list[_Unit]:
    spelling = Spelling(pipeline.part(range(len(pipeline.steps))), NPUS[str(target.npu)])
    numbers = {step: index for index, step in enumerate(pipeline.steps)}
    groups = [
        steps for group in spelling.groups if (steps := [numbers[one] for one in group if one in numbers])
    ]
    units: list[_Unit] = []
    for is_together, run in groupby(groups, lambda steps: steps[-1] in pipeline.together):
        if is_together:
            units.append(_Unit(sorted(index for steps in run for index in steps)))
            reason = "a variable that a loop or a branch uses must stay on the CPU"
            units[-1].obstacles.append(_obstacle(pipeline, units[-1], target.npu, reason))
            continue
        for steps in run:
            if units and not units[-1].obstacles and _rescales_accumulator(pipeline, steps, units[-1]):
                units[-1].steps += steps
            else:
                units.append(_Unit(steps))
    target = replace(target, validate_function_signature=False)
    for unit in units:
        if not unit.obstacles:
            graph = spelling.of(pipeline.steps[index] for index in unit.steps)
            unit.obstacles += check(graph, target).findings if graph.main.operators else []
            results = (one for operator in graph.main.walk() for one in operator.outputs)
            if not unit.obstacles and (reason := next(filter(None, map(spelling.inexact.get, results)), "")):
                unit.obstacles.append(_obstacle(pipeline, unit, target.npu, reason))
        if not unit.obstacles and not all(is_pure(pipeline.steps[index]) for index in unit.steps):
            unit.obstacles.append(
                _obstacle(pipeline, unit, target.npu, "only the application has its kernel")
            )
    _link(pipeline, units)
    return units


def _rescales_accumulator(pipeline: Pipeline, steps: list[int], previous: _Unit) -> bool:
    """The NPU does both at once, and cannot store an int48."""
    step, maker = pipeline.steps[steps[0]], pipeline.steps[previous.steps[-1]]
    if step.name != "RESCALE" or step.inputs[0] not in maker.outputs:
        return False
    return maker.name == "RESIZE" or bool(operator_macs(maker)) or step.inputs[0].element is Element.INT48


def _link(pipeline: Pipeline, units: list[_Unit]) -> None:
    """A unit follows those whose results it reads, and steps with effects keep their order."""
    owners = {index: unit for unit in units for index in unit.steps}
    last_effect: _Unit | None = None
    for unit in units:
        steps: list[Operator] = [pipeline.steps[index] for index in unit.steps]
        readers = sorted({index for step in steps for one in step.outputs for index in pipeline.readers[one]})
        unit.followers += dict.fromkeys(owners[index] for index in readers if owners[index] is not unit)
        if not all(map(is_pure, steps)):
            if last_effect:
                last_effect.followers.append(unit)
            last_effect = unit
