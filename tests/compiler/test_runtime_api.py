"""td_runtime.h, called directly."""

import ctypes
import re
import struct

import numpy as np
import pytest

from tests.support.runtime import FIRMWARE, Loaded, Options, Poll, Runtime
from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.abi import KERNEL_ABI
from tosa_deploy.compiler.program import PROGRAM_VERSION
from tosa_deploy.graph.builder import Builder

HEADER = (FIRMWARE / "include/td_runtime.h").read_text()
CODES = {name: int(value) for name, value in re.findall(r"TD_(\w+)(?: =)? (\d+)", HEADER)}


def accumulator(initial=0):
    builder = Builder()
    total = builder.variable("total", (3,), "int32", uid=7, initial=initial)
    x = builder.op("ABS", builder.input("x", (3,), "int32"))
    y = builder.op("ADD", builder.read(total), x)
    builder.write(total, y)
    builder.output(y)
    return builder.build()


def countdown():
    builder = Builder()
    results = builder.while_loop(
        [builder.input("n", (), "int32")],
        lambda n: builder.op("GREATER", n, 0),
        lambda n: builder.op("SUB", n, 1),
    )
    builder.output(results[0])
    return builder.build()


def field_offset(data, slot):
    (table,) = struct.unpack_from("<I", data)
    vtable = table - struct.unpack_from("<i", data, table)[0]
    return table + struct.unpack_from("<H", data, vtable + 4 + 2 * slot)[0]


def test_the_compiler_and_the_header_agree_on_versions():
    assert (CODES["PROGRAM_VERSION"], CODES["KERNEL_ABI"]) == (PROGRAM_VERSION, KERNEL_ABI)


def test_the_arena_figure_is_exact():
    program = compile_graph(accumulator())
    assert Runtime(program.data, program.arena_bytes).status == CODES["OK"]
    refused = Runtime(program.data, program.arena_bytes - 1)
    assert (refused.status, refused.arena_bytes) == (CODES["ARENA_TOO_SMALL"], program.arena_bytes)
    assert refused.call("td_invoke") == CODES["NOT_LOADED"]
    assert refused.call("td_input", 0).data is None


@pytest.mark.parametrize(
    ("slot", "change", "status"), [(0, 1, "WRONG_VERSION"), (1, 1, "WRONG_VERSION"), (3, -1, "BAD_PROGRAM")]
)
def test_an_altered_header_is_refused(slot, change, status):
    data = bytearray(compile_graph(accumulator()).data)
    data[field_offset(data, slot)] += change
    assert Runtime(data, 1000).status == CODES[status]


def test_a_program_for_another_core_is_refused():
    assert Runtime(compile_graph(accumulator(), "dsp").data, 1000).status == CODES["WRONG_CORE"]


def test_a_misaligned_program_is_refused():
    assert Runtime(compile_graph(accumulator()).data, 1000, shift=4).status == CODES["MISALIGNED"]


def test_a_missing_kernel_is_refused_with_its_step():
    data = bytearray(compile_graph(accumulator(), optimize="none").data)
    field = field_offset(data, 7)
    first_call = field + struct.unpack_from("<I", data, field)[0] + 4
    data[first_call + 2 * 16] = 127
    refused = Runtime(data, 1000)
    assert (refused.status, refused.step) == (CODES["NO_KERNEL"], 2)


def test_a_truncated_program_is_refused():
    data = compile_graph(accumulator()).data
    assert {Runtime(data[:size], 1000).status for size in range(len(data))} == {CODES["BAD_PROGRAM"]}


def test_an_invocation_can_go_step_by_step():
    model = Loaded(accumulator(initial=[10, 20, 30]))
    model.write(model.program.inputs[0], np.int32([-1, 2, -3]))
    model.call("td_begin")
    seen = []
    while model.step < model.step_count:
        step = model.program.steps[model.step]
        assert model.call("td_step") == CODES["OK"]
        seen.append([model.read(placed).tolist() for placed in step.results])
    assert seen == [[[1, 2, 3]], [[10, 20, 30]], [[11, 22, 33]], []]


def test_inputs_outputs_and_variables_are_where_the_compiler_says():
    model = Loaded(accumulator())
    program = model.program
    places = {("td_input", 0): program.inputs[0], ("td_output", 0): program.outputs[0]}
    for (function, key), placed in {**places, ("td_variable", 7): program.variables[7]}.items():
        tensor = model.call(function, key)
        assert (tensor.data - model.arena.ctypes.data, tensor.size) == (placed.offset, placed.size)
        assert model.call(function, key + 1).data is None


def test_a_variable_is_kept_and_reset():
    model, x = Loaded(accumulator(initial=5), "speed"), np.int32([1, 2, 3])
    assert [model.run(x)[0].tolist() for _ in range(2)] == [[6, 7, 8], [7, 9, 11]]
    assert model.call("td_reset_variable", 8) == CODES["NO_VARIABLE"]
    assert model.call("td_reset_variable", 7) == CODES["OK"]
    assert model.run(x)[0].tolist() == [6, 7, 8]


@pytest.mark.parametrize("optimize", ["none", "speed"])
def test_a_variable_with_no_initial_value_must_be_written_first(optimize):
    model, x = Loaded(accumulator(initial=None), optimize), np.int32([1, 2, 3])
    assert model.invoke(x) == CODES["UNINITIALISED_VARIABLE"]
    assert model.program.steps[model.step].operators[0].name == "VARIABLE_READ"
    model.write(model.program.variables[7], x)
    model.call("td_mark_variable_initialised", 7)
    assert model.run(x)[0].tolist() == [2, 4, 6]
    model.call("td_reset_variables")
    assert not model.call("td_variable_is_initialised", 7)


@pytest.mark.parametrize(
    ("name", "element", "last_good", "first_bad", "status"),
    [
        ("INTDIV", np.int32, -1, 0, "DIVISION_BY_ZERO"),
        ("LOGICAL_LEFT_SHIFT", np.int8, 7, 8, "SHIFT_OUT_OF_RANGE"),
        ("LOGICAL_RIGHT_SHIFT", np.int16, 15, 16, "SHIFT_OUT_OF_RANGE"),
        ("ARITHMETIC_RIGHT_SHIFT", np.int32, 31, 32, "SHIFT_OUT_OF_RANGE"),
        ("ARITHMETIC_RIGHT_SHIFT", np.int32, 0, -1, "SHIFT_OUT_OF_RANGE"),
        ("GATHER", np.int32, 3, 4, "INDEX_OUT_OF_RANGE"),
        ("GATHER", np.int32, 0, -1, "INDEX_OUT_OF_RANGE"),
    ],
)
def test_a_failed_require_is_reported(name, element, last_good, first_bad, status):
    builder = Builder()
    data = builder.constant(np.ones((1, 4, 2) if name == "GATHER" else (1, 2), element))
    builder.output(builder.op(name, data, builder.input("x", (1, 2), element)))
    model = Loaded(builder.build())
    assert model.invoke(element([[1, last_good]])) == CODES["OK"]
    assert model.invoke(element([[1, first_bad]])) == CODES[status]


def test_loops_stop_at_the_limit():
    model = Loaded(countdown(), options=Options(loop_limit=100))
    assert model.step_count == 1
    statuses = [model.invoke(np.array(count, np.int32)) for count in (100, 101, 100)]
    assert statuses == [CODES["OK"], CODES["LOOP_LIMIT"], CODES["OK"]]


def long_product():
    builder = Builder()
    x = builder.input("x", (1, 128, 128), "int8")
    builder.output(builder.op("MATMUL", x, x))
    return builder.build()


@pytest.mark.parametrize(
    ("graph", "x"), [(long_product, np.ones((1, 128, 128), np.int8)), (countdown, np.array(2000, np.int32))]
)
def test_long_work_polls_and_can_be_stopped(graph, x):
    polls, allowed = [], 1000

    def poll(context):
        polls.append(context)
        return len(polls) < allowed

    model = Loaded(graph(), options=Options(Poll(poll), ctypes.c_void_p(42)))
    assert model.invoke(x) == CODES["OK"]
    assert 50 < len(polls) < 70  # both have 2 million units of work
    assert set(polls) == {42}
    allowed = len(polls) + 3
    assert (model.invoke(x), len(polls)) == (CODES["STOPPED"], allowed)
