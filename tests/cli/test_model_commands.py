"""check, convert and inspect."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import tosa_deploy as td
from tests.support.commands import EXAMPLE, cli
from tests.support.shared import MODELS, needs_shared

pytestmark = pytest.mark.usefixtures("scratch")


def write_abs(path, tensor, attributes=""):
    path.write_text(
        f"module {attributes} {{\n"
        f"func.func @main(%x: {tensor}) -> {tensor} {{\n"
        f"  %y = tosa.abs %x : ({tensor}) -> {tensor}\n"
        f"  return %y : {tensor}\n}}\n}}\n"
    )
    return path.name


def test_the_size_limit_at_each_level(scratch):
    at, past = (write_abs(scratch / f"{n}.mlir", f"tensor<{n}xf32>") for n in (536870911, 536870912))
    assert (
        cli("check", at, "--format", "json", status=0).json["results"][0]["headroom"]["max_log2_size"][
            "spare"
        ]
        == 3
    )
    report = cli("check", past, "--level", "8K", "--format", "JSON", status=1).json
    assert {(one["kind"], one["code"], one["value"], one["limit"]) for one in report["findings"]} == {
        ("level", "max-log2-size", 2**31, 2**31 - 1)
    }
    assert report["results"][0]["smallest_target"]["level"] == "none"
    cli("check", past, "--level", "None", status=0)


def test_flags_override_the_target_file_which_overrides_the_module(scratch):
    environment = 'attributes {tosa.target_env = #tosa.target_env<specification_version = "1.0", level = "8k", profiles = [pro_int], extensions = []>}'  # noqa: E501
    model = write_abs(scratch / "m.mlir", "tensor<2xf32>", environment)
    (scratch / "board.toml").write_text('profiles = ["pro-fp"]')
    assert "pro-fp" in cli("check", model, status=1).out
    cli("check", model, "--target", "board.toml", status=0)
    cli("check", model, "--target", "board.toml", "--profile", "PRO-INT", status=1)


@pytest.mark.parametrize(
    ("flags", "listed"),
    [
        (["--level", "16k"], "8k, none"),
        (["--extension", "int9"], "int16"),
        (["--target", "z80"], "cortex-m4"),
    ],
)
def test_an_unknown_value_lists_the_valid_ones(flags, listed):
    assert listed in cli("check", EXAMPLE, EXAMPLE, *flags, status=2).err


def test_a_matrix_goes_on_past_an_unreadable_model(scratch):
    floats = write_abs(scratch / "f.mlir", "tensor<2xf32>")
    arguments = ("check", floats, "absent.mlir", "--target", "pro-int", "--target", "pro-fp")
    result = cli(*arguments, "-o", "r.json", "-o", "r.xml", "-o", "r.sarif", status=2)
    assert [line.split()[:4] for line in result.out.splitlines()[1:3]] == [
        ["f.mlir", "1", "finding", "conforms"],
        ["absent.mlir", "unreadable", "unreadable"],
    ]
    assert [one["ok"] for one in json.loads((scratch / "r.json").read_text())["results"]] == [False, True]
    junit = ElementTree.parse("r.xml").getroot()
    assert [junit.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    [run] = json.loads((scratch / "r.sarif").read_text())["runs"]
    [finding] = run["results"]
    assert finding["ruleId"] == run["tool"]["driver"]["rules"][0]["id"] == "needs-profile"
    assert finding["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "f.mlir"},
        "region": {"startLine": 3, "startColumn": 3},
    }
    assert not run["invocations"][0]["executionSuccessful"]


def test_memory_budgets_are_judged_on_the_compiled_program(scratch):
    target = scratch / "small.toml"
    target.write_text('core = "cortex-m4"\narena_bytes = 8')
    [finding] = cli("check", EXAMPLE, "--target", target, "--format", "json", status=1).json["findings"]
    assert (finding["code"], finding["limit"]) == ("arena-budget", 8)
    assert "arena-budget" in cli("check", EXAMPLE, "--target", target, "--format", "sarif", status=1).out
    assert not td.check(td.load(EXAMPLE), td.load_target(target)).ok
    assert td.check(td.load(EXAMPLE), td.Target(core="cortex-m4", arena_bytes=finding["value"])).ok


def test_nothing_invalid_is_written(scratch):
    (scratch / "out.tosa").write_text("earlier")
    assert "variable" in cli("convert", EXAMPLE, "-o", "out.tosa", "--extension", "none", status=1).err
    assert [path.read_text() for path in scratch.iterdir()] == ["earlier"]
    assert ".tosa or .mlir" in cli("convert", EXAMPLE, "-o", "out.onnx", status=2).err


def test_uids_survive_a_round_trip(scratch):
    cli("convert", EXAMPLE, "-o", "a.tosa", status=0)
    cli("convert", "a.tosa", "-o", "b.MLIR", status=0)
    assert "tosa.uid" in (scratch / "b.MLIR").read_text()
    contents = cli("inspect", "b.MLIR", "--format", "json", status=0).json
    assert [(one["name"], one["uid"], one["var_shape"]) for one in contents["variables"]] == [
        ("history", 7, [1, 3, 1, 4]),
        ("peak", 8, [1, 1, 1, 4]),
    ]
    assert contents["operators"]["DEPTHWISE_CONV2D"] == 1


def test_a_dynamic_batch_is_a_finding_as_written_and_resolved_when_converted(scratch):
    model = write_abs(scratch / "m.mlir", "tensor<?x3xf32>")
    assert "dynamic-shape" in cli("check", model, status=1).out
    cli("check", model, "--shape", "x=4x3", status=0)
    for flags, shape in [([], (1, 3)), (["--shape", "x=4X3"], (4, 3)), (["--spec", "1.1"], (-1, 3))]:
        assert ("batch" in cli("convert", model, "-o", "m.tosa", *flags, status=0).err) == (not flags)
        assert td.load("m.tosa").outputs[0].shape == shape
    assert "NAME=" in cli("convert", model, "-o", "m.tosa", "--shape", "4x3", status=2).err


def test_check_judges_every_function_and_the_other_commands_one(scratch):
    function = "func.func @{0}(%x: {1}) -> {1} {{ return %x : {1} }}\n".format
    (scratch / "m.mlir").write_text(function("good", "tensor<1xi8>") + function("bad", "tensor<1xf64>"))
    cli("check", "m.mlir", status=1)
    assert "good, bad" in cli("convert", "m.mlir", "-o", "m.tosa", status=2).err
    cli("convert", "m.mlir", "-o", "m.tosa", "--entry", "good", status=0)
    assert "no function 'ugly'" in cli("check", "m.mlir", "--entry", "ugly", status=2).err


@needs_shared
def test_a_tflite_file_conforms_and_keeps_its_scales():
    model = MODELS / "hello_world_int8/model.tflite"
    cli("check", model, status=0)
    [tensor] = cli("inspect", model, "--format", "json", status=0).json["inputs"]
    assert (tensor["shape"], tensor["quantization"]["zero_point"]) == ([1, 1], -128)


def test_a_report_needs_a_known_suffix():
    assert ".html" in cli("check", EXAMPLE, "--report", "r.pdf", status=2).err


def test_help_does_not_import_numpy():
    script = "import sys, tosa_deploy.cli as c; c.build_parser().format_help(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_a_finding_in_a_binary_model_has_a_line_in_sarif(scratch):
    cli("convert", write_abs(scratch / "f.mlir", "tensor<2xf32>"), "-o", "f.tosa", status=0)
    [run] = cli("check", "f.tosa", "--target", "pro-int", "--format", "sarif", status=1).json["runs"]
    [finding] = run["results"]
    assert finding["locations"][0]["physicalLocation"]["region"]["startLine"] == 1
    assert finding["message"]["text"].startswith("main: operator 0 (ABS): ")
