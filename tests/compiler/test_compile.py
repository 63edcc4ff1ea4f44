import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tests.support.exact_forms import sigmoid
from tests.support.float_networks import FloatNetwork
from tests.support.products import dense_sums, products_graph
from tests.support.random_models import random_model
from tests.support.runtime import Loaded
from tests.support.shared import ROOT
from tests.support.tools import arm_tool
from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends.generic import LOWERINGS
from tosa_deploy.compiler.support import STRUCTURAL
from tosa_deploy.errors import CheckError
from tosa_deploy.formats.limits import MAX_NESTING
from tosa_deploy.graph import Block, Graph, Operator, Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import OPERATORS


def names(program):
    return [[operator.name for operator in step.operators] for step in program.steps]


@pytest.mark.parametrize("backend", ["dsp", "helium"])
def test_firmware_with_only_a_graphs_kernels_gets_the_same_program(backend):
    dense = [
        FloatNetwork(1, (1, 1, 1, 9), hybrid=each).convolution(5, (1, 1), (1, 1)) for each in (False, True)
    ]
    for graph in (*(each.graph() for each in dense), sigmoid(100, True), products_graph(dense_sums, 0)):
        program = compile_graph(graph, backend)
        missing = set(KERNELS.values()) - set(program.kernels)
        assert compile_graph(graph, backend, missing=missing).data == program.data


def test_every_operator_of_tosa_1_0_has_a_kernel():
    wanted = {name for name, spec in OPERATORS.items() if spec.since == "1.0"} - {"VARIABLE"}
    assert {*LOWERINGS, *STRUCTURAL} == wanted


def test_flatc_reads_a_program_by_the_schema(tmp_path):
    builder = Builder()
    state = builder.variable("state", (5,), "int32", uid=7, initial=9)
    builder.variable("unset", (2,), "int8", uid=8)
    builder.output(builder.op("ADD", builder.read(state), builder.input("x", (5,), "int32")))
    program = compile_graph(builder.build(), "dsp", "none")
    (tmp_path / "model.tdp").write_bytes(program.data)
    command = [arm_tool("flatc"), "--json", "--strict-json", ROOT / "schema/program.fbs", "--", "model.tdp"]
    subprocess.run(command, cwd=tmp_path, check=True)

    read = json.loads((tmp_path / "model.json").read_text())
    assert (read["version"], read["core"], read["arena_bytes"]) == (1, "Dsp", program.arena_bytes)
    assert read["inputs"] == [{"place": program.inputs[0].offset, "size": 20}]
    assert [call["kernel"] for call in read["calls"]] == [kernel.id for kernel in program.kernels]
    add = read["calls"][1]
    assert (add["starts_step"], add["input_count"], add["output_count"]) == (True, 2, 1)
    assert read["operands"][add["first_operand"] + 1 :] == read["inputs"] + read["outputs"]
    filled, unset = read["variables"]
    assert (filled["uid"], filled["storage"]["size"], unset["uid"], unset["written"]["size"]) == (7, 20, 8, 1)
    assert read["data"][filled["initial"]["place"] - 1 :][: filled["initial"]["size"]] == [9, 0, 0, 0]


def test_other_processes_compile_to_the_same_bytes():
    script = (
        "import sys; from tests.support.random_models import random_model as model;"
        "from tosa_deploy.compiler import compile_graph;"
        "sys.stdout.buffer.write(b''.join(compile_graph(model(seed, 30)).data for seed in range(4)))"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "1"}
    other = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, env=environment, capture_output=True, check=True
    )
    assert other.stdout == b"".join(compile_graph(random_model(seed, 30)).data for seed in range(4))


def test_equal_constants_are_stored_once():
    builder = Builder()
    x = builder.input("x", (1000,), "int32")
    for _ in range(5):
        x = builder.op("BITWISE_XOR", x, np.arange(1000, dtype=np.int32))
    builder.output(x)
    assert 4000 < len(compile_graph(builder.build(), optimize="none").data) < 4500


def test_a_constant_of_one_value_is_broadcast():
    builder = Builder()
    x = builder.input("x", (50, 20), "fp32")
    builder.output(builder.op("SUB", np.full(x.shape, 3, np.float32), x))
    model, values = Loaded(builder.build()), np.arange(1000, dtype=np.float32).reshape(x.shape)
    assert len(model.program.data) < 300
    assert np.array_equal(model.run(values)[0], 3 - values)


def test_only_optimizing_drops_reshapes_and_unused_work():
    builder = Builder()
    x = builder.input("x", (2, 6), "fp32")
    builder.op("EXP", x)
    builder.output(builder.op("TANH", builder.op("RESHAPE", builder.op("ABS", x), [3, 4])))
    graph = builder.build()
    assert names(compile_graph(graph, optimize="none")) == [["EXP"], ["ABS"], ["RESHAPE"], ["TANH"]]
    optimized = compile_graph(graph)
    assert names(optimized) == [["ABS", "RESHAPE"], ["TANH"]]
    assert [placed.tensor.shape for placed in optimized.steps[0].results] == [(2, 6), (3, 4)]
    assert optimized.arena_bytes == 48


def test_constant_operands_are_not_folded_without_optimizing():
    builder = Builder()
    builder.output(builder.op("ADD", builder.constant([1, 2]), builder.constant([3, 4])))
    model = Loaded(builder.build(), "none")
    assert [step.kernel for step in model.program.steps] == ["add_int"]
    assert model.run()[0].tolist() == [4, 6]


def test_a_streaming_buffer_is_used_in_place():
    builder = Builder()
    history = builder.variable("history", (99, 10), "int8", initial=0)
    window = builder.op("CONCAT", builder.read(history), builder.input("x", (1, 10), "int8"), axis=0)
    builder.write(history, builder.op("SLICE", window, [1, 0], [99, 10]))
    builder.output(builder.op("REDUCE_MAX", window, axis=0))
    model = Loaded(builder.build(), "speed")
    assert names(model.program) == [["CONCAT"], ["SLICE"], ["REDUCE_MAX"]]
    assert model.program.arena_bytes == 992 + 1000 + 10
    peaks = [model.run(np.full((1, 10), 9 if time == 0 else 1, np.int8))[0].max() for time in range(101)]
    assert peaks == [9] * 100 + [1]


@pytest.mark.parametrize("optimize", ["none", "speed"])
def test_a_loop_may_swap_its_values(optimize):
    builder = Builder()
    results = builder.while_loop(
        [builder.input(name, (), "int32") for name in "nab"],
        lambda n, a, b: builder.op("GREATER", n, 0),
        lambda n, a, b: [builder.op("SUB", n, 1), b, a],
    )
    for result in results:
        builder.output(result)
    assert Loaded(builder.build(), optimize).run(*np.int32([3, 10, 20])) == [0, 20, 10]


def test_branches_may_nest_as_deeply_as_a_reader_allows():
    def block(depth):
        condition, result = Tensor("condition", (), Element.BOOL), Tensor("result", (), Element.BOOL)
        if not depth:
            return Block("leaf", [condition], [Operator("LOGICAL_NOT", [condition], [result])], [result])
        branch = Operator("COND_IF", [condition] * 2, [result], blocks=[block(depth - 1), block(0)])
        return Block("branch", [condition], [branch], [result])

    model = Loaded(Graph([block(MAX_NESTING)]), "speed")
    assert [model.run(np.array(condition))[0] for condition in (True, False)] == [False, True]


def test_a_long_graph_needs_no_more_arena_than_a_short_one():
    builder = Builder()
    x = y = builder.input("x", (16,), "int32")
    for _ in range(5000):
        x, y = y, builder.op("BITWISE_XOR", x, y)
    builder.output(y)
    model, values = Loaded(builder.build(), "speed"), np.arange(16, dtype=np.int32)
    assert model.program.arena_bytes == 2 * 64
    assert np.array_equal(model.run(values)[0], values)  # the sequence is x, x, 0 over and over


def findings(build):
    builder = Builder()
    build(builder)
    with pytest.raises(CheckError) as refusal:
        compile_graph(builder.build())
    assert {finding.kind for finding in refusal.value.report.findings} == {"target"}
    return refusal.value.report.findings


def test_each_operator_that_no_firmware_runs_is_named():
    def build(builder):
        builder.output(builder.op("ABS", builder.input("wide", (4,), "int64")))
        builder.output(builder.op("ARGMIN", builder.input("x", (4,), "int8"), axis=0))

    assert [finding.message for finding in findings(build)] == [
        "ABS: the firmware does not support tensor<4xi64>",
        "ARGMIN: the firmware does not support this operator, which TOSA 1.0 lacks",
    ]


def test_a_tensor_may_take_just_under_2_gib():
    def build(builder, size=1 << 31):
        builder.output(builder.op("BITWISE_NOT", builder.input("x", (size,), "int8")))

    (finding,) = findings(build)
    assert (finding.code, finding.value, finding.limit) == ("firmware-size", 1 << 31, (1 << 31) - 1)
    builder = Builder()
    build(builder, finding.limit)
    assert compile_graph(builder.build(), optimize="none").arena_bytes == finding.limit


def test_an_arena_of_2_gib_is_refused():
    def build(builder):
        builder.output(builder.op("REVERSE", builder.input("x", (1 << 30,), "int8"), axis=0))

    (finding,) = findings(build)
    assert finding.message.startswith("the arena takes 2,147,483,648 bytes")
