"""Follows the simulator through an imported model, to find the first operator that differs from its source.

Each operator is given the source runtime's own operands, so an error counts only where it arises. Two
right ways to compute a quantized operator round nearly the same real number, so they differ by at most one
step. That bound holds for each operator, whereas no useful one holds for a whole network.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tosa_deploy.comparator.tolerance import PRECISIONS, Tolerance, is_masked
from tosa_deploy.comparator.vectors import Values, Vectors, set_state
from tosa_deploy.comparator.verdict import Verdict
from tosa_deploy.device.simulator import SimulatorModel
from tosa_deploy.device.source.model import SourceModel
from tosa_deploy.errors import RunError
from tosa_deploy.graph import Graph, Operator, Tensor
from tosa_deploy.graph.values import name_values, slots
from tosa_deploy.importers.imported import TABLE_ERROR, Counterpart
from tosa_deploy.importers.source_link import SourceLink
from tosa_deploy.spec.elements import Array, Element

_APPROXIMATED = ("SIGMOID", "TANH", "ERF", "SIN", "COS")
"""Runtimes fit these with polynomials, whose error is a few ULP of 1 however small the result is."""
_LEAST_MAGNITUDE = 0.01


@dataclass(frozen=True)
class SourceDifference:
    operator: str
    tensor: str
    invocation: int
    verdict: Verdict


def first_difference(
    source: SourceModel, vectors: Vectors, invocations: Sequence[int], excused: Collection[str] = ()
) -> SourceDifference | None:
    """Among these invocations. A model with state is followed through all up to the last of them.

    The `excused` operators may differ. Those after them still get the source's operands, and are judged.
    """
    graph = source.graph
    by_name = {tensor.name: tensor for operator in graph.main.operators for tensor in operator.outputs}
    counterparts = [one for one in source.link.counterparts if one.name in by_name]
    simulator = SimulatorModel(graph, "none")
    source.watch(counterparts)
    for model in (source, simulator):
        set_state(model, vectors.initial_state)
    for index in range(max(invocations) + 1) if graph.variables else invocations:
        for name in set(source.state) - source.hidden_variables:
            simulator.state[name] = source.state[name]
        outputs, traced = source.run_watched(vectors.inputs[index])
        step = _Invocation(index, source.runtime.is_exact, excused)
        for counterpart, values in zip(counterparts, traced, strict=True):
            step.expect(counterpart, by_name[counterpart.name], values)
        if found := step.follow(simulator, vectors.inputs[index], name_values(graph.outputs, outputs)):
            return found
    return None


class _Invocation:
    def __init__(self, index: int, is_exact: bool, excused: Collection[str]) -> None:
        self._index, self._is_exact, self._excused = index, is_exact, excused
        self._expected: dict[Tensor, tuple[str, Array]] = {}
        self._found: dict[Tensor, SourceDifference] = {}
        self._approximated: set[Tensor] = set()

    def expect(self, counterpart: Counterpart, tensor: Tensor, values: Array) -> None:
        """TFLite Micro shows no values for a tensor that it has put in another's place."""
        if tensor in self._expected or np.size(values) != tensor.size:
            return
        axes = counterpart.axes or tuple(range(len(tensor.shape)))
        held = values.reshape([tensor.shape[axis] for axis in axes]).transpose(np.argsort(axes))
        if counterpart.offset and not tensor.unsigned:
            held = held.astype(np.int64) - counterpart.offset
        self._expected[tensor] = counterpart.operator, held.astype(tensor.element.dtype, order="C")

    def follow(self, simulator: SimulatorModel, inputs: Values, outputs: Values) -> SourceDifference | None:
        try:
            actual = simulator.follow(inputs, self._substitute)
        except RunError:
            if not self._found:
                raise
        if self._found:
            return next(self._found[tensor] for tensor in self._expected if tensor in self._found)
        return next(self._wrong_outputs(simulator.graph, outputs, actual), None)

    def _substitute(self, operator: Operator, _: list[Array], results: list[Array]) -> list[Array]:
        given, inner = list(results), [one for one in operator.inputs if one not in self._expected]
        is_wide_table = operator.name == "TABLE" and operator.inputs[0].element is Element.INT16
        if is_wide_table or operator.name in _APPROXIMATED or self._approximated.intersection(inner):
            self._approximated.update(operator.outputs)
        for position, tensor in enumerate(operator.outputs):
            if tensor in self._expected:
                name, given[position] = self._expected[tensor]
                verdict = self._judge(tensor, given[position], results[position])
                if not verdict.passed and name not in self._excused:
                    self._found[tensor] = SourceDifference(name, tensor.name, self._index, verdict)
        return given

    def _wrong_outputs(self, graph: Graph, wanted: Values, actual: Values) -> Iterator[SourceDifference]:
        for tensor in slots(graph.outputs):
            if not (verdict := self._judge(tensor, wanted[tensor.name], actual[tensor.name])).passed:
                yield SourceDifference(
                    f"the operator of output '{tensor.name}'", tensor.name, self._index, verdict
                )

    def _judge(self, tensor: Tensor, wanted: Array, actual: Array) -> Verdict:
        if precision := PRECISIONS.get(tensor.element):
            real, least = (
                wanted.astype(np.float64),
                _LEAST_MAGNITUDE if tensor in self._approximated else 1e-30,
            )
            largest = np.abs(real[np.isfinite(real) & ~is_masked(real)]).max(initial=least)
            tolerance = Tolerance(precision.share * float(largest), precision.rtol)
        else:
            is_rounded = not self._is_exact and tensor.element in (Element.INT8, Element.INT16)
            tolerance = Tolerance((TABLE_ERROR if tensor in self._approximated else 1) if is_rounded else 0)
        return tolerance.judge(tensor.element, wanted, actual)


def source_operator(graph: Graph, tensor: Tensor) -> str | None:
    """The operator of the source model that a tensor of an imported graph is, or is first, a part of."""
    if not isinstance(graph.origin, SourceLink):
        return None
    operators = {one.name: one.operator for one in reversed(graph.origin.counterparts)}
    reached = {tensor}
    for operator in graph.main.operators:
        if reached.intersection((*operator.inputs, *operator.outputs)):
            reached.update(operator.outputs)
            if found := next(
                (operators[one.name] for one in operator.outputs if one.name in operators), None
            ):
                return found
    return None
