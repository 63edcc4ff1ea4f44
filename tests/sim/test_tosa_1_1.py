"""What TOSA 1.1 adds: every type row runs, and Arm's reference model agrees on the block-scaled ones."""

import ml_dtypes
import numpy as np
import pytest

import tosa_deploy as td
from tests.support.commands import cli
from tests.support.simulation import assert_same, compute, load, one_operator
from tests.support.tools import arm_tool
from tosa_deploy.comparator.inputs import random_inputs
from tosa_deploy.comparator.precision import has_rule, judge_graph
from tosa_deploy.errors import RunError
from tosa_deploy.sim.control import CONTROL
from tosa_deploy.sim.kernels import KERNELS
from tosa_deploy.spec.operators import OPERATORS

IMAGE, SCALES, ROWS, INDICES = (1, 3, 4, 64), (1, 3, 4, 2), (2, 8, 64), (2, 1)
WINDOW = {"kernel": (2, 2), "stride": (1, 2), "pad": (1, 0, 1, 1)}
STEPS = {"pad": (1, 0, 1, 1), "stride": (1, 2), "dilation": (2, 1)}
# The shapes of each operator's inputs, and its other operands. One that is not here is element-wise.
USES = {
    **dict.fromkeys(("ARGMAX", "ARGMIN", "REVERSE"), ([ROWS], {"axis": 2})),
    **{name: ([ROWS], {"axis": 1}) for name in OPERATORS if name.startswith("REDUCE")},
    **{name: ([IMAGE], WINDOW) for name in OPERATORS if "POOL" in name},
    "CONV2D": ([IMAGE, (3, 2, 2, 64)], STEPS),
    "CONV3D": ([(1, *IMAGE), (3, 1, 2, 2, 64)], {}),
    "DEPTHWISE_CONV2D": ([IMAGE, (2, 2, 64, 2)], STEPS),
    "TRANSPOSE_CONV2D": ([IMAGE, (3, 2, 2, 64)], {"stride": (2, 1)}),
    "CONV2D_BLOCK_SCALED": ([IMAGE, SCALES, (3, 2, 2, 64), (3, 2, 2, 2), (3,)], STEPS),
    "MATMUL": ([ROWS, (64, 3)], {}),
    "MATMUL_T": ([ROWS, (1, 3, 64)], {}),
    "MATMUL_T_BLOCK_SCALED": ([ROWS, (2, 8, 2), (1, 3, 64), (1, 3, 2)], {}),
    "CAST_FROM_BLOCK_SCALED": ([IMAGE, SCALES], {}),
    "RESHAPE_BLOCK_SCALED": ([IMAGE, SCALES], {"new_value_shape": [24, 32]}),
    "ROW_GATHER_BLOCK_SCALED": ([ROWS, (2, 8, 2), INDICES], {"row_count": 2}),
    "ROW_GATHER": ([ROWS, INDICES], {"row_count": 2}),
    "GATHER": ([ROWS, INDICES], {}),
    "SCATTER": ([ROWS, INDICES, (2, 1, 64)], {}),
    "CONCAT": ([ROWS, ROWS], {"axis": 2}),
    "PAD": ([ROWS], {"padding": [0, 0, 1, 0, 0, 2]}),
    "RESHAPE": ([ROWS], {"shape": [32, 32]}),
    "SLICE": ([ROWS], {"start": [1, 2, 32], "size": [1, 3, 32]}),
    "TILE": ([ROWS], {"multiples": [1, 2, 2]}),
    "TRANSPOSE": ([ROWS], {"perms": (1, 0, 2)}),
    "RESIZE": ([IMAGE], {"scale": [2, 1, 3, 1]}),
    "CLAMP": ([ROWS], {"min_val": 0, "max_val": 1}),
}
UNCHANGED = {"RESCALE", "TABLE", "FFT2D", "RFFT2D"}
"""Operators with no new row."""


def graph_of(name, row):
    spec, builder = OPERATORS[name], td.Builder()
    types = dict(zip(spec.types.columns, row, strict=True))
    columns = [operand.type_at(0) for operand in spec.inputs if not operand.constant]
    if spec.inputs[0].variadic:
        columns.insert(1, spec.inputs[0].type_at(1))
    shapes, named = USES.get(name, ([ROWS] * len(columns), {}))
    elements = [types.get(column, column) for column in columns]
    pairs = [pair for pair in zip(shapes, elements, strict=False) if pair[1] != "-"]
    operands = [builder.input(f"x{index}", *pair) for index, pair in enumerate(pairs)]
    named = named | {key: types[key] for key in ("acc_type", "mode") if key in types}
    for tensor in builder.op_results(name, *operands, result=types.get(spec.outputs[0].types[0]), **named):
        builder.output(tensor)
    return builder.build()


def test_every_operator_that_reaches_a_device_has_a_function():
    resolved = {name for name in OPERATORS if name.endswith("_SHAPE")} | {"DIM", "CONST", "VARIABLE"}
    assert set(KERNELS) | set(CONTROL) == set(OPERATORS) - resolved


@pytest.mark.parametrize("name", sorted(set(KERNELS) - UNCHANGED))
def test_every_type_row_runs_in_a_batch_and_meets_its_precision_rule(name):
    for row in OPERATORS[name].types.rows:
        graph = graph_of(name, row)
        model, samples = load(graph), random_inputs(graph, 2)
        for inputs, outputs in zip(samples, model.run_many(samples), strict=True):
            assert_same(outputs, model.run(inputs), row)
            assert [outputs[one.name].shape for one in graph.outputs] == [one.shape for one in graph.outputs]
            assert not has_rule(graph) or all(one.passed for one in judge_graph(graph, inputs, outputs)), row


@pytest.mark.parametrize(
    "name", ["CONV2D", "MATMUL", "MATMUL_T", "CAST", *(one for one in OPERATORS if "BLOCK_SCALED" in one)]
)
def test_the_reference_model_s_results_meet_our_rule_as_ours_do(name):
    arm_tool("tosa_reference_model")
    rows = [row for row in OPERATORS[name].types.rows if name != "CAST" or "scaled" in "".join(row)]
    rows = [row for row in rows if row != ("int64", "-", "int32")]  # The reference model lacks this one.
    for row in rows[:: 1 + len(rows) // 20]:
        graph = graph_of(name, row)
        (inputs,) = random_inputs(graph, 1)
        theirs = td.open_device("ref").load(graph).run(inputs)
        if has_rule(graph):
            assert all(one.passed for one in judge_graph(graph, inputs, theirs)), row
        if "CAST" in name or not has_rule(graph):
            assert_same(load(graph).run(inputs), theirs, row)


@pytest.mark.parametrize(
    ("element", "largest", "value", "scale"),
    [
        ("fp4e2m1", 6.9, 6, 1),
        ("fp4e2m1", 7, 4, 2),
        ("fp8e4m3", 464, 448, 1),
        ("fp8e4m3", 465, 240, 2),
        ("mxint8", -1.99, -127, 1),
        ("mxint8", 3.4e38, 127, 2.0**127),
        ("fp6e2m3", 0, 0, 2.0**-127),
        ("fp8e5m2", np.inf, np.nan, np.nan),
    ],
)
def test_a_block_s_scale_is_the_least_that_holds_its_largest_number(element, largest, value, scale):
    graph, inputs = one_operator("CAST", np.full(32, largest, np.float32), result=f"scaled_{element}")
    outputs = load(graph).run(inputs)
    np.testing.assert_array_equal([float(outputs["y"][0]), float(outputs["y_scale"][0])], [value, scale])


def test_a_cast_rounds_once():
    just_over_a_tie = np.int32([2**24 + 2**16 + 1])
    assert compute("CAST", just_over_a_tie, result=ml_dtypes.bfloat16).item() == 2**24 + 2**17


def test_int64_keeps_all_its_bits():
    big = np.int64([2**62 + 1, -(2**62) - 3])
    assert compute("INTDIV", big, np.int64([2])).tolist() == [2**61, -(2**61) - 1]
    assert compute("MUL", big, np.int64([4])).tolist() == [4, -12]
    assert compute("REDUCE_SUM", big, axis=0).tolist() == [-2]
    assert compute("CLZ", big).tolist() == [1, 0]
    assert compute("CAST", np.int32([-1]), result="int64", input_unsigned=True).tolist() == [2**32 - 1]


@pytest.mark.parametrize("count", [0, 3])
def test_a_row_count_that_is_known_only_at_run_time_is_checked_then(count):
    arrays = np.zeros(ROWS, np.int8), np.zeros(INDICES, np.int32), np.int32([2])
    graph, inputs = one_operator("ROW_GATHER", *arrays)
    graph.outputs[0].shape = (2, 2, 64)
    assert load(graph).run(inputs)["y"].shape == (2, 2, 64)
    with pytest.raises(RunError, match=f"the row count is {count}, but the result's shape needs 2"):
        load(graph).run(inputs | {"x2": np.int32([count])})


@pytest.mark.parametrize("suffix", ["mlir", "tosa"])
def test_shape_resolves_a_dynamic_graph_for_a_run(suffix, scratch):
    builder = td.Builder()
    x = builder.input("x", (None, None, 32), "fp32")
    count = builder.op("MUL_SHAPE", builder.op("DIM", x, axis=0), builder.op("DIM", x, axis=1))
    rows = builder.op("RESHAPE", x, builder.op("CONCAT_SHAPE", count, builder.constant([32], "shape")))
    blocks = builder.op("CAST", rows, result="scaled_fp4e2m1")
    builder.output(builder.op("MATMUL_T", blocks, blocks, result="fp32"), "y")
    td.save(builder.build(), f"model.{suffix}", td.Target(spec="1.1"))
    values = np.random.default_rng(0).integers(-4, 5, (2, 3, 32)).astype(np.float32)
    np.savez("in.npz", x=values)
    command = ["run", f"model.{suffix}", "--inputs", "in.npz", "-o", "out.npz"]
    assert "--shape x=" in cli(*command, status=2).err
    cli(*command, "--shape", "x=2x3x32", status=0)
    np.testing.assert_array_equal(np.load("out.npz")["y"], values.reshape(6, 32) @ values.reshape(6, 32).T)
