"""Fuzzes the MLIR reader, the checker and the writer with atheris.

python -m tests.fuzz.fuzz_mlir CORPUS_FOLDER -max_total_time=600
"""

import random
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tosa_deploy"]):
    from tests.fuzz.mlir_mutator import mutate
    from tests.fuzz.mlir_target import FOREIGN_SEED, SEEDS, exercise


def mutate_tokens_or_bytes(data, max_size, seed):
    if seed % 4 == 0:
        return atheris.Mutate(data, max_size)
    return mutate(data.decode(errors="replace"), random.Random(seed)).encode()[:max_size]


def main():
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, text in enumerate((*SEEDS, FOREIGN_SEED)):
        (corpus / f"seed{number}.mlir").write_text(text)
    atheris.Setup(
        sys.argv, lambda data: exercise(data.decode(errors="replace")), custom_mutator=mutate_tokens_or_bytes
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
