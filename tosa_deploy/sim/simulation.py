"""A graph with its variables, invoked on one sample or many."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from tosa_deploy.errors import RunError
from tosa_deploy.graph import Block, Graph, Variable
from tosa_deploy.sim.control import Invocation, iteration_cap
from tosa_deploy.sim.plan import Hook, Plan
from tosa_deploy.sim.scaled import from_slots, to_slots
from tosa_deploy.spec.elements import Array

_BATCH_ELEMENTS = 1 << 16
"""A batch's largest tensor stays under this size, and so in the processor's cache."""


class Simulation:
    """The graph must be legal, with static shapes and no block that captures a value.

    Inputs and outputs go by position; a block-scaled tensor takes two, for its values and its scales.
    """

    def __init__(self, graph: Graph, prove: bool = True) -> None:
        self._main = graph.main
        self._max_iterations = iteration_cap()
        with _arithmetic():
            self._plan = Plan(self._main, prove)
        self.variables: dict[str, Array] = {}
        """Those that have a value, by name. The arrays are replaced, never changed."""
        self.reset(graph.variables)

    def reset(self, variables: Sequence[Variable]) -> None:
        for variable in variables:
            if variable.initial is None:
                self.variables.pop(variable.name, None)
            else:
                self.variables[variable.name] = variable.initial

    def invoke(self, inputs: Sequence[Array], hook: Hook | None = None) -> list[Array]:
        """`hook` is called after each operator of the entry function, constants aside."""
        with _arithmetic():
            outputs = self._run(self._unproved_plan if hook else self._plan, [x[None] for x in inputs], hook)
            return to_slots(self._main.outputs, (output[0, ...] for output in outputs))

    def invoke_many(self, invocations: Sequence[Sequence[Array]]) -> list[list[Array]]:
        largest = max([self._plan.largest_result, *(tensor.size for tensor in self._main.inputs)])
        size = max(1, _BATCH_ELEMENTS // largest) if self._plan.takes_batches else 1
        results: list[list[Array]] = []
        for start in range(0, len(invocations), size):
            batch = invocations[start : start + size]
            results += (len(batch) > 1 and self._try_batch(batch)) or map(self.invoke, batch)
        return results

    def count_block_runs(self, inputs: Sequence[Array]) -> Counter[Block]:
        """How often each block would run in one invocation. The variables stay as they are."""
        invocation = Invocation(self.variables.copy(), self._max_iterations)
        with _arithmetic():
            self._plan.run(from_slots(self._main.inputs, [x[None] for x in inputs]), invocation)
        return invocation.block_runs

    def _try_batch(self, batch: Sequence[Sequence[Array]]) -> list[list[Array]] | None:
        """None if it fails: running the samples one by one then gives the first one's error."""
        try:
            with _arithmetic():
                outputs = self._run(self._plan, [np.stack(column) for column in zip(*batch, strict=True)])
                samples = ([output[i % len(output), ...] for output in outputs] for i in range(len(batch)))
                return [to_slots(self._main.outputs, sample) for sample in samples]
        except RunError:
            return None

    def _run(self, plan: Plan, inputs: Sequence[Array], hook: Hook | None = None) -> Sequence[Array]:
        invocation = Invocation(self.variables.copy(), self._max_iterations)
        outputs = plan.run(from_slots(self._main.inputs, inputs), invocation, hook)
        self.variables = invocation.variables  # Only now: an invocation that fails leaves no trace.
        return outputs

    @cached_property
    def _unproved_plan(self) -> Plan:
        return Plan(self._main, prove=False)


@contextmanager
def _arithmetic() -> Iterator[None]:
    """Infinities and NaNs are results like any other, so NumPy must not warn of them."""
    try:
        with np.errstate(all="ignore"):
            yield
    except MemoryError as error:
        raise RunError(f"the simulator ran out of memory: {error}") from None
