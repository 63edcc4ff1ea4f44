"""Vela's stream for a .tflite file, run on the model, against the file's own runtime."""

import os
import zlib

import numpy as np
import pytest

from tests.npu.model.networks import KINDS, network
from tests.npu.model.vela_files import LEGACY, WholeStream, operator_names, vela
from tests.support.tflite_runtimes import run_source
from tosa_deploy.npu.model import CONFIGURATIONS

ROUNDS = int(os.environ.get("TOSA_DEPLOY_NPU_ROUNDS", "0"))
"""How often to take each kind through every configuration. Without it, one of each command set."""

NPUS = list(CONFIGURATIONS)
OLDER = [name for name in NPUS if "u85" not in name]
CASES = [(kind, dtype) for kind, (dtypes, _) in KINDS.items() for dtype in dtypes]

# docs/npu-model.md has the causes.
FLOAT_SCALES = {("mul", "int16"), ("relu", "int16"), ("leaky_relu", "int16")}
OFF_BY_ONE = {*FLOAT_SCALES, ("sum", "int8"), ("sum", "int16")}
BY_LITERT = {("exp", "int8"), ("exp", "int16"), ("softmax", "int16")}


def differences(kind, dtype, seed, npu, *flags, binary_scales=False):
    """None if Vela leaves something to the CPU."""
    net = network(kind, dtype, seed, binary_scales)
    content = net.file.content()
    compiled = vela(content, npu, "--optimise", ("Size", "Performance")[seed % 2], *flags)
    if operator_names(compiled) != ["ethos-u"]:
        return None
    expected = run_source("litert" if (kind, dtype) in BY_LITERT else "micro", content, net.invocations)
    actual = [WholeStream(compiled, npu).run(inputs) for inputs in net.invocations]
    return np.abs(np.array(actual, np.int64) - expected)


def assert_agrees(kind, dtype, npus, *flags):
    found = {(seed, npu): differences(kind, dtype, seed, npu, *flags) for seed, npu in enumerate(npus)}
    largest = {case: one.max() for case, one in found.items() if one is not None}
    assert largest
    assert max(largest.values()) <= ((kind, dtype) in OFF_BY_ONE), largest


@pytest.mark.parametrize(("kind", "dtype"), CASES)
def test_each_operator(kind, dtype):
    turn = zlib.crc32(f"{kind} {dtype}".encode())
    assert_agrees(kind, dtype, NPUS * ROUNDS or [OLDER[turn % len(OLDER)], NPUS[-1 - turn % 5]])


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("kind", ["conv", "depthwise", "fully_connected"])
def test_each_order_of_weights(kind, dtype):
    assert_agrees(kind, dtype, NPUS[::-1])


@pytest.mark.parametrize(
    "kind", ["conv", "cascade", "average_pool", "add", "sub", "softmax", "mean", "resize_bilinear", "tanh"]
)
def test_the_streams_of_older_releases(kind):
    assert_agrees(kind, "int8", OLDER * ROUNDS or OLDER[::5], LEGACY)


@pytest.mark.parametrize(
    ("npu", "system", "memory"),
    [
        ("ethos-u55-64", "Ethos_U55_Deep_Embedded", "Sram_Only"),
        ("ethos-u55-256", "Ethos_U55_High_End_Embedded", "Shared_Sram"),
        ("ethos-u65-256", "Ethos_U65_Embedded", "Shared_Sram"),
        ("ethos-u65-512", "Ethos_U65_High_End", "Dedicated_Sram"),
        ("ethos-u85-512", "Ethos_U85_SYS_DRAM_Mid", "Dedicated_Sram"),
    ],
)
def test_each_memory_mode(npu, system, memory):
    flags = ["--config", "Arm/vela.ini", "--system-config", system, "--memory-mode", memory]
    assert_agrees("cascade", "int8", [npu] * (2 + ROUNDS), *flags, "--arena-cache-size", "30000")


@pytest.mark.parametrize(("kind", "dtype"), sorted(FLOAT_SCALES))
def test_with_scales_that_a_float_holds_nothing_differs(kind, dtype):
    """So what differs is how Vela and TFLite Micro divide the scales, and not the NPU's arithmetic."""
    for seed, npu in enumerate(["ethos-u55-128", "ethos-u85-256"] * (1 + ROUNDS)):
        assert not differences(kind, dtype, seed, npu, binary_scales=True).any()
