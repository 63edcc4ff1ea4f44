"""Holds Vela's command streams to the simulator, before a package or a device gets them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np

from tosa_deploy.compiler.program import byte_size, encode_array
from tosa_deploy.device.base import Model
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.errors import RunError
from tosa_deploy.graph import Graph, Quantization, Tensor, Variable
from tosa_deploy.graph.npu_operator import Stream
from tosa_deploy.graph.values import slots
from tosa_deploy.npu import model as npu_model
from tosa_deploy.npu.parts import Pipeline
from tosa_deploy.sim import Simulation
from tosa_deploy.sim.custom import can_simulate
from tosa_deploy.spec.elements import Array

Invocations = Sequence[Mapping[str, Array]]
_Values = dict[Tensor, Array]

_UNWRITTEN = 0xA5
_GAINS = (1, 1 / 8, 1 / 64)
"""Loud noise saturates a classifier's outputs, which hides small errors in its layers."""
_MOST_TURNS = 8
"""For a single number, which may count the turns of a loop."""
_NOISE_RANGES = ((-(1 << 15), 1 << 15), (-128, 128), (1, 8), (0, 2), (0, 1))
"""Wide integers overflow sums and are no indices, so narrower ones are tried in turn."""


class StreamJudge:
    """Runs a part's command stream on the model of the NPU, with the simulator's values for its inputs.

    After the given invocations it tries noise, since a user's, such as silence, may hide a wrong address.
    Where the simulator cannot run the whole graph, the noise goes straight into the part.
    """

    def __init__(self, graph: Graph, invocations: Invocations, npu: str) -> None:
        self._npu = npu
        self._graph, self._invocations = graph, invocations

    def fault(self, pipeline: Pipeline, part: Graph, stream: Stream) -> str | None:
        for traces in (self._traces(pipeline), _traces_alone(part)):
            faults = (self._fault(pipeline, part, stream, values) for values in traces)
            for first in faults:
                return first or next(filter(None, faults), None)
        return "no input was found on which to try Vela's commands for it"

    def _traces(self, pipeline: Pipeline) -> Iterator[_Values]:
        """For each invocation, every value of the graph, and each variable's before it."""
        if not can_simulate(self._graph):
            return
        model, ports = SimulatorDevice().load_runnable(self._graph), slots(self._graph.inputs)
        for inputs in self._invocations:
            yield self._trace(pipeline, model, [inputs[port.name] for port in ports])
        yield from _noise_traces(self._graph, partial(self._trace, pipeline, model))

    def _trace(self, pipeline: Pipeline, model: Model, inputs: list[Array]) -> _Values:
        values = dict(zip(self._graph.inputs, inputs, strict=True))
        for state in pipeline.state:
            held = model.state.get(state.variable.name)
            values[state.before] = initial_value(state.variable) if held is None else held
        names = (port.name for port in slots(self._graph.inputs))
        for step in model.trace(dict(zip(names, inputs, strict=True))):
            values.update(step.values)
        return values

    def _fault(self, pipeline: Pipeline, part: Graph, stream: Stream, values: _Values) -> str | None:
        def stored(tensor: Tensor) -> Array:
            origin = tensor if tensor in values else pipeline.tensor_origins[tensor]
            return np.frombuffer(
                encode_array(values[origin] if origin.data is None else origin.data), np.uint8
            )

        workspace, fast = (
            np.full(size, _UNWRITTEN, np.uint8) for size in (stream.workspace_bytes, stream.fast_bytes)
        )
        for tensor, offset in zip(part.inputs, stream.input_offsets, strict=True):
            workspace[offset : offset + byte_size(tensor)] = stored(tensor)
        try:
            npu_model.run(
                stream.payload, [np.frombuffer(stream.weights, np.uint8), workspace, fast], self._npu
            )
        except npu_model.StreamError as error:
            return f"our model of the NPU cannot run Vela's commands for it: {error}"
        for tensor, offset in zip(part.outputs, stream.output_offsets, strict=True):
            if not np.array_equal(workspace[offset : offset + byte_size(tensor)], stored(tensor)):
                return "on our model of the NPU, Vela's commands for it do not give the simulator's results"
        return None


def initial_value(variable: Variable) -> Array:
    return np.zeros(variable.shape, variable.dtype) if variable.initial is None else variable.initial


def _traces_alone(part: Graph) -> Iterator[_Values]:
    simulation = Simulation(part)

    def trace(noise: list[Array]) -> _Values:
        return dict(zip((*part.inputs, *part.outputs), (*noise, *simulation.invoke(noise)), strict=True))

    yield from _noise_traces(part, trace)


def _noise_traces(graph: Graph, trace: Callable[[list[Array]], _Values]) -> Iterator[_Values]:
    """Of the first few noises that the graph can take."""

    def every() -> Iterator[_Values]:
        for noise in _noises(graph):
            with suppress(RunError):
                yield trace(noise)

    return islice(every(), len(_GAINS))


def _noises(graph: Graph) -> Iterator[list[Array]]:
    rng = np.random.default_rng(0)
    has_loop = any(operator.name == "WHILE_LOOP" for operator in graph.main.walk())

    def draw(tensor: Tensor, low: int, end: int, gain: float) -> Array:
        if tensor.element.is_float:
            reals = gain * rng.standard_normal(tensor.shape)
            return np.asarray(reals if low < 0 else np.abs(reals)).astype(tensor.dtype)
        half = 1 << tensor.element.bits - 1
        if has_loop and tensor.size == 1:
            half = min(half, _MOST_TURNS)
        values = rng.integers(max(low, -half) if low < half else -half, min(end, half), tensor.shape)
        if gain < 1 and isinstance(tensor.quantization, Quantization):
            values = np.clip(np.rint(gain * values) + tensor.quantization.zero_point, -half, half - 1)
        return np.asarray(values).astype(tensor.dtype)

    for low, end in _NOISE_RANGES:
        for gain in _GAINS:
            yield [draw(one, low, end, gain) for one in graph.inputs]
