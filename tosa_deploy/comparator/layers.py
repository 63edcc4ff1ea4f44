"""Follows a device through a graph, to find the first layer that it gets wrong.

Each layer is judged on the device's own operands, so an error counts only where it arises.
The specification's rules bound one operator, so floats that the device fuses get a graph's tolerance.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tosa_deploy.comparator.precision import judge_operator, operator_has_rule
from tosa_deploy.comparator.rounding import Paths, may_round
from tosa_deploy.comparator.tolerance import Tolerance
from tosa_deploy.comparator.vectors import Values, set_state
from tosa_deploy.comparator.verdict import Verdict
from tosa_deploy.device.base import Model
from tosa_deploy.device.simulator import SimulatorModel
from tosa_deploy.errors import RunError
from tosa_deploy.graph import Graph, Operator, Tensor
from tosa_deploy.spec.elements import Array


@dataclass(frozen=True)
class Layer:
    step: int
    operators: tuple[Operator, ...]
    """Several, where the device runs them as one."""
    tensor: Tensor
    verdict: Verdict
    drift: float
    """The largest difference from the simulator's own run, which includes what earlier layers passed on."""
    npu_part: int | None = None


@dataclass(frozen=True)
class Layers:
    graph: Graph
    state: Values
    """Before the invocation."""
    layers: Sequence[Layer]
    values: Mapping[Tensor, Array]
    """Every tensor's: the device's where it shows them, and otherwise the simulator's from those."""
    seen: frozenset[Tensor]
    """Those that the device shows."""

    @property
    def first_wrong(self) -> Layer | None:
        return next((layer for layer in self.layers if not layer.verdict.passed), None)


def follow_layers(model: Model, inputs: Values, state: Values, tolerance: Tolerance) -> Layers:
    """Makes one more invocation, from `state`."""
    set_state(model, state)
    steps = model.trace(inputs)
    shown = {
        tensor: (index, array) for index, step in enumerate(steps) for tensor, array in step.values.items()
    }
    simulator = SimulatorModel(model.graph)
    set_state(simulator, state)
    alone = {tensor: array for step in simulator.trace(inputs) for tensor, array in step.values.items()}
    paths = Paths(model.graph)
    layers: list[Layer] = []
    values: dict[Tensor, Array] = {}
    guessed: set[Tensor] = set()  # The device does not show these, and may have rounded them otherwise.

    def substitute(operator: Operator, operands: list[Array], results: list[Array]) -> list[Array]:
        actual = [
            shown[one][1] if one in shown else own for one, own in zip(operator.outputs, results, strict=True)
        ]
        values.update(zip((*operator.inputs, *operator.outputs), (*operands, *actual), strict=True))
        has_own_operands = guessed.isdisjoint(operator.inputs)
        if not has_own_operands or may_round(operator):
            guessed.update(one for one in operator.outputs if one not in shown and one.element.is_float)
        if any(tensor in shown and not tensor.scaling for tensor in operator.outputs):
            if has_own_operands and tolerance.is_default and operator_has_rule(operator):
                verdicts = judge_operator(operator, operands, actual)
            else:
                is_whole = bool(operator.blocks) or not has_own_operands
                verdicts = [
                    tolerance.judge(
                        one.element, right, given, paths.narrowest(one.element, one) if is_whole else None
                    )
                    for one, right, given in zip(operator.outputs, results, actual, strict=True)
                ]
            for tensor, verdict in zip(operator.outputs, verdicts, strict=True):
                if tensor in shown:
                    index, array = shown[tensor]
                    drift = tolerance.judge(tensor.element, alone[tensor], array).max_error
                    step = steps[index]
                    layers.append(Layer(index, step.operators, tensor, verdict, drift, step.npu_part))
        return actual

    set_state(simulator, state)
    try:
        simulator.follow(inputs, substitute)
    except RunError:
        # A wrong layer's values may well break a REQUIRE further on.
        if all(layer.verdict.passed for layer in layers):
            raise
    return Layers(model.graph, state, layers, values, frozenset(shown))
