"""Shows that a graph's parts, and their command streams, give what the whole graph does."""

from collections.abc import Mapping, Sequence

from tosa_deploy.comparator.inputs import DEFAULT_RANDOM, random_inputs
from tosa_deploy.device.base import Model
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.device.stream_judge import Invocations, StreamJudge, initial_value
from tosa_deploy.errors import RunError
from tosa_deploy.formats.flatbuffer import read_tosa, tosa_bytes
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.values import slots
from tosa_deploy.npu.parts import Pipeline
from tosa_deploy.npu.placement import Judge
from tosa_deploy.sim.custom import can_simulate
from tosa_deploy.spec.elements import Array
from tosa_deploy.spec.target import Target


def proof_inputs(graph: Graph, target: Target, given: Invocations = ()) -> Invocations:
    """What an NPU's parts are tried on: the goldens, or random inputs if there are none."""
    if not (target.npu and can_simulate(graph)):
        return []
    return given or random_inputs(graph, DEFAULT_RANDOM)


def judge_for(graph: Graph, target: Target, invocations: Invocations) -> Judge | None:
    return StreamJudge(graph, invocations, target.npu).fault if target.npu else None


def prove_equal(pipeline: Pipeline, parts: Sequence[Graph], invocations: Invocations) -> None:
    """Run the parts' .tosa files one after another in the simulator, and raise unless every bit of every
    output and variable is the whole graph's."""
    whole = SimulatorDevice().load(pipeline.graph)
    models = [SimulatorDevice().load(read_tosa(tosa_bytes(part))) for part in parts]
    carried = {state.before: initial_value(state.variable) for state in pipeline.state}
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


def _run(part: Graph, model: Model, values: Mapping[Tensor, Array]) -> dict[Tensor, Array]:
    inputs = {stored.name: values[one] for stored, one in zip(model.graph.inputs, part.inputs, strict=True)}
    return dict(zip(part.outputs, model.run(inputs).values(), strict=True))
