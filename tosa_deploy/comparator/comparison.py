"""Holds what a device gave against what is expected of it, output by output and variable by variable."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

from tosa_deploy.comparator import caveats
from tosa_deploy.comparator.caveats import Caveat
from tosa_deploy.comparator.precision import has_rule, judge_graph
from tosa_deploy.comparator.rounding import Noise, Paths
from tosa_deploy.comparator.tolerance import PRECISIONS, Tolerance
from tosa_deploy.comparator.vectors import Results, Values, Vectors, execute
from tosa_deploy.comparator.verdict import Verdict
from tosa_deploy.device.base import Model
from tosa_deploy.device.simulator import SimulatorDevice, SimulatorModel
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.npu_operator import has_streams
from tosa_deploy.graph.values import slots
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.elements import Element

if TYPE_CHECKING:
    from tosa_deploy.comparator.source_operators import SourceDifference

log = logging.getLogger(__name__)

Role = Literal["output", "variable"]

SIMULATOR = "the simulator"
SPECIFICATION = "the specification"


@dataclass(frozen=True)
class TensorCheck:
    """One tensor over all invocations, with the first verdict that failed or else the one with most error."""

    role: Role
    name: str
    against: str
    invocation: int
    verdict: Verdict
    wrong: Sequence[int]
    """The invocations in which it fails."""
    passes_zeros: bool
    """In every invocation."""
    largest_error: float
    """In any invocation."""

    @property
    def wrong_invocations(self) -> int:
        return len(self.wrong)

    @property
    def passed(self) -> bool:
        return self.verdict.passed


@dataclass(frozen=True)
class Comparison:
    device: str
    vectors: Vectors
    results: Results
    tolerance: Tolerance
    checks: Sequence[TensorCheck]
    caveats: Sequence[Caveat] = ()
    source_difference: "SourceDifference | None" = None

    @property
    def agrees(self) -> bool:
        """Whether nothing differs."""
        return all(check.passed for check in self.checks)

    @property
    def passed(self) -> bool:
        return self.agrees and all(caveat.effect != "failure" for caveat in self.caveats)

    @property
    def proven(self) -> bool:
        return self.agrees and all(caveat.effect == "note" for caveat in self.caveats)

    @property
    def first_wrong_invocation(self) -> int | None:
        return min((check.invocation for check in self.checks if not check.passed), default=None)


def compare(
    model: Model, device: str, vectors: Vectors, tolerance: Tolerance, optimize: Optimize = "speed"
) -> Comparison:
    """Runs the vectors on a loaded model, and judges its outputs and its state after every invocation."""
    judge = _Judge(model.graph, device, vectors, tolerance, optimize)
    if judge.needs_simulator:
        # First, since a result that TOSA leaves unpredictable is no fault of the device.
        _ = judge.simulated
    return judge.comparison(execute(model, vectors), with_outputs=True)


def judge_run(
    graph: Graph,
    device: str,
    vectors: Vectors,
    results: Results,
    tolerance: Tolerance,
    optimize: Optimize = "speed",
    with_outputs: bool = True,
) -> Comparison:
    """Judges a run that has been made."""
    judge = _Judge(graph, device, vectors, tolerance, optimize)
    if device == SimulatorDevice.name:
        judge.simulated = results
    return judge.comparison(results, with_outputs)


def with_caveats(graph: Graph, comparison: Comparison) -> Comparison:
    """Adds the caveats to a comparison whose failed checks were excused later."""
    judge = _Judge(graph, comparison.device, comparison.vectors, comparison.tolerance, "speed")
    return replace(comparison, caveats=list(judge.caveats(comparison.results, comparison.checks)))


class _Judge:
    def __init__(
        self, graph: Graph, device: str, vectors: Vectors, tolerance: Tolerance, optimize: Optimize
    ) -> None:
        self._graph, self._device, self._vectors = graph, device, vectors
        self._tolerance, self._optimize = tolerance, optimize
        self._by_rule = tolerance.is_default and has_rule(graph)
        self._narrowest = _narrowest_types(graph)
        self._last_noise: tuple[int, Noise] | None = None
        self._has_streams = has_streams(graph)
        lacks_state = bool(graph.variables and not vectors.states and not self._has_streams)
        self.needs_simulator = not vectors.outputs or lacks_state
        if tolerance.rtol and not self._narrowest:
            log.warning("rtol is for floats, and this model gives none; atol is for integers too")

    @cached_property
    def simulated(self) -> Results:
        return execute(SimulatorModel(self._graph, self._optimize), self._vectors)

    def comparison(self, results: Results, with_outputs: bool) -> Comparison:
        checks = [*(self._outputs(results) if with_outputs else ()), *self._state(results)]
        found = list(self.caveats(results, checks)) if all(check.passed for check in checks) else []
        return Comparison(self._device, self._vectors, results, self._tolerance, checks, found)

    def _outputs(self, results: Results) -> list[TensorCheck]:
        tensors, given = slots(self._graph.outputs), self._vectors.outputs
        verdicts = [self._output_verdicts(index, results) for index in range(len(results.outputs))]
        against = given.origin if given else SPECIFICATION if self._by_rule else SIMULATOR
        return [
            _summary("output", tensor, against, {index: one[position] for index, one in enumerate(verdicts)})
            for position, tensor in enumerate(tensors)
        ]

    def _output_verdicts(self, index: int, results: Results) -> list[Verdict]:
        given, inputs = self._vectors.outputs, self._vectors.inputs[index]
        by_rule = judge_graph(self._graph, inputs, results.outputs[index]) if self._by_rule else []
        if by_rule and not given:
            return by_rule
        expected = given.values[index] if given else self.simulated.outputs[index]
        close = [self._close("output", one, expected, results, index) for one in slots(self._graph.outputs)]
        if not by_rule:
            return close
        # The rule allows many answers. A file that holds one of them agrees with a device that gives another.
        return [
            rule if not rule.passed or file_by_rule.passed else near
            for rule, file_by_rule, near in zip(
                by_rule, judge_graph(self._graph, inputs, expected), close, strict=True
            )
        ]

    def _state(self, results: Results) -> list[TensorCheck]:
        given, checks = self._vectors.states, []
        for variable in self._graph.variables:
            is_given = given is not None and any(variable.name in state for state in given.values.values())
            if variable.name in results.hidden and not is_given:
                continue
            if self._has_streams and not is_given:
                continue
            expected = given.values if given and is_given else dict(enumerate(self.simulated.states[1:]))
            tensor = variable.as_tensor()
            verdicts = {
                index: self._close("variable", tensor, state, results, index)
                for index, state in expected.items()
                if variable.name in state
            }
            if verdicts:
                checks.append(
                    _summary("variable", tensor, given.origin if given and is_given else SIMULATOR, verdicts)
                )
        return checks

    def _close(self, role: Role, tensor: Tensor, expected: Values, results: Results, index: int) -> Verdict:
        actual = results.outputs[index] if role == "output" else results.states[index + 1]
        if tensor.name not in actual:
            return Verdict("it has no value", tensor.size, tensor.size, None, None, 0, 0)
        narrowest = self._narrowest.get((role, tensor.name))
        judge = partial(
            self._tolerance.judge, tensor.element, expected[tensor.name], actual[tensor.name], narrowest
        )
        verdict = judge()
        if verdict.worst is None or narrowest is None or not self._tolerance.is_default or self._has_streams:
            return verdict
        # Noise takes simulations to measure, so only a result that would otherwise fail is given it.
        precision, worst = PRECISIONS[narrowest], verdict.worst
        excess = abs(worst.actual - worst.expected) - precision.rtol * abs(worst.expected)
        estimates = self._noise(index, results).estimates(role, tensor.name, precision.share, excess)
        return next((wider for wider in map(judge, estimates) if wider.passed), verdict)

    def _noise(self, index: int, results: Results) -> Noise:
        if self._last_noise is None or self._last_noise[0] != index:
            self._last_noise = index, Noise(self._graph, self._vectors.inputs[index], results.states[index])
        return self._last_noise[1]

    def caveats(self, results: Results, checks: Sequence[TensorCheck]) -> Iterator[Caveat]:
        runs = {"output": results.outputs, "variable": results.states[1:]}
        compared = [one[check.name] for check in checks for one in runs[check.role] if check.name in one]
        # Whoever gives one operator its expected results may well be testing that it makes NaN.
        if caveats.has_no_number(compared) and not (self._by_rule and self._vectors.outputs):
            yield caveats.nothing_shown(compared)
            return
        given = (self._vectors.outputs, self._vectors.states)
        simulated = {SIMULATOR, SPECIFICATION, *(one.origin for one in given if one and one.is_simulated)}
        if self._device == SimulatorDevice.name and all(check.against in simulated for check in checks):
            yield caveats.SAME_SIMULATOR
        if any(check.role == "output" for check in checks):
            yield from caveats.about_outputs(results.outputs)
        if lax := [check.name for check in checks if check.role == "output" and check.passes_zeros]:
            yield Caveat("zeros-pass", f"all zeros would pass for {caveats.named('output', lax)}")


def _narrowest_types(graph: Graph) -> dict[tuple[Role, str], Element]:
    """For each result that has a float tolerance."""
    paths, arrays = Paths(graph), iter(slots(graph.outputs))
    types: dict[tuple[Role, str], Element] = {}
    for tensor in graph.outputs:
        name = next(arrays).name
        if tensor.scaling:
            next(arrays)
        if tensor.element in PRECISIONS:
            types["output", name] = paths.narrowest(tensor.element, tensor)
    for variable in graph.variables:
        if variable.element in PRECISIONS:
            types["variable", variable.name] = paths.narrowest(
                variable.element, *paths.written[variable.name]
            )
    return types


def _summary(role: Role, tensor: Tensor, against: str, verdicts: dict[int, Verdict]) -> TensorCheck:
    wrong = [index for index, verdict in verdicts.items() if not verdict.passed]
    shown = wrong[0] if wrong else max(verdicts, key=lambda index: verdicts[index].max_error)
    passes_zeros = all(verdict.passes_zeros for verdict in verdicts.values())
    largest = max(verdict.max_error for verdict in verdicts.values())
    return TensorCheck(role, tensor.name, against, shown, verdicts[shown], wrong, passes_zeros, largest)
