"""Recognises the test data of the specification's Appendix A, on which errors must not lean to one side."""

from functools import cache
from itertools import accumulate

import numpy as np

from tosa_deploy.spec.elements import Array

_SAMPLED = 512
_CONVINCING = 10
"""Other data has this many of a set's signs, and none against them, once in a thousand times at most."""


def is_balanced_data_set(values: Array) -> bool:
    """Whether an operator's first operand is set 3, 4 or 5. Its signs tell, whatever its type and scale."""
    signs = np.sign(values.flat[:_SAMPLED])
    for expected in _known_signs():
        agreement = signs * expected[: len(signs)]
        if (agreement >= 0).all() and agreement.sum() >= _CONVINCING:
            return True
    return False


@cache
def _known_signs() -> list[Array]:
    """Each set's signs, with 0 where the sign depends on the element's place in its sum."""
    chosen, scaled = _sequence_signs(9, 2 * _SAMPLED).reshape(-1, 2).T
    switch, value = _sequence_signs(12, _SAMPLED), _sequence_signs(13, _SAMPLED)
    return [
        np.where(chosen == scaled, chosen, 0),
        np.where(switch < 0, -1, value > 0),
        _sequence_signs(15, _SAMPLED),
    ]


def _sequence_signs(sequence: int, count: int) -> Array:
    """The signs of the specification's set_data."""
    multiplier = (8 * sequence + 1) * 0x705A5E75
    states = accumulate(range(count), lambda state, _: (state * multiplier + 1) % 2**32, initial=1)
    return np.array([-1 if state >> 31 else 1 for state in states][1:])
