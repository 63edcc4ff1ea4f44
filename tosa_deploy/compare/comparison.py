"""Holds what a device gave against what is expected of it, output by output and variable by variable."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from tosa_deploy.compare.precision import has_rule, judge_graph
from tosa_deploy.compare.tolerance import Tolerance
from tosa_deploy.compare.vectors import Results, Values, Vectors, execute
from tosa_deploy.compare.verdict import Verdict
from tosa_deploy.device.base import Model
from tosa_deploy.device.simulator import SimulatorModel
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.values import slots

SIMULATOR = "the simulator"
SPECIFICATION = "the specification"


@dataclass(frozen=True)
class TensorCheck:
    """One tensor over all invocations, with the first verdict that failed or else the one with most error."""

    role: Literal["output", "variable"]
    name: str
    against: str
    invocation: int
    verdict: Verdict
    wrong_invocations: int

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

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def first_wrong_invocation(self) -> int | None:
        return min((check.invocation for check in self.checks if not check.passed), default=None)


def compare(model: Model, device: str, vectors: Vectors, tolerance: Tolerance) -> Comparison:
    """Runs the vectors on a loaded model, and judges its outputs and its state after every invocation."""
    judge = _Judge(model.graph, vectors, tolerance)
    if judge.needs_simulator:
        # First, since a result that TOSA leaves unpredictable is no fault of the device.
        _ = judge.simulated
    results = execute(model, vectors)
    return Comparison(device, vectors, results, tolerance, [*judge.outputs(results), *judge.state(results)])


def compare_state(
    graph: Graph, device: str, vectors: Vectors, results: Results, tolerance: Tolerance
) -> Comparison:
    """Judges only the state of a run that has been made."""
    return Comparison(device, vectors, results, tolerance, _Judge(graph, vectors, tolerance).state(results))


class _Judge:
    def __init__(self, graph: Graph, vectors: Vectors, tolerance: Tolerance) -> None:
        self._graph, self._vectors, self._tolerance = graph, vectors, tolerance
        self._by_rule = tolerance.is_default and has_rule(graph)
        self.needs_simulator = not vectors.outputs or bool(graph.variables and not vectors.states)

    @cached_property
    def simulated(self) -> Results:
        return execute(SimulatorModel(self._graph), self._vectors)

    def outputs(self, results: Results) -> list[TensorCheck]:
        tensors, given = slots(self._graph.outputs), self._vectors.outputs
        verdicts = [self._output_verdicts(index, outputs) for index, outputs in enumerate(results.outputs)]
        against = given.origin if given else SPECIFICATION if self._by_rule else SIMULATOR
        return [
            _summary("output", tensor, against, {index: one[position] for index, one in enumerate(verdicts)})
            for position, tensor in enumerate(tensors)
        ]

    def _output_verdicts(self, index: int, actual: Values) -> list[Verdict]:
        given, inputs = self._vectors.outputs, self._vectors.inputs[index]
        expected = given.values[index] if given else self.simulated.outputs[index]
        close = [self._close(tensor, expected, actual) for tensor in slots(self._graph.outputs)]
        if not self._by_rule:
            return close
        by_rule = judge_graph(self._graph, inputs, actual)
        if not given:
            return by_rule
        # The rule allows many answers. A file that holds one of them agrees with a device that gives another.
        return [
            rule if not rule.passed or file_by_rule.passed else near
            for rule, file_by_rule, near in zip(
                by_rule, judge_graph(self._graph, inputs, expected), close, strict=True
            )
        ]

    def state(self, results: Results) -> list[TensorCheck]:
        given, checks = self._vectors.states, []
        for variable in self._graph.variables:
            is_given = given is not None and any(variable.name in state for state in given.values.values())
            expected = given.values if given and is_given else dict(enumerate(self.simulated.states[1:]))
            tensor = variable.as_tensor()
            verdicts = {
                index: self._close(tensor, state, results.states[index + 1])
                for index, state in expected.items()
                if variable.name in state
            }
            if verdicts:
                checks.append(
                    _summary("variable", tensor, given.origin if given and is_given else SIMULATOR, verdicts)
                )
        return checks

    def _close(self, tensor: Tensor, expected: Values, actual: Values) -> Verdict:
        if tensor.name not in actual:
            return Verdict("it has no value", tensor.size, tensor.size, None, None, 0, 0)
        return self._tolerance.judge(tensor.element, expected[tensor.name], actual[tensor.name])


def _summary(
    role: Literal["output", "variable"], tensor: Tensor, against: str, verdicts: dict[int, Verdict]
) -> TensorCheck:
    wrong = [index for index, verdict in verdicts.items() if not verdict.passed]
    shown = wrong[0] if wrong else max(verdicts, key=lambda index: verdicts[index].max_error)
    return TensorCheck(role, tensor.name, against, shown, verdicts[shown], len(wrong))
