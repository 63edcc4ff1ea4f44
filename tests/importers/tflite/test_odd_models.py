"""Models that TFLite Micro runs, but that converters seldom write."""

from pathlib import Path

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.tflite_cases import CASES
from tests.support.tflite_cases.stateful import handle
from tests.support.tflite_files import Net, options
from tosa_deploy.device.source.process import RUNTIMES, Runtime
from tosa_deploy.importers.tflite.operators import OPERATORS

pytestmark = pytest.mark.usefixtures("scratch")

RNG = np.random.default_rng(0)
PAIR = [2], "int8", (0.5, 0)


@pytest.fixture
def only_litert(monkeypatch):
    """As on macOS and Windows."""
    monkeypatch.setattr(Runtime, "is_installed", property(lambda one: one is not RUNTIMES["tflite"][0]))


def saved(net):
    Path("m.tflite").write_bytes(net.content())
    return "m.tflite"


def assert_equals_tflite_micro(net, inputs):
    result = td.compare(saved(net), "host", against="source", inputs=inputs, atol=0, rtol=0)
    assert result.ok, result
    assert {one.against for one in result.tensors[: len(net.graph.outputs)]} == {"TFLite Micro"}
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
        assert not record["checked"] and record["reason"].count("cannot judge the int32 bias") == 2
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


def drawn(name, seed=0):
    return next(case for case in CASES if str(case) == name).draw(seed)


def test_an_operator_that_writes_a_variable_tensor_keeps_the_value():
    net = Net()
    total = net.output(*PAIR, variable=True)
    net.op("ADD", [net.input(*PAIR), total], total, options("Add"))
    steps = np.int8([[1, 2], [10, 20], [5, -5]])
    assert_equals_tflite_micro(net, steps)
    assert td.compare("m.tflite", "sim", inputs=steps, expected=np.int8([[1, 2], [11, 22], [16, 17]])).ok


def test_an_int16_variable_tensor_starts_at_0_whatever_its_zero_point():
    net, kind = Net(), ([2], "int16", (0.1, 9))
    net.op("MAXIMUM", [net.input(*kind), net.tensor(*kind, variable=True)], net.output(*kind))
    assert assert_equals_tflite_micro(net, np.int16([-4, 4])).tolist() == [0, 4]


def test_an_input_that_is_overwritten_comes_out_changed():
    net = Net()
    x = net.input(*PAIR)
    net.graph.outputs.append(net.op("ADD", [x, x], x, options("Add")))
    assert assert_equals_tflite_micro(net, np.int8([3, -8])).tolist() == [6, -16]


def test_an_lstm_takes_a_state_that_is_an_input_from_the_caller():
    draw = drawn("UNIDIRECTIONAL_SEQUENCE_LSTM-int8-lstm")
    hidden = draw.graph.operators[0].inputs[18]
    draw.graph.inputs.append(hidden)
    draw.graph.outputs.append(hidden)
    inputs = [draw.values([2, *draw.graph.tensors[index].shape]) for index in draw.graph.inputs]
    assert_equals_tflite_micro(draw, inputs)


def call_once(net, values):
    start = Net(net)
    start.op("ASSIGN_VARIABLE", [handle(start, "v"), start.constant(values, *PAIR[1:])], [])
    return options("CallOnce", init_subgraph_index=start.index)


def test_a_call_once_inside_a_branch_is_refused():
    net = Net()
    once, side = call_once(net, [1, 2]), Net(net)
    side.op("CALL_ONCE", [], [], once)
    table = options("If", then_subgraph_index=side.index, else_subgraph_index=side.index)
    net.op("IF", [net.input([1], "bool")], [], table)
    net.op("READ_VARIABLE", [handle(net, "v")], net.output(*PAIR))
    (finding,) = td.check(td.load(saved(net))).findings
    assert "inside a branch or a loop" in finding.message


@pytest.mark.parametrize("first", ["ASSIGN_VARIABLE", "READ_VARIABLE"])
def test_a_late_call_once_runs_where_it_stands(first):
    net = Net()
    once, x = call_once(net, [1, 2]), net.input(*PAIR)
    if first == "ASSIGN_VARIABLE":
        net.op(first, [handle(net, "v"), x], [])
    else:
        net.op(first, [handle(net, "v")], net.output(*PAIR))
    net.op("CALL_ONCE", [], [], once)
    net.op("READ_VARIABLE", [handle(net, "v")], net.output(*PAIR))
    net.op("ASSIGN_VARIABLE", [handle(net, "v"), x], [])
    assert_equals_tflite_micro(net, np.int8([[5, 6], [7, 8], [9, 10]]))


@pytest.mark.parametrize(
    ("case", "seed"),
    [
        ("SUM-int8-reduction", 0),
        ("SUM-int16-reduction", 0),
        ("RSQRT-int16-inverse_root", 0),
        ("SVDF-int8-svdf", 0),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM-int8-lstm", 0),
        ("FULLY_CONNECTED-int16-dense", 1),
        ("RELU6-int8-unary", 1),
        ("ADD-int32-arithmetic", 0),
    ],
)
def test_litert_does_not_judge_what_it_computes_otherwise(case, seed, only_litert):
    record = td.pack(saved(drawn(case, seed))).manifest["source"]
    assert not record["checked"]
    assert record["reason"].startswith("LiteRT cannot judge")
    assert case.split("-")[0].split("_")[-1] in record["reason"]


@pytest.mark.parametrize(("scale", "is_judged"), [(3.9, True), (4, False), (3700, False)])
def test_litert_judges_a_logistic_unless_its_steps_are_coarse(scale, is_judged, only_litert):
    net = Net()
    net.op("LOGISTIC", [net.input([256], "int8", (scale, 5))], net.output([256], "int8", (1 / 256, -128)))
    packed = td.pack(saved(net), inputs=np.arange(-128, 128, dtype=np.int8))
    assert packed.manifest["source"]["checked"] == is_judged


def test_an_lstm_of_one_batch_is_not_mistaken_for_the_reshape_after_it():
    draw = drawn("UNIDIRECTIONAL_SEQUENCE_LSTM-int8-lstm", 9)
    result = draw.graph.outputs.pop()
    assert draw.graph.tensors[result].shape == [1, 1, 3]
    draw.op("RESHAPE", [result, draw.constant([3])], draw.output([3], "int8", (1, 0)))
    first, _ = td.load(saved(draw)).origin.counterparts
    assert first.operator == "operator 0 (UNIDIRECTIONAL_SEQUENCE_LSTM)"
