"""The plugin, in a pytest of its own, with boards on loopback."""

import select
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from itertools import pairwise

import pytest
import serial
from serial import rfc2217

from tests.support.boards import serve
from tests.support.commands import EXAMPLE

TESTS = """
import time
import numpy as np, pytest, tosa_deploy as td

@pytest.mark.parametrize("n", range(12))
def test_filter(tosa_device, n):
    start = time.time()
    model = tosa_device.load(td.load("filter.mlir"))
    for _ in range(4):
        smoothed = model.run({"sample": np.full((1, 1, 1, 4), 8 * n, np.int8)})["smoothed"]
        time.sleep(0.02)
    assert (smoothed == 8 * n).all()
    with open("leases", "a") as file:
        file.write(f"{tosa_device.name} {start} {time.time()}\\n")
"""


@pytest.fixture
def run_pytest(scratch):
    shutil.copy(EXAMPLE, "filter.mlir")

    def run(*arguments):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=200).stdout

    return run


def test_a_case_that_proves_nothing_does_not_pass(run_pytest, scratch):
    model = '[[model]]\npath = "filter.mlir"\n'
    (scratch / "self.tosa.toml").write_text('devices = "sim"\n' + model)
    (scratch / "costs.tosa.toml").write_text('baseline = "costs.json"\n' + model)
    (scratch / "costs.json").write_text('{"version": 1, "costs": {}}')
    out = run_pytest("-rs")
    assert "1 failed, 1 skipped" in out
    assert "held against itself" in out
    assert "has no case of this run" in out


class Rfc2217Server:
    """pyserial's own server side, in front of a board."""

    def __init__(self, board_url):
        self._board_url = board_url
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"rfc2217://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _serve(self):
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            with client, serial.serial_for_url(self._board_url, timeout=0) as board:
                self._carry(client, board)

    def _carry(self, client, board):
        manager = rfc2217.PortManager(board, client.makefile("wb", buffering=0))
        while True:
            ready = select.select([client, board], [], [])[0]
            if board in ready:
                client.sendall(b"".join(manager.escape(board.read(4096))))
            if client in ready:
                if not (data := client.recv(4096)):
                    return
                board.write(b"".join(manager.filter(data)))


def test_workers_share_a_pool_one_at_a_time_and_pass_over_a_dead_board(run_pytest, scratch):
    (scratch / "test_filter.py").write_text(TESTS)
    with ExitStack() as stack:
        local, remote = stack.enter_context(serve()), stack.enter_context(serve())
        server = Rfc2217Server(remote.url)
        stack.callback(server.close)
        with serve() as machine:
            dead = machine.url
        devices = [f"--tosa-device={url}" for url in (dead, local.url, server.url)]
        assert "12 passed" in run_pytest("-n", "3", "--tosa-timeout=2", *devices)
    leases = sorted(line.split() for line in (scratch / "leases").read_text().splitlines())
    assert {name for name, _, _ in leases} == {local.url, server.url}
    assert all(float(a[2]) <= float(b[1]) for a, b in pairwise(leases) if a[0] == b[0])


def test_a_caveat_is_shown_and_fails_nothing_where_warnings_are_errors(run_pytest, scratch):
    (scratch / "a.tosa.toml").write_text('[[model]]\npath = "filter.mlir"\nbudget.cycles = 1')
    out = run_pytest("-W", "error")
    assert "1 passed, 1 warning" in out
    assert "does not measure cycles" in out


def test_suites_are_collected_and_a_failure_says_why(run_pytest, scratch):
    model = '[[model]]\npath = "filter.mlir"\n'
    suite = f'devices = ["sim", "host"]\n{model}{model}name = "tight"\nbudget.arena_bytes = 1'
    (scratch / "a.tosa.toml").write_text(suite)
    (scratch / "other.toml").write_text("unrelated = true")
    out = run_pytest()
    assert "1 failed, 1 passed, 2 skipped" in out
    assert "a.tosa.toml::tight[host]" in out
    assert "over its budget of 1" in out
    assert "2 skipped" in run_pytest("--tosa-device=sim")
    assert "unknown key 'unrelated'" in run_pytest("other.toml")
