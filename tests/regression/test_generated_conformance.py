"""Every operator of TOSA 1.0, in tests from Arm's generator. This needs no outside data."""

from functools import cache

import pytest

from tests.support.arm_generator import generated_tests, valid_cases
from tests.support.boards import boards
from tests.support.graphs import describe
from tests.support.simulation import assert_same
from tosa_deploy.checker import check
from tosa_deploy.comparator.precision import has_rule, judge_graph
from tosa_deploy.device.reference import ReferenceDevice
from tosa_deploy.device.registry import open_device
from tosa_deploy.formats.flatbuffer import read_tosa, tosa_bytes
from tosa_deploy.formats.mlir import read_mlir, write_mlir
from tosa_deploy.spec.operators import OPERATORS

NOT_GENERATED = {"CUSTOM", "CONST_SHAPE", "VARIABLE", "VARIABLE_READ", "VARIABLE_WRITE"}


def test_each_operator_has_a_valid_test():
    wanted = {name for name, spec in OPERATORS.items() if spec.since == "1.0"} - NOT_GENERATED
    assert {test.operator for test in generated_tests() if not test.is_invalid} == wanted


def test_the_checker_gives_each_its_verdict():
    tests = generated_tests()
    assert sum(test.is_invalid for test in tests) > 200
    assert [test.folder.name for test in tests if check(test.read_graph()).ok == test.is_invalid] == []


def test_each_survives_our_text_and_our_flatbuffer():
    for name, graph, _ in valid_cases():
        again = read_mlir(write_mlir(graph))
        assert describe(again) == describe(graph), name
        content = tosa_bytes(again)
        assert tosa_bytes(read_tosa(content)) == content == tosa_bytes(graph), name


@cache
def reference_outputs():
    """Arm's model runs the file that our writer makes. Floats go by the specification's rules instead."""
    reference = ReferenceDevice()
    return {
        name: reference.load(graph).run(inputs)
        for name, graph, inputs in valid_cases()
        if not (has_rule(graph) and graph.outputs[0].element.is_float)
    }


@pytest.mark.parametrize("device_name", ["sim", *boards("host", "qemu:cortex-m4")])
def test_a_device_gives_the_reference_model_s_results(device_name):
    expected = reference_outputs()
    with open_device(device_name) as device:
        for name, graph, inputs in valid_cases():
            outputs = device.load(graph, "none").run(inputs)
            if name in expected:
                assert_same(outputs, expected[name], name)
            else:
                assert all(one.passed for one in judge_graph(graph, inputs, outputs)), name
