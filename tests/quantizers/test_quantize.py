"""quantize. docs/quantize.md holds the trained examples to their accuracy."""

from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, shape_inference

import tosa_deploy as td
from tests.support import onnx_models, tflite_files
from tests.support.commands import EXAMPLE, cli
from tests.support.shared import ROOT
from tosa_deploy.quantizers.onnx_unrolling import unroll_recurrences

pytestmark = pytest.mark.usefixtures("scratch")

DIGITS = ROOT / "examples/digits"
RANDOM = np.random.default_rng(0)
SIGNAL = RANDOM.normal(size=(60, 8)).astype(np.float32)


def float_operators(graph):
    return {one.name for one in graph.main.walk() if one.outputs and one.outputs[0].element.is_float}


@pytest.mark.parametrize(
    ("kind", "gates", "attributes"),
    [
        ("RNN", 1, {"activations": ["Relu"]}),
        ("GRU", 3, {"linear_before_reset": 1, "direction": "reverse"}),
        ("GRU", 3, {"direction": "bidirectional"}),
        ("LSTM", 4, {}),
        ("LSTM", 4, {"direction": "bidirectional"}),
    ],
)
def test_an_unrolled_layer_computes_the_same(kind, gates, attributes):
    net, ways = onnx_models.Net(), 2 if attributes.get("direction") == "bidirectional" else 1
    starts = [net.input(ways, 2, 5) if ways > 1 else None for _ in range(1 + (kind == "LSTM"))]
    constants = net.normal(ways, gates * 5, 3), net.normal(ways, gates * 5, 5), net.normal(ways, gates * 10)
    layer = getattr(net, kind)
    outputs = layer(
        net.input(4, 2, 3), *constants, None, *starts, outputs=1 + len(starts), hidden_size=5, **attributes
    )
    model = shape_inference.infer_shapes(net.model(*outputs))
    wanted = onnx_models.runtime(model.SerializeToString(), net.feeds)
    assert unroll_recurrences(model, lambda node: True) and kind not in {
        one.op_type for one in model.graph.node
    }
    for name, values in onnx_models.runtime(model.SerializeToString(), net.feeds).items():
        onnx_models.assert_near(values, wanted[name], name, 1e-5)


def streaming_onnx():
    """An LSTM step with its hidden state at the ports, behind a branch on an input that is to be fixed."""
    net = onnx_models.Net(opset=12)
    x, rate, hidden = net.input(1, 1, 8), net.input(values=np.int64(1)), net.input(1, 1, 6)

    def branch(kind):
        result = helper.make_tensor_value_info(kind, TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(kind, [x], [kind])], kind, [], [result])

    chosen = net.If(net.Equal(rate, np.int64(2)), then_branch=branch("Neg"), else_branch=branch("Abs"))
    weights = net.normal(1, 24, 8, scale=0.3), net.normal(1, 24, 6, scale=0.3)
    _, last = net.LSTM(chosen, *weights, None, None, hidden, outputs=2, hidden_size=6)
    y = net.MatMul(last, net.normal(6, 4))
    Path("model.onnx").write_bytes(net.model(y, last).SerializeToString())
    return "model.onnx", {"fix": {rate: 2}, "state_pairs": {hidden: last}, "rename": {x: "signal"}}


def streaming_tflite():
    """With no signature, and with so many weights that the quantizer moves them out of the flatbuffer."""
    net, dense = tflite_files.Net(), tflite_files.options("FullyConnected")
    shapes = {"gain": [1, 8], "signal": [1, 8], "state": [1, 6]}
    gain, x, state = (net.input(shape, "float32", name=name) for name, shape in shapes.items())

    def layer(value, rows, columns, **named):
        weights = net.constant(RANDOM.normal(0, columns**-0.5, (rows, columns)), "float32")
        return net.op(
            "FULLY_CONNECTED", [value, weights, None], net.tensor([1, rows], "float32", **named), dense
        )

    scaled = net.op("MUL", [x, gain], net.tensor([1, 8], "float32"), tflite_files.options("Mul"))
    mixed = layer(layer(layer(scaled, 560, 8, name="first;fused"), 560, 560), 6, 560)
    total = net.op("ADD", [mixed, state], net.tensor([1, 6], "float32"), tflite_files.options("Add"))
    net.graph.outputs.append(layer(net.op("TANH", [total], net.output([1, 6], "float32", name="next")), 4, 6))
    Path("model.tflite").write_bytes(net.content())
    return "model.tflite", {"fix": {"gain": 0.5}, "state_pairs": {"state": "next"}}


@pytest.mark.parametrize("make", [streaming_onnx, streaming_tflite])
@pytest.mark.parametrize(("activations", "least_snr"), [("int8", 25), ("int16", 35)])
def test_a_streaming_model_becomes_integers_with_its_state(make, activations, least_snr):
    model, options = make()
    result = td.quantize(
        model, "model.tdpkg", inputs=SIGNAL, activations=activations, device="sim", **options
    )
    graph, source = td.load("model.tdpkg"), result.package.manifest["source"]
    assert [(one.name, one.dtype.name) for one in graph.inputs] == [("signal", activations)]
    assert [one.dtype.name for one in graph.variables] == [activations] and not float_operators(graph)
    assert result.to_dict()["agreement"][0]["snr_db"] > least_snr
    assert source["runtime"] in ("TFLite Micro", "ONNX Runtime") and source["result"] != "differs"
    # The package has had the options applied, and the float model still needs them.
    again = td.evaluate(model, "model.tdpkg", inputs=SIGNAL, **options)
    assert again.to_dict()["agreement"] == result.to_dict()["agreement"]


def test_a_layer_and_the_ports_can_stay_in_float():
    model, options = streaming_tflite()
    td.quantize(
        model, "out.tflite", inputs=SIGNAL, device="sim", float_io=True, keep_float=["first"], **options
    )
    graph = td.load("out.tflite")
    assert {one.dtype.name for one in (*graph.inputs, *graph.outputs)} == {"float32"}
    layers = [one.outputs[0].element.is_float for one in graph.main.walk() if one.name == "CONV2D"]
    assert layers == [True, False, False, False]


def test_every_layer_in_the_report_can_be_kept_in_float():
    """ONNX Runtime fuses the MatMul and its bias, and the GRU is written out."""
    net = onnx_models.Net()
    scaled = net.Div(net.input(2, 1, 8), np.linspace(1, 2, 8, dtype=np.float32))
    product = net.MatMul(scaled, net.normal(8, 6, scale=0.3))
    dense = net.Relu(net.Add(product, net.normal(6)))
    _, last = net.GRU(
        dense, net.normal(1, 12, 6, scale=0.3), net.normal(1, 12, 4, scale=0.3), outputs=2, hidden_size=4
    )
    Path("model.onnx").write_bytes(net.model(last).SerializeToString())

    def quantized(*names):
        options = {"inputs": SIGNAL.reshape(-1, 2, 8), "device": "sim", "keep_float": names}
        return td.quantize("model.onnx", "out.onnx", **options).to_dict()["layers"], td.load("out.onnx")

    layers, graph = quantized()
    assert not float_operators(graph) and max(one["error"] for one in layers) < 0.05
    shown = {one["source"].partition(";")[0] for one in layers}
    assert {scaled, product, net.nodes[-1].name} <= shown <= {one.name for one in net.nodes}
    _, graph = quantized(*(f"...{name[1:]}" for name in shown))
    products = [one for one in graph.main.walk() if one.name in ("CONV2D", "MATMUL", "MUL")]
    assert products and all(one.outputs[0].element.is_float for one in products)


@pytest.mark.parametrize("activations", ["int8", "int16"])
def test_what_a_sigmoid_would_cut_off_anyway_is_no_error(activations):
    net = onnx_models.Net()
    y = net.Sigmoid(net.Gemm(net.input(1, 8), net.normal(8, 6, scale=4)))
    Path("model.onnx").write_bytes(net.model(y).SerializeToString())
    result = td.quantize("model.onnx", "out.onnx", inputs=SIGNAL, device="sim", activations=activations)
    assert [one["error"] < 0.05 for one in result.to_dict()["layers"]] == [True, True]


def masked(net, x):
    hidden = np.float32([0, 0, 0, -np.inf]), np.float32([0, -1e4, 0, 0])
    return net.Concat(*(net.Softmax(net.Add(net.Gemm(x, net.normal(8, 4)), one)) for one in hidden), axis=1)


def dead(net, x):
    nothing = net.Relu(net.Gemm(x, net.normal(8, 4), np.float32([-99] * 4)))
    return net.Gemm(nothing, net.normal(4, 4), net.normal(4))


def grouped(net, x):
    return net.ConvTranspose(net.Reshape(x, [1, 4, 1, 2]), net.normal(4, 3, 1, 3), net.normal(6), group=2)


def halved(net, x):
    doubled = net.Cast(net.Gemm(x, net.normal(8, 4).astype(np.float16)), to=TensorProto.DOUBLE)
    return net.Gemm(doubled, net.normal(4, 4).astype(np.float64))


@pytest.mark.parametrize(
    ("make", "dtype"), [(masked, "float32"), (dead, "float32"), (grouped, "float32"), (halved, "float16")]
)
def test_layers_that_the_quantizer_mishandles_survive(make, dtype):
    net = onnx_models.Net()
    y = make(net, net.input(values=np.zeros((1, 8), dtype)))
    Path("model.onnx").write_bytes(net.model(y).SerializeToString())
    result, graph = td.quantize("model.onnx", "out.onnx", inputs=SIGNAL, device="sim"), td.load("out.onnx")
    assert result.to_dict()["agreement"][0]["snr_db"] > 30
    assert not any(one.outputs[0].element.is_float for one in graph.main.walk() if one.name == "CONV2D")


@pytest.mark.parametrize("kept", ["Add", "Tanh"])
def test_state_stays_in_float_if_either_end_does(kept):
    net = onnx_models.Net()
    x, state = net.input(1, 8), net.input(1, 8)
    following = net.Tanh(net.Add(x, state))
    Path("model.onnx").write_bytes(
        net.model(net.Gemm(following, net.normal(8, 4)), following).SerializeToString()
    )
    options = {"state_pairs": {state: following}, "keep_float": [kept], "device": "sim"}
    result = td.quantize("model.onnx", "out.onnx", inputs=SIGNAL, **options)
    assert result.to_dict()["agreement"][0]["snr_db"] > 25


def test_calibration_that_never_varies_is_pointed_out():
    np.save("zeros.npy", np.zeros((2, 64), np.float32))
    done = cli(
        "quantize", DIGITS / "cnn.onnx", "--inputs", "zeros.npy", "-d", "sim", "-o", "out.onnx", status=0
    )
    assert "input 'image' is 0 in every sample" in done.err


def test_the_command_reports_the_changes_and_keeps_a_type_in_float():
    flags = ("--inputs", DIGITS / "test.npz", "--keep-float", "gemm", "-d", "host", "--format", "json")
    data = cli("quantize", DIGITS / "cnn.onnx", *flags, "-o", "out.onnx", status=0).json
    assert data["written"] == ["out.onnx"] and data["other"]["accuracy"] >= data["accuracy"] - 0.01
    assert all(
        data["other"]["costs"][name] < data["costs"][name] for name in ("arena_bytes", "program_bytes")
    )
    layers = [
        one.outputs[0].element.is_float for one in td.load("out.onnx").main.walk() if one.name == "CONV2D"
    ]
    assert layers == [False, False, True]


def test_below_the_least_accuracy_nothing_is_written():
    flags = ("--inputs", DIGITS / "test.npz", "--min-accuracy", "1", "-d", "sim")
    assert "FAIL" in cli("quantize", DIGITS / "cnn.onnx", *flags, "-o", "out.tdpkg", status=1).out
    assert not Path("out.tdpkg").exists()


@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        (EXAMPLE, "-o out.tdpkg", "only a float .onnx or .tflite model"),
        (ROOT / "examples/digits.onnx", "-o out.tdpkg", "already quantized"),
        ("cnn.onnx", "-o cnn.onnx", "would overwrite the model"),
        ("cnn.onnx", "-o out.tflite", "writes a package or .onnx"),
        ("cnn.onnx", "-o out.tdpkg --keep-float lstm", "no operator or layer 'lstm'"),
        ("cnn.onnx", "-o out.tdpkg --inputs nan.npy", "sample 1 is not finite"),
    ],
)
def test_what_cannot_be_quantized_is_refused(model, flags, message):
    Path("cnn.onnx").write_bytes((DIGITS / "cnn.onnx").read_bytes())
    np.save("nan.npy", np.float32([[0] * 64, [np.nan] * 64]))
    inputs = () if "--inputs" in flags else ("--inputs", DIGITS / "calibration.npz")
    assert message in cli("quantize", model, *inputs, *flags.split(), status=2).err
