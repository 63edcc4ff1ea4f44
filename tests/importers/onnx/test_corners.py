"""Rare attributes, and types that TOSA holds in fewer bits."""

import numpy as np
import onnx
import pytest

import tosa_deploy as td
from tests.support.onnx_models import Net, assert_agrees, imported, run
from tosa_deploy.errors import CheckError, RunError

BOTH = ("sim", "host")


@pytest.mark.parametrize("end", [2**31 - 1, 2**63 - 1])
def test_a_backward_slice_with_no_end(end):
    net = Net()
    part = net.Slice(net.input(values=np.float32([0, 1, 2, 3, 4])), [3], [end], [0], [-2])
    graph = assert_agrees(net.model(part), net.feeds).graph
    assert run(graph, net.feeds)[part].tolist() == [3, 1]


def test_a_convolution_whose_windows_all_lie_in_the_padding():
    net = Net()
    y = net.Conv(net.input(1, 2, 1), net.weights(3, 2, 1), np.float32([1, 2, 3]), pads=[2, 0], strides=[3])
    graph = assert_agrees(net.model(y), net.feeds, devices=BOTH).graph
    assert run(graph, net.feeds)[y].ravel().tolist() == [1, 2, 3]


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
def test_a_pool_that_is_taller_than_its_input(kind):
    net = Net(11)
    y = getattr(net, kind)(net.input(1, 3, 1, 8), kernel_shape=[2, 2], strides=[2, 2])
    assert assert_agrees(net.model(y), net.feeds, devices=BOTH).graph.outputs[0].shape == (1, 3, 1, 4)


def test_such_a_pool_cannot_count_its_padding():
    """ONNX Runtime's divisor then depends on the opset."""
    net = Net(11)
    y = net.AveragePool(net.input(1, 1, 2), kernel_shape=[3], strides=[3], count_include_pad=1)
    with pytest.raises(CheckError, match="larger than its padded input"):
        imported(net.model(y))


def test_float64_ports_are_float32(tmp_path):
    net = Net()
    y = net.Mul(net.input(values=np.float64([1.5, -3])), np.array(2.0))
    onnx.save(net.model(y), tmp_path / "model.onnx")
    result = imported(net.model(y))
    assert f"output '{y}' is float32, since TOSA has no float64" in result.notes
    for device in ("sim", "source"):
        output = run(td.load(tmp_path / "model.onnx"), net.feeds, device)[y]
        assert (output.dtype, output.tolist()) == (np.float32, [3, -6])


def product(first, second):
    net = Net()
    return net, net.Mul(net.input(values=np.int64(first)), net.input(values=np.int64(second)))


def power(base, exponent):
    net = Net()
    return net, net.Pow(net.input(values=np.int64(base)), net.input(values=np.array(exponent)))


def whole(values):
    net = Net()
    return net, net.Cast(net.input(values=np.float32(values)), to=onnx.TensorProto.INT64)


@pytest.mark.parametrize(
    ("net", "y"),
    [
        product([-3, 7, -5, 46341, -65536, 2**31 - 1], [5, 9, -6, 46340, 32768, 1]),
        whole([-2.7, 2e9, -2e9]),
        power([2, -1, -1, 0, -2, 9000], [30, 77, 40, 33, 31, -1]),
    ],
)
def test_int64_values_that_fit(net, y):
    assert_agrees(net.model(y), net.feeds, devices=BOTH)


@pytest.mark.parametrize(
    ("net", "y"),
    [
        product([46341], [46341]),
        product([65536], [65536]),
        product([-3], [2**30]),
        whole([3e9]),
        whole([-3e9]),
        power([2], [40]),
        power([200000], np.float32([2.5])),
    ],
)
def test_int64_values_that_do_not_fit_are_reported(net, y):
    with pytest.raises(RunError, match="unpredictable"):
        run(imported(net.model(y)).graph, net.feeds)


@pytest.mark.parametrize(("kind", "sign"), [("Max", 1), ("Min", -1), ("Clip", 1)])
def test_an_int64_bound_that_does_not_fit(kind, sign):
    """It is no bound at all on one side, and the result on the other."""
    net = Net()
    x, add = net.input(values=np.int64([1, -5])), getattr(net, kind)
    assert_agrees(net.model(add(x, np.int64(-sign * 5e9))), net.feeds)
    with pytest.raises(CheckError, match="does not fit int32"):
        imported(net.model(add(x, np.int64(sign * 5e9))))


def test_a_layer_on_an_empty_batch_is_refused_and_not_called_invalid():
    net = Net()
    x = net.input(1, 1, 2)
    y = net.Concat(net.Conv(net.Slice(x, [0], [0]), net.weights(1, 1, 1)), x, axis=0)
    with pytest.raises(CheckError, match="TOSA has no empty tensors"):
        imported(net.model(y))


def test_layers_that_the_runtime_has_fused():
    net, domain = Net(), {"domain": "com.microsoft"}
    x = net.input(1, 3, 5, 5)
    clip = {"activation": "Clip", "activation_params": [-0.5, 0.75]}
    y = net.FusedConv(x, net.weights(3, 3, 3, 3), net.normal(3), x, pads=[1] * 4, **clip, **domain)
    y = net.Flatten(net.FusedConv(y, net.weights(2, 3, 3, 3), activation="Relu", **domain))
    leaky = {"activation": "LeakyRelu", "activation_alpha": 0.3}
    y = net.FusedGemm(y, net.weights(9, 18), net.normal(9), transB=1, alpha=2.0, **leaky, **domain)
    assert_agrees(net.model(y), net.feeds, devices=BOTH)


def test_a_small_sigmoid_keeps_its_digits():
    """The judge is the formula in float64, since ONNX Runtime's own result is off by about 1e-7."""
    net, values = Net(), np.linspace(-20, -4, 33, dtype=np.float32)
    y = net.Sigmoid(net.input(values=values))
    for device in BOTH:
        ours = run(imported(net.model(y)).graph, net.feeds, device)[y]
        np.testing.assert_allclose(ours, 1 / (1 + np.exp(-values.astype(np.float64))), rtol=1e-6)
