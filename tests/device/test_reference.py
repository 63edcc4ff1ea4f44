import random

import numpy as np
import pytest

from tests.support.shared import ROOT
from tosa_deploy.device.reference import ReferenceDevice
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.errors import DeviceError, UnpredictableError, UsageError
from tosa_deploy.formats.detect import read_model
from tosa_deploy.graph.builder import Builder


def load(make, shape=(1,), **options):
    builder = Builder()
    builder.output(make(builder, builder.input("x", shape, "int32")), "y")
    return ReferenceDevice(**options).load(builder.build())


def run(model, value):
    return model.run({"x": np.full(model.graph.inputs[0].shape, value, np.int32)})["y"].item()


def test_state_is_kept_set_and_reset():
    def accumulate(builder, x):
        total = builder.variable("total", (1,), "int32", uid=7, initial=10)
        y = builder.op("ADD", builder.read(total), x)
        builder.write(total, y)
        builder.write(builder.variable("last", (1,), "int32"), x)
        return y

    model = load(accumulate)
    assert model.state.get("last") is None
    assert [run(model, 1), run(model, 2)] == [11, 13]
    assert (model.state[7].item(), model.state["last"].item()) == (13, 2)
    model.state["total"] = np.array([100], np.int32)
    assert run(model, 1) == 101
    model.state.reset()
    assert model.state.get("last") is None
    assert run(model, 1) == 11


def test_a_graph_past_level_8k_runs():
    def wide_stride(builder, x):
        image = builder.op("CAST", x, result="int8")
        return builder.op("MAX_POOL2D", image, kernel=(1, 1), stride=(9000, 1))

    assert run(load(wide_stride, (1, 1, 1, 1)), 5) == 5


def test_a_failed_require_is_unpredictable():
    with pytest.raises(UnpredictableError, match="REQUIRE"):
        run(load(lambda builder, x: builder.op("INTDIV", x, x)), 0)


def test_a_refusal_is_passed_on():
    with pytest.raises(DeviceError, match="Arm's reference model failed"):
        run(load(lambda builder, x: builder.custom("mine", [x], [((1,), "int32")])[0]), 0)


def test_endless_loops_time_out():
    def spin(builder, x, depth=3):
        def body(i):
            return spin(builder, i, depth - 1) if depth else builder.op("ABS", i)

        return builder.while_loop([x], lambda i: builder.op("EQUAL", i, i), body)[0]

    with pytest.raises(DeviceError, match="timed out"):
        run(load(spin, timeout=0.3), 1)


def test_a_missing_program_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *arguments, **options: None)
    with pytest.raises(UsageError, match="pip install tosa-tools"):
        ReferenceDevice()


def test_a_graph_whose_only_result_is_its_state():
    builder = Builder()
    builder.write(builder.variable("last", (1,), "int32"), builder.input("x", (1,), "int32"))
    model = ReferenceDevice().load(builder.build())
    assert model.run({"x": np.int32([4])}) == {}
    assert model.state["last"].item() == 4


def test_a_variable_written_within_a_loop_and_after_it():
    graph = read_model(ROOT / "tests/faults/ref_two_writes.mlir")
    assert run(ReferenceDevice().load(graph), 1) == 26


def random_accesses(seed):
    """Reads and writes of two variables, in and around loops, their conditions and branches."""
    chance, builder = random.Random(seed), Builder()
    variables = [builder.variable(name, (1,), "int32", initial=3) for name in "ab"]

    def add(x, y):
        return builder.op("BITWISE_AND", builder.op("ADD", x, y), np.int32([255]))

    def is_under(limit, x):
        return builder.op("GREATER", np.int32([limit]), x)

    def loop(x, depth):
        def condition(count, x):
            accesses(x, depth)
            return is_under(2, count)

        return builder.while_loop(
            [builder.constant(np.int32([0])), x],
            condition,
            lambda count, x: [add(count, np.int32([1])), accesses(x, depth)],
        )[1]

    def branch_with_no_result(x, depth):
        builder.cond_if(is_under(20, x), [x], lambda x: accesses(x, depth) and [], lambda x: [])

    def accesses(x, depth):
        for move in chance.choices(["read", "write", "loop", "branch"][: 4 if depth else 2], k=3):
            if move == "read":
                x = add(x, builder.read(chance.choice(variables)))
            elif move == "write":
                builder.write(chance.choice(variables), add(x, np.int32([1])))
            elif move == "loop":
                x = loop(x, depth - 1)
            else:
                branch_with_no_result(x, depth - 1)
        return x

    builder.output(accesses(builder.input("x", (1,), "int32"), 2), "y")
    return builder.build()


@pytest.mark.parametrize("seed", range(25))
def test_variables_in_and_around_control_flow_are_the_simulators(seed):
    graph = random_accesses(seed)
    ours, theirs = SimulatorDevice().load(graph), ReferenceDevice().load(graph)
    for value in (1, 100):
        assert run(theirs, value) == run(ours, value)
        assert dict(theirs.state) == dict(ours.state)
