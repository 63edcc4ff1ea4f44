"""The NumPy simulator, as a device."""

from collections.abc import Mapping, Sequence

from numpy.typing import ArrayLike

from tosa_deploy.device.base import Device, Model, TraceStep
from tosa_deploy.device.fit import require_no_streams
from tosa_deploy.graph import Graph, Operator, Variable
from tosa_deploy.graph.values import name_values
from tosa_deploy.sim import Hook, Simulation
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.elements import Array


class SimulatorModel(Model):
    """The graph must be runnable."""

    def __init__(self, graph: Graph, optimize: Optimize = "speed") -> None:
        require_no_streams(graph, "the simulator")
        super().__init__(graph)
        self._simulation = Simulation(graph, prove=optimize != "none")

    def follow(self, inputs: Mapping[str, ArrayLike] | None, hook: Hook) -> dict[str, Array]:
        """Invoke the graph once, and let `hook(operator, operands, results)` replace each operator's results.

        It sees the operators of the entry function, constants aside, and must not change the arrays.
        """
        return name_values(self.graph.outputs, self._simulation.invoke(self._bind(inputs), hook))

    def _invoke(self, inputs: Sequence[Array]) -> list[Array]:
        return self._simulation.invoke(inputs)

    def _invoke_many(self, invocations: Sequence[Sequence[Array]]) -> list[list[Array]]:
        return self._simulation.invoke_many(invocations)

    def _trace(self, inputs: Sequence[Array]) -> list[TraceStep]:
        steps = []

        def record(operator: Operator, _: list[Array], results: list[Array]) -> list[Array]:
            copies = {tensor: array.copy() for tensor, array in zip(operator.outputs, results, strict=True)}
            steps.append(TraceStep((operator,), copies))
            return results

        self._simulation.invoke(inputs, record)
        return steps

    def _read_variable(self, variable: Variable) -> Array | None:
        value = self._simulation.variables.get(variable.name)
        return None if value is None else value.copy()

    def _write_variable(self, variable: Variable, value: Array) -> None:
        self._simulation.variables[variable.name] = value.copy()

    def _reset_variables(self, variables: Sequence[Variable]) -> None:
        self._simulation.reset(variables)


class SimulatorDevice(Device):
    name = "sim"

    def _load(self, graph: Graph, optimize: Optimize) -> SimulatorModel:
        return SimulatorModel(graph, optimize)
