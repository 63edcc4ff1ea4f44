"""Instructions, RAM and code on the emulated cores, beside TFLite Micro with CMSIS-NN.

Every model's outputs are first held against its goldens. The exit status is 1 if a target is missed.
"""

import argparse
import logging
import sys

from tests.support.shared import MODELS, model_index
from tosa_deploy import Error, load
from tosa_deploy.comparator.tolerance import Tolerance
from tosa_deploy.device.registry import open_device
from tosa_deploy.firmware.build import BuildOptions
from tosa_deploy.firmware.for_models import build_for_models
from tosa_deploy.formats.tensors import read_tensors

M4, M55, M0, RV32 = "qemu:cortex-m4", "qemu:cortex-m55", "qemu:cortex-m0plus", "qemu:rv32"
MLPERF = ("kws_int8", "resnet8_int8", "vww_int8", "ad01_int8")
ROWS = {
    "Instructions, Cortex-M4": (M4, "total"),
    "Instructions, Cortex-M55": (M55, "total"),
    "Instructions, Cortex-M0+": (M0, "total"),
    "Instructions, RV32": (RV32, "total"),
    "Arena bytes, Cortex-M4": (M4, "arena_bytes"),
    "Arena bytes, Cortex-M55": (M55, "arena_bytes"),
    "Program bytes, Cortex-M4": (M4, "program_bytes"),
    "Program bytes, Cortex-M55": (M55, "program_bytes"),
}
# TFLite Micro 90b983c2b with CMSIS-NN 99f736a6, under QEMU 7.2: gcc 12.2 -O2 on the M4, clang 19 -O3 on the
# M55. For programs, it is the size of the .tflite file.
TFLITE_MICRO = {
    (M4, "total"): (7_225_920, 28_507_085, 22_609_042, 573_221),
    (M55, "total"): (1_696_932, 4_422_369, 6_034_875, 63_320),
    (M4, "arena_bytes"): (22_820, 54_996, 100_708, 2_580),
    (M4, "program_bytes"): (53_936, 98_496, 333_288, 276_976),
}
_TARGET_ROWS = {
    (M55, "total"): (620_000, 2_000_000, 1_300_000, 46_000),
    (M0, "total"): (17_000_000, 62_000_000, 38_000_000, 1_200_000),
    (RV32, "total"): (11_000_000, 38_000_000, 21_000_000, 900_000),
    (M4, "arena_bytes"): (9_024, 28_000, 31_500, 768),
    (M4, "program_bytes"): TFLITE_MICRO[M4, "program_bytes"],
    (M55, "program_bytes"): TFLITE_MICRO[M4, "program_bytes"],
}
TARGETS = {
    (name, *row): target
    for row, targets in _TARGET_ROWS.items()
    for name, target in zip(MLPERF, targets, strict=True)
} | {("resnet8_fp32", M55, "total"): 12_000_000, ("resnet8_fp32", M4, "arena_bytes"): 120_000}
CODE_LIMIT = 40_000
STACK_LIMIT = 2048


def load_model(name):
    """From the .tflite file, where the model has one."""
    paths = (MODELS / name / file for file in ("model.tflite", "model.tosa"))
    return load(next(path for path in paths if path.exists()))


def measure(board, graphs, options):
    profiles = {}
    with open_device(board, firmware=BuildOptions(compiler=options.compiler)) as device:
        for name, graph in graphs.items():
            inputs = read_tensors([MODELS / name / "inputs.npz"], graph.inputs, "input").values[0]
            expected = read_tensors([MODELS / name / "expected.npz"], graph.outputs, "output").values[0]
            model = device.load(graph, options.optimize)
            outputs = model.run(inputs)
            for tensor in graph.outputs:
                if not Tolerance().judge(tensor.element, expected[tensor.name], outputs[tensor.name]).passed:
                    raise SystemExit(f"{name} gives the wrong outputs on {board}")
            profiles[name, board] = model.profile(inputs)
    return profiles


def print_table(header, rows):
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(f"{cell:,}" if isinstance(cell, int) else cell for cell in row) + " |")
    print(flush=True)


def beside(ours, theirs):
    return f"{ours:,} ({theirs:,})"


def misses_of(profiles):
    return [
        f"{name} on {board}: {figure}"
        for (name, board, figure), target in TARGETS.items()
        if (name, board) in profiles and getattr(profiles[name, board], figure) > target
    ]


def print_mlperf(profiles, boards):
    rows = []
    for label, (board, figure) in ROWS.items():
        if board in boards:
            ours = [getattr(profiles[name, board], figure) for name in MLPERF]
            theirs = TFLITE_MICRO.get((board, figure))
            rows.append([label, *(map(beside, ours, theirs) if theirs else ours)])
    print_table(["", *MLPERF], rows)


def print_firmware(graphs, profiles, boards, options):
    """Returns what is over its limit."""
    rows, misses = [], []
    for board in boards:
        code = build_for_models(
            board, graphs, optimize=options.optimize, compiler=options.compiler
        ).code_bytes
        stack = max(profiles[name, board].stack_bytes for name in MLPERF)
        rows.append([f"`{board}`", profiles[MLPERF[0], board].compiler, code, stack])
        misses += [f"code on {board}"] * (code > CODE_LIMIT) + [f"stack on {board}"] * (stack > STACK_LIMIT)
    print_table(["Board", "Compiler", "Code bytes", "Stack bytes"], rows)
    return misses


def print_others(names, profiles, boards):
    columns = {label: row for label, row in ROWS.items() if row[0] in boards and row[0] in (M4, M55)}
    rows = [
        [name, *(getattr(profiles[name, board], figure) for board, figure in columns.values())]
        for name in names
    ]
    print_table(["Model", *columns], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--board", action="append", choices=[M4, M55, M0, RV32], help="default: all")
    parser.add_argument("--optimize", choices=["speed", "memory"], default="speed")
    parser.add_argument("--compiler", help="instead of the best that is installed")
    options = parser.parse_args()
    if not MODELS.is_dir():
        return f"the models are not at {MODELS}; set TOSA_DEPLOY_SHARED to the folder that holds `models`"
    logging.getLogger("tosa_deploy").setLevel(logging.ERROR)
    boards, others = (
        options.board or [M4, M55, M0, RV32],
        [name for name in model_index() if name not in MLPERF],
    )
    try:
        four, rest = ({name: load_model(name) for name in names} for names in (MLPERF, others))
        profiles = {}
        for board in boards:
            profiles |= measure(board, four | rest if board in (M4, M55) else four, options)
        print_mlperf(profiles, boards)
        misses = print_firmware(list(four.values()), profiles, boards, options) + misses_of(profiles)
    except Error as error:
        return str(error)
    print_others(others, profiles, boards)
    return f"over the target: {'; '.join(misses)}" if misses else 0


if __name__ == "__main__":
    sys.exit(main())
