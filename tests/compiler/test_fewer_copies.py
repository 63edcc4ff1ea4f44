"""The passes that save copies or reorder nodes do so where they should. Each result is the simulator's."""

import numpy as np
import pytest

from tests.support.runtime import Loaded
from tests.support.weaver import Weaver
from tosa_deploy import Builder
from tosa_deploy.compiler import compile_graph
from tosa_deploy.device.base import runnable
from tosa_deploy.device.registry import open_device
from tosa_deploy.device.simulator import SimulatorDevice


@pytest.fixture(scope="module")
def host():
    with open_device("host") as device:
        yield device


def random_inputs(graph, seed):
    chance = np.random.default_rng(seed)
    return {one.name: chance.integers(-128, 128, one.shape).astype(one.dtype) for one in graph.inputs}


def kernels(program):
    return [step.kernel for step in program.steps]


def streaming(shape, axis, new, keeps_window, also=None):
    """The variable has `shape`, and each invocation brings `new` values along the axis."""

    def with_extent(extent):
        return [extent if index == axis else each for index, each in enumerate(shape)]

    def from_new(tensor, extent):
        return builder.op(
            "SLICE", tensor, [new * (index == axis) for index in range(len(shape))], with_extent(extent)
        )

    builder = Builder()
    initial = np.arange(np.prod(shape)).astype(np.int8).reshape(shape)
    variable = builder.variable("history", shape, "int8", initial=initial)
    old = builder.read(variable)
    kept = from_new(old, shape[axis] - new) if keeps_window else old
    window = builder.op("CONCAT", kept, builder.input("x", with_extent(new), "int8"), axis=axis)
    builder.write(variable, window if keeps_window else from_new(window, shape[axis]))
    builder.output(builder.op("REVERSE", window, axis=axis), "y")
    if also:
        builder.output(builder.op("BITWISE_NOT", old) if also == "old" else window, also)
    return runnable(builder.build())


def stream_on(device, graph):
    model, reference = device.load(graph), SimulatorDevice().load(graph)
    for seed in range(6):
        if seed == 2:
            for one in (model, reference):
                one.state["history"] = ~one.state["history"]
        if seed == 4:
            model.state.reset(), reference.state.reset()
        inputs = random_inputs(graph, seed)
        np.testing.assert_equal(model.run(inputs), reference.run(inputs))
        np.testing.assert_equal(dict(model.state), dict(reference.state))


@pytest.mark.parametrize(
    ("shape", "axis", "keeps_window"),
    [((1, 9, 8), 1, False), ((1, 9, 8), 1, True), ((1, 9, 3), 1, True), ((7, 10), 1, True)],
)
def test_a_history_shifts_within_its_variable(host, shape, axis, keeps_window):
    graph = streaming(shape, axis, 2, keeps_window)
    program = compile_graph(graph)
    assert [operator.name for operator in program.steps[0].operators].count("VARIABLE_WRITE") == 1
    assert program.arena_bytes <= 2 * graph.outputs[0].size + 8
    stream_on(host, graph)


@pytest.mark.parametrize(
    ("shape", "also"), [((1, 9, 8), "old"), ((1, 9, 8), "window"), ((1, 9, 3), None), ((4, 9, 8), None)]
)
def test_a_history_that_cannot_shift_is_copied(host, shape, also):
    stream_on(host, streaming(shape, 1, 2, False, also))


def checked(graph):
    loaded, inputs = Loaded(graph, "speed"), random_inputs(graph, 0)
    np.testing.assert_equal(
        loaded.run(*inputs.values()), list(SimulatorDevice().load(graph).run(inputs).values())
    )
    return loaded.program


@pytest.mark.parametrize(("size", "copies"), [(8, 0), (6, 1)], ids=["aligned", "unaligned"])
def test_adjacent_bytes_of_a_tensor_are_read_where_they_lie(size, copies):
    builder = Builder()
    x = builder.input("x", (1, 2 * size), "int8")
    halves = [builder.op("SLICE", x, [0, start], [1, size]) for start in (0, size)]
    builder.output(builder.op("BITWISE_XOR", *halves))
    assert kernels(checked(builder.build())).count("copy") == copies


def test_a_large_tensor_is_not_kept_for_a_few_of_its_bytes():
    builder = Builder()
    few = builder.op("SLICE", builder.input("x", (1, 4000), "int8"), [0, 8], [1, 8])
    builder.output(builder.op("TILE", few, [500, 1]))
    assert checked(builder.build()).arena_bytes < 4100


def test_depthwise_layers_on_groups_of_channels_become_one():
    network = Weaver(0, (1, 11, 1, 64), "int8")
    source, zero_point, results = network.tensor, network.zero_point, []
    for first, rows in ((0, 7), (32, 11)):
        part = network.cut(network.cut(source, 3, first, 32), 1, 11 - rows, rows)
        weights = network.values((rows, 1, 32, 1), "int8")
        results.append(network.focus(part, zero_point).plain_layer("DEPTHWISE_CONV2D", weights, 32, 5).tensor)
    network.tensor = network.op("CONCAT", *results, axis=3)
    assert kernels(checked(network.graph())) == ["scalar_depthwise"]


def test_branches_run_one_after_another_where_that_lowers_the_peak():
    builder = Builder()
    x = builder.input("x", (1, 100), "int8")
    grown = [builder.op("TILE", x, [count, 1]) for count in (10, 11, 12, 13)]
    builder.output(builder.op("CONCAT", *(builder.op("REDUCE_MIN", one, axis=0) for one in grown), axis=0))
    assert checked(builder.build()).arena_bytes <= 1900
