"""Gathers a model's vectors from files, a seed or its package."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from tosa_deploy.comparator.comparison import compare
from tosa_deploy.comparator.inputs import random_inputs, random_inputs_of_0_1
from tosa_deploy.comparator.tolerance import Tolerance
from tosa_deploy.comparator.vectors import (
    Expectation,
    Values,
    Vectors,
    read_expected_outputs,
    read_expected_states,
    read_initial_state,
)
from tosa_deploy.device.simulator import SimulatorModel
from tosa_deploy.errors import RunError, UsageError
from tosa_deploy.formats.tensors import Source, read_tensors
from tosa_deploy.graph import Graph
from tosa_deploy.model_file import ModelFile

log = logging.getLogger(__name__)

Given = TypeVar("Given", bound=Source)


@dataclass(frozen=True)
class Stimulus(Generic[Given]):
    """Where the vectors come from, as a caller or a suite says it."""

    inputs: Sequence[Given] = ()
    random: int | None = None
    seed: int = 0
    quantize: bool = False
    state: Given | None = None
    expected: Sequence[Given] = ()
    expected_state: Given | None = None

    def is_against_source(self, against: str) -> bool:
        """`against` is what the user gave."""
        if (name := str(against).lower()) not in ("sim", "source"):
            raise UsageError(f"cannot compare against '{against}'; choose from sim, source")
        if name == "source" and (self.expected or self.expected_state):
            raise UsageError("compare either against the source or against expected values, not both")
        return name == "source"

    def gather(self, model: ModelFile, default_random: int | None) -> Vectors:
        """With no inputs named: the package's goldens, or else `default_random` random invocations."""
        graph = model.runnable
        state = read_initial_state(self.state, graph) if self.state else {}
        vectors = self._inputs(model, default_random, state)
        count = len(vectors.inputs)
        if self.state:
            # A package's goldens hold only from the initial state.
            vectors = Vectors(vectors.inputs, state, stacked=vectors.stacked)
        if self.expected:
            vectors = replace(
                vectors, outputs=read_expected_outputs(self.expected, graph, count, self.quantize)
            )
        if self.expected_state:
            vectors = replace(vectors, states=read_expected_states(self.expected_state, graph, count))
        if self.random and (self.expected or self.expected_state):
            return self._as_recorded(graph, vectors)
        return vectors

    def _as_recorded(self, graph: Graph, vectors: Vectors) -> Vectors:
        """For some graphs, release 0.1.0 drew other inputs from a seed. Goldens for those still hold."""
        earlier = random_inputs_of_0_1(graph, len(vectors.inputs), self.seed, vectors.initial_state)
        pairs = zip(earlier, vectors.inputs, strict=True)
        if all(old[name].tobytes() == new[name].tobytes() for old, new in pairs for name in old):
            return vectors
        candidate = replace(vectors, inputs=earlier)
        with suppress(RunError):
            if compare(SimulatorModel(graph), "sim", candidate, Tolerance()).agrees:
                log.info("the expected values are for the random inputs of release 0.1.0, so those are used")
                return candidate
        return vectors

    def _inputs(self, model: ModelFile, default_random: int | None, state: Values) -> Vectors:
        graph = model.runnable
        if self.random:
            return Vectors(random_inputs(graph, self.random, self.seed, state))
        if self.inputs:
            given = read_tensors(self.inputs, graph.inputs, "input", quantize=self.quantize)
            return Vectors(given.values, stacked=given.stacked)
        if model.package and (golden := model.package.golden).inputs:
            origin = "the package's goldens"
            is_simulated = model.package.manifest["golden"].get("outputs_from") == "simulator"
            outputs, states = (
                Expectation(origin, dict(enumerate(one)), is_simulated)
                for one in (golden.outputs, golden.states)
            )
            return Vectors(golden.inputs, {}, outputs, states)
        if not graph.inputs:
            return self._without_inputs(model)
        if default_random is None or self.expected or self.expected_state:
            wanted = ", ".join(f"'{tensor.name}' {tensor.type_text}" for tensor in graph.inputs)
            raise UsageError(f"{model.path} needs inputs ({wanted}): give a file, or ask for random ones")
        log.info("no inputs are given for %s, so they are random, from seed %d", model.path, self.seed)
        return Vectors(random_inputs(graph, default_random, self.seed, state))

    def _without_inputs(self, model: ModelFile) -> Vectors:
        """Only the expected outputs can say how many invocations are meant."""
        if not self.expected:
            return Vectors([{}], stacked=False)
        expected = read_tensors(self.expected, model.runnable.outputs, "output", quantize=self.quantize)
        return Vectors([{}] * len(expected.values), stacked=expected.stacked)
