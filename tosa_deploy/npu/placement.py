"""Decides which steps the NPU runs. The target says what it lacks, and Vela has the last word."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from tosa_deploy.checker import check
from tosa_deploy.findings import Finding
from tosa_deploy.graph import Graph, Operator
from tosa_deploy.npu.deployment import Deployment, Part
from tosa_deploy.npu.parts import Pipeline
from tosa_deploy.npu.vela import Compiled, Refused, Vela
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.target import Target

_WORTH_A_PART = (
    "CONV2D",
    "CONV3D",
    "DEPTHWISE_CONV2D",
    "TRANSPOSE_CONV2D",
    "MATMUL",
    "AVG_POOL2D",
    "MAX_POOL2D",
)
"""Between CPU parts, a stretch with none of these is not worth two more hand-overs."""


@dataclass(frozen=True)
class Plan:
    deployment: Deployment
    compiled: Sequence[Compiled | None]
    """For each part: what Vela made of it, or None if the CPU runs it."""
    obstacles: list[Finding]
    """Why the NPU cannot run the whole graph."""
    vela: Vela


def plan_for_npu(graph: Graph, target: Target, optimize: Optimize, vela_options: Sequence[str] = ()) -> Plan:
    vela, pipeline = Vela(target, optimize, vela_options), Pipeline(graph)
    placer = _Placer(pipeline, target, vela)
    placed = placer.place()
    parts = [Part(steps, compiled.stream if compiled else None) for steps, compiled in placed]
    return Plan(Deployment(pipeline, parts), [compiled for _, compiled in placed], placer.obstacles, vela)


class _Placer:
    def __init__(self, pipeline: Pipeline, target: Target, vela: Vela) -> None:
        self.obstacles: list[Finding] = []
        self._pipeline = pipeline
        self._steps = pipeline.steps
        self._target = replace(target, validate_function_signature=False)
        self._vela = vela

    def place(self) -> list[tuple[range, Compiled | None]]:
        """Parts that cover every step, in order."""
        on_npu: list[tuple[range, Compiled | None]] = []
        for fits, units in groupby(self._units(), self._fits):
            stretch = list(units)
            on_npu += self._compile(stretch) if fits else []
        placements: list[tuple[range, Compiled | None]] = []
        start = 0
        for span, compiled in [*on_npu, (range(len(self._steps), 0), None)]:
            if start < span.start:
                placements.append((range(start, span.start), None))
            placements.append((span, compiled))
            start = span.stop
        return placements[:-1]

    def _units(self) -> Iterator[range]:
        """An accumulator stays with its RESCALE: the NPU does both at once, and cannot store an int48."""
        start = 0
        for index, step in enumerate(self._steps):
            following = self._steps[index + 1 : index + 2]
            if not (following and _rescales_accumulator(following[0], step)):
                yield range(start, index + 1)
                start = index + 1

    def _fits(self, unit: range) -> bool:
        together = self._pipeline.together
        if unit.start < together.stop and together.start < unit.stop:
            if together.start in unit:
                self._blame(unit, "a variable that a loop or a branch uses must stay on the CPU")
            return False
        findings = check(self._pipeline.part(unit), self._target).findings
        self.obstacles += findings
        return not findings

    def _compile(self, units: list[range]) -> list[tuple[range, Compiled]]:
        placements = []
        while self._is_worthwhile(units):
            count, stream = self._longest_start(units)
            if stream and self._is_worthwhile(units[:count]):
                placements.append((_joined(units[:count]), stream))
            units = units[count + 1 :]
        return placements

    def _is_worthwhile(self, units: list[range]) -> bool:
        span = _joined(units) if units else range(0)
        return bool(span) and (
            len(span) == len(self._steps) or any(self._steps[index].name in _WORTH_A_PART for index in span)
        )

    def _longest_start(self, units: list[range]) -> tuple[int, Compiled | None]:
        """How many units Vela takes. It does not say where it stopped, so the rest is bisection."""
        good, bad, count = 0, len(units) + 1, len(units)
        stream, reason = None, ""
        while count > good:
            try:
                stream, good = self._vela.compile(self._pipeline.part(_joined(units[:count]))), count
            except Refused as refusal:
                reason, bad = str(refusal), count
            count = (good + bad) // 2
        if good < len(units):
            self._blame(units[good], f"Vela says: {reason}")
        return good, stream

    def _blame(self, unit: range, reason: str) -> None:
        step = self._steps[unit.start]
        message = f"{self._target.npu} cannot run this {step.name}; {reason}"
        self.obstacles.append(Finding("npu-operator", "target", message, step.location))


def _joined(units: list[range]) -> range:
    return range(units[0].start, units[-1].stop)


def _rescales_accumulator(step: Operator, previous: Operator) -> bool:
    if step.name != "RESCALE" or step.inputs[0] not in previous.outputs:
        return False
    return previous.name in (*_WORTH_A_PART, "RESIZE") or step.inputs[0].element is Element.INT48
