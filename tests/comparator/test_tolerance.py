import numpy as np
import pytest

import tosa_deploy as td
from tosa_deploy.comparator.comparison import compare
from tosa_deploy.comparator.inputs import random_inputs
from tosa_deploy.comparator.tolerance import Tolerance
from tosa_deploy.comparator.vectors import Expectation, Vectors
from tosa_deploy.spec.elements import Element


@pytest.mark.parametrize(
    ("expected", "actual", "wrong"),
    [
        ([1, 2, 3], [1.0001, 2, 3], 0),
        ([1, 2, 3], [1.001, 2, 3], 1),
        ([1e-9, 2, 3], [1e-4, 2, 3], 0),
        ([1, 2, -1e9], [1.001, 2, -1e9], 1),
        ([0], [1e-6], 1),
        ([1e-6, -2e-6], [-1e-6, 2e-6], 2),
        ([1e-6, -2e-6], [1.00005e-6, -2e-6], 0),
        ([1e-40, 1e-37], [0, 1e-37], 0),
        ([1e-40, 1e-41], [0, 0], 2),
        ([np.nan, np.inf, 0], [np.nan, np.inf, -0.0], 0),
        ([np.nan, np.inf, 1, np.inf], [1, -np.inf, np.nan, 3e38], 4),
    ],
)
def test_the_default_for_fp32(expected, actual, wrong):
    assert Tolerance().judge(Element.FP32, np.float32(expected), np.float32(actual)).wrong == wrong


def test_giving_one_bound_drops_both_defaults():
    expected, actual = np.float32([100]), np.float32([100.001])
    assert not Tolerance(atol=0).judge(Element.FP32, expected, actual).passed
    assert Tolerance(atol=0.01).judge(Element.FP32, expected, actual).passed


def test_integers_compare_by_their_bits():
    assert Tolerance().judge(Element.INT8, np.int8([-1]), np.uint8([255])).passed
    verdict = Tolerance(atol=0.9, rtol=1).judge(
        Element.INT64, np.int64([[2**62, 5, 5]]), np.int64([[2**62 + 1, 5, 8]])
    )
    assert (verdict.wrong, str(verdict.first), verdict.worst.index) == (
        2,
        f"[0, 0]: expected {2**62}, got {2**62 + 1}",
        (0, 2),
    )


@pytest.mark.parametrize(
    ("element", "expected", "actual", "wrong"),
    [
        (Element.INT8, np.int8([5, 5, 5, 127]), np.int8([3, 7, 8, -128]), 2),
        (Element.INT8, np.int8([127, -1]), np.uint8([128, 0]), 1),
        (Element.INT64, np.int64([2**62, 2**62, -(2**63)]), np.int64([2**62 + 2, 2**62 + 3, 2**63 - 1]), 2),
        (Element.INT32, np.array(1, np.int32), np.array(-1, np.int32), 0),
        (Element.BOOL, np.array([True]), np.array([False]), 1),
    ],
)
def test_atol_counts_an_integer_s_least_significant_bits(element, expected, actual, wrong):
    assert Tolerance(atol=2).judge(element, expected, actual).wrong == wrong


def graph_of(name, *inputs):
    builder = td.Builder()
    builder.output(builder.op(name, *(builder.input(f"x{n}", *one) for n, one in enumerate(inputs))), "y")
    return builder.build()


def test_an_expected_file_may_hold_any_answer_that_the_operator_s_rule_allows():
    model = td.open_device("sim").load(graph_of("COS", ((1,), "fp32")))

    def passes(expected):
        vectors = Vectors(
            [{"x0": np.float32([2])}], outputs=Expectation("file", {0: {"y": np.float32([expected])}})
        )
        return compare(model, "sim", vectors, Tolerance()).passed

    assert [passes(np.cos(2) + error) for error in (0, 9e-4, 2e-3)] == [True, True, False]


def test_random_inputs_repeat_and_hold_corner_values():
    graph = graph_of("BITWISE_NOT", ((200,), "int8"))
    first, corners, _ = (one["x0"] for one in random_inputs(graph, 3, seed=1))
    assert set(corners.tolist()) == {-128, -1, 0, 1, 127}
    assert len(set(first.tolist())) > 100
    assert [np.array_equal(first, random_inputs(graph, 1, seed)[0]["x0"]) for seed in (1, 2)] == [True, False]


@pytest.mark.parametrize(
    "graph",
    [
        graph_of("ADD", ((99,), "int32"), ((99,), "int32")),
        graph_of("INTDIV", ((99,), "int32"), ((99,), "int32")),
        graph_of("GATHER", ((1, 3, 2), "int8"), ((1, 99), "int32")),
        graph_of("POW", ((99,), "fp32"), ((99,), "fp32")),
    ],
)
def test_random_inputs_keep_the_result_predictable(graph):
    outputs = td.open_device("sim").load(graph).run_many(random_inputs(graph, 3))
    assert len(np.unique(outputs[0]["y"])) > 1
