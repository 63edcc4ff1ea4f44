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
from tosa_deploy.comparator.precision import has_rule, judge_graph
from tosa_deploy.comparator.precision.data_sets import is_balanced_data_set
from tosa_deploy.comparator.precision.fourier import fourier_magnitudes
from tosa_deploy.formats.npy import npy_bytes, to_stored
from tosa_deploy.graph.values import slots
from tosa_deploy.sim.numerics import widen
from tosa_deploy.sim.scaled import constant_value, from_slots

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


DOT_PRODUCTS = (
    "avg_pool2d",
    "conv2d",
    "conv3d",
    "depthwise_conv2d",
    "fft2d",
    "matmul",
    "reduce_sum",
    "rfft2d",
)


def dot_product_cases(name, operator):
    """Each with the number of its data set."""
    for case in cases(name, operator, "pass"):
        if dot := next(iter(case.info["compliance"].values())).get("dot_product_info"):
            yield case, dot["s"]


@needs_shared
@pytest.mark.parametrize(
    ("name", "operator"),
    [*(("tosa-1.0", one) for one in (*DOT_PRODUCTS, "transpose_conv2d")), ("tosa-1.1-draft", "matmul_t")],
)
def test_the_balanced_data_sets_are_recognised(name, operator):
    recognised, expected = {}, {}
    for case, data_set in dot_product_cases(name, operator):
        graph = case.graph()
        tensor = graph.main.operators[-1].inputs[0]
        if tensor in graph.inputs:
            (values,) = from_slots([tensor], (case.inputs[slot.name] for slot in slots([tensor])))
        else:
            values = constant_value(tensor)
        recognised[case.name], expected[case.name] = is_balanced_data_set(widen(values)), data_set >= 3
    assert recognised == expected
    assert set(expected.values()) == {True, False}


@needs_shared
@pytest.mark.parametrize("operator", [one for one in DOT_PRODUCTS if one != "depthwise_conv2d"])
def test_results_that_lean_to_one_side_get_arm_s_verdict(operator, tmp_path):
    verdicts = {}
    for case, data_set in dot_product_cases("tosa-1.0", operator):
        graph = case.graph()
        tensor = graph.outputs[0]
        compliance = case.info["compliance"][tensor.name]
        if tensor.dtype != np.float32 or (data_set, 3) in verdicts:
            continue
        reference, bounds = (
            np.load(case.folder / compliance[f"{one}_file"]) for one in ("reference", "bounds")
        )
        allowed = np.sqrt(10 * compliance["dot_product_info"]["variance_error_bound"] / reference.size)
        for share in (0.8, 1.25, 3):
            # Results that fp32 holds exactly would round back to themselves without the noise.
            noise = np.random.default_rng(0).uniform(-0.5, 0.5, reference.shape)
            exact = reference + noise * np.spacing(np.abs(reference).astype(np.float32))
            leaning = (exact + share * allowed * bounds * 2.0**-24).astype(np.float32)
            ours = judge_graph(graph, case.inputs, case.outputs | {tensor.name: leaning})[0].passed
            assert ours == arm_accepts(case, tensor.name, leaning, tmp_path), (case.name, share)
            verdicts[data_set, share] = ours
    refused = {key for key, passed in verdicts.items() if not passed}
    assert refused
    assert all(data_set >= 3 for data_set, _ in refused)


@pytest.mark.parametrize("height", [1, 2, 4, 16])
@pytest.mark.parametrize("width", [1, 2, 4, 8, 32])
def test_a_transform_s_bound_is_the_plain_sum_of_its_terms_magnitudes(height, width):
    real, imag = np.random.default_rng(height * width).random((2, 3, height, width))
    turns = [np.outer(range(size), range(size)) / size for size in (height, width)]
    angles = 2 * np.pi * (turns[0][:, None, :, None] + turns[1][None, :, None, :])

    def summed(values, wave):
        return np.einsum("nij,yxij->nyx", values, np.abs(wave(angles)))

    for position, (first, second) in enumerate([(np.cos, np.sin), (np.sin, np.cos)]):
        whole, half = summed(real, first) + summed(imag, second), summed(real, first)[..., : width // 2 + 1]
        np.testing.assert_allclose(fourier_magnitudes([real, imag], position), whole)
        np.testing.assert_allclose(fourier_magnitudes([real], position), half, atol=1e-9)


def test_an_imaginary_result_that_has_no_terms_must_be_zero():
    builder = td.Builder()
    for part, name in zip(
        builder.op_results("RFFT2D", builder.input("x", (1, 4, 4), "fp32")), "ri", strict=True
    ):
        builder.output(part, name)
    graph, x = builder.build(), np.random.default_rng(0).random((1, 4, 4), np.float32)
    spectrum = np.fft.rfft2(x).astype(np.complex64)
    outputs = {"r": spectrum.real.copy(), "i": spectrum.imag.copy()}
    assert [one.passed for one in judge_graph(graph, {"x": x}, outputs)] == [True, True]
    outputs["i"][0, 2, 0] = 1e-20
    assert [one.passed for one in judge_graph(graph, {"x": x}, outputs)] == [True, False]
