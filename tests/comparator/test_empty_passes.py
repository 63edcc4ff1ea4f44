"""A comparison that proves nothing does not say PASS, and a right result still does."""

from xml.etree import ElementTree

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.commands import EXAMPLE, cli
from tests.support.shared import MODELS, ROOT, model_index, needs_shared
from tosa_deploy.sim import plan

pytestmark = pytest.mark.usefixtures("scratch")

FAULTS = ROOT / "tests/faults"


def save(function, shape=(8,), element="fp32"):
    builder = td.Builder()
    builder.output(function(builder, builder.input("x", shape, element)), "y")
    td.save(builder.build(), "m.tosa")
    return "m.tosa"


def judged(model, x, expected, *flags):
    np.save("x.npy", x)
    np.save("y.npy", expected)
    return cli("compare", model, "--inputs", "x.npy", "--expected", "y.npy", "--format", "json", *flags).json


def last_line(*arguments, status):
    return cli("compare", *arguments, status=status).out.splitlines()[-1]


def test_zeros_are_no_softmax():
    files = [FAULTS / f"zeros_for_softmax{end}" for end in (".mlir", "_in.npz", "_expected.npz")]
    report = cli(
        "compare", files[0], "--inputs", files[1], "--expected", files[2], "--format", "json", status=1
    )
    assert report.json["tensors"][0]["wrong_elements"] == 4000


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("size", [1, 8])
def test_small_outputs_are_held_to_their_own_size(dtype, size):
    model = save(lambda b, x: b.op("MUL", b.op("ABS", x), dtype([1e-6])), (size,), dtype)
    x = np.linspace(1, 2, size, dtype=dtype)
    right = x * dtype(1e-6)
    assert [judged(model, x, one)["ok"] for one in (right, -right, right * 0)] == [True, False, False]
    assert not judged(model, x * 0, right)["ok"]


def test_a_lone_output_that_cancels_keeps_the_error_of_its_terms():
    model = save(lambda b, x: b.op("REDUCE_SUM", b.op("MUL", x, np.float32([3])), axis=0), (3,))
    x = np.float32([100.1, 200.2, -300.3])
    exact = np.float32([3 * x.astype(np.float64).sum()])
    report = judged(model, x, exact + np.float32(1e-4))
    assert report["ok"]
    assert "rounding noise" in report["tensors"][0]["rule"]
    assert not judged(model, x, exact + np.float32(0.05))["ok"]


def test_a_step_is_no_rounding_noise():
    model = save(lambda b, x: b.op("FLOOR", b.op("ABS", x)), (1,))
    assert not judged(model, np.float32([1]), np.float32([0]))["ok"]


def test_the_reference_model_is_held_to_fp16_before_a_cast():
    model = FAULTS / "tolerance_f16_conv_cast_f32.mlir"
    assert last_line(model, "--device", "ref", "--random", 4, status=0).startswith("PASS")


def through_a_variable(b, x):
    kept = b.variable("kept", (8,), "fp32", initial=0)
    b.write(kept, b.op("CAST", b.op("CAST", x, result="fp16"), result="fp32"))
    return b.read(kept)


def through_a_branch(b, x):
    def narrowed(x):
        return [b.op("CAST", b.op("CAST", x, result="bf16"), result="fp32")]

    return b.cond_if(b.constant(np.array([True])), [x], narrowed, lambda x: [x])[0]


@pytest.mark.parametrize(
    ("function", "rtol"),
    [
        (through_a_variable, "0.01"),
        (through_a_branch, "0.05"),
        (lambda b, x: b.op("MUL", x, b.op("CAST", np.float16([3]), result="fp32")), "0.0001"),
    ],
)
def test_the_narrowest_type_that_is_rounded_to_sets_the_tolerance(function, rtol):
    tensors = cli("compare", save(function), "--format", "json", status=0).json["tensors"]
    assert {one["rule"].partition("rtol ")[2] for one in tensors} == {rtol}


@needs_shared
@pytest.mark.parametrize("device", ["host", "ref"])
@pytest.mark.parametrize("name", [name for name in model_index() if name.endswith("fp32")] or [None])
def test_real_float_models_pass_on_random_inputs(name, device):
    assert last_line(MODELS / name / "model.tosa", "--device", device, status=0).startswith("PASS")


def test_nothing_but_nan_shows_nothing():
    model = save(lambda b, x: b.op("LOG", b.op("SUB", np.float32([-1]), b.op("ABS", x))))
    line = last_line(model, "-o", "r.xml", status=1)
    assert line == "FAIL m.tosa on host: nothing was shown, since every compared value is NaN"
    assert ElementTree.parse("r.xml").getroot().get("failures") == "1"
    assert "every value of output 'y' is NaN" in cli("pack", model, "-o", "p.tdpkg", status=0).err
    assert "nothing was shown" in last_line("p.tdpkg", status=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_nothing_but_infinities_shows_nothing(dtype):
    model = save(
        lambda b, x: b.op("MUL", x, b.op("EXP", b.op("ADD", b.op("ABS", x), dtype([1000])))), element=dtype
    )
    assert last_line(model, status=1).endswith("since every compared value is NaN or infinite")


@pytest.mark.parametrize("fill", [-1e4, -1e9, np.finfo(np.float32).min])
def test_a_mask_over_most_of_an_output_leaves_the_rest_its_own_tolerance(fill):
    hidden = np.float32(np.arange(64) >= 20)
    model = save(lambda b, x: b.op("ADD", b.op("TANH", x), b.op("MUL", hidden, np.float32([fill]))), (64,))
    x = np.linspace(-2, 2, 64, dtype=np.float32)
    right = np.tanh(x) + hidden * np.float32(fill)
    assert [judged(model, x, right + np.float32(error))["ok"] for error in (1e-5, 1e-2)] == [True, False]


def test_one_operator_may_be_expected_to_give_nan():
    report = judged(save(lambda b, x: b.op("LOG", x), (1,)), np.float32([-1]), np.float32([np.nan]))
    assert (report["ok"], [one["code"] for one in report["caveats"]]) == (True, ["only-nan"])


def test_outputs_that_never_vary_are_said_to():
    model = save(lambda b, x: b.op("CLAMP", x, min_val=5, max_val=5), element="int8")
    assert last_line(model, status=0).endswith("against the simulator; but the outputs never varied")
    assert "never varied" in cli("pack", model, "-o", "p.tdpkg", status=0).err


def test_a_tolerance_that_lets_zeros_through_is_said_to():
    assert "all zeros would pass for outputs 'smoothed'" in last_line(EXAMPLE, "--atol", 128, status=0)
    assert last_line(EXAMPLE, "--atol", 1, status=0).endswith("4 invocations, against the simulator")


def test_rtol_on_integers_is_not_ignored_in_silence():
    assert "rtol is for floats" in cli("compare", EXAMPLE, "--rtol", 0.1, status=0).err


def test_the_simulator_proves_nothing_of_itself():
    cli("pack", EXAMPLE, "-o", "p.tdpkg", status=0)
    for model in (EXAMPLE, "p.tdpkg"):
        assert last_line(model, "--device", "sim", status=0).startswith("UNPROVEN")
    report = cli("compare", EXAMPLE, "--device", "sim", "--format", "json").json
    assert (report["ok"], report["proven"]) == (True, False)
    model = save(lambda b, x: b.op("BITWISE_NOT", x), (1,), "int8")
    assert judged(model, np.int8([1]), np.int8([-2]), "--device", "sim")["proven"]


def test_an_ethos_u_package_is_unproven_on_a_cpu():
    cli("pack", EXAMPLE, "--target", "ethos-u55", "-o", "npu.tdpkg", status=0)
    line = last_line("npu.tdpkg", status=0)
    assert line.startswith("UNPROVEN")
    assert "NPU parts did not run" in line


def test_the_oracle_fuses_nothing_under_optimize_none(monkeypatch):
    np.savez("x.npz", sample=np.full((1, 1, 1, 4), 80, np.int8))
    fused = []
    monkeypatch.setattr(plan, "fuse", lambda steps: fused.append(steps) or steps)
    for command in (["compare"], ["pack", "-o", "p.tdpkg"]):
        cli(*command, EXAMPLE, "--inputs", "x.npz", "--optimize", "none", status=0)
    assert not fused
    cli("compare", EXAMPLE, "--inputs", "x.npz", status=0)
    assert fused


def test_a_suite_s_progress_does_not_call_an_unproven_case_passed(scratch):
    save(lambda b, x: b.op("ABS", x))
    (scratch / "s.toml").write_text('[[model]]\npath = "m.tosa"\n')
    assert "m on sim: unproven" in cli("test", "s.toml", "--device", "sim", status=0).err
