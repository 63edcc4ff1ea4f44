"""What the compiler fuses, folds and leaves alone. Each program is also held against the simulator."""

import numpy as np
import pytest

from tests.support.layers import Network, layer_inputs
from tests.support.runtime import Loaded
from tosa_deploy.compiler import compile_graph
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.graph.builder import Builder

ORDINARY = {"kernel": (3, 3), "stride": (1, 1), "style": "usual"}
POINTWISE = {**ORDINARY, "kernel": (1, 1)}


def checked(graph):
    """The graph's program, once it has given the simulator's results."""
    loaded, reference = Loaded(graph, "speed"), SimulatorDevice().load(graph)
    for inputs in layer_inputs(graph, 0):
        for got, expected in zip(loaded.run(*inputs.values()), reference.run(inputs).values(), strict=True):
            np.testing.assert_array_equal(got, expected)
    return loaded.program


def groups(program):
    return [[operator.name for operator in step.operators] for step in program.steps]


def sizes(program, graph):
    """The bytes that the arena holds for each rescaled tensor, in order."""
    held = {}
    for buffer in program.buffers:
        held[buffer.name] = min(buffer.size, held.get(buffer.name, buffer.size))
    return [held[op.outputs[0].name] for op in graph.main.operators if op.name == "RESCALE"]


def rescale(builder, sums, **attrs):
    attrs = {
        "result": "int8",
        "scale32": True,
        "per_channel": False,
        "rounding_mode": "SINGLE_ROUND",
        **attrs,
    }
    return builder.op("RESCALE", sums, [1 << 30], [38], 0, 3, **attrs)


def small_convolution():
    builder = Builder()
    weights = np.arange(-12, 12, dtype=np.int8).reshape(6, 1, 1, 4)
    return builder, builder.op("CONV2D", builder.input("x", (1, 3, 3, 4), "int8"), weights, [7] * 6)


def test_reshapes_do_not_part_a_convolution_from_its_rescale_and_clamps():
    builder, sums = small_convolution()
    values = rescale(builder, builder.op("RESHAPE", sums, [9, 6]))
    values = builder.op("CLAMP", builder.op("RESHAPE", values, [54]), min_val=-4, max_val=90)
    builder.output(builder.op("CLAMP", values, min_val=-20, max_val=8))
    assert groups(checked(builder.build())) == [["CONV2D", "RESHAPE", "RESCALE", "RESHAPE", "CLAMP", "CLAMP"]]


def test_clamps_that_do_not_meet_give_the_nearest_end_of_the_last():
    builder, sums = small_convolution()
    values = builder.op("CLAMP", rescale(builder, sums), min_val=-9, max_val=-2)
    builder.output(builder.op("CLAMP", values, min_val=5, max_val=8))
    assert len(checked(builder.build()).steps) == 1


def test_a_rescale_along_another_axis_is_not_fused():
    builder, sums = small_convolution()
    multipliers = [(1 << 30) + (step << 26) for step in range(9)]
    operands = (builder.op("RESHAPE", sums, [6, 9]), multipliers, [36] * 9)
    builder.output(
        builder.op(
            "RESCALE", *operands, result="int8", scale32=True, per_channel=True, rounding_mode="SINGLE_ROUND"
        )
    )
    assert groups(checked(builder.build()))[-1] == ["RESCALE"]


def test_sums_that_are_also_an_output_are_kept():
    builder, sums = small_convolution()
    builder.output(sums)
    builder.output(rescale(builder, sums))
    assert groups(checked(builder.build())) == [["CONV2D"], ["RESCALE"]]


def test_a_product_with_a_constant_and_a_bias_is_a_fully_connected_layer():
    builder = Builder()
    matrix = builder.op("TRANSPOSE", np.arange(-20, 20, dtype=np.int8).reshape(1, 5, 8), perms=(0, 2, 1))
    sums = builder.op("MATMUL", builder.input("x", (1, 3, 8), "int8"), matrix, 9, -4)
    builder.output(rescale(builder, builder.op("ADD", [[[900, 0, -900, 50, 7]]], sums)))
    program = checked(builder.build())
    assert groups(program) == [["MATMUL", "ADD", "RESCALE"]]
    assert program.steps[0].kernel == "scalar_convolution"


def test_operators_on_constants_are_folded_unless_optimization_is_off():
    builder = Builder()
    values = builder.op("PAD", np.arange(6, dtype=np.int8).reshape(2, 3), [0, 1, 1, 0], 5)
    values = builder.op("TILE", builder.op("REVERSE", values, axis=1), [1, 2])
    values = builder.op("SLICE", builder.op("CONCAT", values, values, axis=0), [1, 2], [4, 5])
    values = builder.op("MUL", values, values)
    builder.output(builder.op("BITWISE_XOR", builder.input("x", (4, 5), "int32"), values))
    assert groups(checked(builder.build())) == [["BITWISE_XOR"]]
    assert len(compile_graph(builder.build(), optimize="none").steps) == 7


def test_folding_does_not_blow_a_small_constant_up():
    builder = Builder()
    tiled = builder.op("TILE", np.arange(4, dtype=np.int32), [5000])
    builder.output(builder.op("BITWISE_XOR", builder.input("x", (20000,), "int32"), tiled))
    assert len(checked(builder.build()).data) < 1000


@pytest.mark.parametrize(("offset", "first"), [(0, ["PAD", "CONV2D", "RESCALE"]), (1, ["PAD"])])
def test_only_padding_with_the_zero_point_goes_into_a_convolution(offset, first):
    network = Network(0, (1, 5, 5, 3))
    network.zero_point = 11
    network.tensor = network.builder.op("PAD", network.tensor, [0, 0, 2, 1, 0, 3, 0, 0], 11 + offset)
    assert groups(checked(network.convolution(4, **ORDINARY).graph()))[0] == first


@pytest.mark.parametrize(("kernel", "first"), [(1, ["SLICE", "CONV2D", "RESCALE"]), (3, ["SLICE"])])
def test_a_slice_goes_into_a_convolution_unless_padding_follows_it(kernel, first):
    network = Network(0, (1, 6, 6, 3))
    network.tensor = network.builder.op("SLICE", network.tensor, [0, 0, 0, 0], [1, 5, 5, 3])
    graph = network.convolution(4, (kernel, kernel), (2, 2), "usual").graph()
    assert groups(checked(graph))[0] == first


def zero_outputs(weights):
    weights[3:] = 0


def test_constant_channels_go_into_the_next_bias_through_a_pool():
    network = Network(1, (1, 4, 4, 8)).convolution(16, **POINTWISE, edit=zero_outputs)
    graph = network.pool("AVG_POOL2D", (3, 3), (1, 1)).convolution(5, **POINTWISE).graph()
    program = checked(graph)
    assert sizes(program, graph) == [16 * 4, 16 * 5]
    assert [step.macs for step in program.steps] == [16 * 16 * 8, 0, 16 * 5 * 16]


def test_channels_that_nothing_reads_are_dropped_through_a_depthwise_layer():
    def zero_inputs(weights):
        weights[..., 2:12] = 0

    network = Network(2, (1, 4, 4, 8)).convolution(16, **POINTWISE).depthwise(1, **ORDINARY)
    graph = network.convolution(5, **POINTWISE, edit=zero_inputs).graph()
    assert sizes(checked(graph), graph) == [16 * 8, 16 * 8, 16 * 5]


def test_constant_channels_stay_where_padding_makes_them_vary():
    builder = Builder()
    x = builder.input("x", (1, 4, 4, 1), "int8")
    values = rescale(builder, builder.op("CONV2D", x, np.zeros((8, 1, 1, 1), np.int8), [9000] * 8))
    sums = builder.op("CONV2D", values, np.ones((1, 3, 3, 8), np.int8), [0], 3, pad=(1, 1, 1, 1))
    builder.output(rescale(builder, sums))
    graph = builder.build()
    assert sizes(checked(graph), graph) == [16 * 8, 16]


def test_constant_channels_of_an_output_are_not_computed():
    program = checked(Network(3, (1, 4, 4, 16)).convolution(32, **ORDINARY, edit=zero_outputs).graph())
    assert program.steps[0].kernel == "scalar_convolution+fused_spread"
    assert len(program.data) < 32 * 9 * 16 // 3


@pytest.mark.parametrize("core", ["portable", "dsp"])
def test_an_output_overwrites_the_rows_that_are_done_with(core):
    graph = Network(4, (1, 32, 32, 16)).convolution(16, **ORDINARY).depthwise(1, **ORDINARY).graph()
    assert compile_graph(graph, core).arena_bytes < 32 * 32 * 16 * 1.2


def test_memory_gives_up_the_tile_that_speed_keeps():
    graph = Network(5, (1, 16, 16, 32)).convolution(32, **ORDINARY).graph()
    speed, memory = (compile_graph(graph, "dsp", optimize).arena_bytes for optimize in ("speed", "memory"))
    assert speed - memory > 2000


def test_speed_gives_up_a_tile_that_would_dwarf_the_tensors():
    graph = Network(6, (1, 3, 3, 128)).convolution(8, **ORDINARY).graph()
    assert compile_graph(graph, "dsp").arena_bytes == compile_graph(graph, "dsp", "memory").arena_bytes


@pytest.mark.parametrize(("shift", "expected"), [(62, [1, 0, 0, -1]), (63, [1, 0, 0, 0])])
def test_a_product_is_folded_and_tabulated_exactly_at_the_largest_shifts(shift, expected):
    least, x = -(2**31), np.int8([-128, 0, 1, 127])
    builder = Builder()
    unknown = builder.op("CAST", builder.input("x", (4,), "int8"), result="int32")
    for wide in (unknown, builder.constant(x.astype(np.int32))):
        product = builder.op("MUL", builder.op("LOGICAL_LEFT_SHIFT", wide, 24), least, shift)
        builder.output(builder.op("CAST", product, result="int8"))
    np.testing.assert_equal(Loaded(builder.build(), "speed").run(x), [expected] * 2)
