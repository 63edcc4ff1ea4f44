import numpy as np
import pytest

from tosa_deploy.device.reference import ReferenceDevice
from tosa_deploy.errors import DeviceError, UnpredictableError, UsageError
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
