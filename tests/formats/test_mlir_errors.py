"""Text that cannot be understood is a ReadError. Illegal TOSA is read, and is a finding."""

import pytest

from tests.support.mlir_text import codes, constant, function
from tosa_deploy.errors import ReadError
from tosa_deploy.formats.limits import MAX_DIMENSIONS, MAX_NESTING, MAX_OPERATORS
from tosa_deploy.formats.mlir import read_mlir

T = "tensor<2xi32>"


def test_an_error_shows_the_place_the_cause_and_the_line():
    with pytest.raises(ReadError) as caught:
        function(f"  %0 = tosa.abs %x ({T}) -> {T}", f"%x: {T}")
    assert str(caught.value).splitlines() == [
        "m.mlir:2:20: expected ':', found '('",
        "  %0 = tosa.abs %x (tensor<2xi32>) -> tensor<2xi32>",
        "                   ^",
    ]


def test_the_excerpt_of_a_long_line_is_short():
    with pytest.raises(ReadError) as caught:
        constant(f'"0x{"00" * 50_000}"', T)
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (f"%0 = tosa.abs %y : ({T}) -> {T}", "%y is not defined"),
        (f"%0 = tosa.abs %0 : ({T}) -> {T}", "%0 is not defined"),
        (f"%0 = tosa.abs %x#1 : ({T}) -> {T}", "%x#1 is not defined"),
        (f"%x = tosa.abs %x : ({T}) -> {T}", "%x is defined twice"),
        (
            f"%0 = tosa.abs %x : (tensor<3xi32>) -> {T}",
            "%x is tensor<2xi32>, but is used here as tensor<3xi32>",
        ),
        (f"%0 = tosa.add %x, %x : ({T}) -> {T}", "has 2 operands, but types for 1"),
        (f"%0:999999999 = tosa.abs %x : ({T}) -> {T}", "names 999999999 results, but has 1"),
        (f"%0 = tosa.abs %x : ({T}) -> !t", "type alias !t is not defined"),
        (f"%0 = tosa.abs %x {{a = #b}} : ({T}) -> {T}", "attribute alias #b is not defined"),
        (f"%0 = tosa.abs %x {{a = 1, a = 2}} : ({T}) -> {T}", "'a' is given twice"),
        (f"%0 = tosa.abs %x {{a = 256 : i8}} : ({T}) -> {T}", "does not fit in i8"),
        (f'%0 = tosa.abs %x {{a = "\\q"}} : ({T}) -> {T}', "unknown escape"),
        (f'%0 = tosa.abs %x {{a = "b}} : ({T}) -> {T}', "a string that ends on its line"),
        (f"%0 = tosa.abs %x : ({T}) -> tensor<9223372036854775808xi8>", "does not fit in 64 bits"),
        ("%0 = other.op [[%x", "never closed"),
        ("%0 = other.op <= 1", "never closed"),
        ("hello world", "expected an operator, found 'hello'"),
    ],
)
def test_text_that_cannot_be_understood(body, cause):
    with pytest.raises(ReadError, match=r"^m\.mlir:2:\d+: ") as caught:
        function(body, f"%x: {T}")
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("literal", "type_text", "cause"),
    [
        ("[1, 2, 3]", "2xi8", "there are 3 values, but the type holds 2"),
        ("[1]", "4611686018427387904x4xi8", "there are 1 values"),
        ("", "2xi8", "there are no values"),
        ("[[1, 2, 3], [4, 5, 6]]", "3x2xi8", "do not nest"),
        ("[1 2, 3]", "2xi8", "'1 2' is not an integer"),
        ("1.5", "2xi8", "'1.5' is not an integer"),
        ("-9", "2xi4", "does not fit in i4"),
        ("0x10000", "2xf16", "does not fit in f16"),
        ('"0x010203"', "2xi16", "there are 3 bytes, but the type holds 4"),
        ('"0x0g"', "1xi8", "hexadecimal digits"),
        ('"0x01"', "2xi1", "releases disagree"),
        ("1", "?xi8", "static shape"),
    ],
)
def test_a_constant_that_is_not_what_its_type_says(literal, type_text, cause):
    with pytest.raises(ReadError) as caught:
        constant(literal, f"tensor<{type_text}>")
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("// nothing\n", "empty"),
        ("module {\n", "expected '}', but the file ends"),
        ("func.func @f() { return } func.func @f() { return }", "'f' is defined twice"),
    ],
)
def test_a_broken_file(text, cause):
    with pytest.raises(ReadError, match=cause):
        read_mlir(text)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (f"%0 = tosa.add %x : ({T}) -> {T}", "arity"),
        (f"%0 = tosa.reverse %x : ({T}) -> {T}", "attribute-value"),
        (f'%0 = tosa.reverse %x {{axis = "0"}} : ({T}) -> {T}', "attribute-value"),
        (f"%0 = tosa.maximum %x, %x {{nan_mode = KEEP}} : ({T}, {T}) -> {T}", "attribute-value"),
        (
            "%0 = tosa.clamp %h {min_val = 0.0 : f32, max_val = 1 : i16} : (tensor<2xi16>) -> tensor<2xi16>",
            "attribute-value",
        ),
        (f"%0 = tosa.const values(dense<1.0> : tensor<2xf32>) : () -> {T}", "constant-values"),
        (f"%0 = tosa.const values(dense_resource<__elided__> : {T}) : () -> {T}", "constant-values"),
        (f"%0 = tosa.variable_read @v : {T}", "variable-undeclared"),
        (f"tosa.variable @v : {T}\ntosa.variable @v : {T}", "variable-duplicate"),
        ("tosa.variable @v : tensor<*xi32>", "variable-type"),
        (f"tosa.variable @v : tensor<3xi32>\ntosa.variable_write @v, %x : {T}", "variable-type"),
    ],
)
def test_illegal_tosa_reaches_the_checker(body, code):
    assert codes(function(body, f"%x: {T}, %h: tensor<2xi16>")) == [code]


def test_a_return_that_disagrees_with_the_function_is_a_finding():
    (defect,) = read_mlir(f"func.func @main(%x: {T}) -> tensor<3xi32> {{\n return %x : {T}\n}}").defects
    assert defect.message == "'main' is declared to return tensor<3xi32>, but returns tensor<2xi32>"
    assert defect.location.line == 2


def nested(depth):
    return function("tosa.cond_if %c {\n" * depth + "} else { tosa.yield }\n" * depth, "%c: tensor<i1>")


def test_nesting_at_the_limit_and_past_it():
    assert len(list(nested(MAX_NESTING).main.walk())) == MAX_NESTING
    with pytest.raises(ReadError, match=f"limit of {MAX_NESTING}"):
        nested(MAX_NESTING + 1)


@pytest.mark.parametrize(
    "text",
    [
        "module {" * 100_000,
        "#a = " + "[" * 100_000,
        "!a = " + "tensor<" * 100_000,
        "#a = loc(" + "fused[" * 100_000,
        "a.b " + "(" * 100_000,
    ],
    ids=lambda text: text[:12],
)
def test_endless_nesting_is_refused(text):
    with pytest.raises(ReadError, match=f"limit of {MAX_NESTING}"):
        read_mlir(text)


def test_rank_at_the_limit_and_past_it():
    assert len(function("", f"%x: tensor<{'1x' * MAX_DIMENSIONS}i8>").inputs[0].shape) == MAX_DIMENSIONS
    with pytest.raises(ReadError, match=f"limit of {MAX_DIMENSIONS}"):
        function("", f"%x: tensor<{'1x' * (MAX_DIMENSIONS + 1)}i8>")


def test_too_many_operators_on_one_line_are_refused():
    with pytest.raises(ReadError, match=f"limit of {MAX_OPERATORS:,}"):
        function("%0 = tosa.abs " * (MAX_OPERATORS + 1))


def test_a_fused_location_cannot_grow_without_bound():
    aliases = "".join(f'#l{n + 1} = loc(fused[#l{n}, #l{n}, "{n}"])\n' for n in range(200))
    graph = read_mlir(f'#l0 = loc("{"a" * 100_000}")\n{aliases}func.func @f() {{ a.b loc(#l200) }}')
    assert len(graph.main.operators[0].location.origin) < 1000


def test_aliases_cannot_expand_without_bound():
    with pytest.raises(ReadError, match="aliases expand past the limit"):
        read_mlir(f"#a = {list(range(5_000))}\n#b = [{'#a, ' * 5_000}]")
