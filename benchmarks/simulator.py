"""Times the simulator beside Arm's reference model in one process, and on very long graphs.

python -m benchmarks.simulator [--models FOLDER] [--repeats N]
"""

import argparse
import multiprocessing
import os
import time
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

import numpy as np

import tosa_deploy as td
from benchmarks.scale import CHAINS, chain
from tests.support import shared

MODELS = ("kws_int8", "resnet8_int8", "vww_int8", "ad01_int8")
REQUIRED_SPEEDUP = 8
BATCH = 64
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def milliseconds(function, calls=1):
    """Of CPU time, for each call."""
    start = time.process_time()
    for _ in range(calls):
        function()
    return (time.process_time() - start) * 1000 / calls


def time_model(folder, repeats):
    """For one invocation: on the reference model, on the simulator, and on the simulator in a batch."""
    from tosa_tools import tosa_reference_model

    content = (folder / "model.tosa").read_bytes()
    model = td.open_device("sim").load(td.load(folder / "model.tosa"))
    inputs = {name: samples[0] for name, samples in np.load(folder / "inputs.npz").items()}
    theirs, _ = tosa_reference_model.run(content, list(inputs.values()))
    for ours, expected in zip(model.run(inputs).values(), theirs, strict=True):
        np.testing.assert_array_equal(ours, expected)
    # They take turns, so that a busy spell slows them alike.
    rounds = [
        (
            milliseconds(lambda: tosa_reference_model.run(content, list(inputs.values())), 3),
            milliseconds(lambda: model.run(inputs), 10),
            milliseconds(lambda: model.run_many([inputs] * BATCH)) / BATCH,
        )
        for _ in range(repeats)
    ]
    return np.min(rounds, axis=0)


def time_chain(operators):
    """Microseconds for each operator, to load and to run."""
    graph, device, models = chain(operators), td.open_device("sim"), []
    loading = milliseconds(lambda: models.append(device.load(graph)))
    running = milliseconds(lambda: models[0].run({"x": np.ones(4, np.int32)}))
    return loading * 1000 / operators, running * 1000 / operators


def print_tables(folder, repeats):
    print("| model | reference model ms | simulator ms | speed-up | in a batch ms | speed-up |")
    print("|---" * 6 + "|")
    speedups = []
    for name in MODELS:
        theirs, alone, batched = time_model(folder / name, repeats)
        speedups.append((theirs / alone, theirs / batched))
        cells = f"{alone:.3f} | {theirs / alone:.1f} | {batched:.3f} | {theirs / batched:.1f}"
        print(f"| {name} | {theirs:.2f} | {cells} |")
    alone, batched = map(geometric_mean, zip(*speedups, strict=True))
    print(f"| geometric mean | | | {alone:.1f} | | {batched:.1f} |\n")
    print("| operators | check and load, µs each | run, µs each |\n|---|---|---|", flush=True)
    for operators in CHAINS:
        print("| {:,} | {:.1f} | {:.1f} |".format(operators, *time_chain(operators)), flush=True)
    return alone


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", type=Path, default=shared.MODELS, metavar="FOLDER")
    parser.add_argument("--repeats", type=int, default=7, metavar="N")
    options = parser.parse_args()
    if not options.models.is_dir():
        return f"the shared models are not at {options.models}"
    # A new process, since BLAS counts its threads when NumPy is imported.
    with patch.dict(os.environ, ONE_THREAD), multiprocessing.get_context("spawn").Pool(1) as pool:
        speedup = pool.apply(print_tables, (options.models, options.repeats))
    return None if speedup >= REQUIRED_SPEEDUP else f"the simulator is under {REQUIRED_SPEEDUP}x as fast"


if __name__ == "__main__":
    raise SystemExit(main())
