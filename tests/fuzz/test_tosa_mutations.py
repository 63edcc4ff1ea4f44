import random

import pytest

from tests.fuzz.tosa_target import exercise, seeds


@pytest.mark.parametrize("number", range(3))
def test_a_mutated_file_is_refused_or_judged_and_never_crashes(number):
    seed = seeds()[number]
    assert exercise(seed)
    generator = random.Random(number)
    verdicts = set()
    for _ in range(600):
        content = bytearray(seed)
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(len(content))
            nearby = (content[at] + generator.choice((-4, -1, 1, 4))) % 256
            content[at] = generator.choice((0, 255, nearby, generator.randrange(256)))
        verdicts.add(exercise(bytes(content)))
    assert verdicts == {False, True}
