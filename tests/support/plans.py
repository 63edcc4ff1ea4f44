"""Hypothesis strategies for quantized graphs. A plan is short, shrinks well, and prints as Python."""

from dataclasses import dataclass

import numpy as np
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase

from tests.support.scales import STYLES
from tests.support.weaver import MOVES, Weaver


@dataclass(frozen=True)
class Move:
    kind: str
    back: int = 0
    """It starts from the int8 or int16 tensor that was made this many before the newest."""
    style: str = "usual"
    """Of its multipliers and shifts."""
    exposed: int = 0
    """How many of the tensors inside it are also outputs."""
    seed: int = 0
    """Of all that is not said here."""


@dataclass(frozen=True)
class Plan:
    shape: tuple[int, ...]
    element: str
    moves: tuple[Move, ...]
    seed: int = 0

    def graph(self):
        return Weaver(self.seed, self.shape, self.element).weave(self.moves)


def _weighted(weights):
    return st.sampled_from([choice for choice, weight in weights.items() for _ in range(weight)])


_SEEDS = st.integers(0, 0xFFFF)
_SIDES = st.integers(1, 12)
_CHANNELS = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 12, 16, 19, 36])
_SHAPES = st.tuples(_weighted({1: 4, 2: 1}), _SIDES, _SIDES, _CHANNELS)
_STYLES = _weighted({"usual": 3} | dict.fromkeys(STYLES[1:], 1))
_BACKS = {0: 12, 1: 3, 2: 2, 3: 1, 4: 1, 6: 1}
_EXPOSED = {0: 9, 1: 2, 3: 1}
_SHARING = _weighted({(back, count): _BACKS[back] * _EXPOSED[count] for back in _BACKS for count in _EXPOSED})


@st.composite
def _moves(draw, kinds):
    """Of at most four draws, or else Hypothesis cannot take it out of a list."""
    kind, (back, exposed) = draw(kinds), draw(_SHARING)
    return Move(kind, back, draw(_STYLES), exposed, draw(_SEEDS))


def plans(first=None):
    """With `first`, each begins with that kind of move, and is short."""
    any_move = _moves(_weighted(MOVES))
    if first:
        moves = st.builds(
            lambda one, rest: (one, *rest), _moves(st.just(first)), st.lists(any_move, max_size=1)
        )
    else:
        moves = st.lists(any_move, min_size=1, max_size=8).map(tuple)
    return st.builds(Plan, _SHAPES, _weighted({"int8": 3, "int16": 1}), moves, _SEEDS)


def for_each(strategy, numbers, check):
    """Calls `check` with the example of each number, which is always the same. The first failure is shrunk.

    Hypothesis's own search would spend six examples in seven on small changes to the one before, so it is
    given seeded bytes to draw from instead.
    """

    @settings(
        database=InMemoryExampleDatabase(),
        phases=[Phase.reuse, Phase.shrink],
        derandomize=False,  # which would turn the database off
        deadline=None,
        report_multiple_bugs=False,
        print_blob=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def test(plan):
        check(plan)

    for number in numbers:
        try:
            if test.hypothesis.fuzz_one_input(np.random.default_rng(number).bytes(1024)) is None:
                raise ValueError("the strategy ran out of bytes")
        except Exception as error:
            error.add_note(f"The example has the number {number}.")
            test()
            raise
