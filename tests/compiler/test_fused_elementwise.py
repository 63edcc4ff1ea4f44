"""Element-wise groups, means and softmax: what fuses. test_random_plans.py runs random ones on each core."""

import numpy as np
import pytest

from tests.support.boards import boards
from tests.support.elementwise import RECIPES, Group
from tests.support.layers import layer_inputs
from tests.support.random_graphs import INTEGERS, random_graph
from tests.support.runtime import Loaded
from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.ir.evaluate import evaluate
from tosa_deploy.compiler.passes.lines import fit_line
from tosa_deploy.device.registry import open_device
from tosa_deploy.device.simulator import SimulatorDevice

EVERY_INT8 = np.arange(-128, 128, dtype=np.int8)


@pytest.fixture(scope="module", params=boards("host", "qemu:cortex-m4", "qemu:cortex-m55"))
def board(request):
    with open_device(request.param) as device:
        yield device


def graphs(recipe):
    for seed in range(12):
        yield seed, RECIPES[recipe](seed, "int16" if seed % 3 == 2 else "int8").graph()


def kernels(graph, samples=None):
    """The kernel of each step, once the program has given the simulator's results."""
    loaded, reference = Loaded(graph, "speed"), SimulatorDevice().load(graph)
    for inputs in samples or layer_inputs(graph, 0):
        np.testing.assert_equal(loaded.run(*inputs.values()), list(reference.run(inputs).values()))
    return [step.kernel for step in loaded.program.steps]


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_group_is_one_step_and_its_outputs_vary(recipe):
    variety = []
    for seed, graph in graphs(recipe):
        if recipe != "squared_difference" or graph.inputs[0].dtype == np.int8:
            assert len(compile_graph(graph).steps) <= 1, f"seed {seed}"
        outputs = SimulatorDevice().load(graph).run(layer_inputs(graph, seed)[0])["y"]
        variety.append(len(np.unique(outputs)) / min(outputs.size, 20))
    assert np.median(variety) > 0.3


@pytest.mark.parametrize("order", [1, -1])
def test_a_uniform_constant_may_set_the_shape(board, order):
    group = Group(0, (5, 1))
    wide, bound = group.widen(group.tensor, 0, 0)
    operands = (wide, group.builder.constant(np.full((5, 9), 40, np.int32)))
    graph = group.narrow(group.builder.op("SUB", *operands[::order]), bound, 2 * bound).graph()
    inputs = layer_inputs(graph, 0)[0]
    np.testing.assert_equal(board.load(graph).run(inputs), SimulatorDevice().load(graph).run(inputs))


def test_an_add_is_exact_for_every_pair_and_mostly_a_line():
    chosen = []
    for seed in range(20):
        group = Group(seed, (256, 1))
        operands = [(group.tensor, group.zero_point), (group.builder.input("other", (1, 256), "int8"), seed)]
        (a, bound), (b, _) = (group.widen(*operand, 20) for operand in operands)
        graph = group.narrow(group.builder.op(("ADD", "SUB")[seed % 2], a, b), bound, 2 * bound).graph()
        chosen += kernels(graph, [{"x": EVERY_INT8[:, None], "other": EVERY_INT8[None]}])
    assert set(chosen) == {"fused_linear_add", "fused_binary"}
    assert chosen.count("fused_linear_add") >= 14


def test_no_line_is_found_for_a_table_that_is_off_in_one_place():
    values = EVERY_INT8.astype(np.int64)
    results = np.clip((values[:, None] * 1_234_567 + values * 2_345_671) >> 22, -128, 127)
    slopes = (1_234_567 / 2**22, 2_345_671 / 2**22)
    assert fit_line(results, slopes, -128, 127)
    results[100, 150] += 1
    assert fit_line(results, slopes, -128, 127) is None


@pytest.mark.parametrize("change", [{"newton_steps": 2}, {"axis": 0}])
def test_what_only_resembles_softmax_is_not_taken_for_it(change):
    assert kernels(Group(1, (6, 6)).softmax().graph()) == ["fused_softmax"]
    assert "fused_softmax" not in kernels(Group(1, (6, 6)).softmax(**change).graph())


def test_a_wide_tensor_that_is_also_an_output_is_still_computed():
    group = Group(0, (4, 9))
    (a, bound), (b, _) = (
        group.widen(group.tensor, 0, 0),
        group.widen(group.builder.input("b", (4, 9), "int8"), 0, 0),
    )
    group.builder.output(a, "wide")
    graph = group.narrow(group.builder.op("MUL", a, b), bound**2 / 8, bound**2).graph()
    assert sorted(kernels(graph)) == ["fused_binary", "rescale"]


def test_a_chain_starts_at_a_tensor_that_is_stored_anyway():
    group = Group(0, (40,))
    middle = group.builder.output(group.builder.op("BITWISE_NOT", group.tensor), "middle")
    group.tensor = group.builder.op("CLAMP", group.builder.op("NEGATE", middle), min_val=-9, max_val=90)
    graph = group.graph()
    assert kernels(graph) == ["table_int8", "table_int8"]
    assert [operator.name for operator in compile_graph(graph).steps[1].operators] == ["NEGATE", "CLAMP"]


def test_a_chain_that_changes_nothing_costs_nothing():
    group = Group(0, (40,))
    group.tensor = group.builder.op("BITWISE_NOT", group.builder.op("BITWISE_NOT", group.tensor))
    assert kernels(group.graph()) == []


def test_a_sum_over_axes_that_are_apart_is_not_fused():
    group = Group(0, (3, 4, 5))
    tensor, bound = group.widen(group.tensor, 0, 0)
    tensor = group.builder.op("REDUCE_SUM", group.builder.op("REDUCE_SUM", tensor, axis=0), axis=2)
    assert "fused_sum" not in kernels(group.narrow(tensor, bound * 4, bound * 15).graph())


def test_the_compiler_evaluates_operators_as_the_simulator_does():
    evaluated = set()
    for seed in range(250):
        graph, inputs = random_graph(seed, types=INTEGERS)
        values = {tensor: inputs[tensor.name] for tensor in graph.inputs}
        for step in SimulatorDevice().load(graph).trace(inputs):
            values.update(step.values)
        for operator in graph.main.operators:
            arrays = [values.get(tensor, tensor.data) for tensor in operator.inputs]
            if (result := evaluate(operator, arrays)) is not None:
                np.testing.assert_array_equal(
                    result, values[operator.outputs[0]], f"seed {seed}", strict=True
                )
                evaluated.add(operator.name)
    assert len(evaluated) >= 26
