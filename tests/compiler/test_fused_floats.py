"""The fused float kernels give the simulator's results on each kind of core.

TOSA_DEPLOY_FLOAT_GRAPHS=500 makes it a long run.
"""

import os

import numpy as np
import pytest

from tests.support.boards import boards
from tests.support.float_networks import KINDS, FloatNetwork, float_graph, float_inputs, nan_comparisons
from tosa_deploy import Builder
from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.device.registry import open_device
from tosa_deploy.device.simulator import SimulatorDevice

GRAPHS = int(os.environ.get("TOSA_DEPLOY_FLOAT_GRAPHS", 32))
FUSED = {kernel for kernel in KERNELS.values() if 96 <= kernel.id < 128}


@pytest.fixture(scope="module", params=boards("host", "qemu:cortex-m4", "qemu:cortex-m55"))
def board(request):
    with pytest.MonkeyPatch.context() as patch, open_device(request.param) as device:
        patch.setattr("tosa_deploy.device.emulated._SLOW_UPLOAD_BYTES", 0)
        yield device


def both(board, graph, inputs):
    return board.load(graph).run(inputs), SimulatorDevice().load(graph).run(inputs)


@pytest.mark.parametrize(("element", "hybrid"), [("fp32", False), ("fp32", True), ("fp16", False)])
def test_sums_of_whole_numbers_are_exact(board, element, hybrid):
    for seed in range(GRAPHS):
        kinds = [KINDS[seed % len(KINDS)], KINDS[seed // len(KINDS) % len(KINDS)]][: 1 + seed % 3]
        graph = float_graph(seed, kinds, element, hybrid)
        np.testing.assert_equal(*both(board, graph, float_inputs(graph, seed)), err_msg=f"seed {seed}")


@pytest.mark.parametrize("element", ["fp32", "fp16"])
def test_averages_are_within_a_rounding_or_two(board, element):
    for seed in range(GRAPHS // 4):
        graph = FloatNetwork(seed, None, element).pool("AVG_POOL2D").activated().graph()
        actual, expected = both(board, graph, float_inputs(graph, seed))
        np.testing.assert_allclose(actual["y"], expected["y"], rtol=2 * np.finfo(expected["y"].dtype).eps)


@pytest.mark.parametrize("kind", ["pool", "binary", "reduction", "activated"])
def test_nan_and_infinity_go_where_the_specification_sends_them(board, kind):
    for seed in range(GRAPHS // 4):
        graph = float_graph(seed, [kind], "fp16" if seed % 4 == 3 else "fp32")
        inputs, chance = float_inputs(graph, seed), np.random.default_rng(seed)
        odd = chance.random(inputs["x"].shape) < 0.4
        inputs["x"][odd] = chance.choice([np.nan, -np.nan, np.inf, -np.inf], odd.sum())
        np.testing.assert_equal(*both(board, graph, inputs), err_msg=f"seed {seed}")


@pytest.mark.parametrize("element", ["fp32", "fp16"])
def test_no_comparison_loses_a_nan(board, element):
    np.testing.assert_equal(*both(board, *nan_comparisons(element)))


@pytest.mark.parametrize("depth", [1, 3, 4, 8, 21])
def test_a_dense_layer_takes_any_number_of_channels(board, depth):
    """The second row has an infinity, which weights of 0 turn into NaN."""
    builder, chance = Builder(), np.random.default_rng(depth)
    x = builder.input("x", (1, 1, 2, depth), "fp32")
    clamps = [(0, np.finfo(np.float32).max, "PROPAGATE"), (-2, 3, "PROPAGATE"), (-2, 3, "IGNORE"), None]
    for number, channels in enumerate((1, 3, 4, 7, 8, 15, 64, 77)):
        weights, bias = (
            np.float32(chance.integers(-2, 3, (channels, *rest))) for rest in ((1, 1, depth), ())
        )
        y = builder.op("CONV2D", x, weights, bias)
        if clamp := clamps[(number + depth) % 4]:
            y = builder.op("CLAMP", y, min_val=clamp[0], max_val=clamp[1], nan_mode=clamp[2])
        builder.output(y)
    graph = builder.build()
    assert {kernel.name for kernel in compile_graph(graph).kernels} == {"fp32_dense"}
    inputs = float_inputs(graph, depth)
    inputs["x"][0, 0, 1, -1] = np.inf
    np.testing.assert_equal(*both(board, graph, inputs))


def hybrid_dense(weights):
    builder = Builder()
    x = builder.input("x", (1, 1, 1, weights.shape[3]), "fp32")
    restored = builder.op("CAST", builder.constant(weights), result="fp32")
    scaled = builder.op("MUL", restored, np.full((1, 1, 1, 1), 0.0123, np.float32))
    builder.output(builder.op("CONV2D", x, scaled, np.zeros(1, np.float32)), "y")
    return builder.build()


WEIGHTS = np.random.default_rng(0).integers(1, 128, (70, 1, 1, 300)).astype(np.int8)


@pytest.mark.parametrize("magnitude", [1e-33, 1e-12, 1, 1e30, 0, np.inf, np.nan])
def test_int8_weights_serve_data_of_any_magnitude(board, magnitude):
    x = (np.random.default_rng(1).uniform(0.1, 1, (1, 1, 1, 300)) * magnitude).astype(np.float32)
    actual, expected = both(board, hybrid_dense(WEIGHTS), {"x": x})
    np.testing.assert_allclose(actual["y"], expected["y"], rtol=2e-6)


def test_int8_weights_stay_int8_in_the_program():
    assert len(compile_graph(hybrid_dense(WEIGHTS)).data) < 1.1 * WEIGHTS.size


@pytest.mark.parametrize("depth", [5, 8, 300])
@pytest.mark.parametrize("share", [0, 0.5, 0.95])
def test_small_values_keep_their_precision_beside_large_ones(board, depth, share):
    """As beside a timestamp, whose weights round to 0. Each channel ignores what is above its own limit."""
    chance = np.random.default_rng(depth)
    x = chance.uniform(1, 2, depth) * 2.0 ** chance.integers(-24, 1, depth)
    x[chance.random(depth) < share], x[1], x[2] = 1.7e9, 1.7e9, 1e-9
    weights = WEIGHTS[:37, ..., :depth] * (x < 2.0 ** np.linspace(-26, 10, 37).reshape(-1, 1, 1, 1))
    actual, expected = both(board, hybrid_dense(weights), {"x": np.float32(x).reshape(1, 1, 1, -1)})
    np.testing.assert_allclose(actual["y"], expected["y"], rtol=2e-6)


def test_a_residual_block_runs_in_strips():
    program = compile_graph(FloatNetwork(3).residual().graph())
    assert any(buffer.name.endswith("(rows)") for buffer in program.buffers)


@pytest.mark.parametrize("kind", KINDS)
def test_a_device_without_these_kernels_gets_the_operators_own(kind):
    graph = float_graph(1, [kind], hybrid=True)
    assert FUSED.isdisjoint(compile_graph(graph, missing=FUSED).kernels)
    assert FUSED.isdisjoint(compile_graph(graph, optimize="none").kernels)
