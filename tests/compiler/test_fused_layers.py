"""Layers as converters write them are fused, and hold the largest sums. test_random_plans.py has the rest."""

import numpy as np
import pytest

from tests.support.layers import RECIPES, Network, layer_inputs
from tests.support.tools import needs_programs
from tosa_deploy.compiler import compile_graph
from tosa_deploy.device.registry import open_device
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.spec.elements import Element

_QEMU = needs_programs("qemu-system-arm", "arm-none-eabi-gcc")
BOARDS = ["host", pytest.param("qemu:cortex-m4", marks=_QEMU), pytest.param("qemu:cortex-m55", marks=_QEMU)]


@pytest.fixture(scope="module", params=BOARDS)
def board(request):
    with open_device(request.param) as device:
        yield device


def graphs(recipe):
    """A quarter have int16 activations."""
    for seed in range(12):
        yield seed, RECIPES[recipe](seed, "int16" if seed % 4 == 3 else "int8").graph()


@pytest.mark.parametrize("recipe", RECIPES)
def test_no_wide_tensor_reaches_the_arena(recipe):
    for seed, graph in graphs(recipe):
        held = {buffer.name for buffer in compile_graph(graph).buffers}
        wide = {
            tensor.name
            for operator in graph.main.operators
            for tensor in operator.outputs
            if tensor.element in (Element.INT32, Element.INT48)
        }
        assert not held & wide, f"seed {seed}"


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_random_layers_are_not_saturated(recipe):
    """Or the tests that run these layers would pass whatever the sums were."""
    variety = [
        len(np.unique(outputs)) / min(outputs.size, 40)
        for seed, graph in graphs(recipe)
        for outputs in SimulatorDevice().load(graph).run(layer_inputs(graph, seed)[0]).values()
    ]
    assert np.median(variety) > 0.25


@pytest.mark.parametrize("element", ["int8", "int16"])
@pytest.mark.parametrize("depth", [508, 516, 1100])
def test_the_largest_sums_do_not_overflow(board, element, depth):
    """Around 512 products of extremes, a sum outgrows what the fastest loops hold."""

    def saturate(weights):
        weights[...] = np.array([127, -127, -127, 127])[:, None, None, None]

    graph = Network(0, (1, 1, 5, depth), element).convolution(4, (1, 1), (1, 1), "usual", saturate).graph()
    limits = np.iinfo(element)
    ends = np.array([limits.min, limits.max, limits.min, 0, limits.min], element)
    inputs = {"x": np.repeat(ends, depth).reshape(1, 1, 5, depth)}
    np.testing.assert_equal(board.load(graph).run(inputs), SimulatorDevice().load(graph).run(inputs))
