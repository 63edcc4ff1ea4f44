"""The model file's own runtime, as a device and as the judge of an import."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tosa_deploy as td
from tests.support import onnx_models, tflite_files
from tests.support.commands import cli
from tests.support.shared import MODELS, SHARED, needs_shared
from tosa_deploy.device.source import process
from tosa_deploy.graph.likely_pairs import likely_pairs
from tosa_deploy.graph.rewrite import rewrite

pytestmark = pytest.mark.usefixtures("scratch")

PAIRED = {"fix": {"gain": 100}, "state_pairs": {"state": "next"}, "rename": {"x": "signal", "state": "total"}}


def accumulator():
    """next = state + x * gain, whose scale is not the state's, and y = tanh(next)."""
    net, shape = tflite_files.Net(), [1, 16]
    gain = net.input(shape, "int8", (0.01, 0), "gain")
    state, x = net.input(shape, "int8", (0.05, 9), "state"), net.input(shape, "int8", (0.01, -3), "x")
    product = net.op("MUL", [x, gain], net.tensor(shape, "int8", (0.012, 5)), tflite_files.options("Mul"))
    total = net.op(
        "ADD", [state, product], net.output(shape, "int8", (0.07, -4), "next"), tflite_files.options("Add")
    )
    net.op("TANH", [total], net.output(shape, "int8", (1 / 128, 0), "y"))
    Path("model.tflite").write_bytes(net.content())
    return "model.tflite"


def halver():
    """Halves of odd numbers are ties, which ONNX rounds to even and TOSA upwards. The Mul magnifies that."""
    net = onnx_models.Net()

    def rounded(value, scale):
        return net.DequantizeLinear(net.QuantizeLinear(value, scale, np.int8(0)), scale, np.int8(0))

    x = net.DequantizeLinear(net.input(values=np.zeros((1, 1, 8, 8), np.int8)), 1.0, np.int8(0))
    half = rounded(net.Conv(x, net.DequantizeLinear(np.ones((1, 1, 1, 1), np.int8), 0.5, np.int8(0))), 1.0)
    Path("model.onnx").write_bytes(net.model(rounded(net.Mul(half, 4.0), 1.0)).SerializeToString())
    return "model.onnx"


def with_fault(graph, right, **changes):
    """As an importer with a bug would give it."""

    def rule(operator, _):
        return [replace(operator, **changes)] if operator.name == right else None

    return graph.with_entry(rewrite(graph.main, rule))


def test_fixed_inputs_and_paired_state_reach_tflite_micro():
    result = td.compare(accumulator(), "host", against="source", random=20, **PAIRED)
    assert result.proven and not result.caveats
    assert [(one.name, one.against, one.rule) for one in result.tensors] == [
        ("y", "TFLite Micro", "exact"),
        ("total", "TFLite Micro", "exact"),
    ]
    with td.open_device("source") as device:
        model = device.load(td.load("model.tflite", **PAIRED))
        model.state["total"] = result.states[0]["total"]
        assert (model.run(result.inputs[1])["y"] == result.outputs[1]["y"]).all()


def test_litert_stands_in_and_is_allowed_a_step(monkeypatch):
    micro, litert = process.RUNTIMES["tflite"]
    monkeypatch.setitem(process.RUNTIMES, "tflite", (replace(micro, module="not_installed"), litert))
    result = td.compare(accumulator(), "sim", against="source", random=20, **PAIRED)
    assert result.proven and {one.against for one in result.tensors} == {"LiteRT"}


@pytest.mark.parametrize("device", ["sim", "source"])
def test_a_wrong_import_names_the_source_operator(device):
    wrong = with_fault(td.load(accumulator()), "ADD", name="SUB")
    result = td.compare(wrong, device, against="source")
    assert not result.ok and result.to_dict()["first_wrong_source_operator"] == "operator 1 (ADD)"
    assert "First source operator that differs" in str(result)


def test_a_wrong_import_is_not_packed():
    wrong = with_fault(td.load(accumulator()), "ADD", name="SUB")
    with pytest.raises(td.MismatchError, match="differs from TFLite Micro"):
        td.pack(wrong, "wrong.tdpkg")
    assert not Path("wrong.tdpkg").exists()
    assert "the import was not checked" in str(td.compare(td.pack(wrong, source_check=False)))


def inexact_then_add(cause):
    """Its first operator differs from the source's, as a note warns. The ADD after it does not."""
    net, rng, shape = tflite_files.Net(), np.random.default_rng(0), [1, 64]
    if cause == "hybrid":
        x, first, y = net.input(shape, "float32"), net.tensor(shape, "float32"), net.output(shape, "float32")
        weights = net.constant(rng.integers(-127, 128, (64, 64)), "int8", (0.01, 0))
        net.op("FULLY_CONNECTED", [x, weights], first, tflite_files.options("FullyConnected"))
    else:
        x, y = net.input(shape, "int8", (0.1, 0)), net.output(shape, "int8", (0.2, 0))
        first = net.tensor(shape, "int8", (0.27, 0))
        net.op("RELU", [x], first)
    net.op("ADD", [first, x], y, tflite_files.options("Add"))
    Path("model.tflite").write_bytes(net.content())
    return td.load("model.tflite", approximate=["rounding"] * (cause == "rounding"))


def test_a_note_excuses_its_own_operator_and_no_other():
    graph = inexact_then_add("hybrid")
    assert td.pack(graph).manifest["source"]["result"] == "differs"
    with pytest.raises(td.MismatchError) as refusal:
        td.pack(with_fault(graph, "ADD", name="SUB"))
    assert refusal.value.result.first_wrong_source_operator == "operator 1 (ADD)"


def test_a_chosen_approximation_is_packed():
    assert td.pack(inexact_then_add("rounding")).manifest["source"]["result"] == "differs"


def test_a_wrong_layer_that_the_outputs_hide_is_unproven():
    net = onnx_models.Net()
    Path("model.onnx").write_bytes(
        net.model(net.ArgMax(net.Tanh(net.input(4, 8)), axis=1)).SerializeToString()
    )
    result = td.compare(with_fault(td.load("model.onnx"), "TANH", name="SIGMOID"), "sim", against="source")
    assert result.ok and not result.proven and "operator 0 (Tanh) differs" in str(result)


def test_rounding_is_bounded_at_each_operator_and_excuses_no_device(monkeypatch):
    inputs = np.arange(-32, 32, dtype=np.int8).reshape(1, 1, 8, 8)
    result = td.compare(halver(), "sim", against="source", inputs=inputs)
    assert result.proven and result.tensors[0].max_error == 4
    assert [caveat.code for caveat in result.caveats] == ["rounding-adds-up"]
    assert not td.compare("model.onnx", "sim", against="source", inputs=inputs, atol=1).ok
    with td.open_device("host") as device:
        load = device.load_runnable

        def off_by_one(operator, _):
            if operator.name == "RESCALE":
                zero_point = replace(operator.inputs[4], data=np.int8([1]), name="one")
                operator.inputs[4] = zero_point
                return [replace(operator, name="CONST", inputs=[], outputs=[zero_point], attrs={}), operator]
            return None

        def load_wrongly(graph, optimize):
            model = load(graph.with_entry(rewrite(graph.main, off_by_one)), optimize)
            model.graph = graph
            return model

        monkeypatch.setattr(device, "load_runnable", load_wrongly)
        result = td.compare("model.onnx", device, against="source", inputs=inputs)
    assert not result.ok and result.first_wrong_source_operator == "operator 2 (Conv)"


def test_a_package_records_the_check_and_a_pass_says_when_there_was_none(monkeypatch):
    assert "equal to TFLite Micro" in cli("pack", accumulator(), "-o", "checked.tdpkg", status=0).out
    record = td.pack("checked.tdpkg", state_pairs={"state": "next"}).manifest["source"]
    assert (record["checked"], record["result"], record["invocations"]) == (True, "equal", 4)
    monkeypatch.setattr(process.Runtime, "is_installed", False)
    assert (
        "not checked: TFLite Micro or LiteRT is not" in cli("pack", "model.tflite", "-o", "blind.tdpkg").out
    )
    for model, is_checked in (("checked.tdpkg", True), ("blind.tdpkg", False), ("model.tflite", False)):
        last = cli("compare", model, status=0).out.splitlines()[-1]
        assert last.startswith("PASS") and ("import was not checked" in last) != is_checked
    for model, message in (
        ("model.tflite", "tosa-deploy[tflite]"),
        ("checked.tdpkg", "no runtime of its own"),
    ):
        assert message in cli("compare", model, "--against", "source", status=2).err


def test_a_model_that_no_runtime_takes_is_an_error_with_both_causes():
    net = tflite_files.Net()
    net.op("Unheard", [net.input([4], "int8")], net.output([4], "int8"))
    Path("model.tflite").write_bytes(net.content())
    error = cli("run", "model.tflite", "-d", "source", "--random", "1", status=3).err
    assert "TFLite Micro cannot run it" in error and "LiteRT cannot run it" in error


@needs_shared
def test_state_inside_the_runtime_is_reset_but_not_shown():
    graph = td.load(MODELS / "lstm_stateful_fp32/model.tflite")
    with td.open_device("source") as device:
        result = td.compare(graph, device, random=3)
        assert result.proven and {one.role for one in result.tensors} == {"output"}
        with pytest.raises(td.UsageError, match="lets nobody read or set"):
            device.load(graph).state.get(0)


@needs_shared
@pytest.mark.parametrize(
    ("name", "pairs", "options"),
    [
        ("arm_rnnoise_int8.tflite", 3, {}),
        ("dtln_1_float.tflite", 1, {}),
        ("onnx_gtcrn.onnx", 3, {}),
        (
            "onnx_silero_vad.onnx",
            1,
            {"shapes": {"input": [1, 576], "state": [2, 1, 128]}, "fix": {"sr": 16000}},
        ),
    ],
)
def test_streaming_models_keep_their_state_on_the_device(name, pairs, options):
    graph = td.load(SHARED / "zoo" / name, **options)
    result = td.compare(graph, "host", against="source", random=8, state_pairs=likely_pairs(graph))
    assert result.proven and len(result.inputs[0]) == 1
    assert sum(one.role == "variable" and one.against != "the simulator" for one in result.tensors) == pairs
