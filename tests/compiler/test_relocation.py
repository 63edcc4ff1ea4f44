"""Moves keep a long chain of overlapping layers from sinking through the arena."""

import numpy as np
import pytest

from tests.support.layers import Network, layer_inputs
from tosa_deploy.compiler import compile_graph
from tosa_deploy.device.registry import open_device
from tosa_deploy.device.simulator import SimulatorDevice

TENSOR_BYTES = 10 * 20 * 16


def chain(length):
    network = Network(0, (1, 10, 20, 16))
    for _ in range(length):
        network.depthwise(1, (3, 3), (1, 1), "usual")
    return network.graph()


def moves(program):
    return sum("copy" in step.kernel for step in program.steps)


@pytest.mark.parametrize("core", ["portable", "dsp", "helium"])
@pytest.mark.parametrize("optimize", ["speed", "memory"])
def test_a_long_chain_needs_little_more_than_one_layer(core, optimize):
    one, many = (compile_graph(chain(length), core, optimize) for length in (1, 12))
    assert moves(one) == 0
    assert many.arena_bytes <= one.arena_bytes * (1.1 if optimize == "speed" else 1)
    assert many.arena_bytes < 1.7 * TENSOR_BYTES


def test_every_step_of_a_moved_chain_can_be_traced():
    graph = chain(12)
    assert moves(compile_graph(graph)) > 0
    inputs = layer_inputs(graph, 0)[0]
    expected = {}
    for step in SimulatorDevice().load(graph).trace(inputs):
        expected.update(step.values)
    with open_device("host") as device:
        steps = device.load(graph).trace(inputs)
    assert [len(step.values) for step in steps] == [1] * 12
    for step in steps:
        for tensor, values in step.values.items():
            np.testing.assert_array_equal(values, expected[tensor])


def test_tensors_move_in_a_program_that_has_a_loop():
    network = Network(0, (1, 10, 20, 16))
    builder = network.builder
    counted = builder.while_loop(
        [builder.constant(3)],
        lambda count: builder.op("GREATER", count, 0),
        lambda count: [builder.op("SUB", count, 1)],
    )
    for _ in range(12):
        network.depthwise(1, (3, 3), (1, 1), "usual")
    builder.output(
        builder.while_loop(
            counted, lambda n: builder.op("GREATER", 5, n), lambda n: [builder.op("ADD", n, 2)]
        )[0],
        "six",
    )
    graph = network.graph()
    assert compile_graph(graph).arena_bytes < 1.7 * TENSOR_BYTES
    inputs = layer_inputs(graph, 0)[0]
    with open_device("host") as device:
        outputs = device.load(graph).run(inputs)
    assert outputs["six"] == 6
    np.testing.assert_equal(outputs, SimulatorDevice().load(graph).run(inputs))
