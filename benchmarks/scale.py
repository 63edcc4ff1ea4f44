"""Shows that time and memory grow linearly with a model's size. Each measurement is a process of its own.

python benchmarks/scale.py [--past-2gb]
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from pathlib import Path

import numpy as np

from tosa_deploy.checker import check
from tosa_deploy.formats.detect import read_model
from tosa_deploy.formats.flatbuffer import write_tosa
from tosa_deploy.formats.mlir import write_mlir
from tosa_deploy.graph.builder import Builder

CHAINS = (10_000, 100_000)
LAYER_BYTES = 128 * 128
LARGEST_MODEL_LAYERS = 64
"""1 MiB of weights, which is more than any model in the test set has."""
LARGEST_8K_TENSOR = 536_870_911
CHECK_BUDGET_MB = 200


def chain(operators):
    builder = Builder()
    y = x = builder.input("x", (4,), "int32")
    for _ in range(operators):
        y = builder.op("ADD", y, x)
    builder.output(y)
    return builder.build()


def network(layers):
    builder = Builder()
    random = np.random.default_rng(0)
    y = builder.input("x", (1, 1, 1, 128), "int8")
    for _ in range(layers):
        y = builder.op("CONV2D", y, random.integers(-127, 128, (128, 1, 1, 128), np.int8))
        y = builder.op("RESCALE", y, [1 << 30], [40], result="int8")
    builder.output(y)
    return builder.build()


def one_tensor(elements):
    builder = Builder()
    builder.output(builder.op("ABS", builder.input("x", (elements,), "fp32")))
    return builder.build()


def constants(gibibytes):
    builder = Builder()
    for value in range(gibibytes):
        tensor = builder.constant(np.int8([value + 1]))
        tensor.shape = (1 << 30,)
        tensor.data = np.broadcast_to(tensor.data, tensor.shape)
        builder.output(tensor)
    return builder.build()


def peak_megabytes():
    """Linux's high-water mark, which, unlike getrusage's, starts afresh in a new program."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def write(make, size, path):
    graph = make(size)
    start = time.process_time()
    with path.open("wb") as file:
        if path.suffix == ".tosa":
            write_tosa(graph, file)
        else:
            file.write(write_mlir(graph).encode())
    return time.process_time() - start, peak_megabytes()


def read_and_check(path):
    start = time.process_time()
    graph = read_model(path)
    read = time.process_time()
    report = check(graph)
    if not report.ok:
        raise RuntimeError(str(report.findings[0]))
    return read - start, time.process_time() - read, peak_megabytes()


def in_new_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def measure(title, make, size, path):
    """Prints one row, and returns the peak memory of reading and checking."""
    writing, writing_peak = in_new_process(write, make, size, path)
    reading, checking, peak = in_new_process(read_and_check, path)
    cells = (
        f"{path.stat().st_size / 1e6:,.1f}",
        *(f"{seconds:.2f}" for seconds in (writing, reading, checking)),
        *(f"{megabytes:.0f}" for megabytes in (writing_peak, peak)),
    )
    print("|", " | ".join((title, path.suffix, *cells)), "|", flush=True)
    path.unlink()
    return peak


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--past-2gb", action="store_true", help="also write and read a file of 3 GiB")
    options = parser.parse_args(arguments)
    print("| model | format | file MB | write s | read s | check s | peak MB, writing | peak MB, reading |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for path in (Path(folder, "model.tosa"), Path(folder, "model.mlir")):
            for operators in CHAINS:
                measure(f"{operators:,} operators", chain, operators, path)
            for layers in (LARGEST_MODEL_LAYERS, 10 * LARGEST_MODEL_LAYERS):
                measure(f"{layers * LAYER_BYTES >> 20} MiB of weights", network, layers, path)
        path = Path(folder, "model.tosa")
        peak = measure(f"tensor<{LARGEST_8K_TENSOR}xf32>", one_tensor, LARGEST_8K_TENSOR, path)
        if options.past_2gb:
            measure("3 GiB of constants", constants, 3, path)
    return int(peak >= CHECK_BUDGET_MB)


if __name__ == "__main__":
    raise SystemExit(main())
