"""The tool as users get it: outside the checkout, in environments of its own."""

import shutil
import subprocess
import sys
import venv

import pytest

from tests.support.boards import needs_board
from tests.support.commands import EXAMPLE, cli
from tests.support.docs import prepare_folder, run_page
from tests.support.shared import MODELS, ROOT, needs_shared
from tests.support.tools import needs_programs


def run(*command, folder=None):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, *requirements):
    """A new environment. Returns its folder of programs."""
    venv.create(folder)
    run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", *requirements)
    return folder / "bin"


@needs_shared
@needs_programs("git")
def test_from_a_git_url_with_the_newest_numpy(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "__pycache__")
    )
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments, folder=source)
    programs = install(tmp_path / "venv", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    run(programs / "tosa-deploy", "convert", EXAMPLE, "-o", "filter.tosa", folder=tmp_path)
    # This environment has the newest flatbuffers too, and ours the one that Arm's tools ask for.
    run(programs / "tosa-deploy", "convert", MODELS / "kws_int8/model.tosa", "-o", tmp_path / "newest.tosa")
    cli("convert", MODELS / "kws_int8/model.tosa", "-o", tmp_path / "ours.tosa", status=0)
    assert (tmp_path / "newest.tosa").read_bytes() == (tmp_path / "ours.tosa").read_bytes()
    assert "PASS" in run(
        programs / "tosa-deploy", "compare", "filter.tosa", "-o", "page.html", folder=tmp_path
    )
    assert list(tmp_path.glob("venv/lib/*/site-packages/tosa_deploy/py.typed"))


@pytest.fixture(scope="module")
def wheel_programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    [wheel] = folder.glob("*.whl")
    return install(folder / "venv", wheel, "pytest")


@needs_shared
@needs_board("qemu:cortex-m55")
def test_from_a_wheel_each_mlperf_model_goes_to_a_passing_suite_by_the_docs(wheel_programs, tmp_path):
    for name in ("kws_int8", "resnet8_int8", "vww_int8", "ad01_int8"):
        folder = tmp_path / name
        prepare_folder(folder, MODELS / name / "model.tflite")
        run_page("docs/regress.md", folder, wheel_programs)
        assert (folder / "report.html").read_text().count("<svg") == 8
