"""Output that cannot be written gives one line, and loses no file."""

import errno
import os
import resource
import subprocess
import sys

import pytest

from tests.support.boards import needs_board
from tests.support.commands import EXAMPLE, cli

pytestmark = pytest.mark.usefixtures("scratch")


def run(*arguments, redirect="", file_bytes=None, **environment):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))

    return subprocess.run(
        ["sh", "-c", f'exec "$@" {redirect}', "sh", sys.executable, "-m", "tosa_deploy", *arguments],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        preexec_fn=limit if file_bytes else None,
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["compare", EXAMPLE, "--random", "1", "--format", "json"],
        ["check", EXAMPLE],
        ["run", EXAMPLE, "--random", "1"],
        ["completion", "bash"],
        ["--help"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_full_stdout(arguments):
    done = run(*arguments, redirect="> /dev/full")
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1:] == ["error: cannot write to stdout: No space left on device"]
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("redirect", ["2> /dev/full", "2>&-", ">&- 2>&-"])
def test_a_message_that_cannot_be_written_leaves_the_status(redirect):
    assert run("convert", EXAMPLE, "-o", "m.tosa", "--extension", "none", redirect=redirect).returncode == 1
    assert run("inspect", "absent.mlir", redirect=redirect).returncode == 2


@pytest.mark.parametrize(
    "arguments",
    [
        ["convert", EXAMPLE, "-o", "old"],
        ["pack", EXAMPLE, "--random", "1", "-o", "old"],
        ["pack", EXAMPLE, "--random", "1", "--target", "ethos-u55", "-o", "old"],
        ["run", EXAMPLE, "--random", "1", "--device", "ref", "-o", "old"],
    ],
    ids=["convert", "pack", "vela", "ref"],
)
def test_a_limit_on_the_size_of_files(arguments, scratch):
    (scratch / "old").write_text("kept")
    done = run(*arguments, "--quiet", file_bytes=200)
    [line] = done.stderr.splitlines()
    assert (done.returncode, line[:19], line[-14:]) == (2, "error: cannot write", "File too large")
    assert [path.read_text() for path in scratch.iterdir()] == ["kept"]


@needs_board("qemu:cortex-m4")
def test_a_limit_that_is_under_an_emulated_boards_ram():
    cli("firmware", "build", "--device", "qemu:cortex-m4", status=0)
    done = run("run", EXAMPLE, "--random", "1", "--device", "qemu:cortex-m4", file_bytes=1 << 20)
    [line] = done.stderr.splitlines()
    assert (done.returncode, line.partition("RAM: ")[2]) == (3, "File too large; see `ulimit -f`")


def test_an_error_of_the_system_that_nothing_expects(monkeypatch):
    def fail(*arguments):
        raise OSError(errno.EIO, "Input/output error", "a file")

    monkeypatch.setattr("tosa_deploy.api.save", fail)
    assert cli("convert", EXAMPLE, "-o", "m.tosa", status=2).err == "error: a file: Input/output error\n"


def test_names_that_stdout_cannot_encode_are_escaped(scratch):
    (scratch / "m.mlir").write_text(EXAMPLE.read_text().replace('"smoothed"', '"出力"'), "utf-8")
    done = run("run", "m.mlir", "--random", "1", PYTHONIOENCODING="cp1252")
    assert (done.returncode, r"\u51fa\u529b" in done.stdout) == (0, True)
