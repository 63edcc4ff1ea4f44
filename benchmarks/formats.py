"""Times `convert` of the largest shared MLIR file beside `tosa-translate`'s launcher, and `--help`.

python -m benchmarks.formats [--models FOLDER] [--repeats N]
"""

import argparse
import os
import shutil
import subprocess
import sysconfig
import tempfile
import time
from pathlib import Path

from tests.support.shared import MODELS

CONVERT_BUDGET_RATIO = 2
HELP_BUDGET_SECONDS = 0.15


def launcher(name):
    found = shutil.which(name, path=sysconfig.get_path("scripts"))
    if found is None:
        raise SystemExit(f"{name} is not installed: pip install '.[test]'")
    return found


def seconds(command, environment):
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=environment)
    return time.perf_counter() - start


def best_of(repeats, folder, *commands):
    """The commands take turns, so that a busy spell slows them alike.

    An installed package has its bytecode. A checkout may not, so the first round compiles it into `folder`.
    """
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
    rounds = [[seconds(command, environment) for command in commands] for _ in range(1 + repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", type=Path, default=MODELS)
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args(arguments)
    # tosa-translate reads only this form and the generic one.
    models = list(options.models.glob("*/model_generic.mlir"))
    if not models:
        raise SystemExit(f"there are no models in {options.models}")
    model = max(models, key=lambda path: path.stat().st_size)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "model.tosa")
        ours, theirs, usage = best_of(
            options.repeats,
            folder,
            [launcher("tosa-deploy"), "convert", model, "-o", output],
            [launcher("tosa-translate"), "--serialize", model, "-o", output],
            [launcher("tosa-deploy"), "--help"],
        )
    print(f"{model.parent.name}/{model.name}, {model.stat().st_size:,} bytes, best of {options.repeats}\n")
    print("| command | seconds | budget |\n|---|---|---|")
    print(f"| tosa-translate --serialize | {theirs:.3f} | |")
    print(f"| tosa-deploy convert | {ours:.3f} | {CONVERT_BUDGET_RATIO * theirs:.3f} |")
    print(f"| tosa-deploy --help | {usage:.3f} | {HELP_BUDGET_SECONDS:.3f} |")
    return int(ours > CONVERT_BUDGET_RATIO * theirs or usage > HELP_BUDGET_SECONDS)


if __name__ == "__main__":
    raise SystemExit(main())
