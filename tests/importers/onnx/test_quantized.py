"""What ONNX Runtime's quantizer makes of typical networks."""

import logging
import re

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic

from tests.support.onnx_models import (
    Net,
    assert_legal,
    assert_near,
    imported,
    operator_names,
    quantized,
    run,
    runtime,
    step_errors,
)
from tosa_deploy.checker import resolve_target
from tosa_deploy.importers.imported import TABLE_ERROR
from tosa_deploy.npu.placement import plan_for_npu

SETTINGS = {
    "int8": {"per_channel": True},
    "symmetric": {"per_channel": True, "extra_options": {"ActivationSymmetric": True}},
    "uint8": {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
    "qoperator": {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8},
    "int16": {"activation_type": QuantType.QInt16, "extra_options": {"ActivationSymmetric": True}},
    "uint16": {"activation_type": QuantType.QUInt16, "per_channel": True},
}


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR)


def conv(net, x, inputs, outputs, size=3, group=1, **attributes):
    weights = net.weights(outputs, inputs // group, size, size)
    return net.Conv(
        x, weights, net.normal(outputs, scale=0.2), pads=[size // 2] * 4, group=group, **attributes
    )


def classifier(net):
    x = net.HardSwish(conv(net, net.input(1, 3, 16, 16), 3, 8, strides=[2, 2]))
    y = conv(net, net.Clip(conv(net, x, 8, 16, 1), 0.0, 6.0), 16, 16, group=16)
    y = net.Mul(y, net.Sigmoid(conv(net, net.GlobalAveragePool(y), 16, 16, 1)))
    y = net.Concat(x, net.Relu(net.Add(x, conv(net, y, 16, 8, group=2))), axis=1)
    y = net.AveragePool(
        net.LeakyRelu(net.MaxPool(y, kernel_shape=[2, 2])), kernel_shape=[3, 3], strides=[2, 2]
    )
    return net.Softmax(net.Gemm(net.Flatten(y), net.weights(10, 144), net.normal(10), transB=1))


def decoder(net):
    x = net.PRelu(conv(net, net.input(1, 4, 6, 6), 4, 8), net.normal(8, 1, 1, scale=0.5))
    up = net.ConvTranspose(
        x, net.weights(8, 4, 3, 3), strides=[2, 2], pads=[1, 1, 1, 1], output_padding=[1, 1]
    )
    y = net.Concat(up, net.Resize(x, None, np.float32([1, 1, 2, 2]), mode="nearest"), axis=1)
    y = net.BatchNormalization(y, *(net.normal(12) for _ in range(3)), np.abs(net.normal(12)) + 0.5)
    return conv(net, net.Pad(net.Tanh(y), [0, 0, 1, 1, 0, 0, 1, 1], mode="reflect"), 12, 2)


def attention(net):
    x = net.input(1, 6, 16)
    q, k, v = (
        net.Reshape(net.Add(net.MatMul(x, net.weights(16, 16)), net.normal(16)), [1, 6, 2, 8])
        for _ in range(3)
    )
    scores = net.MatMul(net.Transpose(q, perm=[0, 2, 1, 3]), net.Transpose(k, perm=[0, 2, 3, 1]))
    y = net.MatMul(net.Softmax(net.Mul(scores, 0.35)), net.Transpose(v, perm=[0, 2, 1, 3]))
    y = net.Add(x, net.Reshape(net.Transpose(y, perm=[0, 2, 1, 3]), [1, 6, 16]))
    y = net.MatMul(net.LayerNormalization(y, net.normal(16), net.normal(16)), net.weights(16, 8))
    return net.MatMul(net.Gelu(y), net.weights(8, 4))


def calibrated(make, setting, folder):
    net = Net(opset=21)
    model = net.model(make(net))
    samples = [{name: net.normal(*values.shape) for name, values in net.feeds.items()} for _ in range(4)]
    return imported(quantized(model, samples, folder, **SETTINGS[setting])), samples


def float_operators(result):
    notes = [note.partition("float: ")[2] for note in result.notes if "stay in float" in note]
    return [part.split()[0] for note in notes for part in note.split("; ")]


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("make", [classifier, decoder, attention])
def test_each_layer_is_within_its_bound(make, setting, tmp_path):
    result, samples = calibrated(make, setting, tmp_path)
    assert_legal(result.graph)
    beyond = {name: values * 2 for name, values in samples[1].items()}
    for feeds in (samples[0], beyond):
        errors = step_errors(result, feeds)
        assert len(errors) >= 5
        for operator, error in errors.items():
            curved = any(name in operator for name in ("HardSwish", "Sigmoid", "Tanh", "Gelu", "Softmax"))
            assert error.max() <= (1 if "16" not in setting else TABLE_ERROR if curved else 2), operator
    ((name, expected),) = runtime(result.content, samples[0]).items()
    assert_near(run(result.graph, samples[0])[name], expected, name, 2e-3 if "16" in setting else 0.04)
    if setting in ("int8", "symmetric", "uint8", "int16"):
        assert float_operators(result) == (["LayerNormalization"] if make is attention else [])


@pytest.mark.parametrize("setting", ["int8", "uint8", "qoperator", "int16"])
def test_a_cnn_is_integer_from_end_to_end(setting, tmp_path):
    result, samples = calibrated(classifier, setting, tmp_path)
    operators = [one for one in result.graph.main.operators if not one.is_constant]
    layers = [index for index, one in enumerate(operators) if "CONV2D" in one.name]
    between = operators[layers[0] : layers[-1]]
    assert not [one.name for one in between if one.name == "TRANSPOSE" or one.outputs[0].element.is_float]
    assert all(operators[index + 1].name == "RESCALE" for index in layers)
    assert operators[layers[0] + 1].outputs[0].quantization.scale > 0
    on_host, simulated = (run(result.graph, samples[0], device) for device in ("host", "sim"))
    np.testing.assert_array_equal(*on_host.values(), *simulated.values())


def test_vela_takes_every_layer_of_a_cnn(tmp_path):
    result, _ = calibrated(classifier, "int8", tmp_path)
    obstacles = plan_for_npu(result.graph, resolve_target(result.graph, "ethos-u55-128"), "speed").obstacles
    # Only the float edges, and the softmax that an Ethos-U55 cannot reduce, may be left to the CPU.
    assert obstacles
    assert all(re.search("uantizeLinear|Softmax", str(one.location)) for one in obstacles), obstacles


@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8])
def test_dynamic_quantization_keeps_its_weights_in_8_bits(weight_type, tmp_path):
    net = Net()
    x = net.Relu(net.Conv(net.input(1, 3, 9), net.weights(6, 3, 3), net.normal(6), pads=[1, 1]))
    weights = net.weights(2, 16, 6), net.weights(2, 16, 4), net.normal(2, 32)
    y = net.LSTM(net.Transpose(x, perm=[2, 0, 1]), *weights, hidden_size=4, direction="bidirectional")
    model = net.model(output := net.MatMul(net.Reshape(y, [9, 8]), net.weights(8, 5)))
    quantize_dynamic(onnx.shape_inference.infer_shapes(model), tmp_path / "q.onnx", weight_type=weight_type)
    result = imported(onnx.load(tmp_path / "q.onnx"))
    assert_legal(result.graph)
    assert_near(run(result.graph, net.feeds)[output], runtime(result.content, net.feeds)[output], output)
    assert {str(one.inputs[1].element) for one in result.graph.main.walk() if one.name == "CONV2D"} == {
        "int8"
    }


def test_quantizing_rounds_halves_to_even_exactly():
    net, scale = Net(), np.float32(0.3)
    halves = ((np.arange(-140, 140) + 0.5) * scale).astype(np.float32)
    x = net.input(values=np.concatenate([halves, np.nextafter(halves, 99), np.nextafter(halves, -99)]))
    outputs = [net.QuantizeLinear(x, given, np.int8(3)) for given in (scale, net.input(values=scale))]
    ours = run(imported(net.model(*outputs)).graph, net.feeds)
    expected = (np.rint(net.feeds[x] / scale) + 3).clip(-128, 127)
    assert all(np.array_equal(ours[name], expected) for name in outputs)


def fake_quantize(net, x, scale, zero=0, **attributes):
    scale = np.float32(scale)
    zero = np.full(scale.shape, zero, np.int8)
    return net.DequantizeLinear(net.QuantizeLinear(x, scale, zero, **attributes), scale, zero, **attributes)


def test_a_model_from_quantization_aware_training():
    """Weights are quantized in the graph, biases are floats, and only the inputs of layers have scales."""
    net = Net()
    weights = net.weights(4, 3, 3, 3)
    weights[0] *= 1e-12  # a dead channel, whose bias is far beyond int32 in its own steps
    steps = np.abs(weights).max((1, 2, 3)) / 127
    x = net.Conv(
        fake_quantize(net, net.input(1, 3, 6, 6), 0.03),
        fake_quantize(net, weights, steps, axis=0),
        np.float32([1, 0, -1, 2]),
    )
    x = net.Relu(
        net.BatchNormalization(
            x, np.float32([1, -2, 0, 1]), np.abs(net.normal(4)), net.normal(4), np.ones(4, "f")
        )
    )
    matrix = net.Transpose(fake_quantize(net, net.weights(5, 64), [0.004] * 4 + [0.005], axis=0))
    y = net.Add(net.MatMul(fake_quantize(net, net.Flatten(x), 0.02, -128), matrix), net.normal(5))
    result = imported(net.model(y))
    assert max(error.max() for error in step_errors(result, net.feeds).values()) <= 1
    assert_near(run(result.graph, net.feeds)[y], runtime(result.content, net.feeds)[y], y, 5e-3)
    assert float_operators(result) == []
    assert operator_names(result.graph).count("TRANSPOSE") == 1


def test_minus_infinity_does_not_become_the_least_integer():
    net = Net()
    masked = net.Where(np.array([True, False, True]), fake_quantize(net, net.input(3), 0.01), -np.inf)
    assert run(imported(net.model(y := net.Softmax(masked))).graph, net.feeds)[y][1] == 0


def test_unsigned_ports_keep_their_type_and_scale():
    net = Net()
    x = net.input(values=net.random.integers(0, 256, (1, 2, 4, 4)).astype(np.uint8))
    pooled = net.MaxPool(net.DequantizeLinear(x, 0.5, np.uint8(100)), kernel_shape=[2, 2])
    result = imported(net.model(y := net.QuantizeLinear(pooled, 0.25, np.uint8(7))))
    ports = [
        (one.dtype, one.quantization.scale, one.quantization.zero_point)
        for one in (*result.graph.inputs, *result.graph.outputs)
    ]
    assert ports == [(np.uint8, 0.5, 100), (np.uint8, 0.25, 7)]
    np.testing.assert_array_equal(
        run(result.graph, net.feeds, "host")[y], runtime(result.content, net.feeds)[y]
    )
