"""Loops, state, CUSTOM operators, and what an invocation shares with its caller."""

import sys

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.simulation import load, one_operator
from tosa_deploy.errors import RunError, UnpredictableError


def count_to(builder, end, body=lambda: None):
    def step(count):
        body()
        return builder.op("ADD", count, 1)

    return builder.while_loop([builder.constant(0)], lambda count: builder.op("GREATER", end, count), step)[0]


def test_the_loops_of_one_invocation_share_the_cap(monkeypatch):
    builder = td.Builder()
    end = builder.input("end", (), "int32")
    builder.output(count_to(builder, end, lambda: count_to(builder, end)), "y")
    monkeypatch.setenv("TOSA_DEPLOY_MAX_ITERATIONS", "many")
    with pytest.raises(td.Error, match="must be a whole number, not 'many'"):
        load(builder.build())
    monkeypatch.setenv("TOSA_DEPLOY_MAX_ITERATIONS", str(3 + 3 * 3))
    model = load(builder.build())
    assert [model.run({"end": np.int32(3)})["y"] for _ in range(2)] == [3, 3]
    with pytest.raises(RunError, match=r"WHILE_LOOP .* cap of 12 iterations"):
        model.run({"end": np.int32(4)})


def test_an_endless_loop_ends_at_the_default_cap():
    builder = td.Builder()
    builder.output(builder.while_loop([builder.constant(True)], lambda go: go, lambda go: go)[0])
    with pytest.raises(RunError, match="cap of 100,000 iterations"):
        load(builder.build()).run()


def test_the_deepest_nesting_runs_within_python_s_usual_stack():
    builder = td.Builder()
    condition, x = builder.input("c", (), "bool"), builder.input("x", (), "int32")

    def nest(c, x, depth):
        if not depth:
            return builder.op("ADD", x, 1)
        return builder.cond_if(c, [c, x], lambda c, x: nest(c, x, depth - 1), lambda _, x: x)[0]

    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(10 * usual)
    try:
        builder.output(nest(condition, x, 256), "y")
        graph = builder.build()
    finally:
        sys.setrecursionlimit(usual)
    assert load(graph).run({"c": True, "x": np.int32(1)})["y"] == 2


def test_a_variable_that_nothing_wrote_is_unpredictable():
    builder = td.Builder()
    variable = builder.variable("v", (), "int32")
    condition, x = builder.input("c", (), "bool"), builder.input("x", (), "int32")
    builder.cond_if(condition, [x], lambda x: builder.write(variable, x) or x, lambda x: x)
    builder.output(builder.read(variable), "y")
    model, skip = load(builder.build()), {"c": False, "x": np.int32(1)}
    with pytest.raises(UnpredictableError, match="variable 'v' has no initial value"):
        model.run(skip)
    model.run({"c": True, "x": np.int32(5)})
    assert model.run(skip)["y"] == 5
    model.state.reset()
    assert model.state.get("v") is None


def remember_then_divide():
    builder = td.Builder()
    variable, x = builder.variable("last", (1,), "int32", initial=7), builder.input("x", (1,), "int32")
    builder.output(builder.read(variable), "before")
    builder.write(variable, x)
    builder.output(builder.op("INTDIV", x, x), "one")
    builder.output(builder.op("RESHAPE", x, [1, 1]), "view")
    builder.output(builder.constant([3]), "constant")
    builder.output(x)
    builder.output(x)
    return load(builder.build())


def test_an_invocation_that_fails_leaves_the_state_alone():
    model = remember_then_divide()
    with pytest.raises(UnpredictableError):
        model.run_many([{"x": np.int32([value])} for value in (2, 0, 3)])
    assert model.state["last"].tolist() == [2]


def test_outputs_and_state_share_memory_with_nothing():
    model, x, state = remember_then_divide(), np.int32([2]), np.int32([9])
    model.state["last"] = state
    state[:] = -1
    outputs = model.run({"x": x})
    assert outputs["before"] == 9
    arrays = [x, model.state["last"], *outputs.values()]
    assert not any(np.shares_memory(a, b) for index, a in enumerate(arrays) for b in arrays[:index])
    for array in arrays:
        array[:] = -1
    outputs = model.run({"x": np.int32([4])})
    assert (outputs["before"], outputs["constant"]) == (2, 3)


def test_the_samples_of_a_batch_share_no_constant():
    builder = td.Builder()
    builder.output(builder.input("x", (1,), "int32"))
    builder.output(builder.constant([3]), "constant")
    first, second = load(builder.build()).run_many([{"x": np.int32([1])}] * 2)
    first["constant"][:] = 0
    assert second["constant"] == 3


def test_a_hook_s_results_replace_each_operator_s_even_where_steps_are_fused():
    builder = td.Builder()
    sums = builder.op("CONV2D", builder.input("x", (1, 1, 1, 1), "int8"), np.ones((1, 1, 1, 1), np.int8))
    builder.output(builder.op("RESCALE", sums, [1 << 30], [40], result="int8"), "y")

    def hook(operator, _, results):
        return [np.full_like(results[0], 5 << 10)] if operator.name == "CONV2D" else results

    assert load(builder.build()).follow({"x": np.zeros((1, 1, 1, 1), np.int8)}, hook)["y"].item() == 5


def test_a_result_that_no_memory_holds_is_an_error():
    graph, inputs = one_operator("TILE", np.zeros((1, 1), np.int8), multiples=[2**25, 2**25])
    with pytest.raises(RunError, match="TILE 'y': there is not enough memory"):
        load(graph).run(inputs)


@pytest.fixture
def run_custom():
    """Runs a CUSTOM operator through the given function."""
    builder = td.Builder()
    x = builder.input("x", (2,), "int8")
    builder.output(builder.custom("Repeat", [x], [((4,), "int8")], "example", b"\x02")[0], "y")
    model = load(builder.build())

    def run(function):
        td.register_custom("example", "Repeat", function)
        return model.run({"x": np.int8([1, 2])})["y"].tolist()

    yield run
    td.register_custom("example", "Repeat", None)


def test_a_custom_operator_runs_its_registered_function(run_custom):
    assert run_custom(lambda inputs, options: [inputs[0].repeat(options[0])]) == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (None, r"tosa_deploy.register_custom\('example', 'Repeat', function\)"),
        (lambda *_: 1 / 0, "raised ZeroDivisionError"),
        (lambda *_: np.zeros(4, np.int8), "must return a list of 1"),
        (lambda *_: [np.zeros(4, np.int16)], r"must be int8\[4\], but is int16\[4\]"),
        (lambda *_: [np.zeros(3, np.int8)], r"must be int8\[4\], but is int8\[3\]"),
    ],
)
def test_a_missing_or_wrong_custom_function_is_named(run_custom, function, words):
    with pytest.raises(RunError, match=f"CUSTOM 'y': .*{words}"):
        run_custom(function)
