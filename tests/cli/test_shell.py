"""The command line as a shell sees it."""

import os
import pty
import shlex
import signal
import subprocess
import sys
from argparse import _SubParsersAction

import pytest

import tosa_deploy as td
from tests.support.commands import EXAMPLE, cli
from tosa_deploy.cli.parser import build_parser

COMMAND = [sys.executable, "-m", "tosa_deploy"]


def parsers(parser):
    yield parser
    for action in parser._actions:
        if isinstance(action, _SubParsersAction):
            for child in action.choices.values():
                yield from parsers(child)


def test_each_help_has_an_example_of_that_command_which_parses():
    for parser in parsers(build_parser()):
        example = parser.format_help().partition("example:\n")[2].splitlines()[0].strip()
        assert example.startswith(parser.prog)
        assert build_parser().parse_args(shlex.split(example.partition(">")[0])[1:]).handler


def test_version():
    assert cli("--version", status=0).out == f"tosa-deploy {td.__version__}\n"


def test_bash_completes_commands_and_options():
    script = cli("completion", "bash", status=0).out
    ask = "COMP_WORDS=({}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); "
    ask += '_shtab_tosa_deploy; echo "${{COMPREPLY[@]}}"\n'
    script += ask.format("tosa-deploy ins") + ask.format("tosa-deploy check --lev")
    assert subprocess.check_output(["bash"], input=script, text=True).split() == ["inspect", "--level"]


@pytest.mark.parametrize(("no_color", "colored"), [("", True), ("1", False)])
def test_color_on_a_terminal(no_color, colored):
    master, slave = pty.openpty()
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    subprocess.run([*COMMAND, "check", EXAMPLE], stdout=slave, env=environment, check=True)
    shown = b""
    while b"conforms" not in shown:
        shown += os.read(master, 4096)
    os.close(master)
    os.close(slave)
    assert (b"\x1b[" in shown) == colored


def test_a_closed_pipe_is_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([*COMMAND, "inspect", EXAMPLE], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (run.returncode, run.stderr) == (2, b"")


def test_a_served_board_takes_one_client_after_another_and_stops_on_sigterm(scratch):
    with subprocess.Popen(
        [*COMMAND, "firmware", "serve", "-d", "host"], stdout=subprocess.PIPE, text=True
    ) as server:
        url = server.stdout.readline().strip()
        try:
            cli("compare", EXAMPLE, "--device", url, status=0)
            cli("compare", EXAMPLE, "--device", url, status=0)
        finally:
            server.terminate()
    assert server.returncode == 128 + signal.SIGTERM
    assert url in cli("compare", EXAMPLE, "--device", url, "--timeout", "1", status=3).err


def test_firmware_build_and_export(scratch):
    assert "bytes of code" in cli("firmware", "build", "--only", EXAMPLE, "-o", "fw.elf", status=0).out
    assert (scratch / "fw.elf").read_bytes().startswith(b"\x7fELF")
    cli("firmware", "export", "kit", status=0)
    assert (scratch / "kit/CMakeLists.txt").is_file()


def test_devices_lists_the_built_in_ones():
    names = [one["name"] for one in cli("devices", "--format", "json", status=0).json["built_in"]]
    assert names[:4] == ["sim", "ref", "host", "qemu:cortex-m4"]
