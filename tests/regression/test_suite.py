"""`tosa-deploy test`."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.support.boards import needs_board, serve
from tests.support.commands import EXAMPLE, cli

MODEL = '[[model]]\npath = "filter.mlir"\n'
GOLDENS = 'inputs = "g/in.npz"\nexpected = "g/out.npz"\nexpected_state = "g/state.npz"\n'


@pytest.fixture
def suite(scratch):
    """Writes a suite in a folder of its own, since its paths start from there."""
    (scratch / "s").mkdir()
    shutil.copy(EXAMPLE, "s/filter.mlir")

    def write(text, encoding="utf-8"):
        (scratch / "s/suite.toml").write_text(text, encoding)
        return "s/suite.toml"

    return write


def test_goldens_are_recorded_and_then_catch_a_changed_model(suite, scratch):
    path = suite('devices = ["sim", "host"]\n' + MODEL + GOLDENS)
    assert "in.npz" in cli("test", path, status=2).err
    cli("test", path, "--record", status=0)
    assert np.load("s/g/state.npz")["history"].shape == (4, 1, 3, 1, 4)
    cli("test", path, status=0)
    (scratch / "s/filter.mlir").write_text(EXAMPLE.read_text().replace("dense<33>", "dense<32>"))
    out = cli("test", path, "--report", "r.xml", status=1).out
    assert "output 'smoothed' differs from s/g/out.npz" in out
    assert ElementTree.parse("r.xml").getroot().get("failures") == "2"
    command = (scratch / "tosa-failures/filter/host/command.txt").read_text().split()
    cli(*command[1:], status=1)


def test_budgets_for_all_devices_and_for_one(suite):
    budgets = "budget = { arena_bytes = 1, cycles = 5, HOST = { arena_bytes = 100000, program_bytes = 9 } }"
    result = cli("test", suite(MODEL + budgets), status=1)
    assert "over its budget of 9" in result.out
    assert "arena_bytes is" not in result.out
    assert "host does not measure cycles" in result.out


@needs_board("qemu:cortex-m4")
def test_a_baseline_catches_growth(suite, scratch):
    top = 'devices = "qemu:cortex-m4"\nbaseline = "costs.json"\n'
    cli("test", suite(top + MODEL), "--save-baseline", "s/costs.json", status=0)
    cli("test", suite(top + MODEL), "--device", "host", "--save-baseline", "s/costs.json", status=0)
    saved = json.loads((scratch / "s/costs.json").read_text())
    assert (saved["version"], list(saved["costs"]["filter"])) == (1, ["host", "qemu:cortex-m4"])
    cli("test", suite(top + MODEL), status=0)
    assert "instructions grew from" in cli("test", suite(top + MODEL + 'optimize = "None"'), status=1).out
    cli("test", suite(top + "max_growth_percent = 1000\n" + MODEL + 'optimize = "none"'), status=0)


def test_a_case_that_the_baseline_lacks_is_not_checked(suite):
    cli("test", suite(MODEL), "--save-baseline", "costs.json", status=0)
    assert "PASS" in cli("test", suite(MODEL), "--baseline", "costs.json", status=0).out
    assert "UNPROVEN" in cli("test", suite(MODEL), "--baseline", "costs.json", "-d", "sim", status=0).out
    renamed = MODEL + 'name = "other"\n'
    out = cli("test", suite(MODEL + renamed), "--baseline", "costs.json", "-o", "r.xml", status=0).out
    assert "other on host: its costs were not checked" in out
    assert (
        out.splitlines()[-1]
        == "UNPROVEN s/suite.toml: 1 of 2 cases passed, against the simulator; 1 unproven"
    )
    assert ElementTree.parse("r.xml").getroot().get("skipped") == "1"
    report = cli("test", suite(renamed), "--baseline", "costs.json", "--format", "json", status=1).json
    assert (report["ok"], report["cases"][0]["caveats"][0]["code"]) == (False, "no-baseline")
    cli("test", suite(renamed), "--baseline", "costs.json", "--save-baseline", "costs.json", status=0)
    cli("test", suite(renamed), "--baseline", "costs.json", status=0)


def test_a_dead_board_and_a_missing_model_stop_nothing_else(suite):
    with serve() as machine:
        dead = machine.url
    path = suite(MODEL + '[[model]]\npath = "absent.mlir"')
    report = cli("test", path, "-d", dead, "-d", "host", "--timeout", "1", "--format", "json", status=3).json
    assert [(case["model"], case["device"]) for case in report["cases"] if case["ok"]] == [("filter", "host")]
    assert len(report["cases"]) == 4


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_suite_as_windows_saves_it(suite, encoding):
    text = "devices = ['SIM']\n[[model]]\npath = '..\\s\\filter.mlir'\n".replace("\n", "\r\n")
    cli("test", suite(text, encoding), status=0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it has no [[model]]"),
        ("format = 2\nfuture = 1", "format 2"),
        ("[[model]\n", "line 1"),
        ("model = [1]", "model 1 must be a table"),
        ("[[model]]", "model 1: it has no `path`"),
        (MODEL + "input = 'a.npz'", "model 1: unknown key 'input'; choose from path"),
        (MODEL + "random = true", "`random` must be a whole number"),
        (MODEL + "random = 2\ninputs = 'a.npz'", "either"),
        (MODEL + "atol = nan", "0 or more"),
        (MODEL + "optimize = 'size'", "speed, memory, none"),
        (MODEL + "shape = { x = '1x2' }", "`shape` must be like"),
        (MODEL + "budget = { host = { ram = 1 } }", "budget: host: unknown key 'ram'"),
        (MODEL + "budget = { qemu-m4 = { cycles = 1 } }", "unknown device 'qemu-m4'"),
        (MODEL + MODEL, "model 2: another model is named 'filter'"),
        ("baseline = 'suite.toml'\n" + MODEL, "suite.toml:1"),
        ("a = " + "[" * 100_000, "nest too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_suite_says_where_and_why(suite, text, cause):
    error = cli("test", suite(text), status=2).err
    assert "s/suite.toml" in error
    assert cause in error


@pytest.mark.parametrize(
    ("text", "lost"),
    [
        ("inputs = 'x.npy'\nexpected = 'x.npy'", "the inputs of filter"),
        ("inputs = { sample = 'x.npy' }\nexpected_state = '../s/link.npy'", "the inputs of filter"),
        ("inputs = 'new.npz'\nexpected = './new.npz'", "the inputs of filter"),
        ("state = 'x.npy'\nexpected_state = 'x.npy'", "the state that filter starts from"),
        ("expected = 'new.npz'\nexpected_state = 'new.npz'", "`expected`"),
        ("expected = 'filter.mlir'", "the model filter"),
        ("expected = 'suite.toml'", "the suite"),
        (
            f"inputs = 'x.npy'\nexpected = 'new.npz'\n{MODEL}name = 'b'\nexpected = 'x.npy'",
            "the inputs of filter",
        ),
    ],
)
def test_recording_overwrites_nothing_but_goldens(suite, scratch, text, lost):
    path = suite(MODEL + text)
    np.save("s/x.npy", np.full((1, 1, 1, 4), 80, np.int8))
    (scratch / "s/link.npy").symlink_to("x.npy")
    before = {file: file.read_bytes() for file in scratch.glob("s/*")}
    assert f"would overwrite {lost};" in cli("test", path, "--record", status=2).err
    assert {file: file.read_bytes() for file in scratch.glob("s/*")} == before
