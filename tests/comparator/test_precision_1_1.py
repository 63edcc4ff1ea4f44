"""Our verdicts on what TOSA 1.1 adds, against Arm's tosa_verify."""

import json
import subprocess

import numpy as np
import pytest

from tests.support.cases import cases
from tests.support.shared import needs_shared
from tests.support.simulation import load, one_operator
from tests.support.tools import arm_tool
from tosa_deploy.comparator.precision import judge_graph
from tosa_deploy.formats.npy import npy_bytes, to_stored
from tosa_deploy.spec.elements import Element

MODES = ("ULP", "DOT_PRODUCT", "FROM_BLOCK")
OPERATORS = (
    "cast",
    "cast_from_block_scaled",
    "cast_to_block_scaled",
    "conv3d",
    "matmul_t",
    "transpose_conv2d",
)
CASES_FOR_EACH = 15


def arm_accepts(case, graph, outputs, folder):
    """Whether it accepts the first output, which it judges together with its scales."""
    compliance = case.info["compliance"]
    first = compliance[graph.outputs[0].name]
    tensors = {
        name: {key: one[key] for key in one if not key.endswith("_file")} for name, one in compliance.items()
    }
    description = {"ofm_name": list(tensors), "meta": {"compliance": {"version": "1.2", "tensors": tensors}}}
    (folder / "desc.json").write_text(json.dumps(description))
    for tensor in graph.outputs:
        (folder / tensor.name).write_bytes(npy_bytes(to_stored(tensor, outputs[tensor.name])))
    command = [arm_tool("tosa_verify"), "--test_desc", "desc.json", "--ofm_name", graph.outputs[0].name]
    command += ["--imp_result_file", ",".join(tensors)]
    command += [
        "--ref_result_file",
        ",".join(str(case.folder / one["reference_file"]) for one in compliance.values()),
    ]
    command += ["--bnd_result_file", case.folder / first["bounds_file"]] if "bounds_file" in first else []
    run = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    assert run.returncode in (0, 2), run.stderr
    return run.returncode == 0


def nudged(tensor, array, steps):
    """With the bits of its element of median magnitude counted on by `steps`."""
    result = array.copy()
    position = np.argsort(np.abs(array.astype(np.float64)), axis=None)[array.size // 2]
    bits = result.reshape(-1).view(f"u{array.itemsize}")
    bits[position] = (int(bits[position]) + steps) % 2**tensor.element.bits
    return result


def is_comparable(case):
    """Arm's bound for fp32 times fp32 is three times 1.0.2's, which we keep to."""
    modes = [one["mode"] for one in case.info["compliance"].values()]
    return modes[0] in MODES and "_f32xf32_" not in case.name


@needs_shared
@pytest.mark.parametrize("operator", OPERATORS)
def test_the_simulator_s_results_pass_and_nudged_ones_get_arm_s_verdict(operator, tmp_path):
    chosen, verdicts = list(filter(is_comparable, cases("tosa-1.1-draft", operator, "pass"))), []
    for case in chosen[:: 1 + len(chosen) // CASES_FOR_EACH]:
        model = load(case.graph())
        graph, right = model.graph, model.run(case.inputs)
        tensor = graph.outputs[0]
        for steps in (0, 1, 2, 3, 5, 10, 30, 100, 1000, 10**4, 10**5, 10**6):
            outputs = right | {tensor.name: nudged(tensor, right[tensor.name], steps)}
            verdicts.append(judge_graph(graph, case.inputs, outputs)[0].passed)
            assert verdicts[-1] == arm_accepts(case, graph, outputs, tmp_path), (case.name, steps)
            if not verdicts[-1]:
                assert steps, case.name
                break
    assert set(verdicts) == {True, False}


@pytest.mark.parametrize(
    ("value", "scale", "verdicts"),
    [(4, 1, [True, True]), (2, 2, [True, True]), (1, 4, [True, False]), (1, 1, [False, True])],
)
def test_a_block_s_scale_may_be_doubled_if_its_values_follow(value, scale, verdicts):
    graph, inputs = one_operator("CAST", np.full(32, 4, np.float32), result="scaled_fp4e2m1")
    outputs = {
        "y": np.full(32, value, Element.FP4E2M1.dtype),
        "y_scale": np.full(1, scale, Element.FP8UE8M0.dtype),
    }
    assert [one.passed for one in judge_graph(graph, inputs, outputs)] == verdicts


@pytest.mark.parametrize(("value", "passes"), [(208, True), (224, True), (240, False), (-208, False)])
def test_an_fp8_resize_may_be_one_ulp_out(value, passes):
    dtype = Element.FP8E4M3.dtype
    graph, inputs = one_operator(
        "RESIZE", np.full((1, 2, 2, 1), 208, dtype), scale=[2, 1, 2, 1], mode="BILINEAR"
    )
    assert judge_graph(graph, inputs, {"y": np.full((1, 3, 3, 1), value, dtype)})[0].passed == passes
