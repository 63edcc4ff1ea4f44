"""Sums of products that stay int32 are one step, and equal the simulator's."""

import pytest

from tests.support.boards import boards
from tests.support.layers import layer_inputs
from tests.support.products import dense_sums, filter_sums, products_graph
from tests.support.shared import SHARED, needs_shared
from tests.support.simulation import assert_same
from tosa_deploy import load
from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.device.base import runnable
from tosa_deploy.device.registry import open_device
from tosa_deploy.device.simulator import SimulatorDevice


@pytest.mark.parametrize("add_sums", [dense_sums, filter_sums])
@pytest.mark.parametrize("name", boards("host", "qemu:cortex-m4"))
def test_they_match_the_simulator(name, add_sums):
    fused = 0
    with open_device(name) as board:
        for seed in range(24):
            graph = products_graph(add_sums, seed)
            model, reference = board.load(graph), SimulatorDevice().load(graph)
            fused += any(kernel.name.endswith("products") for kernel in model.payload.program.kernels)
            for inputs in layer_inputs(graph, seed):
                assert_same(model.run(inputs), reference.run(inputs), f"seed {seed}")
    assert fused >= 12


def test_a_board_that_lacks_the_kernels_runs_the_operators():
    missing = {KERNELS["fused_products"], KERNELS["dsp_products"]}
    for add_sums in (dense_sums, filter_sums):
        for seed in range(6):
            assert not missing & set(
                compile_graph(products_graph(add_sums, seed), "dsp", missing=missing).kernels
            )


@needs_shared
@pytest.mark.parametrize("name", ["tflm_keyword_svdf", "tflm_mnist_lstm_int8"])
def test_imported_cells_leave_no_products_to_the_general_kernels(name):
    program = compile_graph(runnable(load(SHARED / f"zoo/{name}.tflite")), "dsp")
    assert not {"convolve_int", "or"} & {kernel.name for kernel in program.kernels}
