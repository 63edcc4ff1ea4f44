"""Compiled random graphs against the simulator, which runs them as written."""

import numpy as np
import pytest

from tests.support.random_models import random_inputs, random_model
from tosa_deploy.device.registry import open_device


@pytest.fixture(scope="module")
def host():
    with open_device("host") as device:
        yield device


def history(model, invocations):
    results = []
    for inputs in invocations:
        outputs = model.run(inputs)
        results.append((outputs, {name: np.array(model.state.get(name)) for name in model.state}))
    return results


@pytest.mark.parametrize("seed", range(100))
def test_outputs_and_state_match_at_every_optimization(host, seed):
    graph = random_model(seed)
    invocations = [random_inputs(graph, number) for number in range(3)]
    expected = history(open_device("sim").load(graph), invocations)
    for optimize in ("none", "speed", "memory"):
        np.testing.assert_equal(history(host.load(graph, optimize), invocations), expected, optimize)


@pytest.mark.parametrize("seed", range(100, 140))
def test_each_traced_tensor_is_the_simulators(host, seed):
    graph = random_model(seed)
    inputs = random_inputs(graph, 0)
    steps = open_device("sim").load(graph).trace(inputs)
    expected = {tensor: value for step in steps for tensor, value in step.values.items()}
    for optimize in ("speed", "none"):
        steps = host.load(graph, optimize).trace(inputs)
        traced = {tensor: value for step in steps for tensor, value in step.values.items()}
        for tensor, value in traced.items():
            np.testing.assert_array_equal(
                value, expected.get(tensor, tensor.data), f"{optimize}: {tensor.name}"
            )
    assert set(traced) >= {tensor for tensor in graph.outputs if tensor not in graph.inputs}
