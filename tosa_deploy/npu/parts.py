"""Cuts a graph into parts that run one after another and pass tensors by name."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tosa_deploy.graph import Graph, Operator, Tensor, Variable
from tosa_deploy.graph.names import DistinctNames
from tosa_deploy.graph.rewrite import Cloner, accessed_variables, extract, live_operators, outer_values


@dataclass(frozen=True)
class CarriedState:
    """A variable that parts take and give. It is `before` in an invocation, and `after` in the next."""

    variable: Variable
    before: Tensor
    after: Tensor


class Pipeline:
    """The entry function as a list of steps, any stretch of which can be a part.

    A command stream has no place for variables, so they become inputs and outputs. Only those that a loop
    or a branch uses stay variables, and the steps in `together` must then all be in one CPU part.
    Packages refer to the steps by number and to the tensors by name, so neither may change.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.steps: list[Operator] = []
        self._constants: dict[Tensor, Operator] = {}
        """What depends on no input is made again in each part that needs it."""
        self.operator_origins: dict[Operator, Operator] = {}
        self.tensor_origins: dict[Tensor, Tensor] = {}
        """What the steps and their tensors stand for in `graph`."""
        self._names = DistinctNames()
        self._cloner = Cloner(self._clone)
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
        self.steps = live_operators(self.steps, self._results, keep=lambda step: not is_pure(step))
        self.readers: dict[Tensor, set[int]] = defaultdict(set)
        for index, step in enumerate(self.steps):
            for tensor in step.inputs:
                self.readers[tensor].add(index)
        stateful = [index for index, step in enumerate(self.steps) if accessed_variables([step])]
        self.together = range(stateful[0], stateful[-1] + 1) if stateful else range(0)

    def _clone(self, tensor: Tensor) -> Tensor:
        clone = replace(tensor, name=self._names.take(tensor.name), unsigned=False)
        self.tensor_origins[clone] = tensor
        return clone

    def _add(self, operator: Operator, current: dict[str, Tensor]) -> None:
        step = self._cloner.copy(operator)
        name = operator.attrs["name"] if operator.is_variable_access else ""
        if operator.name == "VARIABLE_READ" and name in current:
            step = replace(step, name="IDENTITY", inputs=[current[name]], attrs={})
        elif operator.name == "VARIABLE_WRITE" and name in current:
            current[name] = self._cloner.current(replace(current[name], name=f"{name}.next"))
            self.steps.append(replace(step, name="IDENTITY", outputs=[current[name]], attrs={}))
            self.operator_origins[self.steps[-1]] = operator
            self.tensor_origins[current[name]] = operator.inputs[0]
            return
        self.operator_origins[step] = operator
        is_constant = is_pure(step) and all(tensor in self._constants for tensor in step.inputs)
        if is_constant and not any(tensor in self.outputs for tensor in step.outputs):
            self._constants.update(dict.fromkeys(step.outputs, step))
        else:
            self.steps.append(step)

    def part(self, indices: Sequence[int]) -> Graph:
        steps, inside = [self.steps[index] for index in indices], set(indices)
        results = dict.fromkeys(tensor for step in steps for tensor in step.outputs)
        outputs = [one for one in results if one in self._results or not self.readers[one] <= inside]
        return extract([*self.makers(outer_values(steps)), *steps], outputs, self.graph.variables)

    def makers(self, operands: list[Tensor]) -> list[Operator]:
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


def is_pure(operator: Operator) -> bool:
    return operator.name != "CUSTOM" and not accessed_variables([operator])
