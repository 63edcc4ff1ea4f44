"""The command line on Windows' CPython. With NumPy 1.26 there, a C long has 32 bits."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.boards import FIXTURES, serve
from tests.support.commands import EXAMPLE, Result, cli
from tests.support.shared import MODELS, ROOT, model_index, needs_shared

PYTHON = Path(os.environ["TOSA_DEPLOY_WINDOWS_PYTHON"]).absolute()
COMPILER_FOLDER = os.environ.get("TOSA_DEPLOY_WINDOWS_COMPILER", "")

needs_windows_compiler = pytest.mark.skipif(not COMPILER_FOLDER, reason="no folder with a gcc.exe is named")
pytestmark = pytest.mark.usefixtures("scratch")


def windows(*arguments, status, start=("-m", "tosa_deploy")):
    """With stdout and stderr piped, so that they are in the system's code page."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}
    environment["WINEPATH"] = f"Z:{PYTHON.parent}/Library/bin;Z:{COMPILER_FOLDER}"
    command = ["wine", PYTHON, *start, *arguments]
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


HOST_SCRIPT = """
import numpy as np
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import DeviceError
from tosa_deploy.firmware.build import BuildOptions
from tosa_deploy.graph.builder import Builder

def graph(name):
    builder = Builder()
    [result] = builder.custom(name, [builder.input("m", (1,), "int32")], [((1,), "int32")], domain="test")
    builder.output(result, "n")
    return builder.build()

options = BuildOptions(sources=["mishaps.c"])
with open_device("host", firmware=options, log=lambda line: print(ascii(line))) as device:
    for name in ("crash", "reset", "print"):
        try:
            print(name, device.load(graph(name)).profile({"m": np.int32([1])}).stack_bytes < 65536)
        except DeviceError as error:
            print(name, error)
    process = device.machine._process._shell
print("ended with", process.poll())
"""


@needs_windows_compiler
def test_the_host_firmware():
    assert "PASS" in windows("compare", EXAMPLE, "--device", "host", status=0).out
    assert "nanoseconds" in windows("profile", EXAMPLE, "--device", "host", status=0).out
    assert (
        "needs Linux, macOS or WSL" in windows("compare", EXAMPLE, "--device", "qemu:cortex-m4", status=3).err
    )


@needs_shared
@needs_windows_compiler
@pytest.mark.parametrize("name", ["kws_int8", "resnet8_fp32", "wakeword_vad_int8"])
def test_real_models_on_the_host_firmware(name):
    windows("compare", MODELS / name / "model.tosa", "--device", "host", "--random", "2", status=0)


@needs_windows_compiler
def test_the_host_firmware_faults_resets_prints_and_ends():
    shutil.copy(FIXTURES / "mishaps.c", ".")
    Path("script.py").write_text(HOST_SCRIPT)
    output = windows(start=["script.py"], status=0).out
    for text in (
        "crash host: hard fault at PC 0x",
        "reset host: the device was reset",
        "temperature: 21",
        "print True",
        "ended with 0",
    ):
        assert text in output
