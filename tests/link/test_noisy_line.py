"""A board behind a pty whose bytes are damaged, delayed or dropped."""

import numpy as np
import pytest

from tests.support.boards import SMALL_BOARD, accumulator, boards, cable, ints, look_up, table_graph
from tests.support.proxy import damage
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import DeviceError
from tosa_deploy.graph.builder import Builder


def add_noise(proxy, rate):
    proxy.to_device.filter, proxy.to_host.filter = damage(rate, 1), damage(rate, 2)


def assert_same_as_simulator(device, size, invocations):
    graph = accumulator(size)
    inputs = [{"x": x} for x in np.random.default_rng(0).integers(-999, 999, (invocations, size), np.int32)]
    model, simulated = device.load(graph), open_device("sim").load(graph)
    for values in inputs:
        np.testing.assert_array_equal(model.run(values)["y"], simulated.run(values)["y"])
    np.testing.assert_array_equal(model.state[7], simulated.state[7])


@pytest.mark.parametrize("board", boards("host", "qemu:cortex-m4"))
def test_a_thousand_stateful_invocations_with_one_byte_in_a_thousand_damaged(board):
    with cable(board=board) as proxy:
        add_noise(proxy, 0.001)
        with open_device(proxy.path) as device:
            assert_same_as_simulator(device, size=16, invocations=1000)
        assert min(proxy.to_device.filter.faults, proxy.to_host.filter.faults) > 80


def test_one_byte_in_fifty_damaged():
    with cable() as proxy:
        add_noise(proxy, 0.02)
        with open_device(proxy.path, timeout=60) as device:
            assert_same_as_simulator(device, size=100, invocations=5)


def test_a_line_that_repeats_whole_frames_late():
    def replaying():
        history = []

        def apply(data):
            history.append(data)
            return data + b"".join(history[-7::3])

        return apply

    with cable() as proxy:
        proxy.to_device.filter, proxy.to_host.filter = replaying(), replaying()
        with open_device(proxy.path) as device:
            assert_same_as_simulator(device, size=4, invocations=50)


def test_an_invocation_whose_reply_is_lost_runs_once():
    lost = []

    def lose_some_invoke_replies(data):
        if b"\x87" in data[:3] and len(lost) < 3:
            lost.append(data)
            return b""
        return data

    with cable() as proxy, open_device(proxy.path) as device:
        model = device.load(accumulator())
        proxy.to_host.filter = lose_some_invoke_replies
        while len(lost) < 3:
            before = model.state["total"].item()
            assert model.run({"x": ints(5)})["y"].item() == before + 5


def test_a_line_that_drops_all_but_the_start_of_each_burst():
    graph, table = table_graph(3000)
    with cable() as proxy:
        proxy.to_device.filter = lambda data: data[:64]
        with open_device(proxy.path, timeout=60) as device:
            assert look_up(device.load(graph), 2999) == table[2999]


def test_a_tiny_receive_buffer_is_never_overrun():
    with cable(SMALL_BOARD) as proxy, open_device(proxy.path) as device:
        assert_same_as_simulator(device, size=500, invocations=3)


@pytest.mark.parametrize("byte", [0, -63, None], ids=["zeros", "delimiters", "random"])
def test_framing_adds_under_three_percent_whatever_the_data(byte):
    size = 100_000
    values = (
        np.random.default_rng(0).integers(-128, 128, size, np.int8)
        if byte is None
        else np.full(size, byte, np.int8)
    )
    builder = Builder()
    builder.output(builder.op("BITWISE_NOT", builder.input("x", (size,), "int8")), "y")
    with cable() as proxy, open_device(proxy.path) as device:
        np.testing.assert_array_equal(device.load(builder.build()).run({"x": values})["y"], ~values)
        assert max(proxy.to_device.carried, proxy.to_host.carried) < 1.03 * size


def test_requests_overlap_so_that_latency_costs_no_time():
    graph, _ = table_graph(30_000)
    ahead = []
    with cable(baud=1_000_000, latency=0.01) as proxy:

        def progress(label, done, total):
            if label == "program":
                ahead.append(proxy.to_device.carried - done)

        with open_device(proxy.path, progress=progress) as device:
            device.load(graph)
    assert ahead[0] > 2000, "the next frame was not on its way when the first was answered"


def test_a_line_too_noisy_to_use_says_so():
    with cable() as proxy, open_device(proxy.path, timeout=2) as device:
        proxy.to_device.filter = lambda data: data if len(data) < 20 else b""
        with pytest.raises(DeviceError, match="too noisy"):
            device.load(accumulator())
