"""How much of a serial line's rate carries payload. Run from the checkout: python -m benchmarks.link

The line is a pty, paced and delayed in both directions. Each transfer is of random bytes.
"""

import argparse
import time

import numpy as np

from tests.support.proxy import Proxy, damage
from tosa_deploy.device.registry import open_device
from tosa_deploy.firmware.for_models import build_for_models
from tosa_deploy.firmware.machine import Machine
from tosa_deploy.graph.builder import Builder


def xor_graph(weights):
    builder = Builder()
    builder.output(builder.op("BITWISE_XOR", builder.input("x", (1,), "int8"), weights), "y")
    return builder.build()


def measure(board, size, baud, latency, noise):
    """The shares of the line rate: for loading a model, and for a run that returns as many bytes."""
    weights = np.random.default_rng(0).integers(-128, 128, size, dtype=np.int8)
    graph = xor_graph(weights)
    with Machine(build_for_models(board)) as machine, Proxy(machine.url, baud, latency) as proxy:
        if noise:
            proxy.to_device.filter, proxy.to_host.filter = damage(noise, 1), damage(noise, 2)
        with open_device(proxy.path, baud=baud) as device:
            started = time.perf_counter()
            model = device.load(graph)
            loaded = time.perf_counter()
            result = model.run({"x": np.zeros(1, np.int8)})["y"]
            finished = time.perf_counter()
    if not np.array_equal(result, weights):
        raise SystemExit(f"{board} returned the wrong bytes")
    ideal = size * 10 / baud
    return ideal / (loaded - started), ideal / (finished - loaded)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("boards", nargs="*", default=["host", "qemu:cortex-m4", "qemu:stm32f405"])
    parser.add_argument("--bytes", type=int, default=50_000)
    parser.add_argument("--baud", type=int, default=115200)
    parser.add_argument("--latency", type=float, default=0.004, help="seconds, in each direction")
    options = parser.parse_args()
    print("| board | bytes damaged | to the device | from the device |\n|---|---|---|---|")
    for board in options.boards:
        for noise, label in ((0, "none"), (0.001, "1 in 1,000")):
            up, down = measure(board, options.bytes, options.baud, options.latency, noise)
            print(f"| `{board}` | {label} | {up:.1%} | {down:.1%} |", flush=True)


if __name__ == "__main__":
    main()
