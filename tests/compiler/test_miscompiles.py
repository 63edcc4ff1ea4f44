"""Graphs that a release compiled wrongly, with values that were worked out on paper."""

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.boards import boards
from tests.support.shared import ROOT

FAULTS = ROOT / "tests/faults"


@pytest.fixture(scope="module", params=boards("host", "qemu:cortex-m4", "qemu:cortex-m55"))
def device(request):
    with td.open_device(request.param) as device:
        yield device


def run_fault(device, name, optimize):
    inputs = dict(np.load(FAULTS / f"{name}.npz"))
    return device.load(td.load(FAULTS / f"{name}.mlir"), optimize).run(inputs)


@pytest.mark.parametrize("optimize", ["speed", "memory"])
def test_two_patterns_may_share_a_rescale(device, optimize):
    assert run_fault(device, "shared_rescale", optimize)["double"].ravel().tolist() == [*range(22, 38, 2)]


@pytest.mark.parametrize("optimize", ["speed", "memory"])
def test_a_16_bit_multiplier_after_a_convolution(device, optimize):
    assert run_fault(device, "scale16_after_conv", optimize)["y"].ravel().tolist() == [1, 8, 39, -78]


@pytest.mark.parametrize("operator", ["CONV2D", "DEPTHWISE_CONV2D", "MATMUL"])
@pytest.mark.parametrize("shift", [2, 3, 7, 15, 16, 31, 47])
def test_sums_may_be_wider_than_the_shift_of_a_16_bit_multiplier(device, operator, shift):
    taps, values = 64, np.int8([-128, -3, 0, 1, 2, 127])
    builder = td.Builder()
    shape = (1, 6, taps) if operator == "MATMUL" else (1, 6, taps, 1)
    x, inputs = builder.input("x", shape, "int8"), {"x": values.repeat(taps).reshape(shape)}
    if operator == "MATMUL":
        weights = builder.input("w", (1, taps, 1), "int8")
        inputs["w"] = np.full(weights.shape, 100, np.int8)
    else:
        weights = np.full((1, 1, taps, 1) if operator == "CONV2D" else (1, taps, 1, 1), 100, np.int8)
    attrs = {"scale32": False, "per_channel": False, "rounding_mode": "SINGLE_ROUND", "result": "int8"}
    builder.output(
        builder.op("RESCALE", builder.op(operator, x, weights), np.int16([3]), [shift], **attrs), "y"
    )
    scaled = [(int(value) * 100 * taps * 3 + (1 << shift - 1)) >> shift for value in values]
    assert (
        device.load(builder.build()).run(inputs)["y"].ravel().tolist() == np.clip(scaled, -128, 127).tolist()
    )
