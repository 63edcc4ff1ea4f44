"""The cycles that `check` works out from a program's sizes, beside those that `profile` traces."""

import argparse
import logging
import sys
from statistics import quantiles

import tosa_deploy as td
from benchmarks.device import print_table
from tests.support.shared import MODELS, SHARED
from tosa_deploy.graph.macs import operator_macs
from tosa_deploy.package.demands import demands_on_core

MOST_MACS = {"cortex-m4": 15e6, "cortex-m0plus": 3e6}
"""Tracing a larger model takes long."""


def ratios(paths, core):
    found, target = {}, td.Target(core=core)
    with td.open_device(f"qemu:{core}") as device:
        for name, path in paths.items():
            try:
                graph = td.load(path)
            except td.Error:
                continue
            if sum(map(operator_macs, graph.main.walk())) > MOST_MACS[core]:
                continue
            if cycles := demands_on_core(graph, target, "speed").estimated_cycles:
                found[name] = cycles / td.profile(path, device).estimated_cycles
    return found


def main():
    paths = {path.parent.name: path for path in MODELS.glob("*/model.tflite")}
    paths |= {path.stem: path for path in SHARED.glob("zoo/*.tflite")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help="two or more; by default, all")
    chosen = parser.parse_args().models or sorted(paths)
    logging.getLogger("tosa_deploy").setLevel(logging.ERROR)
    rows = []
    for core in MOST_MACS:
        found = sorted(ratios({name: paths[name] for name in chosen}, core).values())
        deciles = quantiles(found, n=10, method="inclusive")
        figures = (found[0], deciles[0], deciles[4], deciles[8], found[-1])
        rows.append([core, len(found), *(f"{ratio:.2f}" for ratio in figures)])
    print_table(["check over profile", "models", "least", "10%", "median", "90%", "most"], rows)


if __name__ == "__main__":
    sys.exit(main())
