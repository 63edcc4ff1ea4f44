"""The importers' exact quantization, truncation, int16 sigmoids and softmax each become one kernel."""

import numpy as np
import pytest

from tests.support.boards import boards
from tests.support.exact_forms import quantizer, sigmoid, softmax_rows, truncation
from tests.support.tflite_cases.elementwise import near_halves
from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.device.registry import open_device
from tosa_deploy.spec.elements import Element


@pytest.fixture(scope="module", params=boards("host", "qemu:cortex-m4", "qemu:cortex-m55"))
def board(request):
    with open_device(request.param) as device:
        yield device


def kernels(graph, **options):
    return [step.kernel for step in compile_graph(graph, **options).steps]


def simulated(graph, x):
    return open_device("sim").load(graph).run({"x": x})["y"]


@pytest.mark.parametrize("element", [Element.INT8, Element.INT16], ids=str)
@pytest.mark.parametrize("ties", ["away", "even"])
def test_quantizing_divides(board, element, ties):
    rng, limits = np.random.default_rng(0), np.iinfo(element.dtype)
    for scale, zero_point in ((0.25, 0), (0.0123, limits.min), (1.99999, limits.max), (3e-20, 5)):
        scale = np.float32(scale)
        x = np.float32([*near_halves(rng, scale, 2 * limits.max), np.inf, -np.inf, 3e38, np.nan])
        with np.errstate(all="ignore"):
            exact = (x / scale).astype(float)
            steps = np.rint(exact) if ties == "even" else np.sign(exact) * np.floor(np.abs(exact) + 0.5)
        expected = np.nan_to_num(steps + zero_point, nan=limits.min).clip(limits.min, limits.max)
        graph = quantizer(x.size, float(scale), int(zero_point), element, ties)
        assert kernels(graph) == ["fused_exact_quantize"]
        np.testing.assert_array_equal(simulated(graph, x), expected)
        np.testing.assert_array_equal(board.load(graph).run({"x": x})["y"], expected)


def test_other_thresholds_are_not_taken_for_a_division():
    graph = quantizer(4, 0.1, 0)
    table = next(operator.inputs[0] for operator in graph.main.operators if operator.name == "GATHER")
    table.data = table.data.copy()
    table.data[0, 200] = np.nextafter(table.data[0, 200], np.float32(0))
    assert "fused_exact_quantize" not in kernels(graph)


@pytest.mark.parametrize("is_tanh", [False, True])
@pytest.mark.parametrize(("multiplier", "shift"), [(3, 0), (25000, 12), (65535, 1)])
def test_a_sigmoid(board, is_tanh, multiplier, shift):
    x = np.int16([*range(-32768, 32768, 1 if board.name == "host" else 61), 32767])
    graph = sigmoid(x.size, is_tanh, multiplier, shift)
    assert kernels(graph) == ["fused_sigmoid"]
    np.testing.assert_array_equal(board.load(graph).run({"x": x})["y"], simulated(graph, x))


@pytest.mark.parametrize(
    ("graph", "name"),
    [
        (quantizer(9, 0.1, 3), "fused_exact_quantize"),
        (sigmoid(9, False), "fused_sigmoid"),
        (truncation(9), "fused_truncate"),
        (softmax_rows(1, 1024), "fused_long_softmax"),
    ],
)
def test_a_board_without_the_kernel_gets_the_operators(graph, name):
    program = compile_graph(graph, missing=[KERNELS[name]])
    assert len(program.steps) >= 5
    assert KERNELS[name] not in program.kernels


@pytest.mark.parametrize("length", [10, 511, 1023, 1024, 4000])
def test_a_softmax_of_any_length(board, length):
    """Its second row is level, which gives the largest sum. From 512 values, TFLite Micro aborts on that."""
    graph = softmax_rows(2, length)
    x = np.int8([np.random.default_rng(0).normal(-60, 25, length).clip(-128), [7] * length])
    assert kernels(graph) == ["fused_softmax" if length < 1024 else "fused_long_softmax"]
    y = board.load(graph).run({"x": x})["y"]
    np.testing.assert_array_equal(y, simulated(graph, x))
    assert set(y[1]) == {round(256 / length) - 128}


def test_a_cast_that_truncates(board):
    sizes = [0, 0.5, 0.99999994, 1.5, 2.5, 8388607.5, 2**31 - 128, 2**31, 1e30, np.inf]
    x, graph = np.float32([*sizes, *np.negative(sizes)]), truncation(2 * len(sizes))
    assert kernels(graph) == ["fused_truncate"]
    expected = np.trunc(x.astype(float)).clip(-(2**31), 2**31 - 1)
    np.testing.assert_array_equal(board.load(graph).run({"x": x})["y"], expected)
    np.testing.assert_array_equal(simulated(graph, x), expected)
