"""No parameters that a Helium kernel accepts make it touch memory outside its operands.

TOSA_DEPLOY_HELIUM_TRIALS=2000 makes it a long run.
"""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.support import elementwise, layers
from tests.support.boards import needs_board
from tests.support.listings import listing_of
from tests.support.standalone import run_standalone
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.errors import DeviceError

BOARD = "qemu:cortex-m55"
TRIALS = int(os.environ.get("TOSA_DEPLOY_HELIUM_TRIALS", "40"))
SEEDS_PER_KERNEL = 12
HELIUM = [kernel for kernel in KERNELS.values() if kernel.backends == ("helium",)]

pytestmark = needs_board(BOARD)


@pytest.fixture(scope="module")
def calls():
    found = {kernel: [] for kernel in HELIUM}
    for seed in range(SEEDS_PER_KERNEL):
        for recipe in (*layers.RECIPES.values(), *elementwise.RECIPES.values()):
            graph = recipe(seed, "int16" if seed % 3 == 2 else "int8").graph()
            for call in listing_of(graph, "helium").calls:
                found.get(call.kernel, []).append(call)
    assert all(found.values())
    return [call for each in found.values() for call in each[:: -(-len(each) // SEEDS_PER_KERNEL)]]


def fuzz(folder, calls, trials, shortfall=0):
    """The number of runs. Each operand's memory is `shortfall` bytes less than the kernel is told."""
    rows = []
    for call in calls:
        words = np.frombuffer(call.params, "<u4").tolist()
        counts = (
            f"{call.kernel.id}, {len(call.inputs)}, {len(call.outputs) + bool(call.scratch)}, {len(words)}"
        )
        rows.append(f"{{{counts}, {{{', '.join(f'{word}u' for word in words or [0])}}}}}")
    definitions = f"#define TRIALS {trials}\n#define SHORTFALL {shortfall}\n"
    (folder / "helium_seeds.h").write_text(
        f"{definitions}static const seed seeds[] = {{{', '.join(rows)}}};\n"
    )
    (folder / "fuzz_helium.c").write_bytes(Path(__file__).with_name("fuzz_helium.c").read_bytes())
    return run_standalone(BOARD, [folder / "fuzz_helium.c"], HELIUM, timeout=120 + trials).status


def test_accepted_parameters_stay_inside_their_operands(tmp_path, calls):
    assert fuzz(tmp_path, calls, TRIALS) > len(calls) * TRIALS // 4


def test_the_fences_catch_an_overrun(tmp_path, calls):
    with pytest.raises(DeviceError, match="hard fault"):
        fuzz(tmp_path, calls, TRIALS, shortfall=4)
