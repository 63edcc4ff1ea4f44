"""A graph loaded on a device that speaks the serial protocol."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from tosa_deploy.compiler.program import Program, byte_size, decode_array, encode_array
from tosa_deploy.device.base import Model, TraceStep
from tosa_deploy.device.estimates import CycleTrace
from tosa_deploy.device.nested_macs import nested_macs
from tosa_deploy.device.payload import Payload
from tosa_deploy.device.profile import Profile, StepCost
from tosa_deploy.device.slowdowns import find_slowdowns
from tosa_deploy.errors import DeviceError, RunError, UnpredictableError, UsageError
from tosa_deploy.graph import Graph, Operator, Tensor, Variable
from tosa_deploy.graph.macs import operator_macs
from tosa_deploy.link.client import Client, Invoked, Loaded
from tosa_deploy.link.protocol import Region, Span, Status, VariableAction, status_text
from tosa_deploy.spec.elements import Array

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_FAILURES: dict[int, tuple[type[RunError], str]] = {
    Status.INDEX_OUT_OF_RANGE: (UnpredictableError, "an index is out of range"),
    Status.SHIFT_OUT_OF_RANGE: (UnpredictableError, "a shift is out of range"),
    Status.DIVISION_BY_ZERO: (UnpredictableError, "division by zero"),
    Status.UNINITIALISED_VARIABLE: (UnpredictableError, "a variable is read, but nothing has initialised it"),
    Status.LOOP_LIMIT: (RunError, "the loops have reached the firmware's limit on iterations"),
    Status.CUSTOM_FAILED: (RunError, "a CUSTOM kernel or the back end failed"),
    Status.NPU_FAILED: (RunError, "the NPU reported an error"),
}
_PRUNED_BELOW = 0.9
"""A step counts as pruned if it does less than this share of its MACs."""


class StoppedCounterError(DeviceError):
    def __init__(self, profile: Profile) -> None:
        super().__init__(
            "the device counted 0 cycles, so its counter is stopped;"
            " if the port reads DWT->CYCCNT, call td_start_cycle_counter() before td_link_init"
        )
        self.profile = profile
        """Right in all but its counts."""


class _Access(Protocol):
    """Runs an action with the model in the device."""

    def __call__(self, model: "BoardModel", action: Callable[[Client], Result]) -> Result: ...


CycleTracer = Callable[["BoardModel", Mapping[Variable, Array], Sequence[Array]], CycleTrace]
"""Runs a copy of the model, from that state and on those inputs."""


class BoardModel(Model):
    def __init__(
        self, graph: Graph, payload: Payload, access: _Access, tracer: CycleTracer | None = None
    ) -> None:
        super().__init__(graph)
        self.payload = payload
        self.lost_state: str | None = None
        """Why the variables' values are unknown. Only resetting them all makes the model usable again."""
        self._access = access
        self._tracer = tracer
        self._loaded = Loaded(Status.NOT_LOADED, 0, 0, 0)
        self._saved: dict[Variable, Array] = {}
        """Values to write after the next load. They are the model's state until `_changed`."""
        self._changed = False

    def save_state(self, client: Client) -> None:
        """Before another model takes the device."""
        if self._changed:
            self._saved = self._state_on(client)
            self._changed = False

    def restore_state(self, client: Client, loaded: Loaded) -> None:
        self._loaded = loaded
        for variable, value in self._saved.items():
            _set_variable(client, variable, value)

    def lose_state(self, reason: str) -> None:
        if self._changed and self.graph.variables:
            self.lost_state = reason

    def place_of_step(self, step: int) -> str:
        steps = self.payload.program.steps if self.payload.program else ()
        if step >= len(steps):
            return ""
        if steps[step].npu_part is not None:
            return f", in NPU part {steps[step].npu_part}"
        operator = steps[step].operators[0]
        return f", in {operator.name}" + (f" at {operator.location}" if str(operator.location) else "")

    def _use(self, action: Callable[[Client], Result], changes_state: bool) -> Result:
        if self.lost_state:
            raise DeviceError(
                f"the model's state was lost: {self.lost_state}; call state.reset(), or load it again"
            )
        result = self._access(self, action)
        self._changed |= changes_state
        return result

    def _invoke(self, inputs: Sequence[Array]) -> list[Array]:
        def invoke(client: Client) -> list[Array]:
            _write_inputs(client, inputs)
            self._run_steps(client, 0, self._loaded.steps)
            places = [(Region.OUTPUT, index, 0) for index in range(len(self.graph.outputs))]
            return _read_tensors(client, "outputs", self.graph.outputs, places)

        return self._use(invoke, changes_state=True)

    def _trace(self, inputs: Sequence[Array]) -> list[TraceStep]:
        program = self._program("traced")

        def trace(client: Client) -> list[TraceStep]:
            steps = []
            for step, _ in zip(program.steps, self.step_through(client, inputs), strict=True):
                tensors = [result.tensor for result in step.results]
                places = [(Region.ARENA, 0, result.offset) for result in step.results]
                values = _read_tensors(client, "trace", tensors, places)
                steps.append(
                    TraceStep(step.operators, dict(zip(tensors, values, strict=True)), step.npu_part)
                )
            return steps

        return self._use(trace, changes_state=True)

    def _profile(self, inputs: Sequence[Array]) -> Profile:
        nested = nested_macs(self.graph, inputs, self._read_variable) if self.payload.program else {}

        def profile(client: Client) -> Profile:
            measured = list(self.step_through(client, inputs))
            program, device = self.payload.program, client.description
            return Profile(
                unit=device.tick_unit,
                total=sum(step.ticks for step in measured),
                steps=tuple(self._cost(index, step.ticks, nested) for index, step in enumerate(measured)),
                arena_bytes=self._loaded.arena_needed,
                program_bytes=len(self.payload.data),
                stack_bytes=max((step.stack_bytes for step in measured), default=0) or None,
                buffers=program.buffers if program else (),
                core=device.core,
                compiler=device.compiler,
                npu_is_modelled=self.payload.uses_npu and device.board == "host",
            )

        state = self._use(self._state_on, changes_state=False) if self._tracer else {}
        measured = self._use(profile, changes_state=True)
        if measured.unit == "cycles" and measured.steps and not measured.total:
            raise StoppedCounterError(measured)
        measured = self._with_slowdowns(measured)
        try:
            return replace(measured, trace=self._tracer(self, state, inputs) if self._tracer else None)
        except DeviceError as error:
            log.warning("cycles were not estimated: %s", error)
            return measured

    def _with_slowdowns(self, profile: Profile) -> Profile:
        payload, counts = self.payload, [step.count for step in profile.steps]
        if payload.program is None:
            return profile
        found = find_slowdowns(
            self.graph, payload.program, payload.backend, payload.optimize, profile.core, counts
        )
        steps = (replace(step, slowdowns=own) for step, own in zip(profile.steps, found, strict=True))
        return replace(profile, steps=tuple(steps))

    def _state_on(self, client: Client) -> dict[Variable, Array]:
        values = {variable: _get_variable(client, variable) for variable in self.graph.variables}
        return {variable: value for variable, value in values.items() if value is not None}

    def _cost(self, index: int, ticks: int, nested: Mapping[Operator, int]) -> StepCost:
        if self.payload.program is None:
            return StepCost(f"{self.payload.backend.name} step {index}", (), ticks, 0)
        step = self.payload.program.steps[index]
        macs = step.macs + sum(nested.get(operator, 0) for operator in step.operators)
        on_npu = any(work.kernel.name == "npu" for work in step.work)
        done = sum(work.products for work in step.work if any(map(operator_macs, work.operators)))
        is_pruned = not (on_npu or step.operators[0].blocks) and 0 < done < _PRUNED_BELOW * macs
        cost = StepCost(step.kernel, step.operators, ticks, macs, layers=step.layers)
        return replace(cost, is_pruned=is_pruned, on_npu=on_npu, npu_cycles=step.npu_cycles)

    def _program(self, verb: str) -> Program:
        if self.payload.program is None:
            raise UsageError(f"only a program compiled by this tosa-deploy can be {verb}")
        return self.payload.program

    def step_through(self, client: Client, inputs: Sequence[Array]) -> Iterator[Invoked]:
        _write_inputs(client, inputs)
        for step in range(self._loaded.steps):
            yield self._run_steps(client, step, 1)

    def _run_steps(self, client: Client, first: int, count: int) -> Invoked:
        invoked = client.invoke(first, count)
        if invoked.status != Status.OK:
            self._changed = True  # by the steps before the one that failed
            kind, cause = _FAILURES.get(invoked.status, (DeviceError, status_text(invoked.status)))
            raise kind(f"the invocation failed: {cause}{self.place_of_step(invoked.step)}")
        return invoked

    def _read_variable(self, variable: Variable) -> Array | None:
        return self._use(lambda client: _get_variable(client, variable), changes_state=False)

    def _write_variable(self, variable: Variable, value: Array) -> None:
        self._use(lambda client: _set_variable(client, variable, value), changes_state=True)

    def _reset_variables(self, variables: Sequence[Variable]) -> None:
        everything = set(variables) == set(self.graph.variables)
        if everything:
            self.lost_state, self._saved, self._changed = None, {}, False

        def reset(client: Client) -> None:
            for variable in variables:
                client.variable(VariableAction.RESET, variable.uid)

        self._use(reset, changes_state=not everything)


def _write_inputs(client: Client, inputs: Sequence[Array]) -> None:
    spans = [Span(Region.INPUT, index, memoryview(encode_array(value))) for index, value in enumerate(inputs)]
    client.write("inputs", spans)


def _read_tensors(
    client: Client, label: str, tensors: Sequence[Tensor], places: Iterable[tuple[Region, int, int]]
) -> list[Array]:
    """Each place is a region, a key and an offset."""
    spans = [
        Span(region, key, memoryview(bytearray(byte_size(tensor))), offset)
        for tensor, (region, key, offset) in zip(tensors, places, strict=True)
    ]
    client.read(label, spans)
    return [decode_array(tensor, bytes(span.buffer)) for tensor, span in zip(tensors, spans, strict=True)]


def _get_variable(client: Client, variable: Variable) -> Array | None:
    if variable.initial is None and not client.variable(VariableAction.QUERY, variable.uid):
        return None
    return _read_tensors(client, "state", [variable.as_tensor()], [(Region.VARIABLE, variable.uid, 0)])[0]


def _set_variable(client: Client, variable: Variable, value: Array) -> None:
    client.write("state", [Span(Region.VARIABLE, variable.uid, memoryview(encode_array(value)))])
    client.variable(VariableAction.WRITTEN, variable.uid)
