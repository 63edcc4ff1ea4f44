"""run, compare, profile and pack."""

import shlex
from pathlib import Path

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.boards import accumulator, boards, needs_board
from tests.support.commands import EXAMPLE, cli
from tests.support.shared import MODELS, model_index, needs_shared

pytestmark = pytest.mark.usefixtures("scratch")


@pytest.fixture
def adder(scratch):
    td.save(accumulator(2), "adder.tosa")
    np.savez("in.npz", x=np.int32([[1, 2], [10, 20], [100, 200]]))
    return ("adder.tosa", "--inputs", "in.npz")


SUMS = np.int32([[1, 2], [11, 22], [111, 222]])


@needs_shared
@pytest.mark.parametrize("device", ["sim", *boards("host", "qemu:cortex-m4")])
@pytest.mark.parametrize("name", list(model_index()) or [None])
def test_every_shared_model_gives_its_goldens(name, device):
    folder, flags = MODELS / name, []
    if model_index()[name]["stateful"]:
        with np.load(folder / "expected_state.npz") as state:
            variables = model_index()[name]["variables"]
            np.savez("state.npz", **{one["variable_name"]: state[one["name"]] for one in variables})
        flags = ["--expected-state", "state.npz"]
    files = ("--inputs", folder / "inputs.npz", "--expected", folder / "expected.npz", *flags)
    report = cli(
        "compare", folder / "model.mlir", "--device", device, *files, "--format", "json", status=0
    ).json
    assert len(report["tensors"]) == sum(len(model_index()[name][key]) for key in ("outputs", "variables"))
    assert all(one["against"].endswith(".npz") for one in report["tensors"])


@pytest.mark.parametrize("device", ["sim", "host"])
def test_state_carries_from_one_command_to_the_next(adder, device):
    cli("run", *adder, "-d", device, "-o", "out.npz", "--save-state", "state.npz", status=0)
    assert np.load("out.npz")["y"].tolist() == SUMS.tolist()
    np.save("one.npy", np.int32([1, 1]))
    cli(
        "run",
        "adder.tosa",
        "-d",
        device,
        "--inputs",
        "one.npy",
        "--state",
        "state.npz",
        "-o",
        "y.npy",
        status=0,
    )
    assert np.load("y.npy").tolist() == [112, 223]


def test_a_wrong_expected_value_names_the_tensor_and_element(adder):
    wrong = SUMS.copy()
    wrong[1, 1] += 5
    np.savez("wrong.npz", TosaOutput_0=wrong)
    out = cli("compare", *adder, "--expected", "wrong.npz", "--atol", "4", status=1).out
    assert "output 'y' differs from wrong.npz in invocation 1" in out
    assert "[1]: expected 27, got 22" in out
    assert "the device agrees with the simulator" in out
    again = cli(*shlex.split(out.partition("To reproduce it: tosa-deploy")[2].splitlines()[0]), status=1)
    assert "[1]: expected 27, got 22" in again.out


@pytest.mark.parametrize("command", ["run", "compare"])
def test_state_is_compared_after_every_invocation(adder, command):
    np.savez("each.npz", **{"7": SUMS})
    np.savez("last.npz", total=SUMS[-1])
    np.savez("wrong.npz", total=SUMS * np.int32([[1], [0], [1]]))
    cli(command, *adder, "--expected-state", "each.npz", status=0)
    cli(command, *adder, "--expected-state", "last.npz", status=0)
    out = cli(command, *adder, "--expected-state", "wrong.npz", status=1).out
    assert "variable 'total' differs from wrong.npz in invocation 1" in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "adder.tosa"], "needs inputs ('x' tensor<2xi32>)"),
        (["compare", "adder.tosa", "--expected", "short.npz"], "needs inputs"),
        (["compare", "adder.tosa", "--inputs", "in.npz", "--expected", "short.npz"], "for 2 invocation(s)"),
        (["compare", "adder.tosa", "--inputs", "in.npz", "--expected-state", "empty.npz"], "no variable"),
        (["run", "adder.tosa", "--inputs", "floats.npz"], "must be int32[2], but is float32[2]"),
        (["run", "adder.tosa", "--random", "0"], "1 or more"),
        (["run", "adder.tosa", "--random", "1000000000"], "the limit is"),
        (["compare", "adder.tosa", "--atol", "nan"], "not a number of 0 or more"),
        (["compare", "adder.tosa", "--device", "qemu:z80"], "qemu:cortex-m4"),
        (["profile", "adder.tosa", "--device", "sim"], "cannot be profiled"),
        (["run", "adder.tosa", "--random", "1", "-o", "in.npz/out.npz"], "cannot write in.npz/out.npz"),
    ],
)
def test_bad_usage_says_why(adder, arguments, cause):
    np.savez("short.npz", y=SUMS[:2])
    np.savez("floats.npz", x=np.float32([1, 2]))
    np.savez("empty.npz")
    assert cause in cli(*arguments, status=2).err


def test_an_overflow_is_unpredictable_and_no_fault_of_the_device(adder):
    np.savez("in.npz", x=np.int32([[1, 2**30], [1, 2**30]]))
    error = cli("compare", *adder, status=1).err
    assert all(part in error for part in ("invocation 1", "ADD", "unpredictable", "[1]"))


def test_a_target_applies_to_a_run_only_if_asked_for(adder):
    assert "variable" in cli("run", *adder, "--extension", "none", status=1).err


def test_a_graph_with_no_inputs_runs_as_often_as_its_expected_file_says():
    builder = td.Builder()
    count = builder.variable("count", (1,), "int32", initial=0)
    builder.write(count, builder.op("ADD", builder.read(count), np.int32([1])))
    builder.output(builder.read(count), "n")
    td.save(builder.build(), "counter.tosa")
    np.savez("n.npz", n=np.int32([[1], [2], [3]]))
    assert cli("run", "counter.tosa", status=0).out == "n = [1]\n"
    cli("compare", "counter.tosa", "--expected", "n.npz", status=0)


@needs_shared
def test_real_values_in_and_out():
    np.save("x.npy", np.float32([[np.pi / 2]]))
    model = MODELS / "hello_world_int8/model.tflite"
    assert "--quantize" in cli("run", model, "--inputs", "x.npy", status=2).err
    cli("run", model, "--inputs", "x.npy", "--quantize", "--dequantize", "-o", "y.npy", status=0)
    assert np.load("y.npy").item() == pytest.approx(1, abs=0.05)  # the model approximates sin


@needs_board("qemu:cortex-m4")
def test_profile_counts_instructions_and_says_so():
    data = cli("profile", EXAMPLE, "-d", "qemu:cortex-m4", "--format", "json", status=0).json
    assert data["instructions"] == sum(step["instructions"] for step in data["operators"]) > 0
    assert (data["cycles"], data["macs"]) == (None, 16)
    assert min(data["arena_bytes"], data["program_bytes"], data["stack_bytes"]) > 0
    assert "gcc" in data["compiler"]
    assert "instructions under emulation, not cycles" in cli("profile", EXAMPLE, "-d", "qemu:cortex-m4").out


def test_every_command_takes_a_package_and_refuses_a_damaged_one(adder, scratch):
    np.savez("sums.npz", y=SUMS)
    cli("pack", *adder, "--expected", "sums.npz", "--target", "cortex-m4", "-o", "p.tdpkg", status=0)
    assert cli("inspect", "p.tdpkg", "--format", "json").json["package"]["target"]["core"] == "cortex-m4"
    assert "the package's goldens" in cli("compare", "p.tdpkg", status=0).out
    assert "y (invocation 2) = [111, 222]" in cli("run", "p.tdpkg", status=0).out
    commands = [["check"], ["inspect"], ["run"], ["compare"], ["profile"], ["convert", "-o", "o.tosa"]]
    commands.append(["pack", "--emit", "c", "-o", "model.c"])
    for command in commands:
        cli(*command, "p.tdpkg", status=0)
    cli("pack", "p.tdpkg", "--emit", "C", "-o", "c/", status=0)
    assert sorted(map(str, Path().rglob("*.h"))) == ["c/p.h", "model.h"]
    content = bytearray((scratch / "p.tdpkg").read_bytes())
    content[content.index(b"program.bin", content.index(b"TOSA")) + 40] ^= 1
    (scratch / "p.tdpkg").write_bytes(content)
    for command in commands:
        assert "p.tdpkg" in cli(*command, "p.tdpkg", status=2).err


def test_a_custom_operator_packs_with_the_users_goldens_or_with_none(scratch):
    def goldens(path):
        return cli("inspect", path, "--format", "json").json["package"]["golden"]["invocations"]

    builder = td.Builder()
    builder.output(
        builder.custom("vendor_only", [builder.input("x", (4,), "int8")], [((2,), "int32")])[0], "y"
    )
    td.save(builder.build(), "custom.tosa")
    assert "no goldens" in cli("pack", "custom.tosa", "-o", "bare.tdpkg", status=0).err
    np.savez("x.npz", x=np.ones((3, 4), np.int8))
    np.savez("y.npz", y=np.ones((3, 2), np.int32))
    cli("pack", "custom.tosa", "--inputs", "x.npz", "--expected", "y.npz", "-o", "own.tdpkg", status=0)
    cli("pack", "own.tdpkg", "--target", "cortex-m4", "-o", "again.tdpkg", status=0)
    assert [goldens(f"{name}.tdpkg") for name in ("bare", "own", "again")] == [0, 3, 3]
    assert "register_custom" in cli("pack", "custom.tosa", "--inputs", "x.npz", "-o", "p.tdpkg", status=1).err


def test_pack_refuses_goldens_that_the_graph_does_not_give(adder, scratch):
    np.savez("wrong.npz", y=SUMS + 1)
    assert (
        "expected 2, got 1" in cli("pack", *adder, "--expected", "wrong.npz", "-o", "p.tdpkg", status=1).out
    )
    assert not (scratch / "p.tdpkg").exists()


def test_samples_without_an_axis_for_invocations_are_told_the_shape_to_take():
    np.save("images.npy", np.zeros((5, 1, 8, 8), np.float32))
    command = ("run", EXAMPLE.with_name("digits.onnx"), "--inputs", "images.npy")
    plain, quantized = (cli(*command, *flags, status=2).err for flags in ([], ["--quantize"]))
    assert "as in [5, 1, 1, 8, 8]" in plain
    assert "as in [5, 1, 1, 8, 8]" in quantized
    assert ("--quantize" in plain, "--quantize" in quantized) == (True, False)


def test_a_line_break_in_a_name_does_not_break_its_row():
    builder = td.Builder()
    builder.output(builder.op("ABS", builder.input("x", (2,), "fp32")), "two\nlines")
    td.save(builder.build(), "m.tosa")
    assert "output  two\\nlines  ok" in cli("compare", "m.tosa", status=0).out
