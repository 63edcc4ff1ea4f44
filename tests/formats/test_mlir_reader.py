"""Modules, functions, operators, names and locations."""

import pytest

from tests.support.graphs import describe
from tests.support.mlir_text import codes, function
from tosa_deploy.formats.detect import read_model
from tosa_deploy.formats.mlir import read_mlir
from tosa_deploy.graph import TargetEnvironment
from tosa_deploy.spec.elements import Element

T = "tensor<2xi32>"
ABS = f"tosa.abs %x : ({T}) -> {T}"
MAIN = f"func.func @main(%x: {T}) -> {T} {{\n  %0 = {ABS}\n  return %0 : {T}\n}}\n"


def names(tensors):
    return [tensor.name for tensor in tensors]


@pytest.mark.parametrize(
    "operation",
    [
        "tosa.max_pool2d %x kernel([2, 1]) stride([1, 1]) pad([0, 0, 0, 0]) nan_mode<IGNORE>",
        "tosa.max_pool2d %x {kernel = array<i64: 2, 1>, stride = #ones, pad = #zeros, nan_mode = IGNORE}",
        'tosa.max_pool2d %x {kernel = [2, 1], stride = #ones, pad = #zeros, nan_mode = "ignore", mine}',
        '"tosa.max_pool2d" (%x) <{kernel = [2 : i64, 0x1], nan_mode = #tosa.nan_mode<IGNORE>}>'
        " {stride = #ones, pad = #zeros, other.hint = affine_map<(d0) -> (d0)>}",
    ],
)
def test_every_way_to_write_attributes(operation):
    graph = read_mlir(
        f"""
        #ones = array<i64: 1, 1>
        #zeros = [0, 0, 0, 0]
        !element = f32
        !image = tensor<1x2x1x1x!element>
        func.func @main(%x: !image) {{
          %0 = {operation} : (!image) -> tensor<1x1x1x1xf32>
          return
        }}
        """
    )
    attrs = {"kernel": (2, 1), "stride": (1, 1), "pad": (0, 0, 0, 0), "nan_mode": "IGNORE"}
    assert graph.main.operators[0].attrs == attrs
    assert codes(graph) == []


def test_defaults_are_filled_in_and_bounds_take_the_inputs_type():
    body = "%0 = tosa.clamp %x {min_val = 0xFC00 : f16, max_val = 0.1} : (tensor<f16>) -> tensor<f16>"
    attrs = function(body, "%x: tensor<f16>").main.operators[0].attrs
    assert attrs == {"min_val": -float("inf"), "max_val": 0.0999755859375, "nan_mode": "PROPAGATE"}


@pytest.mark.parametrize(
    "text",
    [
        f"module {{\n{MAIN}}}",
        f"module @outer attributes {{a = {{b = [unit]}}}} {{ builtin.module {{\n{MAIN}}} }} loc(unknown)",
        f"func.func private @declared({T}) -> {T}\n{MAIN}",
        MAIN.replace("\n", " "),
        MAIN.replace(" ", "\t").replace("\n", " // note\r\n"),
        f"\ufeff// RUN: mlir-opt %s\n// -----\n{MAIN}// -----\n",
        f'"func.func"() <{{sym_name = "main", function_type = ({T}) -> {T}}}> ({{\n'
        f'^bb0(%x: {T}): %0 = {ABS} "func.return"(%0) : ({T}) -> () }}) : () -> ()',
    ],
)
def test_the_same_function_however_it_is_wrapped(text):
    assert describe(read_mlir(text)) == describe(read_mlir(MAIN))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(encoding, tmp_path):
    (tmp_path / "m.mlir").write_bytes(MAIN.replace("\n", "\r\n").encode(encoding))
    graph = read_model(tmp_path / "m.mlir")
    assert describe(graph) == describe(read_mlir(MAIN))
    assert graph.main.operators[0].location.line == 2


def test_the_parts_of_a_lit_test_do_not_share_names():
    declaring = f"func.func @f() {{\n tosa.variable 1 = dense<1> : {T}\n return\n}}\n"
    reading = f"func.func @f() {{\n %0 = tosa.variable.read 1 : {T}\n return\n}}\n"
    graph = read_mlir("// -----\n".join([declaring, declaring, reading]))
    assert [function.name for function in graph.functions] == ["f", "f_1", "f_2"]
    assert [(variable.name, variable.uid) for variable in graph.variables] == [("1", 1), ("1_1", 0)]
    assert codes(graph) == ["variable-undeclared"]


def test_the_target_environment():
    environment = (
        '<specification_version = "1.1.draft", level = none, profiles = [pro_fp], extensions = [bf16, fft]>'
    )
    graph = read_mlir(f"module attributes {{tosa.target_env = #tosa.target_env{environment}}} {{ {MAIN} }}")
    assert graph.target_env == TargetEnvironment("1.1.draft", "none", ("pro_fp",), ("bf16", "fft"))


@pytest.mark.parametrize(
    ("place", "origin"),
    [
        ('"dense/Relu"', "dense/Relu"),
        ('"a\\22\\C3\\A9"("model.py":3:4)', 'a"é'),
        ('"model.py":3:4 to :9', None),
        ("unknown", None),
        ("#both", "first;second"),
        ('fused<"pass">[#first, "model.py":1:1, #both]', "first;second"),
        ("callsite(#first at #both)", "first"),
        ('callsite("model.py":1:1 at "caller")', "caller"),
    ],
)
def test_a_location_gives_the_layers_name_and_this_files_line(place, origin):
    aliases = '#first = loc("first")\n#both = loc(fused[#first, "second"])'
    graph = read_mlir(MAIN.replace(ABS, f"{ABS} loc({place})") + aliases, "m.mlir")
    location = graph.main.operators[0].location
    assert (location.file, location.line, location.column, location.origin) == ("m.mlir", 2, 3, origin)


@pytest.mark.parametrize(
    ("argument", "extra", "expected"),
    [
        ("", "", ["TosaInput_0", "b", "TosaOutput_0"]),
        ("", 'attributes {tf.entry_function = {inputs = "p,q", outputs = "r:0"}}', ["p", "q", "r:0"]),
        (
            '{tosa.tensor_name = "n"}',
            'attributes {tf.entry_function = {inputs = "p,q"}}',
            ["n", "q", "TosaOutput_0"],
        ),
        ('{tosa.tensor_name = "b"}', "", ["b", "b_1", "TosaOutput_0"]),
    ],
)
def test_names_of_inputs_and_outputs(argument, extra, expected):
    graph = read_mlir(
        f"""func.func @main(%arg0: {T} {argument}, %b: {T}) -> {T} {extra} {{
          %0 = tosa.add %arg0, %b : ({T}, {T}) -> {T}
          return %0 : {T}
        }}"""
    )
    assert names(graph.inputs + graph.outputs) == expected


def test_a_value_returned_under_a_second_name_is_copied():
    graph = read_mlir(
        f"""func.func @main(%x: {T}) -> ({T} {{tosa.tensor_name = "y"}}, {T}, {T}) {{
          %sum = {ABS}
          return %x, %sum, %sum : {T}, {T}, {T}
        }}"""
    )
    assert names(graph.outputs) == ["y", "sum", "TosaOutput_2"]
    assert [(op.name, names(op.inputs)) for op in graph.main.operators[1:]] == [
        ("IDENTITY", ["x"]),
        ("IDENTITY", ["sum"]),
    ]
    assert codes(graph) == []


def test_a_cast_to_the_same_type_vanishes_and_one_of_sign_copies():
    graph = function(
        """%0 = builtin.unrealized_conversion_cast %x : tensor<2xi8> to tensor<2xi8>
        %1 = "builtin.unrealized_conversion_cast"(%0) : (tensor<2xi8>) -> tensor<2xui8>""",
        "%x: tensor<2xi8>",
    )
    (copy,) = graph.main.operators
    assert (copy.name, copy.inputs, copy.outputs[0].unsigned) == ("IDENTITY", graph.inputs, True)


def test_variables_and_their_uids():
    graph = read_mlir(
        f"""
        tosa.variable @plain : {T}
        tosa.variable @"a/b" {{tosa.uid = 0 : i32}} = dense<[1, 2]> : {T}
        tosa.variable @after = dense<3> : {T} {{tosa.uid = -5}}
        "tosa.variable"() <{{sym_name = "generic", type = i32,
          var_shape = dense<2> : tensor<1xindex>}}> : () -> ()
        {MAIN}"""
    )
    assert [(one.name, one.uid) for one in graph.variables] == [
        ("plain", 1),
        ("a/b", 0),
        ("after", -5),
        ("generic", 2),
    ]
    assert {(one.shape, one.element) for one in graph.variables} == {((2,), Element.INT32)}
    assert [one.initial is None or one.initial.tolist() for one in graph.variables] == [
        True,
        [1, 2],
        [3, 3],
        True,
    ]


@pytest.mark.parametrize(
    "operation",
    [
        f"arith.addi %x, %x : {T}",
        f"arith.constant sparse<[[0]], [1]> : {T}",
        f"call @other(%x) : ({T}) -> {T}",
        f"tensor.cast %x : {T} to tensor<2xf32>\n %1 = tensor.cast %0 : tensor<2xf32> to {T}",
        f"linalg.generic {{maps = [affine_map<(d0) -> (d0)>]}}\n ins(%x : {T})\n outs(%x : {T}) {{\n"
        f"^bb0(%a: i32): // a stray (\n linalg.yield %a : i32\n}} -> {T}",
        f"scf.for %i = %x to %x step %x iter_args(%a = %x) -> ({T}) {{\n scf.yield %a : {T}\n}}",
        f'"vendor.op"(%x) ({{ "vendor.end"() : () -> () }}) {{kind = #vendor<kind fast>}} : ({T}) -> {T}',
        f"tosa.invented %x {{a = 1}} : ({T}) -> {T}",
    ],
)
def test_a_foreign_operator_is_a_finding_and_reading_goes_on(operation):
    result = "%1" if "%1" in operation else "%0"
    graph = function(f"%0 = {operation}\n%2 = tosa.abs {result} : ({T}) -> {T}", f"%x: {T}")
    *foreign, last = graph.main.operators
    assert (last.name, last.inputs, last.inputs[0].type_text) == ("ABS", foreign[-1].outputs, T)
    assert codes(graph).count("foreign-operator") == len(foreign)


def test_a_foreign_operator_outside_any_function_is_a_finding():
    graph = read_mlir(f"ml_program.global private mutable @g(dense<0> : {T}) : {T}\n{MAIN}")
    assert codes(graph) == ["foreign-operator"]
