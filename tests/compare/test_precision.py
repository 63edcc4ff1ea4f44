"""Our verdicts on single float operators, against Arm's tosa_verify."""

import copy
import json
import subprocess

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.cases import cases
from tests.support.shared import conformance_operators, needs_shared
from tests.support.tools import arm_tool
from tosa_deploy.compare.precision import has_rule, judge_graph
from tosa_deploy.formats.npy import npy_bytes, to_stored

# Arm's other modes compare special values with one fixed answer.
MODES = ("ULP", "ABS_ERROR", "DOT_PRODUCT", "REDUCE_PRODUCT", "MAX_RELATIVE", "RESCALE_INEXACT")
CASES_FOR_EACH_TYPE = 2


def ruled_cases(operator):
    return [case for case in cases("tosa-1.0", operator, "pass") if has_rule(case.graph())]


def by_the_specification(case, compliance):
    """Arm's generator gives some tests more room than 1.0.2 does."""
    if dot := compliance.get("dot_product_info"):
        dot["abs_bound"] = 2 * dot["ksb"]
    if case.info["op"] in ("ADD", "SUB"):
        compliance["ulp_info"]["ulp"] = 0.5
    return compliance


def arm_accepts(case, name, array, folder):
    compliance = by_the_specification(case, copy.deepcopy(case.info["compliance"][name]))
    files = {
        key: case.folder / compliance.pop(key)
        for key in ("reference_file", "bounds_file")
        if key in compliance
    }
    description = {
        "ofm_name": [name],
        "meta": {"compliance": {"version": "1.2", "tensors": {name: compliance}}},
    }
    (folder / "desc.json").write_text(json.dumps(description))
    (folder / "result.npy").write_bytes(npy_bytes(array))
    command = [arm_tool("tosa_verify"), "--test_desc", folder / "desc.json", "--ofm_name", name]
    command += ["--imp_result_file", folder / "result.npy", "--ref_result_file", files["reference_file"]]
    command += ["--bnd_result_file", files["bounds_file"]] if "bounds_file" in files else []
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode in (0, 2), run.stderr
    assert "validateResultFile" not in run.stderr
    return run.returncode == 0


def nudged(array, steps):
    """With its element of median magnitude that many representable values further from zero."""
    result = array.copy()
    position = np.argsort(np.abs(array.astype(np.float64)), axis=None)[array.size // 2]
    bits = result.reshape(-1).view(f"u{array.itemsize}")
    bits[position] = (int(bits[position]) + steps) % 2 ** (8 * array.itemsize)
    return result


@needs_shared
@pytest.mark.parametrize("operator", conformance_operators("tosa-1.0") or [None])
def test_the_reference_model_s_results_pass_and_nudged_ones_get_arm_s_verdict(operator, tmp_path):
    disagreements, tried = [], {}
    for case in ruled_cases(operator):
        graph, inputs, outputs = case.graph(), case.inputs, case.outputs
        assert all(verdict.passed for verdict in judge_graph(graph, inputs, outputs)), case.name
        tensor = graph.outputs[0]
        if case.info["compliance"][tensor.name]["mode"] not in MODES:
            continue
        tried[tensor.element] = tried.get(tensor.element, 0) + 1
        if tried[tensor.element] > CASES_FOR_EACH_TYPE:
            continue
        for steps in (1, 2, 3, 4, 6, 10, 30, 100, 1000, 10**4, 10**6):
            wrong = nudged(outputs[tensor.name], steps)
            ours = judge_graph(graph, inputs, outputs | {tensor.name: wrong})[0].passed
            if ours != arm_accepts(case, tensor.name, to_stored(tensor, wrong), tmp_path):
                if ours and operator.endswith("fft2d"):  # our bound is up to twice Arm's
                    wrong = nudged(outputs[tensor.name], 3 * steps)
                    assert not judge_graph(graph, inputs, outputs | {tensor.name: wrong})[0].passed
                else:
                    disagreements.append((case.name, steps, ours))
            if not ours:
                break
    assert disagreements == []


def verdict(name, operands, result, **attributes):
    builder = td.Builder()
    constants = [builder.constant(np.array(operand, np.float32), "fp32") for operand in operands]
    builder.output(builder.op(name, *constants, **attributes), "y")
    graph = builder.build()
    return judge_graph(graph, {}, {"y": np.array(result, graph.outputs[0].dtype)})[0].passed


@pytest.mark.parametrize(
    ("name", "operands", "allowed", "refused"),
    [
        ("ADD", [[1], [2**-24]], [1, 1 + 2**-23], [1 + 2**-22]),
        ("ADD", [[3e38], [3e38]], [np.inf], [3.4e38, np.nan]),
        ("ADD", [[np.inf], [-np.inf]], [np.nan], [0, np.inf]),
        ("MUL", [[1e-40], [1e30]], [np.float32(1e-40) * np.float32(1e30), 0], [2e-10]),
        ("ABS", [[-1e-40]], [1e-40, 0], [2e-40]),
        ("IDENTITY", [[1e-40]], [1e-40], [0]),
        ("EXP", [[np.inf]], [np.inf], [3e38]),
        ("SIGMOID", [[-np.inf]], [0], [0.5]),
        ("LOG", [[-1]], [np.nan], [0]),
        ("GREATER", [[1e-40], [0]], [True, False], []),
        ("GREATER", [[1], [0]], [True], [False]),
    ],
)
def test_special_values(name, operands, allowed, refused):
    assert [verdict(name, operands, [value]) for value in allowed + refused] == [True] * len(allowed) + [
        False
    ] * len(refused)


def test_a_dot_product_may_not_be_near_its_bound_everywhere():
    ones = np.ones((50, 16))
    sums, unit = np.full((50, 1), 16.0), 16 * 2.0**-24
    assert not verdict("REDUCE_SUM", [ones], sums + 20 * unit, axis=1)
    sums[0] += 20 * unit
    assert verdict("REDUCE_SUM", [ones], sums, axis=1)
    sums[0] += 20 * unit
    assert not verdict("REDUCE_SUM", [ones], sums, axis=1)
