import logging
from dataclasses import replace

import numpy as np
import pytest

from tests.support.findings import codes, one_operator
from tests.support.graphs import describe
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.errors import UsageError
from tosa_deploy.formats.mlir import read_mlir
from tosa_deploy.graph import Graph
from tosa_deploy.graph.builder import Builder
from tosa_deploy.graph.prepare import prepare, repair
from tosa_deploy.graph.version import required_version

CAPTURING = """
func.func @main(%step: tensor<i32>, %limit: tensor<i32>) -> tensor<i32> {
  %zero = "tosa.const"() <{values = dense<0> : tensor<i32>}> : () -> tensor<i32>
  %sum = tosa.while_loop (%a = %zero) : (tensor<i32>) -> tensor<i32> {
    %go = tosa.greater %limit, %a : (tensor<i32>, tensor<i32>) -> tensor<i1>
    tosa.yield %go : tensor<i1>
  } do {
  ^bb0(%a: tensor<i32>):
    %next = tosa.while_loop (%b = %a) : (tensor<i32>) -> tensor<i32> {
      %same = tosa.equal %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
      tosa.yield %same : tensor<i1>
    } do {
    ^bb0(%b: tensor<i32>):
      %more = tosa.add %b, %step : (tensor<i32>, tensor<i32>) -> tensor<i32>
      %kept = tosa.add %more, %zero : (tensor<i32>, tensor<i32>) -> tensor<i32>
      tosa.yield %kept : tensor<i32>
    }
    tosa.yield %next : tensor<i32>
  }
  return %sum : tensor<i32>
}"""


def operator_names(graph):
    return [operator.name for operator in graph.main.walk()]


def prepared(graph, shapes=None):
    """Also proves that the graph itself is left alone."""
    before = describe(graph)
    result = prepare(graph, shapes)
    assert describe(graph) == before
    return result


def test_captured_values_become_operands_at_every_depth(caplog):
    graph = read_mlir(CAPTURING, "loop.mlir")
    assert codes(graph) == ["captured-value"] * 2
    with caplog.at_level(logging.INFO):
        repaired = prepared(graph)
    assert caplog.text.count("captured outer values") == 2
    assert codes(repaired, strict=True) == []
    inputs = dict(zip((tensor.name for tensor in graph.inputs), np.int32([4, 10]), strict=True))
    assert list(SimulatorDevice().load(repaired).run(inputs).values()) == [12]


def test_a_cast_that_changes_nothing_becomes_an_identity():
    assert operator_names(prepared(one_operator("CAST", (2,), "int8", result="int8"))) == ["IDENTITY"]


def test_a_dynamic_batch_becomes_one_with_a_note(caplog):
    with caplog.at_level(logging.INFO):
        graph = prepared(one_operator("RESHAPE", (None, 2, 3), "int8", [-1, 6]))
    assert "'x' has a dynamic batch, now set to 1" in caplog.text
    assert operator_names(graph) == ["CONST_SHAPE", "RESHAPE"]
    assert graph.main.operators[0].outputs[0].data.tolist() == [1, 6]
    assert codes(graph, strict=True) == []


def test_repair_alone_leaves_a_graph_dynamic():
    graph = one_operator("RESHAPE", (None, 2, 3), "int8", [-1, 6])
    assert repair(graph) is graph
    assert required_version(graph) == "1.1"


@pytest.mark.parametrize("name", ["x", "TosaInput_0"])
def test_a_given_shape_reaches_an_open_slice(name):
    graph = prepared(one_operator("SLICE", (None, 4), "int8", [1, 0], [-1, 2]), {name: (5, 4)})
    assert graph.outputs[0].shape == (4, 2)
    assert codes(graph, strict=True) == []


def test_shapes_are_inferred_through_control_flow():
    builder = Builder()
    x, flag = builder.input("x", (None, 2), "fp32"), builder.input("flag", (), "bool")

    def doubled(tensor):
        return builder.op("CONCAT", tensor, tensor, axis=0)

    (y,) = builder.cond_if(flag, [x], doubled, doubled)
    builder.output(builder.while_loop([y], lambda _: flag, lambda tensor: builder.op("ABS", tensor))[0])
    graph = prepared(builder.build(), {"x": (3, 2)})
    assert graph.outputs[0].shape == (6, 2)
    assert codes(graph) == []


def paired_rows():
    builder = Builder()
    x = builder.input("x", (None, 3), "fp32")
    rows = builder.op("DIM", x, axis=0)
    builder.op_results("ASSERT_EQUAL_SHAPE", builder.op("MOD_SHAPE", rows, [2]), [0])
    shape = builder.op("CONCAT_SHAPE", builder.op("DIV_FLOOR_SHAPE", rows, [2]), [6])
    builder.output(builder.op("RESHAPE", x, shape))
    return builder.build()


def test_shape_operators_are_evaluated():
    assert codes(paired_rows(), spec="1.1", extensions="shape") == []
    graph = prepared(paired_rows(), {"x": (8, 3)})
    assert operator_names(graph) == ["CONST_SHAPE", "RESHAPE"]
    assert graph.outputs[0].shape == (4, 6)
    assert required_version(graph) == "1.0"


def test_a_shape_that_does_not_suit_the_graph_is_left_for_the_checker():
    assert codes(prepared(paired_rows(), {"x": (7, 3)}), spec="1.1") == ["operand-shape"] * 2


def test_an_extent_past_64_bits_is_left_for_the_checker():
    graph = prepared(one_operator("RESHAPE", (None, 2**40), "int8", [-1]), {"x": (2**40, 2**40)})
    assert codes(graph, level="none") == ["max-log2-size", "value-range"]


def test_a_result_that_nothing_decides_is_a_finding():
    builder = Builder()
    builder.output(builder.custom("unique", [builder.input("x", (4,), "int8")], [((-1,), "int8")])[0])
    graph = prepared(builder.build())
    assert codes(graph, spec="1.1") == ["unresolved-shape"]
    assert len(prepared(graph).defects) == 1


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (None, "give its shape, as in --shape x=1x1x3"),
        ({"y": (1, 1, 3)}, "the graph's inputs are: 'x'"),
        ({"x": (1, 1, 4)}, r"tensor<\?x\?x3xf32>, so it cannot have the shape \[1, 1, 4\]"),
        ({"x": (1, 3)}, "cannot have the shape"),
        ({"x": (0, 1, 3)}, "cannot have the shape"),
    ],
)
def test_a_wrong_shape_says_what_was_expected(shapes, message):
    with pytest.raises(UsageError, match=message):
        prepare(one_operator("ABS", (None, None, 3), "fp32"), shapes)


def test_only_the_entry_function_is_kept():
    function = one_operator("ABS", (2,), "fp32").main
    graph = Graph([function, replace(function, name="other")], entry="other")
    assert [kept.name for kept in prepare(graph).functions] == ["other"]


TWO_FUNCTIONS = """
tosa.variable @shared = dense<1> : tensor<2xi8>
func.func @broken() -> tensor<2xi8> {
  tosa.variable @own : tensor<1x1x1x1x1x1x1xi8>
  %0 = "tosa.const"() {values = dense<1> : tensor<3xi8>} : () -> tensor<2xi8>
  return
}
tosa.variable @later = dense<1> : tensor<2xi8>
func.func @main() {
  return
}"""


def test_another_function_takes_its_faults_and_its_own_variables_with_it():
    graph = read_mlir(TWO_FUNCTIONS)
    assert codes(graph) == ["constant-values", "function-result", "max-rank"]
    assert codes(prepare(graph)) == []
    assert [variable.name for variable in prepare(graph).variables] == ["shared", "later"]
    graph.entry = "broken"
    assert codes(prepare(graph)) == ["constant-values", "function-result", "max-rank"]
