"""Forms that real producers write and that have one meaning: each gives the right values, unless strict."""

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.commands import cli
from tests.support.findings import codes, findings
from tests.support.shared import ROOT
from tests.support.tools import arm_tool
from tosa_deploy.errors import ReadError
from tosa_deploy.formats.mlir import read_mlir

FAULTS = ROOT / "tests" / "faults"
T = "tensor<2xi32>"


def main(arguments, body, result):
    return f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn %y : {result}\n}}"


def run(graph, inputs, device="sim"):
    with td.open_device(device) as opened:
        model = opened.load(graph)
        arrays = {
            one.name: np.array(value, one.dtype) for one, value in zip(graph.inputs, inputs, strict=True)
        }
        return model.run(arrays)["y"].tolist()


@pytest.mark.parametrize(
    ("name", "inputs", "expected"),
    [
        ("arith_constant_operand", [[1, 2, 3]], [5, 7, 9]),
        ("tensor_cast_to_dynamic", [np.full((2, 6), -1.5)], [[1.5] * 6] * 2),
        (
            "slice_minus_one_static",
            [np.arange(35).reshape(5, 7)],
            [[15, 16, 17, 18], [22, 23, 24, 25], [29, 30, 31, 32]],
        ),
        ("old_fully_connected_int8", [[[1, 2, 3]]], [[6 - 14 + 24 + 10, 24 + 35 - 48 - 10]]),
        ("old_pad_runtime_value", [[[1, 2], [3, 4]], 9], [[9, 9, 9, 9], [1, 2, 9, 9], [3, 4, 9, 9]]),
    ],
)
def test_it_converts_with_a_note_to_strict_tosa(name, inputs, expected, tmp_path):
    arm_tool("tosa_reference_model")
    source, output = FAULTS / f"{name}.mlir", tmp_path / "out.tosa"
    assert "note: " in cli("convert", source, "-o", output, status=0).err
    cli("check", source, status=0)
    assert "[nonstandard]" in cli("check", source, "--strict", status=1).out
    cli("check", output, "--strict", status=0)
    assert run(td.load(source), inputs) == run(td.load(output), inputs, "ref") == expected


@pytest.mark.parametrize("name", ["strict_missing_shift", "strict_short_cond_if", "strict_quant_any"])
def test_strict_refuses_what_the_reader_repairs(name, tmp_path):
    source, output = FAULTS / f"{name}.mlir", tmp_path / "out.mlir"
    cli("check", source, status=0)
    assert cli("check", source, "--strict", status=1).out.count("[nonstandard]") == 1
    cli("convert", source, "-o", output, "--strict", status=0)
    cli("check", output, "--strict", status=0)


@pytest.mark.parametrize(
    "body",
    [
        f"%y = tosa.int_div %x, %x : ({T}, {T}) -> {T}",
        f'%y = "tosa.const"() {{value = dense<1> : {T}}} : () -> {T}',
        f"tosa.variable @v = dense<1> : tensor<2xi8>"
        f" %v = tosa.variable.read @v : tensor<2xi8> %y = tosa.abs %x : {T}",
        f"%y = tensor.cast %x : {T} to {T}",
        f"%y = builtin.unrealized_conversion_cast %x : {T} to {T}",
        f'%y = "arith.constant"() <{{value = dense<1> : {T}}}> : () -> {T}',
        f"%y = arith.constant {{note = 1}} dense<[1, 2]> : {T}",
        f'%k = "tosa.const"() {{values = dense<1> : {T}}} : () -> tensor<2x!quant.any<i32:f32>>'
        f" %y = tosa.abs %x : {T}",
    ],
)
def test_each_repair_is_one_finding_under_strict(body):
    text = main(f"%x: {T}", body, T)
    assert codes(text) == []
    assert [(one.code, one.location.line) for one in findings(text, strict=True)] == [("nonstandard", 2)]


def test_a_given_shape_does_not_hide_a_slice_to_the_end(tmp_path):
    path = tmp_path / "m.mlir"
    path.write_text((FAULTS / "slice_minus_one_static.mlir").read_text().replace("5x7", "?x7"))
    cli("check", path, "--shape", "x=5x7", status=0)
    assert "[nonstandard]" in cli("check", path, "--shape", "x=5x7", "--strict", status=1).out
    assert "[value-range]" in cli("check", path, "--shape", "x=2x7", status=1).out


@pytest.mark.parametrize(
    ("source", "result"),
    [("?x2", "1x2"), ("1x2", "*"), ("?x2", "1x?"), ("?x2", "*")],
)
def test_a_cast_may_learn_or_forget_extents(source, result):
    source, result = f"tensor<{source}xi32>", f"tensor<{result}xi32>"
    body = f"%c = tensor.cast %x : {source} to {result} %y = tosa.abs %c : ({result}) -> {result}"
    assert run(read_mlir(main(f"%x: {source}", body, result)), [[[-1, 2]]]) == [[1, 2]]


@pytest.mark.parametrize(
    "body",
    [
        f"%c = tensor.cast %x : {T} to tensor<3xi32>",
        f"%c = tensor.cast %x : {T} to tensor<?xf32>",
        "%c = arith.constant 0 : index",
        "%c = arith.constant true",
        "%c = arith.constant dense<1> : vector<2xi32>",
        f'%c = "ADD"(%x, %x) : ({T}, {T}) -> {T}',
    ],
)
def test_what_has_no_meaning_in_tosa_stays_foreign(body):
    assert codes(main(f"%x: {T}", f"{body}\n%y = tosa.abs %x : {T}", T)) == ["foreign-operator"]


def test_an_operator_of_no_dialect_is_a_finding_but_a_stray_word_is_not():
    result = cli("check", FAULTS / "bare_op_name_unregistered.mlir", status=1)
    assert '"probe" is not a TOSA operator [foreign-operator]' in result.out
    with pytest.raises(ReadError, match="expected an operator"):
        read_mlir(main(f"%x: {T}", f"%y = probe %x : {T}", T))


def test_fully_connected_takes_a_dynamic_batch_and_weights_that_are_inputs():
    x, w, b, y = "tensor<?x2xf32>", "tensor<3x2xf32>", "tensor<3xf32>", "tensor<?x3xf32>"
    body = f"%y = tosa.fully_connected %x, %w, %b : ({x}, {w}, {b}) -> {y}"
    graph = read_mlir(main(f"%x: {x}, %w: {w}, %b: {b}", body, y))
    assert run(graph, [[[1, 2]], [[1, 0], [0, 1], [3, 4]], [10, 20, 30]]) == [[11, 22, 41]]
