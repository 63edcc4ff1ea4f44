"""Holds Vela's command streams to the simulator, before a package or a device gets them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from tosa_deploy.compiler.program import byte_size, encode_array
from tosa_deploy.device.base import Model
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.errors import RunError
from tosa_deploy.graph import Graph, Tensor, Variable
from tosa_deploy.graph.npu_operator import Stream
from tosa_deploy.graph.values import slots
from tosa_deploy.npu import model as npu_model
from tosa_deploy.npu.parts import Pipeline
from tosa_deploy.spec.elements import Array

Invocations = Sequence[Mapping[str, Array]]

_UNWRITTEN = 0xA5
_OWN_INVOCATIONS = 2


class StreamJudge:
    """Runs a part's command stream on the model of the NPU, with the simulator's values for its inputs.

    After the given invocations it tries noise, since a user's, such as silence, may hide a wrong address.
    """

    def __init__(self, graph: Graph, invocations: Invocations, npu: str) -> None:
        self._npu = npu
        self._graph, self._invocations = graph, invocations

    def fault(self, pipeline: Pipeline, part: Graph, stream: Stream) -> str | None:
        faults = (self._fault(pipeline, part, stream, values) for values in self._traces(pipeline))
        return next(filter(None, faults), None)

    def _traces(self, pipeline: Pipeline) -> Iterator[dict[Tensor, Array]]:
        """For each invocation, every value of the graph, and each variable's before it."""
        model, chance = SimulatorDevice().load_runnable(self._graph), np.random.default_rng(0)
        for inputs in self._invocations:
            yield self._trace(pipeline, model, inputs)
        for _ in range(_OWN_INVOCATIONS):
            with suppress(RunError):  # not every graph has a result for noise
                noise = {one.name: _noise(chance, one) for one in slots(self._graph.inputs)}
                yield self._trace(pipeline, model, noise)

    def _trace(self, pipeline: Pipeline, model: Model, inputs: Mapping[str, Array]) -> dict[Tensor, Array]:
        given = (inputs[slot.name] for slot in slots(self._graph.inputs))
        values = dict(zip(self._graph.inputs, given, strict=True))
        for state in pipeline.state:
            held = model.state.get(state.variable.name)
            values[state.before] = initial_value(state.variable) if held is None else held
        for step in model.trace(inputs):
            values.update(step.values)
        return values

    def _fault(
        self, pipeline: Pipeline, part: Graph, stream: Stream, values: dict[Tensor, Array]
    ) -> str | None:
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


def _noise(chance: np.random.Generator, tensor: Tensor) -> Array:
    """Wider integers are kept to 16 bits, so that their sums do not overflow."""
    if tensor.element.is_float:
        return np.asarray(chance.standard_normal(tensor.shape)).astype(tensor.dtype)
    half = 1 << min(tensor.element.bits, 16) - 1
    return np.asarray(chance.integers(-half, half, tensor.shape)).astype(tensor.dtype)
