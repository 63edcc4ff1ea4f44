"""Cuts a graph into parts that run one after another and pass tensors by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tosa_deploy.device.base import Model
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.errors import RunError
from tosa_deploy.formats.flatbuffer import read_tosa, tosa_bytes
from tosa_deploy.graph import Graph, Operator, Tensor, Variable
from tosa_deploy.graph.rewrite import Cloner, accessed_variables, extract, live_operators, outer_values
from tosa_deploy.graph.values import DistinctNames, slots
from tosa_deploy.spec.elements import Array

_ACCESSES = ("VARIABLE_READ", "VARIABLE_WRITE")


@dataclass(frozen=True)
class CarriedState:
    """A variable that the application holds. It is `before` in an invocation, and `after` in the next."""

    variable: Variable
    before: Tensor
    after: Tensor


class Pipeline:
    """The entry function as a list of steps, any stretch of which can be a part.

    A command stream has no place for variables, so they become inputs and outputs. Only those that a loop
    or a branch uses stay variables, and the steps in `together` must then all be in one CPU part.
    The graph must come from a .tosa file, in which each tensor has its own name and each output is a result.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.steps: list[Operator] = []
        self._constants: dict[Tensor, Operator] = {}
        """What depends on no input is made again in each part that needs it."""
        names = DistinctNames()
        self._cloner = Cloner(lambda tensor: replace(tensor, name=names.take(tensor.name), unsigned=False))
        self.inputs = [self._cloner.current(tensor) for tensor in graph.inputs]
        self.outputs = [self._cloner.current(tensor) for tensor in graph.outputs]
        operators = graph.main.operators
        nested = accessed_variables(operator for operator in operators if operator.blocks)
        carried = [variable for variable in graph.variables if variable.name not in nested]
        before = {variable.name: self._cloner.current(variable.as_tensor()) for variable in carried}
        current = dict(before)
        for operator in operators:
            self._add(operator, current)
        self.state = [CarriedState(one, before[one.name], current[one.name]) for one in carried]
        self._results = {*self.outputs, *(state.after for state in self.state)}
        self.steps = live_operators(self.steps, self._results, keep=lambda step: not _is_pure(step))
        self._last_use = {tensor: index for index, step in enumerate(self.steps) for tensor in step.inputs}
        stateful = [index for index, step in enumerate(self.steps) if accessed_variables([step])]
        self.together = range(stateful[0], stateful[-1] + 1) if stateful else range(0)

    def _add(self, operator: Operator, current: dict[str, Tensor]) -> None:
        step = self._cloner.copy(operator)
        name = operator.attrs["name"] if operator.name in _ACCESSES else ""
        if operator.name == "VARIABLE_READ" and name in current:
            step = replace(step, name="IDENTITY", inputs=[current[name]], attrs={})
        elif operator.name == "VARIABLE_WRITE" and name in current:
            current[name] = self._cloner.current(replace(current[name], name=f"{name}.next"))
            self.steps.append(replace(step, name="IDENTITY", outputs=[current[name]], attrs={}))
            return
        is_constant = _is_pure(step) and all(tensor in self._constants for tensor in step.inputs)
        if is_constant and not any(tensor in self.outputs for tensor in step.outputs):
            self._constants.update(dict.fromkeys(step.outputs, step))
        else:
            self.steps.append(step)

    def part(self, span: range) -> Graph:
        steps = self.steps[span.start : span.stop]
        results = dict.fromkeys(tensor for step in steps for tensor in step.outputs)
        outputs = [one for one in results if one in self._results or self._last_use.get(one, -1) >= span.stop]
        return extract([*self._makers(outer_values(steps)), *steps], outputs, self.graph.variables)

    def _makers(self, operands: list[Tensor]) -> list[Operator]:
        """The operators that make the constants among `operands`, in run order."""
        makers: dict[Operator, None] = {}
        while operands:
            maker = self._constants.get(operands[-1])
            waiting = [one for one in maker.inputs if self._constants[one] not in makers] if maker else []
            if waiting:
                operands += waiting
                continue
            operands.pop()
            if maker:
                makers[maker] = None
        return list(makers)


def _is_pure(operator: Operator) -> bool:
    return operator.name != "CUSTOM" and not accessed_variables([operator])


def prove_equal(
    pipeline: Pipeline, parts: Sequence[Graph], invocations: Sequence[Mapping[str, Array]]
) -> None:
    """Run the parts' .tosa files one after another in the simulator, and raise unless every bit of every
    output and variable is the whole graph's."""
    whole = SimulatorDevice().load(pipeline.graph)
    models = [SimulatorDevice().load(read_tosa(tosa_bytes(part))) for part in parts]
    carried = {state.before: _initial(state.variable) for state in pipeline.state}
    for number, inputs in enumerate(invocations):
        expected = dict(zip(pipeline.outputs, whole.run(inputs).values(), strict=True))
        given = (inputs[slot.name] for slot in slots(pipeline.graph.inputs))
        values = carried | dict(zip(pipeline.inputs, given, strict=True))
        for part, model in zip(parts, models, strict=True):
            values |= _run(part, model, values)
        carried = {state.before: values[state.after] for state in pipeline.state}
        expected |= {
            state.after: value
            for state in pipeline.state
            if (value := whole.state.get(state.variable.name)) is not None
        }
        for tensor, value in expected.items():
            if values[tensor].tobytes() != value.tobytes():
                raise RunError(
                    f"the parts differ from the whole graph at '{tensor.name}', in invocation {number}"
                )


def _initial(variable: Variable) -> Array:
    return np.zeros(variable.shape, variable.dtype) if variable.initial is None else variable.initial


def _run(part: Graph, model: Model, values: Mapping[Tensor, Array]) -> dict[Tensor, Array]:
    inputs = {stored.name: values[one] for stored, one in zip(model.graph.inputs, part.inputs, strict=True)}
    return dict(zip(part.outputs, model.run(inputs).values(), strict=True))
