"""A served board takes one client after another, and no process outlives its owner."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.boards import accumulator, boards, ints, serve
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import DeviceError
from tosa_deploy.firmware.boards import find_board
from tosa_deploy.firmware.build import Firmware
from tosa_deploy.firmware.machine import Machine


def descendants(parent):
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(path.parent.name)] = int(path.read_text().rpartition(")")[2].split()[1])
    found = [parent]
    for process in found:
        found += [child for child, its_parent in parents.items() if its_parent == process]
    return set(found[1:])


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until_gone(processes):
    deadline = time.monotonic() + 30
    while any(map(is_running, processes)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("board", boards())
def test_clients_come_one_after_another(board):
    with serve(board=board) as machine:
        assert machine.url.startswith("socket://127.0.0.1:")
        for value in (1, 2, 3):
            with open_device(machine.url, timeout=30) as device:
                assert device.load(accumulator()).run({"x": ints(value)})["y"] == value


@pytest.mark.parametrize("board", boards("host", "qemu:cortex-m4"))
def test_closing_leaves_no_process(board):
    before = descendants(os.getpid())
    with open_device(board):
        started = descendants(os.getpid()) - before
    assert started
    assert not [process for process in started if Path(f"/proc/{process}").exists()]


@pytest.mark.parametrize("board", boards("host", "qemu:cortex-m4"))
def test_killing_the_owner_leaves_no_process(board):
    script = f"import tosa_deploy as td; device = td.open_device('{board}'); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as owner:
        owner.stdout.readline()
        started = descendants(owner.pid)
        owner.send_signal(signal.SIGKILL)
    assert started
    wait_until_gone(started)


@pytest.mark.parametrize("victim", [min, max], ids=["the shell", "the firmware"])
def test_closing_after_one_of_the_two_processes_was_killed(victim):
    before = descendants(os.getpid())
    with open_device("host"):
        started = descendants(os.getpid()) - before
        os.kill(victim(started), signal.SIGKILL)
    assert len(started) == 2
    wait_until_gone(started)


def test_a_device_outlives_the_thread_that_opened_it():
    with ThreadPoolExecutor(1) as pool:
        device = pool.submit(open_device, "host").result()
    with device:
        assert device.load(accumulator()).run({"x": ints(1)})["y"] == 1


@pytest.mark.parametrize("board", boards("qemu:cortex-m4"))
def test_an_emulator_that_cannot_start_says_why(board, tmp_path):
    with Machine(Firmware(find_board(board), tmp_path / "absent.elf")) as machine:
        with pytest.raises(DeviceError):
            open_device(machine.url)
        with pytest.raises(DeviceError, match=r"(?s)has stopped: .*absent\.elf"):
            machine.wait(30)


def test_a_port_number_that_is_taken():
    with serve() as machine, pytest.raises(DeviceError, match="cannot listen"):
        Machine(machine.firmware, port=int(machine.url.rpartition(":")[2]))
