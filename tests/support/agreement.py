"""Holds a board to the simulator on a plan's graph, and counts what the graphs have shown."""

from collections import Counter
from contextlib import suppress

import numpy as np

from tests.support.simulation import assert_same
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.errors import UnpredictableError


def invocations(graph, seed):
    """Inputs of every value, then of both extremes, then mostly of a single one."""
    chance = np.random.default_rng(seed)
    drawn = [_values(chance, tensor) for tensor in graph.inputs]
    names = [tensor.name for tensor in graph.inputs]
    return [dict(zip(names, arrays, strict=True)) for arrays in zip(*drawn, strict=True)]


def _values(chance, tensor):
    if tensor.dtype == np.float32:
        # Halves are ties when they are rounded.
        usual = chance.normal(0, 60, tensor.shape)
        arrays = usual, np.round(usual) / 2, usual * 10.0 ** chance.integers(-40, 3, tensor.shape)
    else:
        limits = np.iinfo(tensor.dtype)
        ends = chance.permutation([limits.min, limits.max])
        usual = chance.integers(limits.min, limits.max + 1, tensor.shape)
        arrays = usual, chance.choice(ends, tensor.shape), chance.choice(ends, tensor.shape, p=[0.97, 0.03])
    return [np.asarray(array, tensor.dtype) for array in arrays]


def _flushed(values):
    """A device may take a subnormal number for zero, as Helium does, before a scale has enlarged it."""
    tiny = np.finfo(np.float32).tiny * 2**16
    return {
        name: np.where(np.abs(array) < tiny, 0, array) if array.dtype == np.float32 else array
        for name, array in values.items()
    }


def _state(model):
    return {name: model.state[name] for name in model.state}


class Agreement:
    def __init__(self, board):
        self.board = board
        self.counts = Counter()
        self.kernels = Counter()
        """How many graphs have run each."""

    def check(self, plan):
        """One simulation serves both modes, and a program that they share runs once."""
        reference = SimulatorDevice().load(plan.graph())
        samples, expected = invocations(reference.graph, plan.seed), []
        with suppress(UnpredictableError):
            for inputs in samples:
                expected.append(reference.run(inputs))
        is_predictable = len(expected) == len(samples)
        programs = []
        for optimize in ("speed", "memory"):
            model = self.board.load_program(reference.graph, None, optimize)
            if programs and model.payload.data == programs[0].data:
                continue
            programs.append(model.payload.program)
            for inputs, outputs in zip(samples, expected, strict=False):
                assert_same(_flushed(model.run(inputs)), _flushed(outputs), optimize)
            if is_predictable:
                assert_same(_state(model), _state(reference), f"{optimize}: the variable")
        self.counts.update(graphs=1, predictable=is_predictable, programs=len(programs))
        if is_predictable:
            self._count(expected, programs)

    def _count(self, expected, programs):
        for name, first in expected[0].items():
            varies = any((first != outputs[name]).any() for outputs in expected[1:])
            self.counts.update(outputs=1, varying=varies)
        self.counts["strips"] += any(
            sum(operator.name.endswith("2D") for operator in step.operators) > 1
            for program in programs
            for step in program.steps
        )
        self.kernels.update({kernel.name for program in programs for kernel in program.kernels})

    def summary(self):
        counts = self.counts
        kernels = ", ".join(f"{name} {count}" for name, count in sorted(self.kernels.items()))
        return (
            f"{self.board.name}: {counts['graphs']} graphs agree, in {counts['programs']} programs. "
            f"{counts['predictable']} are predictable, {counts['varying']} of their {counts['outputs']} "
            f"outputs vary with the inputs, and {counts['strips']} run in strips.\n"
            f"Graphs for each kernel: {kernels}."
        )
