"""Models on a board: several at once, traces, failures, and programs that are stored or already held."""

import logging
import struct

import numpy as np
import pytest

from tests.support.boards import accumulator, cable, ints, look_up, table_graph
from tosa_deploy.compiler import compile_graph
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import RunError, UnpredictableError, UsageError
from tosa_deploy.graph.builder import Builder


@pytest.fixture(scope="module")
def device():
    with open_device("host") as opened:
        yield opened


def add(model, value):
    return model.run({"x": ints(value)})["y"].item()


def test_models_take_turns_and_keep_their_state(device):
    first, second = device.load(accumulator()), device.load(accumulator())
    assert [add(first, 1), add(second, 10), add(first, 1), add(second, 10)] == [1, 10, 2, 20]
    device.load(table_graph(10)[0])
    assert (first.state[7], second.state[7]) == (2, 20)
    first.state.reset("total")
    assert [add(second, 0), add(first, 0)] == [20, 0]


def test_a_variable_with_no_initial_value(device):
    builder = Builder()
    written = builder.variable("v", (1,), "int32", uid=-5)
    builder.variable("w", (1,), "int32")
    builder.write(written, builder.input("x", (1,), "int32"))
    builder.output(builder.read(written), "y")
    model = device.load(builder.build())
    assert model.state.get(-5) is None
    model.state["w"] = ints(3)
    device.load(accumulator())
    assert (model.state.get("v"), model.state["w"]) == (None, 3)
    assert add(model, 4) == model.state[-5] == 4
    model.state.reset("w")
    assert (model.state["v"], model.state.get("w")) == (4, None)


def test_a_trace_has_what_the_simulator_computes_and_is_one_invocation(device):
    builder = Builder()
    total = builder.variable("total", (3,), "int32", initial=1)
    product = builder.op("MUL", builder.read(total), builder.input("x", (3,), "int32"))
    builder.write(total, product)
    builder.output(builder.op("ABS", builder.op("SUB", product, ints(9, 9, 9))), "y")
    graph, inputs = builder.build(), {"x": ints(2, 3, 4)}
    model = device.load(graph, "none")

    def traced(loaded):
        return {
            tensor.name: value.tolist()
            for step in loaded.trace(inputs)
            for tensor, value in step.values.items()
        }

    on_board = traced(model)
    assert len(on_board) >= 3
    assert on_board.items() <= traced(open_device("sim").load(graph, "none")).items()
    assert model.state["total"].tolist() == [2, 3, 4]


def test_a_failed_require_names_the_operator(device):
    graph, table = table_graph(10)
    model = device.load(graph)
    with pytest.raises(UnpredictableError, match="index is out of range, in GATHER"):
        look_up(model, 10)
    assert look_up(model, 9) == table[9]


def test_an_endless_loop_ends(device):
    builder = Builder()
    start = builder.input("x", (), "int32")
    [end] = builder.while_loop(
        [start], lambda value: [builder.op("EQUAL", value, value)], lambda value: [value]
    )
    builder.output(end, "y")
    with pytest.raises(RunError, match="limit on iterations, in WHILE_LOOP"):
        device.load(builder.build()).run({"x": np.int32(0)})


def test_a_closed_device_says_so():
    with open_device("host") as closed:
        model = closed.load(accumulator())
        add(model, 1)
    with pytest.raises(UsageError, match="is closed"):
        add(model, 1)


def test_a_held_program_is_not_sent_again_and_its_state_starts_afresh():
    graph, table = table_graph(100_000)
    other, other_table = table_graph(100_000, seed=1)
    with cable() as proxy:

        def bytes_to_load(chosen, first_entry):
            before = proxy.to_device.carried
            with open_device(proxy.path) as device:
                assert look_up(device.load(chosen), 0) == first_entry
            return proxy.to_device.carried - before

        assert bytes_to_load(graph, table[0]) > 100_000
        assert bytes_to_load(graph, table[0]) < 2000
        assert bytes_to_load(other, other_table[0]) > 100_000
        for _ in range(2):
            with open_device(proxy.path) as device:
                assert add(device.load(accumulator()), 5) == 5


def test_progress_counts_up_to_the_whole_program():
    calls = []
    with open_device("host", progress=lambda *call: calls.append(call)) as device:
        size = len(device.load(table_graph(500_000)[0]).payload.data)
    done = [done for label, done, total in calls if (label, total) == ("program", size)]
    assert len(done) > 5
    assert done == sorted(done)
    assert done[-1] == size


def test_a_stored_program_is_what_runs(device, caplog):
    graph, _ = table_graph(64)
    other, other_table = table_graph(64, seed=1)
    with caplog.at_level(logging.INFO):
        assert look_up(device.load_program(graph, compile_graph(other).data), 3) == other_table[3]
    assert not caplog.messages


def with_version_two(data):
    table = struct.unpack_from("<I", data)[0]
    version = table + struct.unpack_from("<H", data, table - struct.unpack_from("<i", data, table)[0] + 4)[0]
    return data[:version] + b"\x02" + data[version + 1 :]


@pytest.mark.parametrize(
    ("stored", "note"),
    [
        (lambda graph: compile_graph(graph, "helium").data, "is for helium kernels"),
        (lambda graph: with_version_two(compile_graph(graph).data), "has version 2"),
        (lambda graph: b"\xff" * 5, "cannot be read"),
    ],
)
def test_a_stored_program_that_does_not_match_is_rebuilt(device, caplog, stored, note):
    graph, table = table_graph(64)
    with caplog.at_level(logging.INFO):
        assert look_up(device.load_program(graph, stored(graph)), 3) == table[3]
    assert note in caplog.text
    assert "rebuilt" in caplog.text
