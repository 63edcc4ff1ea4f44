"""Each core gives the simulator's outputs and state on random quantized graphs, for speed and for memory.

TOSA_DEPLOY_GRAPHS=host=20000,qemu:cortex-m4=5000 makes it a long run on those boards. A range, such as
host=20000:40000, goes on to other graphs.
"""

import os

import pytest

from tests.support.agreement import Agreement
from tests.support.boards import boards, needs_board
from tests.support.plans import for_each, plans
from tests.support.weaver import MOVES
from tosa_deploy.device.registry import open_device

COMMON = "fused_softmax fused_spread fused_products jump"
SCALAR = "fused_sum fused_quantize fused_dequantize"
KERNELS = {
    "host": "fused_convolution fused_depthwise fused_pool fused_matmul fused_binary fused_linear_add "
    f"scalar_convolution scalar_depthwise {SCALAR}",
    "qemu:cortex-m4": "dsp_convolution dsp_depthwise dsp_pool dsp_matmul fused_binary fused_linear_add "
    "dsp_planar_depthwise dsp_gathered_convolution dsp_stepwise_convolution dsp_winograd "
    f"dsp_buffered_convolution dsp_binary dsp_products {SCALAR}",
    "qemu:cortex-m55": "helium_convolve helium_convolve_wide helium_dense helium_depthwise helium_matmul "
    "helium_depthwise_small helium_depthwise_direct helium_average_pool helium_max_pool helium_binary "
    "helium_linear_add helium_table helium_convolve_band helium_sum helium_quantize helium_dequantize "
    "helium_depthwise_step helium_rescale helium_map helium_products helium_sigmoid helium_exact_quantize",
}
"""Those that each board's run must reach."""
ENOUGH = 150
"""Graphs for every one of those to be reached."""


@pytest.fixture(autouse=True)
def programs_go_straight_to_ram(monkeypatch):
    """Through QEMU's serial port, they would take a third of the time."""
    monkeypatch.setattr("tosa_deploy.device.emulated._SLOW_UPLOAD_BYTES", 0)


def runs():
    text = os.environ.get(
        "TOSA_DEPLOY_GRAPHS",
        f"host=400,qemu:cortex-m4={ENOUGH},qemu:cortex-m55={ENOUGH},qemu:cortex-m0plus=40,qemu:rv32=40",
    )
    for name, numbers in (run.split("=") for run in text.split(",")):
        yield pytest.param(name, range(*map(int, numbers.split(":"))), marks=needs_board(name), id=name)


@pytest.mark.parametrize(("name", "numbers"), list(runs()))
def test_long_plans_match_the_simulator(name, numbers):
    with open_device(name) as board:
        agreement = Agreement(board)
        for_each(plans(), numbers, agreement.check)
    print(agreement.summary())
    counts = agreement.counts
    if len(numbers) >= ENOUGH:
        assert counts["predictable"] > 0.95 * len(numbers)
        assert counts["varying"] > 0.7 * counts["outputs"]
        assert counts["strips"]
        assert set(agreement.kernels) >= {*COMMON.split(), *KERNELS.get(name, "").split()}


@pytest.fixture(scope="module", params=boards(*KERNELS))
def board(request):
    with open_device(request.param) as device:
        yield device


@pytest.mark.parametrize("kind", MOVES)
def test_each_kind_of_move_matches_the_simulator(board, kind):
    first = 100 * list(MOVES).index(kind)
    for_each(plans(kind), range(first, first + 2 * MOVES[kind]), Agreement(board).check)


def test_a_failure_shrinks_to_the_move_that_causes_it():
    failed = []

    def check(plan):
        if any(move.kind == "pool" and move.style == "ties" for move in plan.moves):
            failed.append(plan)
            raise AssertionError

    with pytest.raises(AssertionError):
        for_each(plans(), range(500), check)
    assert len(failed[0].moves) > 1
    assert (failed[-1].shape, len(failed[-1].moves)) == ((1, 1, 1, 1), 1)
