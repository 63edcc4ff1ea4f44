import importlib.util
import subprocess
import sys

import numpy as np
import pytest

from tests.support.shared import MODELS, model_index, needs_shared
from tosa_deploy.checker import check
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.errors import ReadError, UsageError
from tosa_deploy.formats import tflite
from tosa_deploy.formats.detect import read_model
from tosa_deploy.formats.tflite import read_tflite
from tosa_deploy.graph import DYNAMIC, Quantization
from tosa_deploy.graph.prepare import prepare

pytestmark = needs_shared

HELLO = MODELS / "hello_world_int8" / "model.tflite"


@pytest.mark.parametrize(
    "model", [name for name, entry in model_index().items() if "model.tflite" in entry["files"]]
)
def test_a_model_keeps_its_names_and_scales_and_gives_its_golden_result(model, capfd):
    graph = prepare(read_model(MODELS / model / "model.tflite"))
    assert capfd.readouterr() == ("", "")
    entry = model_index()[model]
    for tensor, port in zip(graph.inputs + graph.outputs, entry["inputs"] + entry["outputs"], strict=True):
        assert (tensor.name, list(tensor.shape)) == (port["tflite_name"], port["shape"])
        assert tensor.quantization == (
            Quantization(port["scale"], port["zero_point"]) if port.get("scale") else None
        )
    assert check(graph).ok
    inputs, expected = (np.load(MODELS / model / f"{name}.npz") for name in ("inputs", "expected"))
    with SimulatorDevice() as device:
        (result,) = device.load(graph).run({name: samples[0] for name, samples in inputs.items()}).values()
    golden = expected["TosaOutput_0"][0]
    np.testing.assert_allclose(result.view(golden.dtype), golden, atol=1e-5)


def test_the_batch_stays_dynamic_and_operators_are_placed_by_layer():
    graph = read_tflite(HELLO)
    assert graph.inputs[0].shape == (DYNAMIC, 1)
    first = next(operator for operator in graph.main.operators if operator.name == "CONV2D")
    assert (first.location.file, first.location.line) == (str(HELLO), None)
    assert first.location.origin.startswith("sequential/dense/MatMul")


def test_a_name_with_a_comma_is_kept():
    graph = read_tflite(
        "m.tflite", HELLO.read_bytes().replace(b"default_dense_input", b"default,dense,input")
    )
    assert graph.inputs[0].name == "serving_default,dense,input:0"
    assert graph.inputs[0].quantization.zero_point == -128


def test_an_operator_that_the_converter_leaves_behind_is_named():
    leaky_relu, log_softmax = bytes([98, 0, 0, 0]), bytes([50, 0, 0, 0])
    model = (MODELS / "seanet_leaky_relu0_16x8" / "model.tflite").read_bytes()
    # The opcode is stored twice: as an int32, and as the last byte of the same table.
    at = model.index(leaky_relu)
    table = model[at : at + 12].replace(leaky_relu[:1], log_softmax[:1])
    (finding,) = check(prepare(read_tflite("m.tflite", model[:at] + table + model[at + 12 :]))).findings
    assert finding.message == "tfl.log_softmax is not a TOSA operator"
    assert finding.location.origin.endswith("LeakyRelu")


def test_a_model_that_vela_has_compiled_is_named_as_such(tmp_path):
    command = [sys.executable, "-m", "ethosu.vela", HELLO, "--output-dir", tmp_path]
    subprocess.run(command, check=True, capture_output=True)
    with pytest.raises(ReadError, match=r"Vela has already .* use the \.tflite file that it was made from"):
        read_tflite(tmp_path / "model_vela.tflite")


def test_a_truncated_model_is_refused():
    with pytest.raises(ReadError, match=r"m\.tflite: .*truncated"):
        read_tflite("m.tflite", HELLO.read_bytes()[:500])


def test_damage_that_only_the_converter_sees_is_an_error_and_no_noise(capfd):
    with pytest.raises(ReadError, match=r"m\.tflite: the TFLite converter (failed|crashed)"):
        read_tflite("m.tflite", HELLO.read_bytes()[:-8])
    assert capfd.readouterr() == ("", "")


def test_a_crash_of_the_converter_is_an_error(tmp_path, monkeypatch):
    (tmp_path / "crashing").mkdir()
    (tmp_path / "crashing" / "cli.py").write_text("import os\nos.kill(os.getpid(), 9)")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(tflite, "_CONVERTER", "crashing")
    with pytest.raises(ReadError, match=r"crashed \(signal 9\)"):
        read_tflite(HELLO)


def test_a_missing_converter_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"pip install 'tosa-deploy\[tflite\]'"):
        read_tflite(HELLO)
