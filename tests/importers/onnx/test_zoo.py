"""Public models, against ONNX Runtime."""

import json
import os

import numpy as np
import onnx
import pytest

import tosa_deploy as td
from tests.support.onnx_models import (
    assert_legal,
    assert_near,
    imported,
    layer_pairs,
    run,
    runtime,
    step_errors,
)
from tests.support.shared import SHARED, needs_shared

pytestmark = needs_shared

ZOO = SHARED / "zoo"
IS_FULL = bool(os.environ.get("TOSA_DEPLOY_ONNX_FULL"))
QUICK = ["dtln_1", "espdl_streaming", "gtcrn", "kws_float", "silero_vad"]
SLOW = ["basic_pitch", "silero_16k_static", "st_mnv2_035", "st_yamnet256", "ultraface_slim", "yunet_n"]
QUANTIZED = ["kws_qdq", "kws_qoperator"]


def load(name):
    settings = json.loads((ZOO / "index.json").read_text())[f"onnx_{name}.onnx"].get("run_with", {})
    shapes = settings.pop("shapes", {})
    fixed = {key: np.array(value) for key, value in settings.items()}
    result = imported(onnx.load(ZOO / f"onnx_{name}.onnx"), shapes=shapes, fixed=fixed)
    assert_legal(result.graph)
    return result, fixed


def noise(graph, seed, scale=1):
    random = np.random.default_rng(seed)
    return {one.name: random.standard_normal(one.shape, np.float32) * scale for one in graph.inputs}


@pytest.mark.parametrize("name", QUICK + SLOW if IS_FULL else QUICK)
def test_float_models(name, tmp_path):
    result, fixed = load(name)
    feeds = noise(result.graph, 0) | fixed
    if name == "yunet_n":
        # It takes pixels. Small inputs give scores near 1e-5, where ONNX Runtime's Sigmoid is off by 1%.
        feeds = {"input": np.random.default_rng(0).random((1, 3, 320, 320), np.float32) * 255}
    expected = runtime(result.content, feeds)
    td.save(result.graph, tmp_path / "model.tosa")
    for device in ("sim", "host"):
        for ours, (output, theirs) in zip(
            run(result.graph, feeds, device).values(), expected.items(), strict=True
        ):
            assert_near(ours, theirs, output, 1e-3)
    for one, ours, theirs in layer_pairs(result, feeds):
        assert_near(ours, theirs, one.operator, 1e-3)


@pytest.mark.parametrize("name", QUANTIZED)
def test_quantized_models(name):
    result, _ = load(name)
    assert not [note for note in result.notes if "float" in note]
    for seed, scale in enumerate([0.1, 1, 4]):
        feeds = noise(result.graph, seed, scale)
        errors = step_errors(result, feeds)
        assert len(errors) >= 14
        assert max(error.max() for error in errors.values()) <= 1
        np.testing.assert_array_equal(
            *(run(result.graph, feeds, device).popitem()[1] for device in ("sim", "host"))
        )


@pytest.mark.parametrize("name", QUANTIZED)
def test_quantized_models_reach_the_tuned_kernels(name):
    profile = td.profile(ZOO / f"onnx_{name}.onnx", "qemu:cortex-m4")
    assert profile.instructions <= 1.6 * profile.macs
