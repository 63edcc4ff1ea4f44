"""Literal loops, in Python's own numbers, test the fast kernels on seeded random shapes."""

import cmath
from itertools import product

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.layers import RECIPES, layer_inputs
from tests.support.random_graphs import FLOATS, INTEGERS, random_graph
from tests.support.random_models import random_inputs, random_model
from tests.support.simulation import assert_same, compute, load
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.sim.kernels import filters

seeds = pytest.mark.parametrize("seed", range(20))


def draw(rng, shape, dtype=np.int8):
    """A third of the values are the type's extremes."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = rng.integers(low, high, shape, dtype, endpoint=True)
    return np.where(rng.random(shape) < 1 / 3, rng.choice([low, high], shape), values).astype(dtype)


def geometry(rng, axes, dilated=True):
    """(source, target, kernel, stride, dilation, pad), with each pad smaller than the kernel."""
    while True:
        target, kernel, stride, dilation = rng.integers(1, 4, (4, axes))
        dilation = dilation if dilated else np.ones(axes, int)
        pad = rng.integers(0, kernel.repeat(2))
        source = (target - 1) * stride + (kernel - 1) * dilation + 1 - pad[::2] - pad[1::2]
        if source.min() > 0:
            return [tuple(one.tolist()) for one in (source, target, kernel, stride, dilation, pad)]


def window(position, source, kernel, stride, dilation, pad):
    """Each kernel position that meets the input, with the place where it does."""
    for tap in np.ndindex(kernel):
        place = np.multiply(position, stride) - pad[::2] + np.multiply(tap, dilation)
        if (place >= 0).all() and (place < source).all():
            yield tap, tuple(place)


def scale(value, multiplier, shift, double_round=False):
    rounding = 1 << (shift - 1)
    if double_round and shift > 31:
        rounding += 1 << 30 if value >= 0 else -(1 << 30)
    return (value * multiplier + rounding) >> shift


@seeds
@pytest.mark.parametrize("by_patches", [True, False])
@pytest.mark.parametrize("name", ["CONV2D", "CONV3D", "DEPTHWISE_CONV2D"])
def test_convolution(name, by_patches, seed, monkeypatch):
    if not by_patches:
        monkeypatch.setattr(filters, "_PATCH_LIMIT", 0)
    rng = np.random.default_rng(seed)
    source, target, kernel, stride, dilation, pad = geometry(rng, 3 if name == "CONV3D" else 2)
    depth, count = rng.integers(1, (4, 6)).tolist()
    x = draw(rng, (2, *source, depth), np.int16 if seed % 4 == 0 else np.int8)
    is_depthwise = name == "DEPTHWISE_CONV2D"
    weight = draw(rng, (*kernel, depth, count) if is_depthwise else (count, *kernel, depth))
    if seed % 5 == 1:  # As in a pruned model.
        weight[(..., slice(1, None)) if is_depthwise else slice(1, None)] = 0
    bias = rng.integers(-999, 999, depth * count if is_depthwise else count)
    x_zero, weight_zero = int(draw(rng, ())) * (x.dtype == np.int8), int(draw(rng, ())) * (seed % 5 != 1)
    expected = np.zeros((2, *target, len(bias)), np.int64) + bias
    for n, position in product(range(2), np.ndindex(target)):
        for (tap, place), c, m in product(
            window(position, source, kernel, stride, dilation, pad), range(depth), range(count)
        ):
            w, channel = (weight[*tap, c, m], c * count + m) if is_depthwise else (weight[m, *tap, c], m)
            expected[n, *position, channel] += (int(x[n, *place, c]) - x_zero) * (int(w) - weight_zero)
    named = {"pad": pad, "stride": stride, "dilation": dilation, "input_zp": x_zero, "weight_zp": weight_zero}
    np.testing.assert_array_equal(compute(name, x, weight=weight, bias=bias.tolist(), **named), expected)


@seeds
def test_transposed_convolution(seed):
    rng = np.random.default_rng(seed)
    target, source, kernel, stride, dilation, crop = geometry(rng, 2, dilated=False)
    x, weight, zero = draw(rng, (1, *source, 2)), draw(rng, (3, *kernel, 2)), int(draw(rng, ()))
    expected = np.zeros((1, target[0] + 2, target[1], 3), np.int64)
    for position in np.ndindex(source):
        for tap, place in window(position, (target[0] + crop[1], target[1]), kernel, stride, dilation, crop):
            if place[0] < len(expected[0]):
                expected[0, *place] += weight[:, *tap].astype(int) @ (x[0, *position].astype(int) - zero)
    out_pad = (-crop[0], 2 - crop[1], -crop[2], -crop[3])
    result = compute("TRANSPOSE_CONV2D", x, weight=weight, input_zp=zero, stride=stride, out_pad=out_pad)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("depth", [1040, 1041, 4001])
def test_a_sum_past_float32_s_integers_is_exact(depth):
    x = np.full((1, 1, 1, depth), 127, np.int8)
    assert compute("CONV2D", x, weight=x).item() == compute("MATMUL_T", x, x).item() == 127 * 127 * depth


def test_padding_does_not_meet_an_infinite_weight():
    weight = np.float32([np.inf, 2]).reshape(1, 1, 2, 1)
    assert compute("CONV2D", np.ones((1, 1, 1, 1), np.float32), weight=weight, pad=(0, 0, 1, 0)).item() == 2


@seeds
def test_pooling(seed):
    rng = np.random.default_rng(seed)
    source, target, kernel, stride, dilation, pad = geometry(rng, 2, dilated=False)
    x, (zero_in, zero_out) = draw(rng, (1, *source, 2)), draw(rng, 2).tolist()
    means, maxima = np.zeros((2, 1, *target, 2), int)
    for position, c in product(np.ndindex(target), range(2)):
        values = [
            int(x[0, *place, c]) for _, place in window(position, source, kernel, stride, dilation, pad)
        ]
        bits = (len(values) - 1).bit_length()
        mean = scale(sum(values) - zero_in * len(values), ((2**30 + 1) << bits) // len(values), 30 + bits)
        means[0, *position, c], maxima[0, *position, c] = min(max(mean + zero_out, -128), 127), max(values)
    named = {"kernel": kernel, "stride": stride, "pad": pad}
    for suffix in ("", "_ADAPTIVE"):
        np.testing.assert_array_equal(compute(f"MAX_POOL2D{suffix}", x, **named), maxima)
        np.testing.assert_array_equal(
            compute(f"AVG_POOL2D{suffix}", x, input_zp=zero_in, output_zp=zero_out, **named), means
        )


@seeds
def test_matrix_products_broadcast_their_batches(seed):
    rng = np.random.default_rng(seed)
    batches = [tuple(rng.choice([1, 2], rng.integers(0, 3))) for _ in "ab"]
    a, b, (a_zero, b_zero) = (
        draw(rng, (*batches[0], 2, 5)),
        draw(rng, (*batches[1], 5, 3)),
        draw(rng, 2).tolist(),
    )
    expected = (a.astype(object) - a_zero) @ (b.astype(object) - b_zero)
    np.testing.assert_array_equal(compute("MATMUL", a, b, A_zp=a_zero, B_zp=b_zero), expected)
    np.testing.assert_array_equal(
        compute("MATMUL_T", a, B=b.swapaxes(-1, -2), A_zp=a_zero, B_zp=b_zero), expected
    )


def rescaled_convolution(x, bias, multiplier, shift, zero, mode):
    """(result, expected) for sums of x + bias."""
    builder, shape = td.Builder(), (1, 1, len(x), 1)
    sums = builder.op(
        "CONV2D", builder.input("x", shape, "int8"), np.ones((len(bias), 1, 1, 1), np.int8), bias
    )
    builder.output(
        builder.op("RESCALE", sums, multiplier, shift, output_zp=zero, rounding_mode=mode, result="int8"), "y"
    )
    graph, inputs = builder.build(), {"x": np.int8(x).reshape(shape)}
    assert_same(load(graph).run(inputs), load(graph, "none").run(inputs))
    channels = list(zip(bias, multiplier, shift, strict=True))
    expected = [[scale(v + b, m, s, mode == "DOUBLE_ROUND") + zero for b, m, s in channels] for v in x]
    return load(graph).run(inputs)["y"][0, 0], np.clip(expected, -128, 127)


@seeds
@pytest.mark.parametrize("mode", ["SINGLE_ROUND", "DOUBLE_ROUND"])
def test_rescale_after_a_convolution_around_the_steps_of_its_result(mode, seed):
    rng = np.random.default_rng(seed)
    shift = rng.integers(31, 56, 8).tolist()
    multiplier = [1 << 30, 0, *rng.integers(1 << 30, 1 << 31, 6).tolist()]
    steps = rng.integers(-40, 40, 8) + 0.5
    bias = [
        int(step * 2**s / max(m, 1 << 30)) // (1 + seed % 2 * 2**20)
        for step, m, s in zip(steps, multiplier, shift, strict=True)
    ]
    zero = int(draw(rng, ()))
    np.testing.assert_array_equal(
        *rescaled_convolution(range(-128, 128), bias, multiplier, shift, zero, mode)
    )


def test_rescale_where_float64_would_round_a_product_up_to_a_step():
    value, multiplier = 2**28 - 1, 2**28 + 1  # Their product is 2**56 - 1.
    result, expected = rescaled_convolution([0, 1], [value], [multiplier], [57], 0, "SINGLE_ROUND")
    assert result.tolist() == expected.tolist() == [[0], [1]]


@seeds
def test_rescale_between_any_types(seed):
    rng = np.random.default_rng(seed)
    source, target = rng.choice([np.int8, np.int16, np.int32], 2)
    x, shift = draw(rng, (9, 3), source), rng.integers(32, 45, 3).tolist()
    multiplier = rng.integers(0, 2**31, 3).tolist()
    zero_in, zero_out = (int(draw(rng, ())) * (one is np.int8) for one in (source, target))
    expected = [
        [scale(v - zero_in, m, s, True) + zero_out for v, m, s in zip(row, multiplier, shift, strict=True)]
        for row in x.tolist()
    ]
    named = {"input_zp": zero_in, "output_zp": zero_out, "rounding_mode": "DOUBLE_ROUND", "result": target}
    result = compute("RESCALE", x, multiplier=multiplier, shift=shift, **named)
    np.testing.assert_array_equal(result, np.clip(expected, np.iinfo(target).min, np.iinfo(target).max))


@seeds
def test_bilinear_resize(seed):
    rng = np.random.default_rng(seed)
    x, units, steps = draw(rng, (1, 3, 4, 1)), rng.integers(3, 7, 2), rng.integers(1, 4, 2)
    offset = rng.integers(-units, units)
    border = -((np.array([2, 3]) * units - offset) % steps)
    result = compute(
        "RESIZE",
        x,
        scale=np.stack([units, steps], 1).ravel().tolist(),
        offset=offset.tolist(),
        border=border.tolist(),
        mode="BILINEAR",
    )
    for position in np.ndindex(result.shape[1:3]):
        whole, part = np.divmod(position * steps + offset, units)
        corners = [
            (np.clip(whole + side, 0, [2, 3]), np.where(side, part, units - part))
            for side in np.ndindex(2, 2)
        ]
        assert result[0, *position, 0] == sum(
            int(x[0, *place, 0]) * shares.prod() for place, shares in corners
        )


@pytest.mark.parametrize("inverse", [False, True])
def test_fourier_transform(inverse):
    real, imag = np.random.default_rng(0).standard_normal((2, 1, 4, 8), np.float32)
    builder = td.Builder()
    for tensor in builder.op_results("FFT2D", real, imag, inverse=inverse):
        builder.output(tensor)
    parts = list(load(builder.build()).run().values())
    turn = 2j * cmath.pi * (1 if inverse else -1)
    for v, u in np.ndindex(4, 8):
        terms = (
            complex(real[0, y, x], imag[0, y, x]) * cmath.exp(turn * (y * v / 4 + x * u / 8))
            for y, x in np.ndindex(4, 8)
        )
        assert complex(parts[0][0, v, u], parts[1][0, v, u]) == pytest.approx(sum(terms), rel=1e-6)


def assert_batch_and_optimized_equal_plain(graph, samples):
    plain = list(map(load(graph, "none").run, samples))
    for outputs in (load(graph).run_many(samples), map(load(graph).run, samples)):
        for one, expected in zip(outputs, plain, strict=True):
            assert_same(one, expected)


@pytest.mark.parametrize("seed", range(100))
def test_optimizing_and_batching_change_nothing_in_random_graphs(seed):
    graph, inputs = random_graph(seed, INTEGERS if seed % 4 else FLOATS, count=10)
    assert_batch_and_optimized_equal_plain(graph, [inputs] * 2)
    model = random_model(seed)
    assert_batch_and_optimized_equal_plain(model, [random_inputs(model, index) for index in range(3)])


@pytest.mark.parametrize("recipe", RECIPES)
def test_optimizing_and_batching_change_nothing_in_quantized_layers(recipe):
    for seed in range(4):
        graph = RECIPES[recipe](seed, "int8" if seed else "int16").graph()
        assert_batch_and_optimized_equal_plain(graph, layer_inputs(graph, seed))


def test_a_batch_whose_patches_are_too_many_goes_one_input_at_a_time(monkeypatch):
    monkeypatch.setattr(filters, "_PATCH_LIMIT", 60)
    rng, builder = np.random.default_rng(0), td.Builder()
    builder.output(builder.op("CONV2D", builder.input("x", (2, 4, 4, 1), "int8"), draw(rng, (2, 3, 3, 1))))
    graph, samples = builder.build(), [{"x": draw(rng, (2, 4, 4, 1))} for _ in range(3)]
    in_parts = load(graph).run_many(samples)
    monkeypatch.undo()
    for outputs, sample in zip(in_parts, samples, strict=True):
        assert_same(outputs, load(graph).run(sample))


@pytest.mark.parametrize(("x", "weights"), [([1, np.inf], [0]), ([0], [1, np.inf])])
def test_a_lone_zero_times_infinity_is_nan(x, weights):
    builder = td.Builder()
    tensor = builder.input("x", (1, 1, len(x), 1), "fp32")
    builder.output(
        builder.op("CONV2D", tensor, np.float32(weights).reshape(-1, 1, 1, 1), np.float32([0])), "y"
    )
    result = SimulatorDevice().load(builder.build()).run({"x": np.float32(x).reshape(tensor.shape)})
    np.testing.assert_equal(result["y"].ravel(), [0, np.nan])
