"""Every kernel that offers to run a layer is right, with any scratch memory, and the cost model picks well.

TOSA_DEPLOY_OFFER_SEEDS=500 makes it a long run.
"""

import os
from collections import Counter

import pytest

from tests.support.boards import needs_board
from tests.support.layers import Network, layer_inputs, tuned_graph
from tests.support.listings import listing_of
from tests.support.simulation import assert_same
from tests.support.stored_programs import stored_programs
from tests.support.tuned_layers import TUNED, deep_window, first_layer, small_depthwise, three_wide
from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends import dsp
from tosa_deploy.device.registry import open_device
from tosa_deploy.device.simulator import SimulatorDevice

SEEDS = int(os.environ.get("TOSA_DEPLOY_OFFER_SEEDS", "12"))
SPECIAL = {
    small_depthwise: "dsp_planar_depthwise",
    three_wide: "dsp_winograd",
    first_layer: "dsp_gathered_convolution",
    deep_window: "dsp_stepwise_convolution",
}
pytestmark = needs_board("qemu:cortex-m4")


@pytest.fixture(scope="module")
def board():
    with open_device("qemu:cortex-m4") as device:
        yield device


def each_offer(board, graph, spare_bytes):
    """Models that run the graph's layer by each offer in turn, the best first."""
    offers, count = dsp.offers, 1

    def only(rank):
        def chosen(layer, _):
            nonlocal count
            ranking = sorted(offers(layer, spare_bytes), key=lambda offer: offer.cycles)
            count = len(ranking)
            return ranking[rank : rank + 1]

        return chosen

    for rank in range(4):
        if rank < count:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(dsp, "offers", only(rank))
                model = board.load(graph)
            yield model


@pytest.mark.parametrize("layer", TUNED, ids=lambda layer: layer.__name__)
def test_every_offer_matches_the_simulator(board, layer):
    ran = Counter()
    for seed in range(SEEDS):
        graph = tuned_graph(layer, seed)
        reference = SimulatorDevice().load(graph)
        for model in each_offer(board, graph, (300, 1000, 2500, 20_000)[seed % 4]):
            ran.update(kernel.name for kernel in model.payload.program.kernels)
            for inputs in layer_inputs(graph, seed):
                assert_same(model.run(inputs), reference.run(inputs), f"seed {seed}")
    assert ran[SPECIAL[layer]] >= SEEDS // 6


@pytest.mark.parametrize(
    ("shape", "add_layer"),
    [
        ((1, 12, 12, 8), lambda network: network.depthwise(1, (3, 3), (1, 1), "usual")),
        ((1, 1, 3, 32), lambda network: network.depthwise(1, (1, 9), (1, 1), "usual")),
        ((1, 15, 15, 3), lambda network: network.convolution(8, (3, 3), (2, 2), "usual")),
        ((1, 14, 14, 8), lambda network: network.convolution(8, (3, 3), (1, 1), "usual")),
        ((1, 5, 5, 32), lambda network: network.convolution(16, (5, 5), (1, 1), "usual")),
    ],
)
def test_the_best_offer_is_the_quickest(board, shape, add_layer):
    graph = add_layer(Network(0, shape)).graph()
    inputs = layer_inputs(graph, 0)[0]
    cycles = [model.profile(inputs).estimated_cycles for model in each_offer(board, graph, 3000)]
    assert len(cycles) > 1 and cycles[0] == min(cycles)


def test_a_board_with_only_the_released_kernels_gets_those():
    released = {kernel for program in stored_programs() for kernel in program.kernel_ids}
    missing = {kernel for kernel in KERNELS.values() if kernel.id not in released}
    for layer in TUNED:
        for seed in range(6):
            assert not missing & set(compile_graph(tuned_graph(layer, seed), "dsp", missing=missing).kernels)


def test_weights_with_a_zero_point_stay_on_the_dsp_extension():
    graph = Network(1, (1, 6, 6, 8)).convolution(8, (3, 3), (1, 1), "offset").graph()
    assert [call.kernel.name for call in listing_of(graph, "dsp").calls] == ["dsp_stepwise_convolution"]
