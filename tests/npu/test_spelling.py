"""What Vela is given computes what the graph does, on the model of the NPU, and in few operations."""

import numpy as np
import pytest

import tosa_deploy as td
from tosa_deploy.device.base import runnable
from tosa_deploy.graph import Quantization
from tosa_deploy.graph.builder import Builder
from tosa_deploy.importers.lowerings import quantized_arithmetic as arithmetic
from tosa_deploy.importers.lowerings.quantized_softmax import softmax
from tosa_deploy.importers.lowerings.scaling import Scale, rescale, widen
from tosa_deploy.npu.placement import plan_for_npu
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.target import load_target

pytestmark = pytest.mark.usefixtures("quick_vela")


@pytest.fixture(scope="module")
def device():
    with td.open_device("npu:ethos-u55-128") as opened:
        yield opened


def exact_on_npu(device, builder, result, inputs=None):
    """Gives what Vela made of it, which must be all of it."""
    builder.output(result, "y")
    graph = runnable(builder.build())
    plan = plan_for_npu(graph, load_target("ethos-u55"), "speed")
    (compiled,) = plan.compiled
    assert compiled, plan.obstacles
    chance = np.random.default_rng(1)
    inputs = inputs or {
        one.name: chance.integers(np.iinfo(one.dtype).min, np.iinfo(one.dtype).max, one.shape, one.dtype)
        for one in graph.inputs
    }
    actual = device.load_program(graph, None, deployment=plan.deployment).run(inputs)["y"]
    np.testing.assert_array_equal(actual, td.open_device("sim").load(graph).run(inputs)["y"])
    assert len(np.unique(actual)) > 2
    return compiled


@pytest.mark.parametrize("element", ["int8", "int16"])
@pytest.mark.parametrize("seed", range(8))
def test_a_sum_is_one_operation(device, element, seed):
    """For int8, on every pair of values. Half of all multipliers are even, and one seed has equal scales."""
    chance, builder = np.random.default_rng(seed), Builder()
    scales = chance.uniform(0.01, 0.1, 3).astype(np.float32) if seed else [0.03, 0.03, 0.047]
    zero_points = chance.integers(-128, 128, 3) * (element == "int8")
    *sources, to = (
        Quantization(float(one), int(zero)) for one, zero in zip(scales, zero_points, strict=True)
    )
    operands = [builder.input(name, (1, 16, 256, 16), element) for name in "ab"]
    result = (arithmetic.subtract if seed % 2 else arithmetic.add)(builder, operands, sources, to)
    pairs = np.mgrid[-128:128, -128:128].astype(np.int8).reshape(2, 1, 16, 256, 16)
    inputs = dict(zip("ab", pairs, strict=True)) if element == "int8" else None
    compiled = exact_on_npu(device, builder, result, inputs)
    assert compiled.stream.workspace_bytes == 2 * pairs[0].size * np.dtype(element).itemsize


@pytest.mark.parametrize(
    ("shape", "step"), [((1, 12), 0.14), ((3, 5, 40), 0.02), ((2, 300), 1.5), ((1, 4, 4, 3), 0.06)]
)
def test_softmax(device, shape, step):
    builder = Builder()
    exact_on_npu(device, builder, softmax(builder, builder.input("x", shape, "int8"), step))


@pytest.mark.parametrize("step", [0.004, 0.06, 0.7])
def test_a_short_softmax_of_every_distance(device, step):
    """One short row has a spelling of its own."""
    builder = Builder()
    builder.output(softmax(builder, builder.input("x", (1, 6), "int8"), step), "y")
    graph = runnable(builder.build())
    plan = plan_for_npu(graph, load_target("ethos-u55"), "speed")
    assert not plan.obstacles
    ours, theirs = (
        device.load_program(graph, None, deployment=plan.deployment),
        td.open_device("sim").load(graph),
    )
    for first in range(-128, 127, 5):
        inputs = {"x": np.array([[127, *range(first, first + 5)]], np.int8)}
        np.testing.assert_array_equal(ours.run(inputs)["y"], theirs.run(inputs)["y"])


@pytest.mark.parametrize("result", [Element.INT8, Element.INT16])
def test_the_softmaxes_with_no_pattern(device, result):
    builder = Builder()
    x = builder.input("x", (6, 10), "int8" if result is Element.INT16 else "int16")
    exact_on_npu(
        device, builder, softmax(builder, x, 0.03 if result is Element.INT16 else 1e-4, Element.INT16)
    )


@pytest.mark.parametrize("element", ["int8", "int16"])
@pytest.mark.parametrize("axes", [(1, 2), (1,), (2,), (3,)])
@pytest.mark.parametrize("shape", [(1, 12, 10, 32), (1, 5, 9, 1, 4)])
def test_a_mean_is_not_widened(device, element, axes, shape):
    builder, zero_point = Builder(), -7 * (element == "int8")
    x = builder.input("x", shape, element)
    mean = arithmetic.mean(builder, x, axes, Quantization(0.1, zero_point), Quantization(0.03, 0))
    assert exact_on_npu(device, builder, mean).stream.workspace_bytes < 4 * x.size + 1024


@pytest.mark.parametrize("slopes", [(1.2, 0.3), (1, 0.3), (1, 0.75), (1, 0.01)])
def test_a_leaky_relu_of_int16(device, slopes):
    """On every value. With a slope of 1 it is one operation, which works in place."""
    builder = Builder()
    x = builder.input("x", (1, 64, 64, 16), "int16")
    wide = widen(builder, x)
    lines = [rescale(builder, x, Scale.of(slope), Element.INT32) for slope in slopes]
    chosen = builder.op("SELECT", (wide >= 0).tensor, *lines)
    inputs = {"x": np.arange(-32768, 32768, dtype=np.int16).reshape(x.shape)}
    compiled = exact_on_npu(device, builder, rescale(builder, chosen, Scale.of(1), Element.INT16), inputs)
    assert (compiled.stream.workspace_bytes == 2 * x.size) == (slopes[0] == 1)


def layer(builder, x, name="CONV2D", weights=(8, 3, 3, 4), **attrs):
    values = np.random.default_rng(0).integers(-20, 21, weights, np.int8)
    return builder.op("RESCALE", builder.op(name, x, values, **attrs), [1 << 30], [37], result="int8")


def sliced(builder, x):
    return builder.op("SLICE", x, (0, 1, 2, 0), (1, 7, 7, 4))


def small_factors(builder, x):
    terms = (widen(builder, one, 0, left) for one, left in ((x, 0), (builder.op("REVERSE", x, axis=1), 4)))
    return rescale(builder, builder.op("ADD", *(one.tensor for one in terms)), Scale.of(1), Element.INT16)


def padded(value):
    return lambda builder, x: layer(
        builder, builder.op("PAD", x, [0, 0, 1, 1, 1, 1, 0, 0], [value]), input_zp=-9
    )


PITFALLS = {
    "padding with the zero point": padded(-9),
    "padding with zero": padded(0),
    "windows of only padding": lambda builder, x: layer(builder, x, pad=(4, 0, 0, 5)),
    "wide dilation": lambda builder, x: layer(
        builder,
        builder.op("RESHAPE", x, (1, 100, 1, 4)),
        weights=(8, 3, 2, 4),
        pad=(1, 1, 3, 2),
        dilation=(1, 3),
    ),
    "sliced depth multiplier": lambda builder, x: layer(
        builder, sliced(builder, x), "DEPTHWISE_CONV2D", (3, 3, 4, 2)
    ),
    "sliced wide dilation": lambda builder, x: layer(builder, sliced(builder, x), dilation=(1, 3)),
    "sliced widening": lambda builder, x: rescale(builder, sliced(builder, x), Scale.of(77.7), Element.INT32),
    "unread columns": lambda builder, x: layer(
        builder,
        builder.op("SLICE", layer(builder, x), (0,) * 4, (1, 7, 7, 8)),
        weights=(8, 1, 1, 8),
        stride=(2, 2),
    ),
    "transposed by 2": lambda builder, x: layer(
        builder, x, "TRANSPOSE_CONV2D", stride=(2, 2), out_pad=(1, 2, 0, 1)
    ),
    "transposed by 3": lambda builder, x: layer(
        builder, x, "TRANSPOSE_CONV2D", stride=(3, 1), out_pad=(-1, 0, 0, -1)
    ),
    "padded narrowing": lambda builder, x: builder.op(
        "PAD",
        rescale(
            builder,
            (widen(builder, x) + widen(builder, builder.op("REVERSE", x, axis=1)) + 9).tensor,
            Scale.of(0.3),
            Element.INT8,
        ),
        [0, 0, 2, 1, 0, 0, 0, 0],
    ),
    "small factors": small_factors,
    "narrowing cast": lambda builder, x: builder.op(
        "CAST", builder.op("CONV2D", x, np.ones((2, 3, 3, 4), np.int8)), result="int8"
    ),
    "floor shift": lambda builder, x: (
        (widen(builder, x) >> np.arange(4, dtype=np.int32).reshape(1, 1, 1, 4) * 2).tensor
    ),
}


@pytest.mark.parametrize("name", PITFALLS)
def test_what_vela_would_get_wrong_or_refuse(device, name):
    builder = Builder()
    exact_on_npu(device, builder, PITFALLS[name](builder, builder.input("x", (1, 10, 10, 4), "int8")))


@pytest.mark.parametrize("stride", [(2, 2), (3, 1)])
def test_a_transposed_layer_writes_its_rows_in_place(device, stride):
    """A transposition would hold the result twice."""
    builder = Builder()
    x = builder.input("x", (1, 10, 12, 4), "int8")
    y = layer(builder, x, "TRANSPOSE_CONV2D", (16, *stride, 4), stride=stride)
    assert exact_on_npu(device, builder, y).stream.workspace_bytes < 1.5 * y.size


@pytest.mark.parametrize("test", ["GREATER", "GREATER_EQUAL"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_choice_by_a_constant(device, test, order):
    builder = Builder()
    x, y = (builder.input(name, (1, 256), "int32") for name in "xz")
    chosen = builder.op("SELECT", builder.op(test, *(x, -5)[::order]), x, y)
    extremes = np.array([[-(2**31), *range(-127, 127), 2**31 - 1]], np.int32)
    exact_on_npu(device, builder, chosen, {"x": extremes, "z": extremes[:, ::-1]})


def test_a_mean_of_one_channel(device):
    builder = Builder()
    x = builder.input("x", (1, 5, 9, 1), "int8")
    mean = arithmetic.mean(builder, x, (1, 2), Quantization(0.1, 3), Quantization(0.03, 0))
    exact_on_npu(device, builder, builder.op("CONCAT", builder.op("RESHAPE", x, (1, 45, 1, 1)), mean, axis=1))
