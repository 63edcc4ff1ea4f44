"""One small graph beside each finding that the conformance cases do not reach."""

import numpy as np
import pytest

from tests.support.findings import codes, findings, one_operator
from tosa_deploy.checker import CODES, audit, check
from tosa_deploy.formats.mlir import read_mlir
from tosa_deploy.graph import Block, Graph, Operator, Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.target import Target


def passing(type_text):
    return f"func.func @main(%x: {type_text}) -> {type_text} {{ return %x : {type_text} }}"


def applying(operator, source, result):
    return f"""func.func @main(%x: {source}) -> {result} {{
      %y = "tosa.{operator}"(%x) : ({source}) -> {result}
      return %y : {result}
    }}"""


@pytest.mark.parametrize(
    ("type_text", "code"),
    [
        ("!tosa.shape<2>", "signature-type"),
        ("tensor<*xf32>", "unranked-tensor"),
        ("tensor<2x0xf32>", "dimension"),
        ("tensor<?x2xf32>", "dynamic-shape"),
        ("tensor<2xf64>", "element-type"),
        ("tensor<2xui64>", "element-type"),
        ("memref<2xf32>", "element-type"),
        ("tensor<2xi64>", "needs-version"),
        ("tensor<1x1x1x1x1x1x1xf32>", "max-rank"),
        ("tensor<536870912xf32>", "max-log2-size"),
    ],
)
def test_the_signature(type_text, code):
    assert codes(passing(type_text)) == [code]
    assert codes(passing(type_text), validate_function_signature=False) == []


def test_an_operand_is_judged_even_when_the_signature_is_not():
    text = applying("abs", "tensor<?xf32>", "tensor<?xf32>")
    (finding,) = findings(text, validate_function_signature=False)
    assert (finding.code, finding.location.line) == ("dynamic-shape", 2)
    assert codes(text, spec="1.1") == []


def test_unsigned_types_pass_unless_strict_or_read_as_signed():
    assert codes(passing("tensor<2xui8>")) == []
    assert codes(passing("tensor<2xui8>"), strict=True) == ["unsigned-type"]
    assert codes(applying("cast", "tensor<2xui8>", "tensor<2xf32>")) == ["unsigned-type"]


def test_what_converters_write_passes_unless_strict():
    for graph in (
        one_operator("CAST", (2,), "int32", result="int32"),
        one_operator("RESHAPE", (6,), "int8", [2, -1]),
    ):
        assert codes(graph) == []
        assert codes(graph, strict=True) == ["nonstandard"]


def test_int4_is_symmetric_for_a_strict_target():
    builder = Builder()
    builder.constant([-7, 7], "int4")
    assert codes(builder, strict=True) == []
    builder.constant([-8], "int4")
    assert (codes(builder), codes(builder, strict=True)) == ([], ["nonstandard"])


def test_invalid_type_combinations_can_be_allowed():
    text = applying("abs", "tensor<2xi8>", "tensor<2xi8>")
    (finding,) = findings(text)
    assert (finding.code, finding.message) == ("type-combination", "no profile or extension has ABS of int8")
    assert "int32" in finding.fix
    assert codes(text, allow_invalid_op_datatype_combinations=True) == []
    mismatched = applying("abs", "tensor<2xi32>", "tensor<2xf32>")
    assert codes(mismatched, allow_invalid_op_datatype_combinations=True) == ["operand-type"]


@pytest.mark.parametrize(
    ("element", "target", "message"),
    [
        ("fp32", {"profiles": "pro-int"}, "ABS of fp32 needs the profile pro-fp"),
        ("bf16", {"extensions": "none"}, "ABS of bf16 needs the extension bf16"),
        ("int64", {}, "ABS of int64 needs TOSA 1.1 and the extension int64"),
    ],
)
def test_a_target_finding_names_what_is_lacking(element, target, message):
    builder = Builder()
    builder.output(builder.op("ABS", builder.constant([1], element)))
    assert [(one.kind, one.message) for one in findings(builder, **target)] == [("target", message)]


def test_a_constant_that_no_operator_answers_for_is_reported_itself():
    builder = Builder()
    builder.output(builder.constant([1.5]))
    assert codes(builder, profiles="pro-int") == ["needs-profile"]


def test_matmul_broadcasts_only_from_1_1():
    graph = one_operator("MATMUL", (2, 1, 4, 8), "fp32", np.ones((3, 8, 5)))
    assert graph.outputs[0].shape == (2, 3, 4, 5)
    assert codes(graph) == ["needs-version"]
    assert codes(graph, spec="1.1") == []


def test_a_computed_zero_point_needs_the_dynamic_extension():
    builder = Builder()
    builder.output(builder.op("NEGATE", builder.input("x", (4,), "int8"), builder.input("zp", (1,), "int8")))
    assert codes(builder, extensions="none") == ["constant-operand"]
    assert audit(builder.build()).smallest_target.extensions == ("dynamic",)


@pytest.mark.parametrize(
    "graph",
    [
        one_operator("MUL", (2,), "fp32", 2, shift=1),
        one_operator("MUL", (2,), "int32", 2, shift=64),
        one_operator(
            "SCATTER", (2, 4, 1), "int8", np.int32([[0, 1, 2], [3, 1, 3]]), np.ones((2, 3, 1), np.int8)
        ),
    ],
)
def test_constants_that_spoil_every_run(graph):
    assert codes(graph) == ["unpredictable"]


def test_two_batches_may_scatter_to_one_row():
    indices = np.int32([[0, 1], [1, 0]])
    assert codes(one_operator("SCATTER", (2, 4, 1), "int8", indices, np.ones((2, 2, 1), np.int8))) == []


@pytest.mark.parametrize(("multiplier", "shift"), [(1, 1), (1, 63), (-1, 30)])
def test_only_a_strict_target_foresees_a_bad_rescale(multiplier, shift):
    graph = one_operator("RESCALE", (2,), "int8", multiplier, shift, result="int8")
    assert codes(graph) == []
    assert codes(graph, strict=True) == ["unpredictable"]


def test_a_bound_of_nan():
    assert codes(one_operator("CLAMP", (2,), "fp32", min_val=float("nan"), max_val=1)) == ["value-range"]


def test_operators_can_be_dropped_for_one_type():
    dropped = ["reduce_max:INT32"]
    assert codes(one_operator("REDUCE_MAX", (2,), "int32", axis=0), dropped_operators=dropped) == [
        "dropped-operator"
    ]
    assert codes(one_operator("REDUCE_MAX", (2,), "int8", axis=0), dropped_operators=dropped) == []


def chain(length=3):
    builder = Builder()
    tensor = builder.input("x", (2,), "fp32")
    for _ in range(length):
        tensor = builder.op("ABS", tensor)
    builder.output(tensor)
    return builder.build()


def test_a_cycle():
    graph = chain()
    graph.main.operators[0].inputs = list(graph.outputs)
    assert codes(graph) == ["cycle"]


def test_a_dangling_value():
    graph = chain()
    graph.main.operators[1].inputs = [Tensor("ghost", (2,), Element.FP32)]
    assert codes(graph) == ["undefined-value"]


def test_a_value_defined_twice():
    graph = chain()
    graph.main.operators.append(graph.main.operators[-1])
    assert codes(graph) == ["redefined-value"]


def test_repeated_names():
    inputs = [Tensor("x", (2,), Element.FP32) for _ in range(2)]
    assert codes(Graph([Block("f", inputs), Block("f")])) == ["duplicate-name"] * 2
    assert codes(Graph([])) == ["no-function"]


def test_a_missing_attribute():
    graph = one_operator("REVERSE", (2,), "fp32", axis=0)
    graph.main.operators[0].attrs.clear()
    assert [one.message for one in findings(graph)] == ["REVERSE: the attribute axis is missing"]


@pytest.mark.parametrize("values", [None, np.zeros(3, np.int8), np.zeros(2, np.int16)])
def test_a_constant_that_does_not_fill_its_type(values):
    constant = Tensor("c", (2,), Element.INT8, values)
    assert codes(Graph([Block("main", [], [Operator("CONST", [], [constant])], [constant])])) == [
        "constant-values"
    ]


def test_an_illegal_type_is_reported_where_it_enters():
    graph = chain(50)
    for tensor in [*graph.inputs, *(operator.outputs[0] for operator in graph.main.operators)]:
        tensor.element = Element.FP64
    assert codes(graph) == ["element-type"]


def test_every_function_and_every_fault_is_reported_with_its_line():
    text = "\n".join(
        [
            applying("abs", "tensor<2xi8>", "tensor<2xi8>").replace("main", "first"),
            applying("abs", "tensor<2xf32>", "tensor<3xf32>").replace("main", "second"),
            applying("abs", "tensor<2xf32>", "tensor<2xf32>").replace("tosa.abs", "tfl.abs"),
        ]
    )
    found = findings(text)
    assert [(one.code, one.location.line) for one in found] == [
        ("type-combination", 2),
        ("result-shape", 6),
        ("foreign-operator", 10),
    ]
    assert all(
        one.fix and one.location.file == "test.mlir" and CODES[one.code].kind == one.kind for one in found
    )


def test_the_module_names_its_own_target():
    text = f"""module attributes {{tosa.target_env = #tosa.target_env<
      specification_version = "1.0", level = "8k", profiles = [pro_int], extensions = []>}} {{
      {applying("abs", "tensor<f32>", "tensor<f32>")}
    }}"""
    graph = read_mlir(text, "test.mlir")
    assert [one.code for one in check(graph).findings] == ["needs-profile"]
    assert check(graph, Target()).ok
    misspelt = read_mlir(text.replace("pro_int", "pro_max"), "test.mlir")
    assert [one.code for one in check(misspelt).findings] == ["target-env"]


def test_the_audit_finds_the_smallest_target():
    graph = one_operator("RESCALE", (2, 3), "int32", 1 << 30, 31, result="int8", rounding_mode="double_round")
    result = audit(graph)
    assert result.smallest_target == Target(profiles="pro-int", extensions="doubleround")
    used = {room.name: (room.value, room.spare) for room in result.headroom if room.location}
    assert used == {"max_rank": (2, 4), "max_log2_size": (24, 2**31 - 25)}
    graph.outputs[0].shape = (3, 2)
    assert audit(graph).smallest_target is None


@pytest.mark.parametrize("type_text", ["f32", "memref<2xf32>"])
def test_an_argument_that_is_no_tensor(type_text):
    (finding,) = findings(f"func.func @main(%x: {type_text}) {{ return }}")
    assert finding.message == f"input 'x' is {type_text}, which is not a tensor"


def test_a_branch_cannot_return():
    text = """func.func @main(%c: tensor<i1>) {
      tosa.cond_if %c : tensor<i1> { return } else { tosa.yield }
      return
    }"""
    assert codes(text) == ["region-signature"]
