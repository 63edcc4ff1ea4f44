import os
import random

from tests.fuzz.tflite_target import exercise, seeds

ROUNDS = int(os.environ.get("TOSA_DEPLOY_TFLITE_SEEDS", 3)) * 4


def mutated(seed, generator):
    content = bytearray(seed)
    for _ in range(generator.randint(1, 3)):
        at = generator.randrange(len(content))
        # Most changes go to the low byte of a word, where they give another shape, index or option.
        at -= at % generator.choice((1, 4, 4))
        nearby = (content[at] + generator.choice((-4, -1, 1, 4))) % 256
        content[at] = generator.choice((0, 255, nearby, nearby, generator.randrange(256)))
    return bytes(content)


def test_a_mutated_file_is_refused_or_imported_and_never_crashes():
    generator, verdicts = random.Random(0), set()
    for seed in seeds():
        verdicts.update(exercise(mutated(seed, generator)) for _ in range(ROUNDS))
    assert verdicts == {False, True}
