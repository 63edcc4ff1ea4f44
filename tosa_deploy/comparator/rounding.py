"""How much of a float result a graph's own rounding leaves open."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from tosa_deploy.comparator.precision.rules import RULES
from tosa_deploy.comparator.tolerance import PRECISIONS, is_masked, usual_magnitude
from tosa_deploy.comparator.vectors import Values, set_state
from tosa_deploy.device.simulator import SimulatorModel
from tosa_deploy.errors import RunError
from tosa_deploy.graph import Graph, Operator, Tensor
from tosa_deploy.graph.values import slots
from tosa_deploy.sim.numerics import float_format, narrow
from tosa_deploy.spec.elements import Array, Element

_TRIALS = 6


class Paths:
    """The floats that each of a graph's floats is made from."""

    def __init__(self, graph: Graph) -> None:
        operators = list(graph.main.walk())
        self._producers = {tensor: operator for operator in operators for tensor in operator.outputs}
        self.written: dict[str, list[Tensor]] = defaultdict(list)
        """What is written to each variable."""
        for operator in operators:
            if operator.name == "VARIABLE_WRITE":
                self.written[operator.attrs["name"]] += operator.inputs

    def narrowest(self, element: Element, *ends: Tensor) -> Element:
        """Of `element` and the types that operators round to on the way to `ends`.

        Inputs and constants do not count, since every device has the same ones.
        """
        found, seen, waiting = {element}, set(ends), list(ends)
        while waiting:
            tensor = waiting.pop()
            if not tensor.element.is_float or (operator := self._producers.get(tensor)) is None:
                continue
            if _rounds(operator):
                found.add(tensor.element)
            sources = {*operator.inputs, *(one for block in operator.blocks for one in block.outputs)}
            if operator.name == "VARIABLE_READ":
                sources.update(self.written[operator.attrs["name"]])
            waiting += sources - seen
            seen |= sources
        return next((one for one in reversed(PRECISIONS) if one in found), element)


def _rounds(operator: Operator) -> bool:
    return operator.name in RULES or operator.name == "CUSTOM"


def may_round(operator: Operator) -> bool:
    """Whether two right devices may give different floats for it."""
    return _rounds(operator) or bool(operator.blocks)


class Noise:
    """Simulates one invocation again, with every float moved by a few ulps, and sees how far results move.

    A result that is small only because its terms cancel moves by as much as they do.
    """

    def __init__(self, graph: Graph, inputs: Values, state: Values) -> None:
        self._model = SimulatorModel(graph, "none")
        self._inputs, self._state = inputs, state
        self._rng = np.random.default_rng(0)
        self._largest = 0.0
        self._runs: list[dict[tuple[str, str], Array] | None] = []

    def estimates(self, role: str, name: str, share: float, wanted: float) -> Iterator[Array]:
        """For each element, growing with each trial. There are none if they cannot reach `wanted`.

        A step such as FLOOR moves by a whole unit, so noise is capped at `share` of the largest tensor.
        """
        plain = (self._run(0) or {}).get((role, name))
        cap = share * self._largest
        if plain is None or not wanted <= cap:
            return
        moved, unmasked = np.zeros(plain.shape), ~is_masked(plain.astype(np.float64))
        for trial in range(1, _TRIALS + 1):
            if (result := (self._run(trial) or {}).get((role, name))) is not None:
                with np.errstate(all="ignore"):
                    distance = np.abs(result.astype(np.float64) - plain.astype(np.float64))
                moved = np.asarray(np.maximum(moved, np.nan_to_num(distance, posinf=0)))
                yield np.asarray(np.clip(moved, min(usual_magnitude(moved[unmasked]), cap), cap))

    def _run(self, trial: int) -> dict[tuple[str, str], Array] | None:
        """Trial 0 moves nothing. None if the simulator gives no result."""
        if trial == len(self._runs):
            try:
                self._runs.append(self._simulate(is_moved=trial > 0))
            except RunError:
                self._runs.append(None)
        return self._runs[trial]

    def _simulate(self, is_moved: bool) -> dict[tuple[str, str], Array]:
        model, visit = self._model, self._moved if is_moved else self._measured

        def hook(operator: Operator, _: list[Array], results: list[Array]) -> list[Array]:
            if may_round(operator) or operator.name == "VARIABLE_READ":
                return list(map(visit, operator.outputs, results))
            return results

        set_state(model, self._state)
        inputs = {one.name: visit(one, self._inputs[one.name]) for one in slots(model.graph.inputs)}
        results = {("output", name): value for name, value in model.follow(inputs, hook).items()}
        state = {name: model.state.get(name) for name in model.state}
        return results | {("variable", name): value for name, value in state.items() if value is not None}

    def _measured(self, tensor: Tensor, values: Array) -> Array:
        if tensor.element in PRECISIONS and not tensor.scaling:
            self._largest = max(self._largest, usual_magnitude(values.astype(np.float64)))
        return values

    def _moved(self, tensor: Tensor, values: Array) -> Array:
        element = tensor.element
        if element not in PRECISIONS or tensor.scaling:
            return values
        with np.errstate(all="ignore"):
            wide = values.astype(np.float64)
            steps = self._rng.standard_normal(wide.shape) * PRECISIONS[element].ulps * (wide != 0)
            return narrow(np.asarray(wide + steps * float_format(element).ulp(wide)), element)
