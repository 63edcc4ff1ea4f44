"""Vela's streams for TOSA's conformance cases, against the reference model's results.

They reach what no .tflite file does: 32-bit arithmetic, strided and indexed transfers, and branches.
"""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.support.shared import conformance_cases, conformance_operators, needs_shared
from tosa_deploy.npu import model

IS_LONG = bool(os.environ.get("TOSA_DEPLOY_NPU_ROUNDS"))
QUICK = {
    "ethos-u65-512": "tile table reverse clz logical_left_shift reduce_sum",
    "ethos-u85-256": "gather scatter while_loop resize intdiv bitwise_xor logical_right_shift select table",
}

# Where Vela's stream is itself wrong. docs/npu-model.md says how.
WRONG_EVERYWHERE = "variable_|transpose_conv2d.*pad-4|conv3d_ATLIMIT"
WRONG_BEFORE_THE_U85 = r"arithmetic_right_shift.*roundFalse|cast_.*_is|resize_.*sc4x1x3x1|reverse_.*i32"
WRONG = {
    "ethos-u55-128": f"{WRONG_EVERYWHERE}|{WRONG_BEFORE_THE_U85}|transpose_3x(1x2x3|4x3x3x1x3)_i32",
    "ethos-u65-512": f"{WRONG_EVERYWHERE}|{WRONG_BEFORE_THE_U85}|conv3d_",
    "ethos-u85-256": WRONG_EVERYWHERE,
}

# In a child, because Vela aborts on some cases; and in forks of one child, because it is slow to start.
COMPILE = """
import os, sys
from ethosu.vela import vela
npu, folder, *paths = sys.argv[1:]
for number, path in enumerate(paths):
    if not os.fork():
        flags = ["--accelerator-config", npu, "--output-format", "raw"]
        vela.main([path, *flags, "--output-dir", f"{folder}/{number}"])
        os._exit(0)
    os.wait()
"""


def cases_for(npu):
    for operator in conformance_operators("tosa-1.0") if IS_LONG else QUICK[npu].split():
        integer = [
            (folder, case)
            for folder, case in conformance_cases("tosa-1.0", operator, "pass")
            # The reference model computes inexact rounding in floats.
            if not re.match(f"{WRONG[npu]}|rescale.*_rmI_", folder.name)
            and "F" not in "".join(case["types"].values())
        ]
        yield from integer if IS_LONG else integer[:: -(-len(integer) // 4)]


def is_right(npu, compiled, folder, case):
    def view(side, index, count):
        dtype = np.dtype(f"<i{compiled[f'{side}_elem_size'][index]}")
        return np.ndarray(
            count, dtype, regions[compiled[f"{side}_region"][index]], compiled[f"{side}_offset"][index]
        )

    def stored(name):
        values = np.load(folder / name).ravel()
        return -values.astype(np.int8) if values.dtype == bool else values

    weights = compiled["weight_data"]
    regions = [np.frombuffer(b"" if weights.dtype == object else weights.tobytes(), np.uint8)]
    regions += [np.zeros(compiled[name], np.uint8) for name in ("scratch_size", "scratch_fast_size")]
    for index, values in enumerate(map(stored, case["inputs"].values())):
        view("input", index, values.size)[...] = values
    model.run(compiled["cmd_data"].tobytes(), regions, npu)
    results = [
        (view("output", index, one.size), one)
        for index, one in enumerate(map(stored, case["outputs"].values()))
    ]
    # A constant true is 1, and a computed one is all ones.
    is_bool = case["types"][next(iter(case["outputs"]))] == "BOOL"
    return all(
        np.array_equal(actual != 0, expected != 0)
        if is_bool
        else np.array_equal(actual, expected.astype(actual.dtype))
        for actual, expected in results
    )


@needs_shared
@pytest.mark.parametrize("npu", WRONG if IS_LONG else QUICK)
def test_what_vela_compiles_is_right(npu, tmp_path):
    cases = list(cases_for(npu))
    paths = [folder / "model.tosa" for folder, _ in cases]
    subprocess.run([sys.executable, "-c", COMPILE, npu, tmp_path, *paths], capture_output=True, check=True)
    verdicts = {}
    for number, (folder, case) in enumerate(cases):
        for path in tmp_path.glob(f"{number}/*.npz"):
            compiled = np.load(path, allow_pickle=True)
            # Vela drops an input that nothing reads, and then does not say which is which.
            if len(compiled["input_offset"]) == len(case["inputs"]):
                verdicts[folder.name] = is_right(npu, compiled, folder, case)
    print(f"{npu}: Vela compiled {len(verdicts)} of {len(cases)} cases")
    assert len(verdicts) > len(cases) // 3
    assert [name for name, right in verdicts.items() if not right] == []
