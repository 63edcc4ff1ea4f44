"""When layers run in strips, and what that saves. test_random_plans.py holds each core's results."""

from itertools import pairwise

import numpy as np
import pytest

from tests.support.layers import RECIPES, Network, layer_inputs
from tests.support.runtime import Loaded
from tests.support.weaver import Weaver
from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.ir import Axis, Pool, Window
from tosa_deploy.compiler.passes.strip_rows import Division, layer_stage
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.graph import Tensor
from tosa_deploy.spec.elements import Element

USUAL = {"stride": (1, 1), "style": "usual"}


def in_strips(program):
    return [buffer for buffer in program.buffers if buffer.name.endswith("(rows)")]


def checked(graph, optimize="speed", missing=()):
    loaded, reference = Loaded(graph, optimize, missing=missing), SimulatorDevice().load(graph)
    for inputs in layer_inputs(graph, 0):
        np.testing.assert_equal(loaded.run(*inputs.values()), list(reference.run(inputs).values()))
    return loaded.program


def inverted_bottleneck(shape):
    network = Network(0, shape).convolution(48, (1, 1), **USUAL).depthwise(1, (3, 3), **USUAL)
    return network.convolution(8, (1, 1), **USUAL)


@pytest.mark.parametrize("channels", [8, 3], ids=["aligned rows", "odd rows"])
def test_the_arena_is_smaller_than_the_widest_tensor(channels):
    graph = inverted_bottleneck((1, 48, 15, channels)).graph()
    speed, memory = checked(graph), checked(graph, "memory")
    assert memory.arena_bytes < speed.arena_bytes < 0.7 * 48 * 15 * 48
    assert sum(step.macs for step in speed.steps) == 48 * 15 * 48 * (channels + 9 + 8)


@pytest.mark.parametrize("shape", [(1, 1, 400, 3), (1, 400, 1, 3)], ids=["one row", "one column"])
def test_a_sequence_runs_in_strips_whichever_way_it_lies(shape):
    kernel = (1, 5) if shape[1] == 1 else (5, 1)
    network = Network(0, shape).convolution(32, kernel, **USUAL)
    network.tensor = network.builder.op("RESHAPE", network.tensor, [1, 400, 1, 32])
    network.tensor = network.builder.op("MAX_POOL2D", network.tensor, kernel=(4, 1), stride=(4, 1))
    assert checked(network.graph()).arena_bytes < 0.6 * 400 * 32


def test_activation_functions_between_and_after_the_layers_join_them():
    network = Network(0, (1, 48, 16, 4)).convolution(48, (1, 1), **USUAL).table()
    program = checked(network.convolution(4, (3, 3), **USUAL).table().graph())
    assert program.arena_bytes < 0.5 * 48 * 16 * 48


@pytest.mark.parametrize("optimize", ["speed", "memory"])
@pytest.mark.parametrize("channels", [8, 3], ids=["aligned rows", "odd rows"])
def test_firmware_without_the_copy_kernel_computes_shared_rows_again(channels, optimize):
    """0.1.0 built such firmware for `--only MODEL`."""
    network = inverted_bottleneck((1, 48, 15, channels)).convolution(32, (3, 3), **USUAL)
    graph, copy = network.table().convolution(4, (5, 1), **USUAL).graph(), KERNELS["copy"]
    assert copy in compile_graph(graph, "portable", optimize).kernels
    program = checked(graph, optimize, [copy])
    assert copy not in program.kernels
    assert in_strips(program) or channels == 3


def test_the_weights_are_stored_once():
    wide = Network(0, (1, 48, 8, 32)).convolution(256, (3, 3), **USUAL).pool("MAX_POOL2D", (3, 3), (2, 2))
    program = compile_graph(wide.graph())
    assert in_strips(program) and len(program.data) < 1.1 * 256 * 9 * 32


def test_layers_stay_whole_where_the_peak_is_elsewhere():
    network = inverted_bottleneck((1, 48, 16, 8))
    network.builder.output(network.builder.op("TILE", network.tensor, [1, 8, 1, 1]), "large")
    assert not in_strips(compile_graph(network.graph()))


def test_a_tensor_that_something_else_reads_stays_whole():
    network = Network(0, (1, 48, 16, 4)).convolution(48, (1, 1), **USUAL)
    network.builder.output(network.tensor, "wide")
    assert not in_strips(checked(network.convolution(4, (3, 3), **USUAL).graph()))


def test_a_residual_input_outlives_the_strips():
    network = Network(0, (1, 48, 16, 8))
    x = network.tensor
    network.convolution(48, (1, 1), **USUAL).depthwise(1, (3, 3), **USUAL).convolution(8, (1, 1), **USUAL)
    network.tensor = network.builder.op("BITWISE_XOR", network.tensor, x)
    assert in_strips(checked(network.graph()))


@pytest.mark.parametrize("optimize", ["speed", "memory"])
def test_random_chains(optimize):
    """Many must run in strips, or this recipe would prove nothing."""
    programs = [checked(RECIPES["strips"](seed, "int8").graph(), optimize) for seed in range(32)]
    assert sum(bool(in_strips(program)) for program in programs) >= 6


def test_strips_run_through_a_residual_sum():
    network = Weaver(0, (1, 1, 1, 3), "int8")
    skipped = network.focus(network.new_input((1, 32, 32, 3))).same_convolution(16).tensor
    network.same_convolution(16).same_convolution(16).combine("ADD", skipped)
    assert checked(network.graph()).arena_bytes < 1.6 * 32 * 32 * 16


def test_the_output_of_strips_overlaps_their_input():
    assert checked(inverted_bottleneck((1, 96, 16, 8)).graph(), "memory").arena_bytes < 1.8 * 96 * 16 * 8


@pytest.mark.parametrize("count", [2, 5, 13])
def test_no_row_is_computed_twice(count):
    tensors = [Tensor("rows", (1, 13, 1, 4), Element.INT8) for _ in range(4)]
    window = Window(1, Axis(13, 13, 5, pad=2), Axis(1, 1), 4)
    stages = [layer_stage(Pool(x, y, window, "maximum", 0, 0, -128, 127), x) for x, y in pairwise(tensors)]
    pieces = Division(stages, count).pieces
    for stage in stages:
        assert [row for piece in pieces if piece.stage is stage for row in piece.writes] == [*range(13)]
