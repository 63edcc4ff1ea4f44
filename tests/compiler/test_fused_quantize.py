"""The float ends of a quantized model, and compressed weights: fused or folded, with no bit changed."""

import numpy as np
import pytest

from tests.support.tools import needs_programs
from tosa_deploy.compiler import compile_graph
from tosa_deploy.device.registry import open_device
from tosa_deploy.graph.builder import Builder

_QEMU = needs_programs("qemu-system-arm", "arm-none-eabi-gcc")
BOARDS = ["host", pytest.param("qemu:cortex-m4", marks=_QEMU), pytest.param("qemu:cortex-m55", marks=_QEMU)]

_EDGES = [
    0,
    0.25,
    0.75,
    1.25,
    63.75,
    64.25,
    2**14,
    2**20 - 0.25,
    2**20,
    2**21 + 0.25,
    2**22,
    2**30,
    1e-40,
    3e38,
]
FLOATS = np.float32([*_EDGES, *np.negative(_EDGES), np.inf, -np.inf, np.nan, *np.linspace(-70, 70, 141)])


@pytest.fixture(scope="module", params=BOARDS)
def board(request):
    with open_device(request.param) as device:
        yield device


def kernels(graph):
    return [step.kernel for step in compile_graph(graph).steps]


def assert_same_bits(board, graph, x):
    fused, plain = (board.load(graph, optimize).run({"x": x})["y"] for optimize in ("speed", "none"))
    assert fused.tobytes() == plain.tobytes()
    assert len(np.unique(fused)) > min(x.size, 100) // 2


def dequantize(builder, values, zero_point):
    values, ones = builder.op("CAST", values, result="fp32"), (1,) * len(values.shape)
    if zero_point is not None:
        values = builder.op("SUB", values, np.full(ones, zero_point, np.float32))
    return builder.op("MUL", values, np.full(ones, 0.0123, np.float32))


@pytest.mark.parametrize("element", ["int8", "int16"])
@pytest.mark.parametrize("zero_point", [None, -128, 5])
def test_quantizing(board, element, zero_point):
    builder = Builder()
    values = builder.op("MUL", builder.input("x", FLOATS.shape, "fp32"), np.float32([2]))
    if zero_point is not None:
        values = builder.op("ADD", builder.op("CAST", values, result="int32"), np.int32([zero_point]))
    builder.output(builder.op("CAST", values, result=element), "y")
    graph = builder.build()
    assert kernels(graph) == ["fused_quantize"]
    assert compile_graph(graph).arena_bytes == FLOATS.nbytes
    assert_same_bits(board, graph, FLOATS)


@pytest.mark.parametrize(
    ("least", "most", "nan_mode", "is_fused"),
    [
        (-133, 122, "PROPAGATE", True),
        (0, 122, "IGNORE", True),
        (-133, 122, "IGNORE", False),
        (1, 122, "PROPAGATE", False),
        (-100.5, 122, "PROPAGATE", False),
    ],
)
def test_quantizing_with_a_clamp(board, least, most, nan_mode, is_fused):
    builder = Builder()
    values = builder.op("MUL", builder.input("x", FLOATS.shape, "fp32"), np.float32([2]))
    values = builder.op("CLAMP", values, min_val=least, max_val=most, nan_mode=nan_mode)
    values = builder.op("ADD", builder.op("CAST", values, result="int32"), np.int32([5]))
    builder.output(builder.op("CAST", values, result="int8"), "y")
    graph = builder.build()
    assert (kernels(graph) == ["fused_quantize"]) == is_fused
    assert_same_bits(board, graph, FLOATS)


@pytest.mark.parametrize("element", ["int8", "int16"])
@pytest.mark.parametrize("zero_point", [None, -128])
def test_dequantizing(board, element, zero_point):
    limits, builder = np.iinfo(element), Builder()
    x = np.linspace(limits.min, limits.max, 256).astype(element)
    builder.output(dequantize(builder, builder.input("x", x.shape, element), zero_point), "y")
    graph = builder.build()
    assert kernels(graph) == ["fused_dequantize"]
    assert compile_graph(graph).arena_bytes == 4 * x.size
    assert_same_bits(board, graph, x)


def test_a_value_in_between_that_is_an_output_is_kept():
    builder = Builder()
    scaled = builder.op("MUL", builder.input("x", (8,), "fp32"), np.float32([2]))
    builder.output(scaled, "scaled")
    builder.output(builder.op("CAST", scaled, result="int8"), "y")
    assert kernels(builder.build()) == ["float_binary", "cast_to_int"]


@pytest.mark.parametrize("zero_point", [None, 3])
def test_compressed_weights_are_restored_by_the_compiler(board, zero_point):
    builder = Builder()
    weights = dequantize(builder, builder.constant(np.arange(-128, 128, dtype=np.int8)), zero_point)
    builder.output(builder.op("ADD", builder.input("x", (256,), "fp32"), weights), "y")
    graph = builder.build()
    assert kernels(graph) == ["float_binary"]
    assert_same_bits(board, graph, np.zeros(256, np.float32))
