"""The command line on Windows' CPython. With NumPy 1.26 there, a C long has 32 bits."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.boards import serve
from tests.support.commands import EXAMPLE, Result, cli
from tests.support.shared import MODELS, ROOT, model_index, needs_shared

PYTHON = Path(os.environ["TOSA_DEPLOY_WINDOWS_PYTHON"]).absolute()

pytestmark = pytest.mark.usefixtures("scratch")


def windows(*arguments, status):
    """With stdout and stderr piped, so that they are in the system's code page."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}
    environment["WINEPATH"] = f"Z:{PYTHON.parent}/Library/bin"
    command = ["wine", PYTHON, "-m", "tosa_deploy", *arguments]
    done = subprocess.run(command, env=environment, input=b"", capture_output=True, timeout=600)
    result = Result(done.returncode, done.stdout.decode("cp1252"), done.stderr.decode("cp1252"))
    assert (result.status, "Traceback" in result.err) == (status, False), result.out + result.err
    return result


def adder(name, weights):
    builder = td.Builder()
    builder.output(builder.op("ADD", builder.input("x", weights.shape, "int32"), weights), name)
    return builder.build()


@needs_shared
@pytest.mark.parametrize("name", model_index())
def test_the_simulator_gives_each_models_goldens(name):
    model, inputs, expected = (MODELS / name / file for file in ("model.tosa", "inputs.npz", "expected.npz"))
    windows("compare", model, "--device", "sim", "--inputs", inputs, "--expected", expected, status=0)


def test_a_large_file_can_be_replaced_by_what_is_made_of_it():
    values = np.arange(1 << 19, dtype=np.int32)
    td.save(adder("y", values), "m.tosa")
    before = Path("m.tosa").read_bytes()
    windows("convert", "m.tosa", "-o", "m.tosa", status=0)
    assert Path("m.tosa").read_bytes() == before
    np.save("x.npy", values)
    windows("run", "m.tosa", "--inputs", "x.npy", "-o", "x.npy", status=0)
    np.testing.assert_array_equal(np.load("x.npy"), 2 * values)


def test_names_that_the_code_page_lacks():
    td.save(adder("出力é", np.int32([1])), "模型.tosa")
    assert r"\u51fa\u529bé" in windows("run", "模型.tosa", "--random", "1", status=0).out
    assert r"\u51fa\u529bé" in windows("inspect", "模型.tosa", status=0).out
    assert r"\u5305.tdpkg" in windows("pack", "模型.tosa", "-o", "包.tdpkg", status=0).out
    assert r"\u5305: wrote" in windows("firmware", "export", "包", status=0).out


def test_a_missing_port():
    error = windows("run", EXAMPLE, "--random", "1", "--device", "COM77", status=3).err
    assert "cannot open COM77: no such port" in error


def test_files_are_the_same_as_on_linux():
    for suffix in ("tosa", "mlir"):
        windows("convert", EXAMPLE, "-o", f"theirs.{suffix}", status=0)
        cli("convert", EXAMPLE, "-o", f"ours.{suffix}", status=0)
        assert Path(f"theirs.{suffix}").read_bytes() == Path(f"ours.{suffix}").read_bytes()


def test_a_board_on_a_socket():
    with serve() as machine:
        assert "PASS" in windows("compare", EXAMPLE, "--device", machine.url, status=0).out
