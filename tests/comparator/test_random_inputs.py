"""Random inputs find each input's domain."""

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.commands import cli
from tests.support.shared import ROOT
from tosa_deploy.comparator.inputs import random_inputs

pytestmark = pytest.mark.usefixtures("scratch")

ONE = np.float32([1])


def build(function, *inputs):
    builder = td.Builder()
    builder.output(function(builder, *(builder.input(f"x{n}", *one) for n, one in enumerate(inputs))), "y")
    return builder.build()


def draw(graph):
    inputs = random_inputs(graph, 4)
    outputs = td.open_device("sim").load(graph).run_many(inputs)
    return {name: np.stack([one[name] for one in inputs]) for name in inputs[0]}, [
        one["y"] for one in outputs
    ]


@pytest.mark.parametrize("name", ["all_nan", "random_zero_point_matmul", "random_scatter_cache"])
def test_a_graph_with_a_narrow_domain_is_proven(name):
    report = cli("compare", ROOT / f"tests/faults/{name}.mlir", "--random", 10, "--format", "json", status=0)
    assert (report.json["proven"], report.json["caveats"]) == (True, [])


@pytest.mark.parametrize(
    "function",
    [
        lambda b, x: b.op("RSQRT", b.op("REVERSE", x, axis=0)),
        lambda b, x: b.op("RECIPROCAL", x),
        lambda b, x: b.op("LOG", b.op("SUB", ONE, x)),
        lambda b, x: b.op("LOG", b.op("LOG", x)),
        lambda b, x: b.op("RSQRT", b.op("NEGATE", x)),
        lambda b, x: b.cond_if(b.constant(np.array([True])), [x], lambda x: [b.op("LOG", x)], lambda x: [x])[
            0
        ],
    ],
)
def test_a_sum_over_a_partial_function_is_finite(function):
    _, sums = draw(build(lambda b, x: b.op("REDUCE_SUM", function(b, x), axis=0), ((200,), "fp32")))
    assert np.isfinite(sums).sum() >= 3


def test_one_input_s_domain_leaves_the_others_their_whole_range():
    def scatter(b, cache, slots, rows):
        return b.op("SCATTER", cache, b.op("RESHAPE", slots, (2, 16)), rows)

    inputs, _ = draw(build(scatter, ((2, 16, 9), "int8"), ((32,), "int32"), ((2, 16, 9), "int8")))
    assert (np.sort(inputs["x1"].reshape(-1, 16)) == np.arange(16)).all()
    assert (inputs["x2"].min(), inputs["x2"].max()) == (-128, 127)


@pytest.mark.parametrize(
    ("name", "inputs", "settings", "span"),
    [
        ("GATHER", [((1, 300, 2), "int8"), ((1, 99), "int32")], {}, (0, 299)),
        ("LOGICAL_LEFT_SHIFT", [((99,), "int16"), ((99,), "int16")], {}, (0, 15)),
        (
            "RESCALE",
            [((99,), "int8"), ((99,), "int32"), ((99,), "int8")],
            {"result": "int8", "per_channel": True},
            (32, 35),
        ),
    ],
)
def test_a_bounded_operand_is_drawn_from_end_to_end(name, inputs, settings, span):
    drawn, outputs = draw(build(lambda b, *operands: b.op(name, *operands, **settings), *inputs))
    last = drawn[f"x{len(inputs) - 1}"]
    assert (last.min(), last.max()) == span
    assert len(np.unique(outputs)) > 20


@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (lambda b, k: b.op("TRANSPOSE", k, perms=(1, 0)), [((6, 3), "int32")]),
        (lambda b, k, m: b.op("CONCAT", k, m, axis=1), [((3, 2), "int32"), ((3, 4), "int32")]),
        (lambda b, k: b.op("MAXIMUM", np.int32([[0]]), b.op("REVERSE", k, axis=0)), [((3, 6), "int32")]),
        (lambda b, k: b.op("CAST", k, result="int32"), [((3, 6), "fp16")]),
    ],
)
def test_indices_stay_distinct_when_they_are_rearranged(function, inputs):
    def scatter(b, rows, *indices):
        return b.op("SCATTER", np.zeros((3, 8, 1), np.int32), function(b, *indices), rows)

    drawn, outputs = draw(build(scatter, ((3, 6, 1), "int32"), *inputs))
    assert np.array_equal(np.sum(outputs, axis=2), drawn["x0"].sum(axis=2))


def test_a_divisor_may_be_a_difference():
    _, outputs = draw(build(lambda b, x, y, z: b.op("INTDIV", x, b.op("SUB", y, z)), *[((64,), "int32")] * 3))
    assert len(np.unique(outputs)) > 5


def test_it_is_said_when_no_inputs_are_found():
    td.save(build(lambda b, x: b.op("INTDIV", x, b.op("SUB", x, x)), ((4,), "int32")), "m.tosa")
    assert "no random inputs were found" in cli("compare", "m.tosa", status=1).err


def test_goldens_for_the_random_inputs_of_0_1_0_still_hold():
    graph = build(
        lambda b, values, rows: b.op("GATHER", values, rows), ((1, 9, 1), "int8"), ((1, 4), "int32")
    )
    td.save(graph, "gather.tosa")
    recorded = np.int8([5, 2, 3, 2, 7, 1, 1, 1]).reshape(2, 1, 4, 1)  # by release 0.1.0's `run --random 2`
    np.save("old.npy", recorded)
    np.save("wrong.npy", recorded + 1)
    cli("run", "gather.tosa", "--random", 2, "-o", "new.npy", status=0)
    assert not np.array_equal(np.load("new.npy"), recorded)
    statuses = [
        cli("compare", "gather.tosa", "--random", 2, "--expected", f"{name}.npy").status
        for name in ("old", "new", "wrong")
    ]
    assert statuses == [0, 0, 1]
