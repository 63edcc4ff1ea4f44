"""The firmware's own float functions and conversions, over the whole range of fp32."""

import math

import numpy as np
import pytest

from tests.support.boards import boards
from tests.support.runtime import Loaded
from tosa_deploy.device.registry import open_device
from tosa_deploy.graph.builder import Builder
from tosa_deploy.spec.elements import Element

NARROW = (Element.FP16, Element.BF16, Element.FP8E4M3, Element.FP8E5M2)
FUNCTIONS = {
    "EXP": np.exp,
    "LOG": np.log,
    "SIN": np.sin,
    "COS": np.cos,
    "TANH": np.tanh,
    "ERF": np.vectorize(math.erf),
    "SIGMOID": lambda x: 1 / (1 + np.exp(-x)),
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "FLOOR": np.floor,
    "CEIL": np.ceil,
}
ULPS = {"FLOOR": 0, "CEIL": 0, "RSQRT": 2}


@pytest.fixture(autouse=True)
def _quiet_special_values():
    with np.errstate(all="ignore"):
        yield


def apply(name, *arrays, **named):
    builder = Builder()
    inputs = [builder.input(f"x{number}", array.shape, array.dtype) for number, array in enumerate(arrays)]
    builder.output(builder.op(name, *inputs, **named))
    return Loaded(builder.build()).run(*arrays)[0]


def samples():
    """Every exponent, and more thickly the values that models meet."""
    spread = np.arange(0, 1 << 32, 20011).astype(np.uint32).view(np.float32)
    special = [
        0.0,
        -0.0,
        np.inf,
        -np.inf,
        np.nan,
        1e-45,
        3.4028235e38,
        0.5,
        1.5,
        2.5,
        -0.5,
        1,
        -1,
        88.72,
        88.73,
    ]
    turns = np.arange(1, 2000) * np.pi / 2
    return np.concatenate(
        [spread, np.linspace(-110, 110, 50001), np.linspace(-5, 5, 100001), turns, special]
    ).astype(np.float32)


def assert_within(ulps, actual, exact):
    rounded = exact.astype(np.float32)
    special = ~np.isfinite(rounded)
    np.testing.assert_array_equal(actual[special], rounded[special])
    errors = np.abs(actual - exact)[~special] / np.spacing(
        np.minimum(np.abs(rounded[~special]), np.float32(3e38))
    )
    assert errors.max() <= ulps
    assert np.array_equal(np.signbit(actual[exact == 0]), np.signbit(exact[exact == 0]))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name):
    x = samples()
    assert_within(ULPS.get(name, 3), apply(name, x), FUNCTIONS[name](x.astype(np.float64)))


def test_a_sigmoid_does_not_depend_on_its_neighbours():
    x = np.float32([0.3, -2, 1, np.nan, -90, 4, -0.0, 7, -79.9, 80, np.inf, -5, 0.1])
    alone = np.concatenate([apply("SIGMOID", value) for value in x.reshape(-1, 1)])
    assert apply("SIGMOID", x).tobytes() == alone.tobytes()


@pytest.mark.parametrize("board", boards("qemu:cortex-m4", "qemu:cortex-m55", "qemu:rv32"))
def test_every_board_gives_the_hosts_values(board):
    x = np.concatenate([samples()[::401], np.float32([1e-45, -3e-40, 1e-39, 2e-38] * 8)])
    builder = Builder()
    tensor = builder.input("x", x.shape, "fp32")
    for name in (*FUNCTIONS, "RECIPROCAL"):
        builder.output(builder.op(name, tensor))
    for name in ("ADD", "MUL", "POW", "MAXIMUM"):
        builder.output(builder.op(name, tensor, x / 3))
    for element in NARROW:
        builder.output(builder.op("CAST", builder.op("CAST", tensor, result=element), result="fp32"))
    graph = builder.build()
    with open_device(board) as device:
        results = device.load(graph, "none").run({"x": x})
    np.testing.assert_equal(list(results.values()), Loaded(graph).run(x))


def test_pow():
    chance = np.random.default_rng(0)
    x = np.concatenate([samples(), np.tile(np.float32([0, -0.0, 1, -1, -3, 0.5, np.inf, -np.inf]), 2000)])
    exponents = [chance.normal(0, 3, 1000), [0, 1, 2, 3, -1, -2, 0.5, 1e9, np.inf, -np.inf] * 100]
    y = chance.choice(np.concatenate(exponents), x.size).astype(np.float32)
    usable = ~np.isnan(x)  # C tells quiet NaNs from signalling ones
    x, y = x[usable], y[usable]
    exact = np.array([np.float64(a) ** np.float64(b) for a, b in zip(x[::7], y[::7], strict=True)])
    assert_within(0.501, apply("POW", x[::7], y[::7]), exact)


def assert_same_floats(actual, expected):
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    assert np.array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("element", NARROW, ids=str)
def test_every_narrow_float_and_every_tie_between_two(element):
    codes = np.arange(1 << element.bits).astype(f"u{element.bits // 8}").view(element.dtype)
    values = codes.astype(np.float32)
    assert_same_floats(apply("CAST", codes, result="fp32"), values)
    ties = values[:-1] / 2 + values[1:] / 2
    x = np.concatenate([values, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), samples()])
    assert_same_floats(apply("CAST", x, result=element), x.astype(element.dtype))


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_floats_round_to_even_and_saturate(dtype):
    x = samples()
    x = x[~np.isnan(x)]
    expected = np.clip(np.rint(x.astype(np.float64)), np.iinfo(dtype).min, np.iinfo(dtype).max)
    np.testing.assert_array_equal(apply("CAST", x, result=dtype), expected)


def test_large_integers_are_rounded_only_once():
    tie, step = (1 << 30) + (1 << 22), 1 << 23
    x = np.int32([tie - 1, tie, tie + 1, -tie + 1, -tie, -tie - 1])
    expected = np.array([0, 0, step, 0, 0, step]) + (1 << 30)
    np.testing.assert_array_equal(apply("CAST", x, result="bf16").astype(np.float64), np.sign(x) * expected)


@pytest.mark.parametrize("shape", [(2, 1, 1), (1, 1, 512), (2, 64, 1), (3, 8, 32)])
def test_fourier_transforms(shape):
    real, imag = np.random.default_rng(0).normal(size=(2, *shape)).astype(np.float32)
    builder = Builder()
    x, y = (builder.input(name, shape, "fp32") for name in "xy")
    for name, operands, attrs in (
        ("FFT2D", (x, y), {}),
        ("FFT2D", (x, y), {"inverse": True}),
        ("RFFT2D", (x,), {}),
    ):
        for result in builder.op_results(name, *operands, **attrs):
            builder.output(result)
    parts = Loaded(builder.build()).run(real, imag)
    z = real.astype(np.float64) + 1j * imag
    for index, expected in enumerate([np.fft.fft2(z), np.fft.ifft2(z, norm="forward"), np.fft.rfft2(z.real)]):
        np.testing.assert_allclose(parts[2 * index] + 1j * parts[2 * index + 1], expected, atol=3e-5)
