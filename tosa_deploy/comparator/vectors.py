"""What to feed a model, what to expect of it, and what it gave."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tosa_deploy.device.base import Model
from tosa_deploy.errors import InputError, UnpredictableError
from tosa_deploy.formats.tensors import Source, read_state, read_tensors
from tosa_deploy.graph import Graph
from tosa_deploy.spec.elements import Array

Values = dict[str, Array]


@dataclass(frozen=True)
class Expectation:
    """Values by invocation. Not every invocation or tensor need have one."""

    origin: str
    values: Mapping[int, Values]
    is_simulated: bool = False
    """Whether the simulator is known to have made them."""


@dataclass(frozen=True)
class Vectors:
    """Consecutive invocations. What is not expected here is expected to equal the simulator's."""

    inputs: list[Values]
    initial_state: Values = field(default_factory=dict)
    outputs: Expectation | None = None
    states: Expectation | None = None
    stacked: bool = True
    """Whether the inputs came with a leading axis for the invocations."""


@dataclass(frozen=True)
class Results:
    outputs: list[Values]
    states: list[Values]
    """Before the first invocation, then after each. A variable that has no value yet is left out."""
    hidden: frozenset[str] = frozenset()
    """The variables that are left out because the device cannot show them."""


def execute(model: Model, vectors: Vectors) -> Results:
    set_state(model, vectors.initial_state)
    if not model.graph.variables:
        return Results(model.run_many(vectors.inputs), [{}] * (len(vectors.inputs) + 1))
    results = Results([], [_read_state(model)], model.hidden_variables)
    for index, inputs in enumerate(vectors.inputs):
        try:
            results.outputs.append(model.run(inputs))
        except UnpredictableError as error:
            raise UnpredictableError(f"invocation {index}: {error}") from error
        results.states.append(_read_state(model))
    return results


def set_state(model: Model, state: Values) -> None:
    """Variables that `state` leaves out go back to their initial values."""
    if model.graph.variables:
        model.state.reset()
    for name, value in state.items():
        model.state[name] = value


def _read_state(model: Model) -> Values:
    shown = (name for name in model.state if name not in model.hidden_variables)
    return {name: value for name in shown if (value := model.state.get(name)) is not None}


def read_initial_state(file: Source, graph: Graph) -> Values:
    return read_state([file], graph.variables).values[-1]


def read_expected_outputs(
    files: Sequence[Source], graph: Graph, count: int, quantize: bool = False
) -> Expectation:
    origin = ", ".join(map(str, files))
    return _for_each(origin, read_tensors(files, graph.outputs, "output", quantize=quantize).values, count)


def read_expected_states(file: Source, graph: Graph, count: int) -> Expectation:
    """With no leading axis, the file gives the state after the last invocation."""
    states = read_state([file], graph.variables)
    if not states.values[0]:
        raise InputError(f"{file}: it holds no variable, so there is nothing to compare")
    if states.stacked:
        return _for_each(str(file), states.values, count)
    return Expectation(str(file), {count - 1: states.values[0]})


def _for_each(origin: str, values: list[Values], count: int) -> Expectation:
    if len(values) != count:
        raise InputError(
            f"{origin}: it is for {len(values):,} invocation(s), but the inputs are for {count:,}"
        )
    return Expectation(origin, dict(enumerate(values)))
