"""Fuzzes the .tflite reader and importer with atheris.

python -m tests.fuzz.fuzz_tflite CORPUS_FOLDER -max_total_time=600
"""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tosa_deploy"]):
    from tests.fuzz.tflite_target import exercise, seeds


def main():
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(seeds()):
        (corpus / f"seed{number}.tflite").write_bytes(content)
    atheris.Setup(sys.argv, exercise)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
