"""Instructions, RAM and code on the emulated Cortex-M4 and M55, beside TFLite Micro with CMSIS-NN.

Every model's outputs are first held against its goldens. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np

from tests.support.shared import MODELS, model_index
from tosa_deploy import Error, load
from tosa_deploy.device.registry import open_device
from tosa_deploy.firmware.build import BuildOptions
from tosa_deploy.firmware.for_models import build_for_models

BOARDS = {"M4": "qemu:cortex-m4", "M55": "qemu:cortex-m55"}
CODE_LIMIT = 40_000
STACK_LIMIT = 2048


@dataclass(frozen=True)
class Figures:
    m4_instructions: int
    m55_instructions: int
    arena_bytes: int

    def instructions(self, core):
        return self.m4_instructions if core == "M4" else self.m55_instructions


# TFLite Micro 90b983c2b with CMSIS-NN 99f736a6, under QEMU 7.2: gcc 12.2 -O2 on the M4, clang 19 -O3 on the
# M55. The arena is the M4's.
BASELINES = {
    "kws_int8": Figures(7_225_920, 1_696_932, 22_820),
    "resnet8_int8": Figures(28_507_085, 4_422_369, 54_996),
    "vww_int8": Figures(22_609_042, 6_034_875, 100_708),
    "ad01_int8": Figures(573_221, 63_320, 2_580),
    "micro_speech_int8": Figures(1_451_365, 856_885, 6_836),
}
TARGETS = {
    "kws_int8": Figures(4_800_000, 1_100_000, 12_000),
    "resnet8_int8": Figures(19_000_000, 3_200_000, 40_000),
    "vww_int8": Figures(11_000_000, 3_000_000, 42_000),
    "ad01_int8": Figures(400_000, 60_000, 1_500),
}


def first_sample(name, file):
    with np.load(MODELS / name / file) as arrays:
        return {key: values[0] for key, values in arrays.items()}


def measure(board, graphs, options):
    profiles = {}
    with open_device(board, firmware=BuildOptions(compiler=options.compiler)) as device:
        for name, graph in graphs.items():
            model, inputs = device.load(graph, options.optimize), first_sample(name, "inputs.npz")
            outputs, expected = model.run(inputs), first_sample(name, "expected.npz")
            if any(outputs[key].tobytes() != values.tobytes() for key, values in expected.items()):
                raise SystemExit(f"{name} gives the wrong outputs on {board}")
            profiles[name] = model.profile(inputs)
    return profiles


def print_table(header, rows):
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(f"{cell:,}" if isinstance(cell, int) else cell for cell in row) + " |")
    print(flush=True)


def compared_rows(label, ours, baselines, targets, misses):
    """Our figures, the targets, the peer's figures and the gain. Adds what is over its target to `misses`."""
    gains = [baselines[name] / ours[name] for name in BASELINES]
    misses += [f"{name}: {label}" for name, target in targets.items() if ours[name] > target]
    return [
        [f"**{label}**", *(f"**{ours[name]:,}**" for name in BASELINES), ""],
        ["target", *(targets.get(name, "") for name in BASELINES), ""],
        ["TFLite Micro", *baselines.values(), ""],
        ["gain", *(f"{gain:.2f}x" for gain in (*gains, geometric_mean(gains)))],
    ]


def larger(profiles, name, figure):
    """Of the two cores' figures."""
    return max(getattr(profiles[core][name], figure) for core in BOARDS)


def print_comparison(profiles, misses):
    rows = []
    for core in BOARDS:
        ours = {name: profile.total for name, profile in profiles[core].items()}
        peer, targets = ({n: f.instructions(core) for n, f in each.items()} for each in (BASELINES, TARGETS))
        rows += compared_rows(f"instructions, Cortex-{core}", ours, peer, targets, misses)
    ours = {name: larger(profiles, name, "arena_bytes") for name in BASELINES}
    peer, targets = ({n: f.arena_bytes for n, f in each.items()} for each in (BASELINES, TARGETS))
    rows += compared_rows("arena bytes", ours, peer, targets, misses)
    programs = {name: larger(profiles, name, "program_bytes") for name in BASELINES}
    files = {name: (MODELS / name / "model.tflite").stat().st_size for name in BASELINES}
    misses += [f"{name}: program bytes" for name in TARGETS if programs[name] > files[name]]
    rows.append(["**program bytes**", *(f"**{size:,}**" for size in programs.values()), ""])
    rows.append([".tflite file", *files.values(), ""])
    print_table(["", *BASELINES, "geometric mean"], rows)


def print_firmware(graphs, profiles, options, misses):
    rows, four = [], [graphs[name] for name in TARGETS]
    for core, board in BOARDS.items():
        code = build_for_models(board, four, **vars(options)).code_bytes
        stack = max(profiles[core][name].stack_bytes for name in TARGETS)
        rows.append([f"Cortex-{core}", profiles[core]["kws_int8"].compiler, code, stack])
        if core == "M4":
            rows.append(["target", "", CODE_LIMIT, STACK_LIMIT])
            misses += ["code bytes"] * (code > CODE_LIMIT) + ["stack bytes"] * (stack > STACK_LIMIT)
    print_table(["firmware for the first four, link included", "compiler", "code bytes", "stack bytes"], rows)


def print_others(names, profiles):
    rows = [
        [
            name,
            *(profiles[core][name].total for core in BOARDS),
            *(larger(profiles, name, figure) for figure in ("arena_bytes", "program_bytes")),
        ]
        for name in names
    ]
    print_table(
        ["model", *(f"instructions, {core}" for core in BOARDS), "arena bytes", "program bytes"], rows
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--optimize", choices=["speed", "memory"], default="speed")
    parser.add_argument("--compiler", help="for both cores, instead of the best that is installed")
    options = parser.parse_args()
    if not MODELS.is_dir():
        return f"the models are not at {MODELS}; set TOSA_DEPLOY_SHARED to the folder that holds `models`"
    others = [name for name in model_index() if name not in BASELINES and not name.endswith("fp32")]
    misses = []
    try:
        graphs = {name: load(MODELS / name / "model.tosa") for name in (*BASELINES, *others)}
        profiles = {core: measure(board, graphs, options) for core, board in BOARDS.items()}
        print_comparison(profiles, misses)
        print_firmware(graphs, profiles, options, misses)
    except Error as error:
        return str(error)
    print_others(others, profiles)
    return f"over the target: {'; '.join(misses)}" if misses else 0


if __name__ == "__main__":
    sys.exit(main())
