"""Resets, faults, unplugging and slow work each end in the right result, or in an error with the cause."""

import re
import subprocess

import pytest

from tests.support.boards import (
    MISHAPS,
    accumulator,
    boards,
    cable,
    ints,
    look_up,
    mishap_graph,
    serve,
    table_graph,
)
from tests.support.proxy import Proxy
from tests.support.tools import needs_programs
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import DeviceError, RunError


def run(model, x, mishap=0):
    return model.run({"x": ints(x), "m": ints(mishap)})["y"].item()


@needs_programs("addr2line")
@pytest.mark.parametrize("board", boards())
def test_a_hard_fault_gives_its_pc_and_the_board_recovers(board):
    with open_device(board, firmware=MISHAPS) as device:
        model = device.load(accumulator(mishap="crash"))
        assert run(model, 3) == 3
        with pytest.raises(DeviceError, match="hard fault at PC 0x") as caught:
            run(model, 1, mishap=1)
        command = re.search("addr2line .*", str(caught.value))[0]
        assert (
            "mishaps.c" in subprocess.run(command.split(), capture_output=True, text=True, check=True).stdout
        )

        with pytest.raises(DeviceError, match="state was lost: hard fault"):
            run(model, 1)
        model.state.reset()
        assert run(model, 2) == 2


@pytest.mark.parametrize("board", boards())
def test_a_reset_never_silently_loses_state(board):
    with open_device(board, firmware=MISHAPS) as device:
        model = device.load(accumulator(mishap="reset"))
        run(model, 3)
        with pytest.raises(DeviceError, match=r"was reset.*state is lost"):
            run(model, 1, mishap=1)
        with pytest.raises(DeviceError, match="state was lost"):
            model.state["total"]
        assert run(device.load(accumulator(mishap="reset")), 4) == 4


def test_a_board_that_keeps_resetting_is_given_up():
    with open_device("host", firmware=MISHAPS) as device, pytest.raises(DeviceError, match="was reset"):
        device.load(mishap_graph("reset")).run({"m": ints(1)})


def test_a_power_cycle_between_invocations(caplog):
    graph, table = table_graph(100)
    with serve() as second, serve() as third, cable() as proxy, open_device(proxy.path) as device:
        stateless = device.load(graph)
        look_up(stateless, 0)
        proxy.connect(second.url)
        assert look_up(stateless, 7) == table[7]
        assert "was reset" in caplog.text

        stateful = device.load(accumulator())
        stateful.run({"x": ints(1)})
        proxy.connect(third.url)
        with pytest.raises(DeviceError, match="state is lost"):
            stateful.run({"x": ints(1)})


def test_a_power_cycle_in_mid_transfer_starts_it_again():
    graph, table = table_graph(200_000)
    with serve() as second, cable() as proxy:
        spare = [second.url]

        def progress(label, done, total):
            if label == "program" and spare:
                proxy.connect(spare.pop())

        with open_device(proxy.path, progress=progress) as device:
            assert look_up(device.load(graph), 0) == table[0]
        assert not spare


def test_unplugging_in_mid_transfer():
    graph, _ = table_graph(200_000)
    with cable(baud=115200) as proxy:
        device = open_device(proxy.path, progress=lambda label, *_: label == "program" and proxy.unplug())
        with device, pytest.raises(DeviceError, match="unplugged"):
            device.load(graph)


def test_an_emulator_that_dies():
    with open_device("host") as device:
        model = device.load(accumulator())
        device.machine.close()
        with pytest.raises(DeviceError, match="host has stopped"):
            model.run({"x": ints(1)})


def test_work_may_take_longer_than_the_timeout_but_silence_may_not():
    with open_device("host", firmware=MISHAPS, timeout=2) as device:
        assert device.load(mishap_graph("work")).run({"m": ints(3000)})["n"] == 3000
        with pytest.raises(DeviceError, match=r"timed out after 2 s.*stopped answering.*--timeout"):
            device.load(mishap_graph("hang")).run({"m": ints(60_000)})


def test_a_new_host_stops_work_that_nobody_waits_for():
    def interrupt(line):
        if line == "stop":
            raise KeyboardInterrupt

    with serve(MISHAPS) as machine:
        with Proxy(machine.url) as proxy, open_device(proxy.path, log=interrupt) as device:
            model = device.load(mishap_graph("work"))
            proxy.to_host.filter = lambda data: b"stop\n" + data if b"\x87" in data[:3] else data
            with pytest.raises(KeyboardInterrupt):
                model.run({"m": ints(600_000)})
        with open_device(machine.url) as device:
            assert device.load(accumulator()).run({"x": ints(2)})["y"] == 2


@pytest.mark.parametrize("board", boards("host", "qemu:cortex-m4"))
def test_banners_and_prints_are_the_device_log(board):
    lines = []
    with open_device(board, firmware=MISHAPS, log=lines.append) as device:
        assert run(device.load(accumulator(mishap="print")), 5, mishap=1) == 5
    assert lines == ["bootloader 1.2 starting", "temperature: 21 °C"]


def test_a_failed_kernel_is_named_and_leaves_the_model_usable():
    with open_device("host", firmware=MISHAPS) as device:
        model = device.load(mishap_graph("fail"))
        with pytest.raises(RunError, match="failed, in CUSTOM") as caught:
            model.run({"m": ints(1)})
        assert caught.value.exit_status == 1
        assert model.run({"m": ints(0)})["n"] == 0
