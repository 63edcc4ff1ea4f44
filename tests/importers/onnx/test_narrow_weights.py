"""Weights that a model stores in int8 or float16 stay so, though its activations are float."""

import numpy as np
import pytest

from tests.support.onnx_models import Net, assert_agrees
from tosa_deploy.compiler import compile_graph


def constant_bytes(graph, dtype):
    constants = [one.outputs[0] for one in graph.main.walk() if one.is_constant]
    return sum(one.data.nbytes for one in constants if one.dtype == dtype)


def layers(net, weights):
    """`weights` takes a shape and the axis of the output's channels."""
    x = net.Conv(net.input(1, 8, 6, 6), weights((16, 8, 3, 3), 0), net.normal(16), pads=[1] * 4)
    x = net.BatchNormalization(x, *(net.normal(16) for _ in range(3)), np.ones(16, np.float32))
    x = net.Conv(net.Relu(x), weights((16, 1, 5, 5), 0), group=16, pads=[2] * 4)
    x = net.Conv(x, weights((16, 8, 3, 3), 0), group=2)
    x = net.Reshape(net.MatMul(net.Flatten(x), weights((256, 96), 1)), np.array([6, 1, 16]))
    return net.model(net.GRU(x, weights((1, 96, 16), 1), weights((1, 96, 32), 1), hidden_size=32))


WEIGHT_COUNT = 2 * 16 * 72 + 16 * 25 + 256 * 96 + 96 * 48


@pytest.mark.parametrize("per_channel", [False, True])
def test_int8_weights_reach_the_program(per_channel):
    net = Net()

    def weights(shape, axis):
        scale = net.random.uniform(2e-4, 2e-3, shape[axis] if per_channel else ()).astype(np.float32)
        return net.DequantizeLinear(net.random.integers(-128, 128, shape, np.int8), scale, axis=axis)

    graph = assert_agrees(layers(net, weights), net.feeds, devices=("sim", "host")).graph
    assert constant_bytes(graph, np.int8) >= WEIGHT_COUNT
    assert len(compile_graph(graph).data) < 1.5 * WEIGHT_COUNT


def test_float16_weights_stay_narrow_in_the_graph():
    net = Net()
    weights = net.Cast(net.weights(64, 32).astype(np.float16), to=1)
    model = net.model(net.MatMul(net.input(2, 64), weights))
    graph = assert_agrees(model, net.feeds, devices=("sim", "host")).graph
    assert constant_bytes(graph, np.float16) == 2 * 64 * 32


def test_other_weights_are_not_rounded():
    net = Net()
    steps = net.random.integers(0, 256, (64, 8), np.uint8)
    x = net.MatMul(net.input(2, 64), net.DequantizeLinear(steps, 0.01, np.uint8(40)))
    graph = assert_agrees(net.model(net.MatMul(net.Relu(x), net.weights(8, 8))), net.feeds, 1e-6).graph
    assert constant_bytes(graph, np.float32) >= 4 * (64 * 8 + 8 * 8)


def test_an_embedding_stays_in_int8():
    net = Net()
    table = net.DequantizeLinear(net.random.integers(-128, 128, (100, 16), np.int8), 0.03)
    model = net.model(net.Gather(table, net.input(values=np.array([[3, 99, -1, 0]]))))
    graph = assert_agrees(model, net.feeds, 0, devices=("sim", "host")).graph
    assert constant_bytes(graph, np.float32) < 1600 <= constant_bytes(graph, np.int8)
