"""With its state apart, a model gives the same bytes whatever others do to the scratch."""

import ctypes

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.packages import streaming_model
from tests.support.runtime import Apart, Runtime
from tests.support.shared import MODELS, needs_shared
from tests.support.stored_programs import programs_for
from tests.support.tools import needs_programs
from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.emit.read_back import needs_of
from tosa_deploy.device.base import runnable
from tosa_deploy.errors import ReadError
from tosa_deploy.link.protocol import Status

pytestmark = needs_programs("cc")


def invoke(runtime, inputs, output_count):
    for index, content in enumerate(inputs):
        ctypes.memmove(runtime.call("td_input", index).data, content, len(content))
    assert runtime.call("td_invoke") == Status.OK
    outputs = (runtime.call("td_output", index) for index in range(output_count))
    return [ctypes.string_at(output.data, output.size) for output in outputs]


def assert_runs_apart(data, runs):
    needs, rng = needs_of(data, "program"), np.random.default_rng(0)
    runtime = Apart(data, needs.scratch_bytes, needs.state_bytes)
    assert (runtime.status, runtime.needs) == (Status.OK, (needs.scratch_bytes, needs.state_bytes))
    assert (runtime.scratch == 0xA5).all()
    for inputs, outputs in runs:
        runtime.scratch[:-1] = rng.integers(0, 256, needs.scratch_bytes)
        assert invoke(runtime, inputs, len(outputs)) == outputs
    assert runtime.scratch[-1] == runtime.state[-1] == 0xA5
    return needs


def test_the_programs_of_the_first_release():
    programs = [one for one in programs_for("portable") if KERNELS["custom"].id not in one.kernel_ids]
    assert sum(bool(assert_runs_apart(one.data, one.runs).state_bytes) for one in programs) >= 2


def history_model(kept, new):
    """The compiler may keep the whole window in the variable's storage, and spare bytes after it."""
    builder = td.Builder()
    history = builder.variable("history", (kept, 4), "int8", initial=1)
    window = builder.op("CONCAT", builder.read(history), builder.input("x", (new, 4), "int8"), axis=0)
    builder.write(history, builder.op("SLICE", window, [new, 0], [kept, 4]))
    builder.output(builder.op("REVERSE", window, axis=0), "y")
    return builder.build()


def assert_as_in_one_arena(graph, optimize):
    program, rng = compile_graph(runnable(graph), "portable", optimize), np.random.default_rng(1)
    whole = Runtime(program.data, program.arena_bytes)
    inputs = [[rng.bytes(placed.size) for placed in program.inputs] for _ in range(6)]
    needs = assert_runs_apart(
        program.data, [(one, invoke(whole, one, len(program.outputs))) for one in inputs]
    )
    assert 0 < needs.state_bytes < needs.arena_bytes


@pytest.mark.parametrize("optimize", ["speed", "memory", "none"])
@pytest.mark.parametrize("graph", [streaming_model(), history_model(3, 1), history_model(20, 7)])
def test_streaming_models(graph, optimize):
    assert_as_in_one_arena(graph, optimize)


@needs_shared
@pytest.mark.parametrize("name", ["wakeword_okay_nabu_int8", "wakeword_vad_int8", "lstm_stateful_fp32"])
def test_real_models(name):
    assert_as_in_one_arena(td.load(MODELS / name / "model.tosa"), "speed")


def test_one_byte_too_few_of_either_part_is_refused():
    data = compile_graph(runnable(history_model(20, 7)), "portable", "speed").data
    scratch, state = Apart(data, 0, 0).needs
    statuses = [Apart(data, scratch - less, state - fewer).status for less, fewer in ((0, 0), (1, 0), (0, 1))]
    assert statuses == [Status.OK, Status.ARENA_TOO_SMALL, Status.ARENA_TOO_SMALL]


def test_a_damaged_program_is_read_or_refused_by_name():
    data, rng, refused = programs_for("portable")[0].data, np.random.default_rng(2), []
    for _ in range(300):
        damaged = bytearray(data[: rng.integers(len(data) * 2)])
        for place in rng.integers(0, 120, 3):
            damaged[place : place + 1] = rng.bytes(1)
        try:
            needs_of(bytes(damaged), "net.tdpkg")
        except ReadError as error:
            refused.append(str(error))
    assert refused
    assert all(message.startswith("net.tdpkg: the program is damaged") for message in refused)
