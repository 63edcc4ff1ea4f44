"""The tool as users get it: a wheel, outside the checkout, in an environment of its own.

The tests share that environment. It starts with the core alone, and later gains the tutorial's extras.
"""

import re
import shutil
import subprocess
import sys
import venv

import pytest

from tests.support import gdb_servers, tflite_files
from tests.support.boards import needs_board
from tests.support.commands import EXAMPLE, cli
from tests.support.docs import prepare_folder, run_page
from tests.support.shared import MODELS, ROOT, needs_shared
from tests.support.tools import needs_programs

pytestmark = needs_programs("git")

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()


@pytest.fixture(scope="module", autouse=True)
def checkout_is_not_importable():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        yield


def run(*command, folder=None):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(programs, *requirements):
    run(sys.executable, "-m", "pip", "--python", programs / "python", "install", *requirements)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a git URL, so it has only what git keeps."""
    folder = tmp_path_factory.mktemp("wheel")
    source = shutil.copytree(
        ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "__pycache__")
    )
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments, folder=source)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, f"git+{source.as_uri()}")
    shutil.rmtree(source)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def core_programs(wheel):
    """The environment's folder of programs."""
    venv.create(wheel.parent / "venv")
    programs = wheel.parent / "venv/bin"
    install(programs, wheel)
    return programs


@pytest.fixture(scope="module")
def programs(wheel, core_programs):
    [extras] = re.findall(r'^pip install "\.(\[.+\])"$', TUTORIAL, re.MULTILINE)
    install(core_programs, f"{wheel}{extras}", "pytest")
    return core_programs


def dense_layer():
    net = tflite_files.Net()
    weights = net.constant([[1, -2, 3], [0.5, 0, -1]], "float32")
    operands = [net.input([1, 3], "float32"), weights, None]
    net.op("FULLY_CONNECTED", operands, net.output([1, 2], "float32"), tflite_files.options("FullyConnected"))
    return net.content()


def test_the_core_alone_works_with_the_newest_numpy_and_flatbuffers(core_programs, scratch):
    (scratch / "dense.tflite").write_bytes(dense_layer())
    for model in (EXAMPLE, "dense.tflite"):
        run(core_programs / "tosa-deploy", "convert", model, "-o", "newest.tosa")
        # Our own environment has the flatbuffers that Arm's tools ask for.
        cli("convert", model, "-o", "ours.tosa", status=0)
        assert (scratch / "newest.tosa").read_bytes() == (scratch / "ours.tosa").read_bytes()
        assert "PASS" in run(core_programs / "tosa-deploy", "compare", "newest.tosa", "-o", "page.html")
    assert list(core_programs.parent.glob("lib/*/site-packages/tosa_deploy/py.typed"))


@needs_board("qemu:cortex-m4")
def test_the_tutorial_runs(programs, tmp_path):
    prepare_folder(tmp_path)
    assert run_page("docs/tutorial.md", tmp_path, programs, exact_tables=False) > 0

    # QEMU's GDB server stands in for the probe of the last step.
    compare, profile = re.findall(r"^tosa-deploy (.* gdb://.*)$", TUTORIAL, re.MULTILINE)
    with gdb_servers.qemu("cortex-m4") as board:
        for command, shown in ((compare, "PASS digits.tdpkg on gdb://"), (profile, " cycles")):
            arguments = command.replace("gdb://localhost:3333", board.url).split()
            assert shown in run(programs / "tosa-deploy", *arguments, folder=tmp_path)


@needs_board("qemu:cortex-m55")
@pytest.mark.parametrize(
    "name",
    [
        "digits",
        *(
            pytest.param(name, marks=needs_shared)
            for name in ("kws_int8", "resnet8_int8", "vww_int8", "ad01_int8")
        ),
    ],
)
def test_a_model_goes_to_a_passing_suite_by_the_docs(name, programs, tmp_path):
    prepare_folder(tmp_path, None if name == "digits" else MODELS / name / "model.tflite")
    run_page("docs/regress.md", tmp_path, programs)
    assert (tmp_path / "report.html").read_text().count("<svg") == 8
