"""Models that TFLite Micro runs, but that converters seldom write."""

from pathlib import Path

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.tflite_files import Net, options
from tosa_deploy.importers.tflite.operators import OPERATORS

pytestmark = pytest.mark.usefixtures("scratch")

RNG = np.random.default_rng(0)


def saved(net):
    Path("m.tflite").write_bytes(net.content())
    return "m.tflite"


def assert_equals_tflite_micro(net, inputs):
    result = td.compare(saved(net), "host", against="source", inputs=inputs, atol=0, rtol=0)
    assert result.ok, result
    assert {one.against for one in result.tensors} == {"TFLite Micro"}
    return next(iter(result.outputs[0].values()))


def test_each_group_of_an_int8_layer_gets_its_part_of_a_run_time_bias():
    net = Net()
    x, bias = net.input([1, 3, 3, 4], "int8", (0.05, 3)), net.input([6], "int32", (0.0005, 0))
    weights = net.constant(RNG.integers(-127, 128, (6, 2, 2, 2)), "int8", (0.01, 0))
    y = net.output([1, 3, 3, 6], "int8", (0.3, -5))
    net.op("CONV_2D", [x, weights, bias], y, options("Conv2D", stride_h=1, stride_w=1))
    assert_equals_tflite_micro(
        net, [RNG.integers(-128, 128, (1, 3, 3, 4), np.int8), RNG.integers(-30000, 30000, 6, np.int32)]
    )


def test_int16_is_padded_with_0_whatever_its_zero_point():
    net = Net()
    x = net.input([2], "int16", (0.1, 50))
    net.op("PAD", [x, net.constant([[1, 0]])], net.output([3], "int16", (0.1, 50)))
    assert assert_equals_tflite_micro(net, np.int16([7, 8])).tolist() == [0, 7, 8]


def test_a_float_relu_keeps_infinity():
    net = Net()
    net.op("RELU", [net.input([2], "float32")], net.output([2], "float32"))
    assert assert_equals_tflite_micro(net, np.float32([-np.inf, np.inf])).tolist() == [0, np.inf]


@pytest.mark.parametrize("declared", ["int32", "float32"])
def test_a_runtime_that_misreads_a_bias_is_no_judge(declared):
    net = Net()
    weights = net.constant(RNG.integers(-127, 128, (4, 1, 3, 2)), "int8", (0.003, 0))
    bias = net.constant([90000, -70000, 5, 30000], "int32", (0.000003, 0))
    inputs = [net.constant([1, 1, 17, 4]), weights, net.input([1, 1, 8, 2], "int16", (0.001, 0)), bias]
    table = options("TransposeConv", stride_h=1, stride_w=2, padding="VALID", quantized_bias_type=declared)
    net.op("TRANSPOSE_CONV", inputs, net.output([1, 1, 17, 4], "int16", (0.0007, 0)), table)
    record = td.pack(saved(net)).manifest["source"]
    if declared == "int32":
        assert (record["runtime"], record["result"]) == ("LiteRT", "equal")
    else:
        assert not record["checked"] and "none of its own runtimes" in record["reason"]
    biases = np.tile(np.int16([386, -300, 0, 129]), (1, 1, 17, 1))
    assert td.compare("m.tflite", "sim", inputs=np.zeros((1, 1, 8, 2), np.int16), expected=biases).ok
    assert "misreads the int32 bias" in record["notes"][0]


def test_a_quotient_of_0_is_0_and_is_packed_with_a_note():
    net = Net()
    operands = [net.input([2], "int8", (0.05, 0)) for _ in range(2)]
    net.op("DIV", operands, net.output([2], "int8", (0.25, 9)), options("Div"))
    inputs = [np.int8([0, 100]), np.int8([100, 50])]
    assert td.compare(saved(net), "sim", inputs=inputs, expected=np.int8([9, 17])).ok
    assert "quotient near 0" in td.pack("m.tflite", inputs=inputs).manifest["source"]["notes"][0]


def test_a_note_on_a_type_does_not_excuse_a_wrong_import(monkeypatch):
    net = Net()
    operands = [net.input([16], "int64") for _ in range(2)]
    net.op("MAXIMUM", operands, net.output([16], "int64"))
    record = td.pack(saved(net)).manifest["source"]
    assert record["notes"] and record["result"] == "equal"
    monkeypatch.setitem(OPERATORS, "MAXIMUM", OPERATORS["MAXIMUM"]._replace(lower=lambda site: site.input()))
    with pytest.raises(td.Error, match="differs"):
        td.pack("m.tflite", "m.tdpkg")
    assert not Path("m.tdpkg").exists()
