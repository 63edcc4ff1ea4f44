"""The shared models at each level of optimization, and what they cost on a Cortex-M4."""

from functools import cache

import numpy as np
import pytest

from tests.support.shared import MODELS, model_index, needs_shared
from tests.support.tools import needs_programs
from tosa_deploy.compiler import compile_graph
from tosa_deploy.device.registry import open_device
from tosa_deploy.firmware.for_models import build_for_models
from tosa_deploy.formats.detect import read_model

pytestmark = [needs_shared, needs_programs("qemu-system-arm", "arm-none-eabi-gcc")]

INTEGER_MODELS = [name for name in model_index() if not name.endswith("fp32")]
BUDGETS = {
    "kws_int8": (4_000_000, 12_000),
    "resnet8_int8": (15_200_000, 40_000),
    "vww_int8": (7_100_000, 42_000),
    "ad01_int8": (386_000, 1_500),
    "micro_speech_int8": (580_000, 5_500),
}
"""Estimated cycles, with about 5% to spare for other versions of the compiler, and bytes of arena."""


@cache
def graph_of(name):
    return read_model(MODELS / name / "model.tosa")


def samples(name, file):
    with np.load(MODELS / name / file) as arrays:
        return [dict(zip(arrays, sample, strict=True)) for sample in zip(*arrays.values(), strict=True)]


@pytest.fixture(scope="module")
def host():
    with open_device("host") as device:
        yield device


@pytest.fixture(scope="module")
def m4():
    with open_device("qemu:cortex-m4") as device:
        yield device


def assert_golden(model, name, count=None):
    for inputs, expected in zip(
        samples(name, "inputs.npz")[:count], samples(name, "expected.npz"), strict=False
    ):
        np.testing.assert_equal(model.run(inputs), expected)


@pytest.mark.parametrize("optimize", ["speed", "memory", "none"])
@pytest.mark.parametrize("name", INTEGER_MODELS)
def test_the_host_gives_the_goldens(host, name, optimize):
    assert_golden(host.load(graph_of(name), optimize), name)


@pytest.mark.parametrize("optimize", ["speed", "memory", "none"])
@pytest.mark.parametrize("name", INTEGER_MODELS)
def test_the_m4_gives_the_goldens(m4, name, optimize):
    assert_golden(m4.load(graph_of(name), optimize), name, 1 if optimize == "none" else 2)


@pytest.mark.parametrize("name", [name for name in model_index() if name not in INTEGER_MODELS])
def test_optimization_changes_no_bit_of_a_float_model(host, name):
    inputs = samples(name, "inputs.npz")[0]
    results = [host.load(graph_of(name), optimize).run(inputs) for optimize in ("speed", "none")]
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("name", BUDGETS)
def test_the_m4_keeps_to_its_budgets(m4, name):
    cycles, arena_bytes = BUDGETS[name]
    profile = m4.load(graph_of(name)).profile(samples(name, "inputs.npz")[0])
    assert profile.estimated_cycles <= cycles
    assert profile.arena_bytes <= arena_bytes
    assert profile.stack_bytes <= 2048


@pytest.mark.parametrize("core", ["portable", "dsp"])
@pytest.mark.parametrize("name", BUDGETS)
def test_a_program_is_no_larger_than_its_tflite_file(name, core):
    assert len(compile_graph(graph_of(name), core).data) <= (MODELS / name / "model.tflite").stat().st_size


@pytest.mark.parametrize("name", INTEGER_MODELS)
def test_memory_never_takes_more_than_speed(name):
    speed, memory = (compile_graph(graph_of(name), "dsp", level).arena_bytes for level in ("speed", "memory"))
    assert memory <= speed


def test_firmware_for_all_of_them_fits_40_kb():
    assert build_for_models("qemu:cortex-m4", [graph_of(name) for name in BUDGETS]).code_bytes <= 40_000
