"""No parameters that a DSP or Helium kernel accepts make it touch memory outside its operands.

TOSA_DEPLOY_FENCED_TRIALS=2000 makes it a long run.
"""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.support import elementwise, layers
from tests.support.boards import needs_board
from tests.support.exact_forms import float_ends, quantizer, sigmoid
from tests.support.listings import listing_of
from tests.support.lone_operators import LONE_OPERATORS
from tests.support.products import dense_sums, products_graph
from tests.support.standalone import run_standalone
from tests.support.tuned_layers import TUNED
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.errors import DeviceError

BOARDS = {"dsp": "qemu:cortex-m33", "helium": "qemu:cortex-m55"}
"""Their MPUs fence to 32 bytes, which a Cortex-M4's cannot."""
TRIALS = int(os.environ.get("TOSA_DEPLOY_FENCED_TRIALS", "40"))
SEEDS_PER_KERNEL = 12
TABLE_WORDS = 64

pytestmark = needs_board("qemu:cortex-m55")


def kernels_of(backend):
    return [kernel for kernel in KERNELS.values() if kernel.backends == (backend,)]


def graphs():
    for seed in range(SEEDS_PER_KERNEL):
        for recipe in (*layers.RECIPES.values(), *elementwise.RECIPES.values()):
            yield recipe(seed, "int16" if seed % 3 == 2 else "int8").graph()
        yield layers.Network(seed, (1, 1, 5 + seed, 8)).convolution(6, (1, 1), (1, 1), "usual").graph()
        yield products_graph(dense_sums, seed)
        yield from (layers.tuned_graph(layer, seed) for layer in TUNED)
        yield layers.streaming_step(seed % 4).graph()
        yield from (make(seed % 6)[0] for make in LONE_OPERATORS)
    yield from (float_ends(9), quantizer(9, 0.25, 3), sigmoid(9, False), sigmoid(9, True))


@pytest.fixture(scope="module", params=BOARDS)
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def calls(backend):
    found = {kernel: [] for kernel in kernels_of(backend)}
    for graph in graphs():
        for call in listing_of(graph, backend).calls:
            if len(table_of(call)) <= 4 * TABLE_WORDS:
                found.get(call.kernel, []).append(call)
    assert [kernel.name for kernel, each in found.items() if not each] == []
    return [call for each in found.values() for call in each[:: -(-len(each) // SEEDS_PER_KERNEL)]]


def table_of(call):
    return call.inputs[2] if call.kernel.name == "dsp_gathered_convolution" else b""


def counted_words(data):
    words = np.frombuffer(data, "<u4").tolist()
    return f"{len(words)}, {{{', '.join(f'{word}u' for word in words or [0])}}}"


def fuzz(folder, backend, calls, trials, shortfall=0):
    """The number of runs. Each operand's memory is `shortfall` bytes less than the kernel is told."""
    rows = [
        f"{{{call.kernel.id}, {len(call.inputs)}, {len(call.outputs) + bool(call.scratch)}, "
        f"{counted_words(call.params)}, {counted_words(table_of(call))}}}"
        for call in calls
    ]
    definitions = f"#define TRIALS {trials}\n#define SHORTFALL {shortfall}\n"
    (folder / "fenced_seeds.h").write_text(
        f"{definitions}static const seed seeds[] = {{{', '.join(rows)}}};\n"
    )
    (folder / "fuzz_fenced.c").write_bytes(Path(__file__).with_name("fuzz_fenced.c").read_bytes())
    sources = [folder / "fuzz_fenced.c"]
    return run_standalone(BOARDS[backend], sources, kernels_of(backend), timeout=120 + trials).status


def test_accepted_parameters_stay_inside_their_operands(tmp_path, backend, calls):
    assert fuzz(tmp_path, backend, calls, TRIALS) > len(calls) * TRIALS // 5


def test_the_fences_catch_an_overrun(tmp_path, backend, calls):
    with pytest.raises(DeviceError, match="hard fault"):
        fuzz(tmp_path, backend, calls, TRIALS, shortfall=4)
