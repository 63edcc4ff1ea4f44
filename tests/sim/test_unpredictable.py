"""Each REQUIRE of the specification: just inside it there is a result, and just outside an error."""

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.simulation import compute, load, one_operator
from tosa_deploy.errors import UnpredictableError

MAX, MIN = 2**31 - 1, -(2**31)
DEEP = (1, 1, 1, 2**17)
"""So many products of -128 and -128 come to 2**31."""


def i8(*values):
    return np.array(values, np.int8)


def i16(*values):
    return np.array(values, np.int16)


def i32(*values):
    return np.array(values, np.int32)


def i64(*values):
    return np.array(values, np.int64)


def f32(*values):
    return np.array(values, np.float32)


def lowest(shape, last):
    array = np.full(shape, -128, np.int8)
    array.flat[-1] = last
    return array


def rescale(x, multiplier, shift):
    return "RESCALE", [x, multiplier, shift], {"result": "int8"}


def steep_table():
    return i16(*[-32768] * 257, *[32767] * 256)


ROWS = np.zeros((1, 3, 2), np.int8)

# Each makes (operator, inputs, other operands) from a value: one that is allowed, and one that is not.
REQUIREMENTS = {
    "add": (lambda v: ("ADD", [i32(0, MAX), i32(v)], {}), 0, 1, "[1], 2147483647 + 1 overflows int32"),
    "add one": (lambda v: ("ADD", [i32(MIN), i32(v)], {}), 0, -1, "[0], -2147483648 + -1 overflows"),
    "add int64": (lambda v: ("ADD", [i64(0, 2**63 - 1), i64(v)], {}), 0, 1, "[1], 9223372036854775807 + 1"),
    "sub": (lambda v: ("SUB", [i32(0, v), i32(1, MIN)], {}), -1, 0, "[1], 0 - -2147483648 overflows"),
    "sub one": (lambda v: ("SUB", [i32(MIN), i32(v)], {}), 0, 1, "[0], -2147483648 - 1 overflows"),
    "mul": (lambda v: ("MUL", [i32(1, MAX), i32(v), i8(1)], {}), 2, 3, "[1], 2147483647 * 3 >> 1"),
    "mul one": (lambda v: ("MUL", [i32(MIN), i32(v), i8(31)], {}), MIN + 1, MIN, "[0], -2147483648 *"),
    "mul shift": (lambda v: ("MUL", [i32(1), i32(1), i8(v)], {}), 63, 64, "[0], the shift 64 is outside"),
    "mul int8 shift": (lambda v: ("MUL", [i8(1), i8(1), i8(v)], {}), 0, 1, "[0], the shift 1 is outside"),
    "divide by 0": (lambda v: ("INTDIV", [i32(1, 1), i32(1, v)], {}), 1, 0, "[1], the divisor is zero"),
    "divide": (lambda v: ("INTDIV", [i32(1, v), i32(-1)], {}), MIN + 1, MIN, "[1], -2147483648 / -1"),
    "abs": (lambda v: ("ABS", [i32(0, v)], {}), MIN + 1, MIN, "[1], negating"),
    "negate": (lambda v: ("NEGATE", [i64(0, v)], {}), 1 - 2**63, -(2**63), "[1], negating"),
    "left": (lambda v: ("LOGICAL_LEFT_SHIFT", [i8(1, 1), i8(0, v)], {}), 7, 8, "[1], the shift 8"),
    "right": (lambda v: ("LOGICAL_RIGHT_SHIFT", [i16(1), i16(v)], {}), 0, -1, "[0], the shift -1"),
    "signed": (lambda v: ("ARITHMETIC_RIGHT_SHIFT", [i64(1), i64(v)], {}), 63, 64, "[0], the shift 64"),
    "pow": (lambda v: ("POW", [f32(1, v), f32(2)], {}), 0, -1, "[1], -1.0 to the power 2.0"),
    "pow of 0": (lambda v: ("POW", [f32(1, 0), f32(v)], {}), 1, 0, "[1], 0.0 to the power 0.0"),
    "cast": (lambda v: ("CAST", [f32(0, v)], {"result": "int8"}), np.inf, np.nan, "[1], NaN has no value"),
    "partial sum": (lambda v: ("REDUCE_SUM", [i32(MAX, v, -5)], {"axis": 0}), 0, 1, "[1], 2147483647 + 1"),
    "table slope": (lambda v: ("TABLE", [i16(-1, v), steep_table()], {}), 128, 127, "[1], the table's slope"),
    "gather": (lambda v: ("GATHER", [ROWS, i32([0, v])], {}), 2, 3, "[0, 1], the index 3 is outside 0..2"),
    "gather below": (lambda v: ("GATHER", [ROWS, i64([0, v])], {}), 0, -1, "[0, 1], the index -1"),
    "rows": (lambda v: ("ROW_GATHER", [ROWS, i32([0, v])], {"row_count": 2}), 1, 2, "[0, 1], the index 2"),
    "scatter": (lambda v: ("SCATTER", [ROWS, i32([0, 1, v]), ROWS], {}), 2, 3, "[0, 2], the index 3"),
    "twice": (lambda v: ("SCATTER", [ROWS, i32([0, 1, v]), ROWS], {}), 2, 0, "[0, 2], the index 0 is used"),
    "multiplier": (lambda v: rescale(i32(1), i32(v), i8(30)), 0, -1, "[0], the multiplier -1"),
    "least shift": (lambda v: rescale(i32(1), i32(1), i8(v)), 2, 1, "[0], the shift 1 is outside 2..62"),
    "most shift": (lambda v: rescale(i32(1), i32(1), i8(v)), 62, 63, "[0], the shift 63"),
    "scalable": (lambda v: rescale(i32(-512, v), i32(1), i8(10)), 511, 512, "[1], 512 does not fit"),
    "scaled": (lambda v: rescale(i32(0, v), i16(8), i8(2)), 2**30 - 1, 2**30, "[1], the scaled value"),
    "conv bias": (
        lambda v: ("CONV2D", [i8([[[0], [v]]]), i8([[[1]]]), i32(MAX)], {}),
        *(0, 1, "[0, 0, 1, 0], the sum with its bias reaches 2147483648"),
    ),
    "conv": (
        lambda v: ("CONV2D", [lowest(DEEP, v)], {"weight": lowest(DEEP, -128)}),
        *(-127, -128, "[0, 0, 0, 0], the accumulator reaches 2147483648"),
    ),
    "matmul": (
        lambda v: ("MATMUL_T", [lowest(DEEP[1:], v), lowest(DEEP[2:], -128)], {}),
        *(-127, -128, "[0, 0, 0], the accumulator reaches 2147483648"),
    ),
}


@pytest.mark.parametrize("name", REQUIREMENTS)
def test_a_broken_requirement_names_the_operator_and_the_element(name):
    make, allowed, refused, words = REQUIREMENTS[name]
    operator, arrays, named = make(allowed)
    compute(operator, *arrays, **named)
    operator, arrays, named = make(refused)
    graph, inputs = one_operator(operator, *arrays, **named)
    for optimize in ("speed", "none"):
        with pytest.raises(UnpredictableError) as error:
            load(graph, optimize).run(inputs)
        assert f"{operator} 'y' is unpredictable: at element {words}" in str(error.value)


def test_an_average_pool_s_sum_may_overflow():
    x = np.full((1, 257, 256, 1), 32767, np.int16)
    assert compute("AVG_POOL2D", x[:, 1:], kernel=(256, 256)).item() == 32767
    with pytest.raises(UnpredictableError, match="the accumulator reaches"):
        compute("AVG_POOL2D", x, kernel=(257, 256))


def test_a_run_of_steps_that_could_be_one_table_still_reports_its_overflow():
    builder = td.Builder()
    wide = builder.op("CAST", builder.input("x", (2,), "int8"), result="int32")
    builder.op("ADD", builder.op("MUL", wide, 2**24), 2**24)  # Nothing uses it, and it is still an error.
    builder.output(wide, "y")
    model = load(builder.build())
    assert model.run({"x": i8(0, 126)})["y"].tolist() == [0, 126]
    with pytest.raises(UnpredictableError, match=r"ADD .* at element \[1\]"):
        model.run({"x": i8(0, 127)})


def test_a_constant_overflow_counts_only_in_the_branch_that_runs():
    builder = td.Builder()
    condition, x = builder.input("c", (), "bool"), builder.input("x", (1,), "int32")
    builder.output(
        builder.cond_if(condition, [x], lambda _: builder.op("ADD", i32(MAX), i32(1)), lambda x: x)[0]
    )
    model = load(builder.build())
    model.run({"c": False, "x": i32(1)})
    with pytest.raises(UnpredictableError, match="overflows int32"):
        model.run({"c": True, "x": i32(1)})


def test_a_batch_gives_the_error_of_its_first_bad_sample():
    graph, _ = one_operator("INTDIV", i32(1, 1), i32(1, 1))
    samples = [{"x0": i32(1, 1), "x1": divisors} for divisors in (i32(1, 1), i32(1, 0), i32(0, 1))]
    with pytest.raises(UnpredictableError, match=r"at element \[1\]"):
        load(graph).run_many(samples)
