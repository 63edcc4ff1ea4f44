"""Tests fresh from Arm's generator: through our command, and through Arm's runner with our SUT module."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.arm_generator import build_tests, generator_library
from tests.support.boards import accumulator, serve
from tests.support.commands import cli
from tests.support.tools import arm_tool
from tosa_deploy.firmware.build import BuildOptions
from tosa_deploy.firmware.for_models import kernels_of


def arm_script(name, *arguments, folder):
    paths = {
        "ref-model": arm_tool("tosa_reference_model"),
        "schema": arm_tool("tosa.fbs"),
        "flatc": arm_tool("flatc"),
    }
    flags = [f"--{key}-path={path}" for key, path in (paths | {"generate-lib": generator_library()}).items()]
    # The generator starts its sibling scripts by name.
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        [Path(sys.executable).with_name(name), *flags, *arguments],
        cwd=folder,
        env=os.environ | {"PATH": search_path},
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    selection = ["--tosa-version=1.0.2", "--profile=all", "--extension=all", "--operators", "clz", "rsqrt"]
    run = arm_script(
        "tosa_verif_conformance_generator",
        *selection,
        "--test-type=both",
        "--output-type=binary",
        "-j1",
        folder=folder,
    )
    assert run.returncode == 0, run.stderr
    return folder / "conformance"


def test_the_matrix_of_a_full_and_of_a_trimmed_firmware(generated):
    report = cli("conformance", generated, "--format", "json", status=0).json
    assert report["totals"]["passed"] == len(list(generated.rglob("desc.json")))
    assert report["proven"]
    assert {name: list(row) for name, row in report["matrix"].items()} == {
        "CLZ": ["int32", "invalid"],
        "RSQRT": ["fp32", "fp16", "bf16", "invalid"],
    }
    with serve(BuildOptions(kernels_of([accumulator()], "portable"))) as machine:
        report = cli("conformance", generated, "-d", machine.url, "--format", "json", status=0).json
    assert report["matrix"]["CLZ"]["int32"]["passed"] == 0 < report["matrix"]["CLZ"]["int32"]["skipped"]
    assert not report["proven"]


def test_arm_s_runner_passes_our_device(generated):
    module = ["-s", "tosa_deploy.sut", "--sut-module-args", "tosa_deploy.sut:host"]
    run = arm_script(
        "tosa_verif_run_tests", "-r", "-t", generated, "-j2", "--no-color", *module, folder=generated
    )
    # The runner's threads may print on one line.
    verdicts = run.stdout.split("tosa_deploy.sut: Result")[1:]
    assert len(verdicts) == len(list(generated.rglob("desc.json"))), run.stdout
    assert [text for text in verdicts if not text.startswith((" PASS", " code PASS"))] == []


def test_a_folder_with_no_tests_or_a_broken_one(scratch):
    assert "no desc.json" in cli("conformance", ".", status=2).err
    (scratch / "desc.json").write_text('{"tosa_file": "test.tosa"}')
    assert "desc.json: it has no `ifm_name`" in cli("conformance", ".", "-d", "sim", status=2).out


def test_a_valid_test_goes_by_its_content_whatever_its_stamp(scratch):
    flags = ["--tosa-version=1.0.2", "--no-special-tests", "--target-rank=1", "--filter=^(clz|const_shape)$"]
    build_tests("made", *flags)
    report = cli("conformance", "made", "-d", "sim", "--format", "json", status=0).json
    outcomes = {(test["operator"], test["type"]): test["outcome"] for test in report["tests"]}
    assert outcomes == {
        ("CLZ", "int32"): "passed",
        ("CLZ", "int64"): "passed",
        ("CONST_SHAPE", "shape"): "skipped",
    }
