"""Each older spelling reads as the graph that its TOSA 1.0 spelling gives."""

import logging

import pytest

from tests.support.mlir_text import codes, constant, function
from tosa_deploy.formats.mlir import read_mlir
from tosa_deploy.spec.elements import Element

T = "tensor<2xi32>"
IMAGE = "tensor<1x2x2x1xi8>"
ARGUMENTS = f"%x: {T}, %c: tensor<i1>, %image: {IMAGE}, %m: tensor<1x2x2xi8>, %h: tensor<2xf16>"
WINDOW = "stride = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>"


def old_constant(literal, type_text):
    return f'%k = "tosa.const"() {{value = dense<{literal}> : {type_text}}} : () -> {type_text}\n'


@pytest.mark.parametrize(
    ("body", "name", "constants", "attrs"),
    [
        (f"%0 = tosa.int_div %x, %x : ({T}, {T}) -> {T}", "INTDIV", [], {}),
        (f"%0 = tosa.div %x, %x : ({T}, {T}) -> {T}", "INTDIV", [], {}),
        (
            "%0 = tosa.reduce_prod %h {axis = 0 : i64} : (tensor<2xf16>) -> tensor<1xf16>",
            "REDUCE_PRODUCT",
            [],
            {"axis": 0},
        ),
        (f"%0 = tosa.mul %x, %x {{shift = 3 : i8}} : ({T}, {T}) -> {T}", "MUL", [[3]], {}),
        (f"%0 = tosa.mul %x, %x : ({T}, {T}) -> {T}", "MUL", [[0]], {}),
        (
            f"%0 = tosa.reshape %x {{new_shape = array<i64: 1, 2>}} : ({T}) -> tensor<1x2xi32>",
            "RESHAPE",
            [[1, 2]],
            {},
        ),
        (f"%0 = tosa.slice %x {{start = [1], size = [1]}} : ({T}) -> tensor<1xi32>", "SLICE", [[1], [1]], {}),
        (f"%0 = tosa.tile %x {{multiples = array<i64: 3>}} : ({T}) -> tensor<6xi32>", "TILE", [[3]], {}),
        (
            old_constant("[0]", "tensor<1xi64>")
            + f"%0 = tosa.transpose %x, %k : ({T}, tensor<1xi64>) -> {T}",
            "TRANSPOSE",
            [],
            {"perms": (0,)},
        ),
        (
            old_constant("[[0, 0], [1, 2], [0, 0]]", "tensor<3x2xi64>")
            + "%0 = tosa.pad %m, %k {quantization_info = #tosa.pad_quant<input_zp = -7>}"
            " : (tensor<1x2x2xi8>, tensor<3x2xi64>) -> tensor<1x5x2xi8>",
            "PAD",
            [[0, 0, 1, 2, 0, 0], [-7]],
            {},
        ),
        (
            old_constant("5", "tensor<i32>")
            + "%s = tosa.const_shape {value = dense<1> : tensor<2xindex>} : () -> !tosa.shape<2>\n"
            f"%0 = tosa.pad %x, %s, %k : ({T}, !tosa.shape<2>, tensor<i32>) -> tensor<4xi32>",
            "PAD",
            [[1, 1], [5]],
            {},
        ),
        (
            old_constant("9", "tensor<1xi32>")
            + f"%0 = tosa.conv2d %image, %image, %k {{{WINDOW}, dilation = [1, 1],"
            " quantization_info = #tosa.conv_quant<input_zp = -128, weight_zp = 2>}"
            f" : ({IMAGE}, {IMAGE}, tensor<1xi32>) -> tensor<1x1x1x1xi32>",
            "CONV2D",
            [[9], [-128], [2]],
            {"acc_type": Element.INT32},
        ),
        (
            f"%0 = tosa.avg_pool2d %image {{{WINDOW}, kernel = [1, 1], input_zp = 1, output_zp = 2}}"
            f" : ({IMAGE}) -> {IMAGE}",
            "AVG_POOL2D",
            [[1], [2]],
            {"acc_type": Element.INT32},
        ),
        (
            "%0 = tosa.matmul %m, %m {quantization_info = #tosa.matmul_quant<a_zp = 1, b_zp = 2>}"
            " : (tensor<1x2x2xi8>, tensor<1x2x2xi8>) -> tensor<1x2x2xi32>",
            "MATMUL",
            [[1], [2]],
            {},
        ),
        (
            f"%0 = tosa.negate %image {{input1_zp = 1 : i32, output_zp = 2 : i32}} : ({IMAGE}) -> {IMAGE}",
            "NEGATE",
            [[1], [2]],
            {},
        ),
        (
            f"%0 = tosa.clamp %image {{min_int = -3, max_int = 999, min_fp = 0.0, max_fp = 0.0}}"
            f" : ({IMAGE}) -> {IMAGE}",
            "CLAMP",
            [],
            {"min_val": -3, "max_val": 127},
        ),
        (
            "%0 = tosa.clamp %h {min_int = 0, max_int = 0, min_fp = 0.5 : f32, max_fp = 3.4e38 : f32}"
            " : (tensor<2xf16>) -> tensor<2xf16>",
            "CLAMP",
            [],
            {"min_val": 0.5, "max_val": float("inf")},
        ),
        (
            "%0 = tosa.rescale %image {input_zp = -1 : i32, output_zp = 200 : i32,"
            " multiplier = array<i32: 1073741824>,"
            " shift = array<i8: 30>, scale32 = true, double_round = true, per_channel = false}"
            f" : ({IMAGE}) -> tensor<1x2x2x1xui8>",
            "RESCALE",
            [[1 << 30], [30], [-1], [-56]],
            {"rounding_mode": "DOUBLE_ROUND", "input_unsigned": False, "output_unsigned": True},
        ),
        (
            "%0 = tosa.resize %image {scale = [2, 1, 1, 1], offset = [0, 0], border = [1, 0],"
            ' mode = "NEAREST_NEIGHBOR"}'
            f" : ({IMAGE}) -> tensor<1x4x2x1xi8>",
            "RESIZE",
            [[2, 1, 1, 1], [0, 0], [1, 0]],
            {"mode": "NEAREST"},
        ),
        (
            f'%0 = tosa.custom %x {{identifier = "f", config = "d", implementation_attrs = "\\01"}}'
            f" : ({T}) -> {T}",
            "CUSTOM",
            [],
            {"operator_name": "f", "domain_name": "d", "implementation_attrs": b"\1"},
        ),
    ],
)
def test_an_old_operator_becomes_a_legal_one(body, name, constants, attrs):
    graph = function(body, ARGUMENTS)
    operator = graph.main.operators[-1]
    assert operator.name == name
    assert [tensor.data.tolist() for tensor in operator.inputs if tensor.data is not None] == constants
    assert attrs.items() <= operator.attrs.items()
    assert len(graph.main.operators) == len(constants) + 1
    assert codes(graph) == []


def test_an_upgrade_is_noted(caplog):
    with caplog.at_level(logging.INFO):
        function(f"%0 = tosa.mul %x, %x {{shift = 0 : i8}} : ({T}, {T}) -> {T}", ARGUMENTS)
    assert caplog.messages == ["m.mlir: upgraded MUL from the forms of TOSA 0.80"]


@pytest.mark.parametrize(
    "body",
    [
        f"%0 = tosa.fully_connected %x, %x, %x : ({T}, {T}, {T}) -> {T}",
        f"%0 = tosa.negate %image {{quantization_info = #other.form<1>}} : ({IMAGE}) -> {IMAGE}",
        f"%0 = tosa.transpose %x, %x : ({T}, {T}) -> {T}",
        f"%0 = tosa.negate %image {{input1_zp = 128 : i32}} : ({IMAGE}) -> {IMAGE}",
    ],
)
def test_an_old_form_with_no_one_meaning_is_named(body):
    assert codes(function(body, ARGUMENTS))[0] == "tosa-0.80"


@pytest.mark.parametrize(
    ("declaration", "read", "write", "name", "uid"),
    [
        (
            f"tosa.variable @v = dense<-1> : {T}",
            f"tosa.variable.read @v : {T}",
            f"tosa.variable.write @v, %0 : {T}",
            "v",
            0,
        ),
        (
            f"tosa.variable 7 = dense<-1> : {T}",
            f"tosa.variable.read 7 : {T}",
            f"tosa.variable.write 7, %0 : {T}",
            "7",
            7,
        ),
        (
            f'"tosa.variable"() <{{name = 7 : i32, type = {T}, initial_value = dense<-1> : {T}}}> : () -> ()',
            f'"tosa.variable.read"() <{{name = 7 : i32}}> : () -> {T}',
            f'"tosa.variable.write"(%0) <{{name = 7 : i32}}> : ({T}) -> ()',
            "7",
            7,
        ),
    ],
)
def test_old_variables_inside_a_function(declaration, read, write, name, uid):
    graph = function(f"{declaration}\n%0 = {read}\n{write}")
    (variable,) = graph.variables
    assert (variable.name, variable.uid, variable.initial.tolist()) == (name, uid, [-1, -1])
    assert [(op.name, op.attrs["name"]) for op in graph.main.operators] == [
        ("VARIABLE_READ", name),
        ("VARIABLE_WRITE", name),
    ]
    assert codes(graph) == []


@pytest.mark.parametrize("head", [f"-> ({T})", f": tensor<i1> -> {T}"])
def test_a_cond_if_without_block_arguments_gets_what_it_uses_as_operands(head):
    graph = read_mlir(
        f"""func.func @main(%c: tensor<i1>, %x: {T}, %y: {T}) -> {T} {{
          %0 = tosa.cond_if %c {head} {{
            %1 = tosa.abs %y : ({T}) -> {T}
            tosa.yield %1 : {T}
          }} else {{
            tosa.yield %x : {T}
          }}
          return %0 : {T}
        }}"""
    )
    (choice,) = graph.main.operators
    then, otherwise = choice.blocks
    assert [tensor.name for tensor in choice.inputs] == ["c", "y", "x"]
    assert then.operators[0].inputs == then.inputs[:1]
    assert otherwise.outputs == otherwise.inputs[1:]
    assert codes(graph) == []


def test_a_loop_that_captures_is_left_for_the_checker():
    body = f"""%0 = tosa.while_loop (%a = %x) : ({T}) -> {T} {{ tosa.yield %c : tensor<i1> }}
        do {{ ^bb0(%a: {T}): tosa.yield %a : {T} }}"""
    assert codes(function(body, ARGUMENTS)) == ["captured-value"]


@pytest.mark.parametrize("name", ["@held", "3"])
def test_each_function_may_declare_its_own_variable(name):
    text = "".join(
        f"""func.func @{function_name}(%x: {type_text}) {{
          tosa.variable {name} : {type_text}
          tosa.variable.write {name}, %x : {type_text}
          return
        }}"""
        for function_name, type_text in (("one", "tensor<f32>"), ("other", "tensor<2xi8>"))
    )
    graph = read_mlir(text)
    assert codes(graph) == []
    assert [variable.shape for variable in graph.variables] == [(), (2,)]


def test_one_function_may_not_declare_a_variable_twice():
    assert codes(function("tosa.variable 3 : tensor<f32>\n" * 2)) == ["variable-duplicate"]


def test_a_uid_can_stand_for_the_name():
    graph = function("""
        "tosa.variable"() <{uid = 3 : i32, initial_value = dense<1> : tensor<4xi8>}> : () -> ()
        %0 = "tosa.variable_read"() <{uid = 3 : i32}> : () -> tensor<4xi8>""")
    assert codes(graph) == []
    assert [(variable.name, variable.uid) for variable in graph.variables] == [("3", 3)]


def test_an_enum_may_be_followed_by_a_type():
    body = "%0 = tosa.reduce_max %x {nan_mode = #tosa.nan_mode<IGNORE> : i32, axis = 0 : i32} : tensor<1xf32>"
    assert function(body, "%x: tensor<1xf32>").main.operators[0].attrs["nan_mode"] == "IGNORE"


def test_mxint8_values_may_be_strings():
    assert constant('["0x01", "0xFE"]', "tensor<2x!tosa.mxint8>").data.tolist() == [1, -2]
