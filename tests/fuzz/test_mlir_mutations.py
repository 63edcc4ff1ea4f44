import random

import pytest

from tests.fuzz.mlir_mutator import mutate
from tests.fuzz.mlir_target import FOREIGN_SEED, SEEDS, exercise


@pytest.mark.parametrize("number", range(len(SEEDS)))
def test_a_mutated_text_is_refused_or_judged_and_never_crashes(number):
    assert exercise(SEEDS[number])
    generator = random.Random(number)
    assert {exercise(mutate(SEEDS[number], generator)) for _ in range(500)} == {False, True}


def test_a_text_cut_short_anywhere_is_never_legal():
    text = FOREIGN_SEED.strip()
    assert not any(exercise(text[:end]) for end in range(len(text)))
