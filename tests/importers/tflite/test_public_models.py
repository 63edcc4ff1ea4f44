"""Published models, held to their own runtime.

TOSA_DEPLOY_TFLITE_DEVICES=sim,host,ref,qemu:cortex-m4 makes it a long run on those devices.
"""

import json
import os

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.shared import MODELS, SHARED, needs_shared
from tests.support.tflite_files import schema
from tests.support.tflite_runtimes import run_source
from tosa_deploy.graph import Quantization

pytestmark = needs_shared

ZOO = SHARED / "zoo"
INDEX = json.loads((ZOO / "index.json").read_text()) if ZOO.is_dir() else {}
WITH_SIGNAL_OPERATORS = ZOO / "tflm_audio_pre_int8.tflite"
PATHS = sorted({*ZOO.glob("*.tflite"), *MODELS.glob("*/model.tflite")} - {WITH_SIGNAL_OPERATORS})
DEVICES = os.environ.get("TOSA_DEPLOY_TFLITE_DEVICES", "sim").split(",")


@pytest.fixture(scope="module", params=DEVICES)
def device(request):
    with td.open_device(request.param) as opened:
        yield opened


def drawn(rng, port, spread):
    if port.dtype.kind == "f":
        return np.float32(rng.normal(0, spread, port.shape))
    limits = np.iinfo(port.dtype)
    centre = port.quantization.zero_point if port.quantization else 0
    return (
        rng.normal(centre, min(spread * 0.3, 1) * (limits.max - limits.min), port.shape)
        .clip(limits.min, limits.max)
        .astype(port.dtype)
    )


@pytest.mark.parametrize(
    "path", PATHS, ids=lambda path: path.stem if path.parent == ZOO else path.parent.name
)
def test_a_model_keeps_its_ports_and_gives_its_runtimes_outputs(path, device, tmp_path):
    graph, content, rng = td.load(path), path.read_bytes(), np.random.default_rng(0)
    source = schema.Model.GetRootAs(content).Subgraphs(0)
    for port, index in zip(
        graph.inputs + graph.outputs, [*source.InputsAsNumpy(), *source.OutputsAsNumpy()], strict=True
    ):
        tensor = source.Tensors(index)
        assert port.name == tensor.Name().decode() if tensor.Name() else port.name.startswith("Tosa")
        if port.dtype.itemsize < 4:
            assert port.quantization == Quantization(
                tensor.Quantization().Scale(0), tensor.Quantization().ZeroPoint(0)
            )

    # The larger spreads take floats beyond their quantized range.
    spreads = [0.3, 3, 300] * (8 if graph.variables and device.name != "ref" else 1)
    invocations = [[drawn(rng, port, spread) for port in graph.inputs] for spread in spreads]
    if "text_class" in path.name:  # it takes the numbers of words
        invocations = [[np.abs(x) for x in inputs] for inputs in invocations]
    is_hybrid = INDEX.get(path.name, {}).get("type") == "hybrid" or "catdog_2l" in path.name
    runtime = "micro" if INDEX.get(path.name, {}).get("tflite_micro_runs", True) else "litert"
    if device.name == "ref":
        td.save(graph, tmp_path / "m.tosa")
    model = device.load(td.load(tmp_path / "m.tosa") if device.name == "ref" else graph)
    is_exact = all(
        operator.outputs[0].element.is_integer for operator in graph.main.walk() if "CONV" in operator.name
    )
    for inputs, outputs in zip(
        invocations[: 1 if is_hybrid else None], run_source(runtime, content, invocations), strict=False
    ):
        results = model.run({port.name: x for port, x in zip(graph.inputs, inputs, strict=True)})
        for got, wanted in zip(results.values(), outputs, strict=True):
            got = got.view(wanted.dtype).reshape(wanted.shape)
            if wanted.dtype.kind != "f" or (is_exact and "lenet" not in path.name):
                np.testing.assert_array_equal(got, wanted)
            else:
                # LiteRT quantizes the inputs of hybrid layers, and we do not.
                np.testing.assert_allclose(
                    got, wanted, rtol=0, atol=(0.1 if is_hybrid else 1e-3) * np.abs(wanted).max()
                )


@pytest.mark.parametrize("name", ["lstm_stateful_fp32", "wakeword_okay_nabu_int8", "wakeword_vad_int8"])
def test_variables_are_those_that_the_converter_gave(name):
    ours, theirs = (
        [
            (one.name, one.uid, one.element, one.initial.tolist())
            for one in td.load(MODELS / name / file).variables
        ]
        for file in ("model.tflite", "model.mlir")
    )
    assert ours == theirs != []


def test_custom_operators_are_refused_only_for_their_types():
    findings = td.check(td.load(WITH_SIGNAL_OPERATORS)).findings
    assert [finding.location.item for finding in findings] == [
        "operator 9 (SignalFilterBank)",
        "operator 10 (SignalFilterBankSquareRoot)",
    ]
    assert all("is uint64" in finding.message for finding in findings)
