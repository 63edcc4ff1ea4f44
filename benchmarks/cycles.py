"""Estimated Cortex-M4 cycles of MLPerf Tiny's models, and of the zoo's beside what 0.1.0 took.

Each model's outputs are first held against the simulator's. The exit status is 1 if a target is missed.
"""

import argparse
import csv
import logging
import sys
from pathlib import Path
from statistics import geometric_mean

import tosa_deploy as td
from benchmarks.device import beside, print_table
from tests.support.shared import MODELS, SHARED

WAIT_STATES = 5
COLUMNS = {"cycles": "No wait states", "cycles_from_flash": "From flash"}
TARGETS = {
    "kws_int8": (3_900_000, 4_400_000),
    "resnet8_int8": (15_000_000, 17_000_000),
    "vww_int8": (7_400_000, 9_200_000),
    "ad01_int8": (390_000, 560_000),
}
# The same estimates, by an independent estimator, for the build that benchmarks/device.py names.
TFLITE_MICRO = {
    "kws_int8": (8_650_000, 9_260_000),
    "resnet8_int8": (34_140_000, 38_960_000),
    "vww_int8": (27_430_000, 29_300_000),
    "ad01_int8": (717_000, 892_000),
}
LEAST_MEAN_GAINS = {"int8": 1.2, "float32": 2.2}
LEAST_GAIN = 1 / 1.03
RELEASED = Path(__file__).with_name("zoo_0.1.0.csv")
"""0.1.0's programs on 0.1.0's firmware, for each model of the zoo that it took."""


def measure(path, device):
    if not td.compare(path, device, random=1):
        raise SystemExit(f"{path} gives the wrong outputs")
    return [td.profile(path, device, flash_wait_states=waits).estimated_cycles for waits in (0, WAIT_STATES)]


def print_mlperf(device, misses):
    ours = {name: measure(MODELS / name / "model.tflite", device) for name in TARGETS}
    rows = []
    for index, label in enumerate(COLUMNS.values()):
        misses += [f"{name}, {label}" for name in ours if ours[name][index] > TARGETS[name][index]]
        rows.append([label, *(beside(ours[name][index], TFLITE_MICRO[name][index]) for name in ours)])
    print_table(["Estimated cycles", *ours], rows)


def print_zoo(device, released, misses):
    rows, gains = [], {}
    for before in released:
        now = measure(SHARED / "zoo" / f"{before['model']}.tflite", device)
        gain = [int(before[column]) / cycles for column, cycles in zip(COLUMNS, now, strict=True)]
        gains.setdefault(before["type"], []).append(gain)
        misses += [before["model"]] * (min(gain) < LEAST_GAIN)
        rows.append([before["model"], before["type"], now[0], f"{gain[0]:.2f}x", now[1], f"{gain[1]:.2f}x"])
    print_table(["model", "type", "no wait states", "gain", "from flash", "gain"], rows)
    rows = []
    for kind, each in gains.items():
        columns = list(zip(*each, strict=True))
        misses += [f"the {kind} models"] * (geometric_mean(columns[0]) < LEAST_MEAN_GAINS.get(kind, 0))
        rows.append([kind, len(each), *(f"{geometric_mean(one):.2f}x ({min(one):.2f}x)" for one in columns)])
    print_table(["mean gain over 0.1.0 (and least)", "models", *COLUMNS.values()], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="models of the zoo, or types such as int8 (default: all)")
    only = parser.parse_args().only
    if not MODELS.is_dir():
        return f"the models are not at {MODELS}; set TOSA_DEPLOY_SHARED to the folder that holds `models`"
    logging.getLogger("tosa_deploy").setLevel(logging.ERROR)
    released = list(csv.DictReader(RELEASED.read_text().splitlines()))
    misses = []
    try:
        with td.open_device("qemu:cortex-m4") as device:
            print_mlperf(device, misses)
            print_zoo(
                device, [row for row in released if not only or {row["model"], row["type"]} & {*only}], misses
            )
    except td.Error as error:
        return str(error)
    return f"over the target: {'; '.join(misses)}" if misses else 0


if __name__ == "__main__":
    sys.exit(main())
