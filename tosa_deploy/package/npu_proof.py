"""Shows that a graph's parts, and their command streams, give what the whole graph does."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tosa_deploy.comparator.inputs import DEFAULT_RANDOM, random_inputs
from tosa_deploy.compiler.program import byte_size, encode_array
from tosa_deploy.device.base import Model
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.errors import RunError
from tosa_deploy.formats.flatbuffer import read_tosa, tosa_bytes
from tosa_deploy.graph import Graph, Tensor, Variable
from tosa_deploy.graph.npu_operator import Stream
from tosa_deploy.graph.values import slots
from tosa_deploy.npu import model as npu_model
from tosa_deploy.npu.parts import Pipeline
from tosa_deploy.npu.placement import Judge
from tosa_deploy.sim.custom import can_simulate
from tosa_deploy.spec.elements import Array
from tosa_deploy.spec.target import Target

Invocations = Sequence[Mapping[str, Array]]

_UNWRITTEN = 0xA5


def proof_inputs(graph: Graph, target: Target, given: Invocations = ()) -> Invocations:
    """What an NPU's parts are tried on: the goldens, or random inputs if there are none."""
    if not (target.npu and can_simulate(graph)):
        return []
    return given or random_inputs(graph, DEFAULT_RANDOM)


def judge_for(graph: Graph, target: Target, invocations: Invocations) -> Judge | None:
    is_possible = invocations and target.npu
    return StreamJudge(graph, invocations, str(target.npu)).fault if is_possible else None


class StreamJudge:
    """Runs a part's command stream on the model of the NPU, with the simulator's values for its inputs."""

    def __init__(self, graph: Graph, invocations: Invocations, npu: str) -> None:
        self._npu = npu
        self._graph, self._invocations = graph, invocations

    def fault(self, pipeline: Pipeline, part: Graph, stream: Stream) -> str | None:
        faults = (self._fault(pipeline, part, stream, values) for values in self._traces(pipeline))
        return next(filter(None, faults), None)

    def _traces(self, pipeline: Pipeline) -> Iterator[dict[Tensor, Array]]:
        """For each invocation, every value of the graph, and each variable's before it."""
        model = SimulatorDevice().load_runnable(self._graph)
        for inputs in self._invocations:
            given = (inputs[slot.name] for slot in slots(self._graph.inputs))
            values = dict(zip(self._graph.inputs, given, strict=True))
            for state in pipeline.state:
                held = model.state.get(state.variable.name)
                values[state.before] = _initial(state.variable) if held is None else held
            for step in model.trace(inputs):
                values.update(step.values)
            yield values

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


def prove_equal(pipeline: Pipeline, parts: Sequence[Graph], invocations: Invocations) -> None:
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
