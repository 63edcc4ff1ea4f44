"""What is particular to the Cortex-M55: the limits of its kernels' tiles, their choice, and the budgets.

test_random_plans.py runs the common random layers on it.
"""

import subprocess

import numpy as np
import pytest

from tests.support import elementwise, layers
from tests.support.boards import needs_board
from tests.support.layers import Network, layer_inputs, streaming_step
from tests.support.listings import listing_of
from tests.support.lone_operators import LONE_OPERATORS
from tests.support.shared import MODELS, ROOT, model_index, needs_shared
from tests.support.standalone import run_standalone
from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.emit.kernel_table import INCLUDE_FOLDERS
from tosa_deploy.device.registry import open_device
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.firmware.build import BuildOptions
from tosa_deploy.formats.detect import read_model
from tosa_deploy.graph.builder import Builder

BOARD = "qemu:cortex-m55"
pytestmark = needs_board(BOARD)

INTEGER_MODELS = [name for name in model_index() if not name.endswith("fp32")]
BUDGETS = {
    "kws_int8": (620_000, 9_600),
    "resnet8_int8": (1_950_000, 24_000),
    "vww_int8": (1_300_000, 31_000),
    "ad01_int8": (46_000, 768),
    "micro_speech_int8": (140_000, 5_000),
}
"""Instructions with clang 19, with up to 5% to spare, and bytes of arena."""

USUAL = {"style": "usual"}


def _depth(seed, element):
    """Each of the dot product's unrolled forms, with whole and partial last vectors."""
    return Network(seed, (1, 1, 5, 1 + 13 * seed), element).convolution(11, (1, 1), **USUAL)


RECIPES = {
    "every_depth": ("helium_convolve", 12, _depth),
    "long_rows": (
        "helium_convolve",
        4,
        lambda seed, element: Network(seed, (1, 3, 75, 3), element).convolution(9, (3, 1), (1, 2), **USUAL),
    ),
    "packed_patches": (
        "helium_convolve",
        5,
        lambda seed, _: Network(seed, (1, 3, 13, 16 + 16 * seed)).convolution(17, (1, 1), (1, 1), **USUAL),
    ),
    "bands": (
        "helium_convolve_band",
        8,
        lambda seed, element: Network(
            seed, (2, 12, 40, (1, 1, 3, 8, 16, 21, 32, 1)[seed]), element
        ).convolution(9, ((3, 11, 2, 3, 7, 4, 3, 9)[seed], 5), (1 + seed % 2, 1), **USUAL),
    ),
    "many_filters": (
        "helium_convolve",
        4,
        lambda seed, element: Network(seed, (1, 1, 3, 20), element).convolution(263 + seed, (1, 1), **USUAL),
    ),
    "dense": (
        "helium_dense",
        8,
        lambda seed, element: Network(seed, (1, 1, 1, 9 + 17 * seed), element).fully_connected(
            (3, 16, 256, 257, 520, 13, 264, 31)[seed], **USUAL
        ),
    ),
    "wide_sums": (
        "helium_convolve_wide",
        4,
        lambda seed, _: Network(seed, (2, 3, 5, 70 + seed), "int16").convolution(
            3 + seed, (3, 3), style="extreme"
        ),
    ),
    "large_depthwise": (
        "helium_depthwise",
        10,
        lambda seed, _: Network(seed, (1, 11, 40, 9)).depthwise(1, (1 + seed, 10 - seed), **USUAL),
    ),
    "small_depthwise": (
        "helium_depthwise_small",
        6,
        lambda seed, _: Network(seed, (1, 7, 70, 11)).depthwise(1, (2 + seed % 3, 4 - seed % 4), **USUAL),
    ),
    "depthwise_in_time": (
        "helium_depthwise",
        5,
        lambda seed, _: Network(seed, (2, 90, 1, 12)).depthwise(
            1, (15 + seed, 1), (1 + seed % 2, 1), **USUAL
        ),
    ),
    "large_multiplier": (
        "helium_depthwise",
        4,
        lambda seed, _: Network(seed, (2, 5, 20, 9)).depthwise(5 + 2 * seed, (5, 2), **USUAL),
    ),
    "streaming_depthwise": (
        "helium_depthwise_direct",
        4,
        lambda seed, element: Network(seed, (1, 1, 1, 250 + 9 * seed), element).depthwise(
            1, (5, 1), (1, 1), **USUAL
        ),
    ),
    "streaming_step": (
        "helium_depthwise_step",
        6,
        lambda seed, _: streaming_step(seed),
    ),
    "wide_average": (
        "helium_average_pool",
        4,
        lambda seed, element: Network(seed, (1, 3, 4, 261), element).pool("AVG_POOL2D"),
    ),
}
"""The kernel that must run, the number of seeds, and the layer."""


@pytest.fixture(scope="module")
def m55():
    with open_device(BOARD) as device:
        yield device


def assert_matches_the_simulator(device, graph, seed, optimize="speed"):
    model, reference = device.load(graph, optimize), SimulatorDevice().load(graph)
    for inputs in layer_inputs(graph, seed)[:2]:
        np.testing.assert_array_equal(model.run(inputs)["y"], reference.run(inputs)["y"], f"seed {seed}")


def kernel_names(graph):
    return {kernel.name for kernel in compile_graph(graph, "helium").kernels}


def samples(name, file):
    with np.load(MODELS / name / file) as arrays:
        return [dict(zip(arrays, sample, strict=True)) for sample in zip(*arrays.values(), strict=True)]


@pytest.mark.parametrize("recipe", RECIPES)
def test_layers_past_the_size_of_a_tile(m55, recipe):
    kernel, seeds, make = RECIPES[recipe]
    for seed in range(seeds):
        graph = make(seed, "int16" if seed % 4 == 3 else "int8").graph()
        names = kernel_names(graph)  # random padding can send any convolution through a band
        assert kernel in names | {name.removesuffix("_band") for name in names}, f"seed {seed}"
        assert_matches_the_simulator(m55, graph, seed, "memory" if seed % 3 == 2 else "speed")


@pytest.mark.parametrize(("depth", "kernel"), [(400, "helium_convolve"), (603, "helium_convolve_wide")])
def test_int16_sums_take_32_bits_only_where_they_provably_fit(m55, depth, kernel):
    graph = Network(0, (1, 1, 2, depth), "int16").convolution(5, (1, 1), (1, 1), style="extreme").graph()
    assert kernel_names(graph) == {kernel}
    weights = next(op.inputs[1].data for op in graph.main.operators if op.name == "CONV2D")
    worst = np.where(weights[:2, 0, 0] > 0, -32768, 32767).astype(np.int16).reshape(1, 1, 2, depth)
    np.testing.assert_equal(*(device.load(graph).run({"x": worst}) for device in (m55, SimulatorDevice())))


@pytest.mark.parametrize("make", LONE_OPERATORS, ids=lambda make: make.__name__)
def test_lone_operators(m55, make):
    kernel, seeds = LONE_OPERATORS[make]
    for seed in range(seeds):
        graph, inputs = make(seed)
        assert kernel_names(graph) == {kernel}, f"seed {seed}"
        assert kernel not in {one.name for one in compile_graph(graph, "helium", "none").kernels}
        expected = SimulatorDevice().load(graph).run(inputs)
        np.testing.assert_equal(m55.load(graph).run(inputs), expected, f"seed {seed}")


def test_a_board_without_bands_gathers_each_patch():
    graph = RECIPES["bands"][2](4, "int8").graph()
    program = compile_graph(graph, "helium", missing=[KERNELS["helium_convolve_band"]])
    assert {kernel.name for kernel in program.kernels} == {"helium_convolve"}


COUNT_POLLS = """
#include "td_program.h"
static int polls;
static bool count(void *context) { (void)context; return ++polls; }
int main(void)
{
    static const uint32_t params[] = {%s};
    static const td_operand operands[] = {{0, 4096}, {4096, 4096}};
    static uint8_t arena[8192];
    static td_runtime runtime;
    runtime.options.poll = count;
    const td_call call = {.params = params, .inputs = operands, .outputs = operands + 1,
                          .bases = {arena}, .runtime = &runtime};
    td_find_kernel(&td_build_kernels, %d)->run(&call);
    return polls;
}
"""


def test_a_pool_polls_within_a_row_of_wide_windows(tmp_path):
    builder = Builder()
    x = builder.input("x", (1, 1, 2500, 1), "int8")
    builder.output(builder.op("MAX_POOL2D", x, kernel=[1, 2000], stride=[1, 1], pad=[0] * 4), "y")
    (call,) = listing_of(builder.build(), "helium").calls
    words = ", ".join(f"{word}u" for word in np.frombuffer(call.params, "<u4"))
    (tmp_path / "polls.c").write_text(COUNT_POLLS % (words, call.kernel.id))
    assert run_standalone(BOARD, [tmp_path / "polls.c"], [call.kernel]).status >= 501 * 2000 // 32768


def test_gcc_builds_the_kernels_too():
    recipes = (*layers.RECIPES.values(), *elementwise.RECIPES.values())
    with open_device(BOARD, firmware=BuildOptions(compiler="arm-none-eabi-gcc")) as device:
        for recipe in recipes:
            for seed, element in enumerate(("int8", "int8", "int16")):
                assert_matches_the_simulator(device, recipe(seed, element).graph(), seed)


@pytest.mark.parametrize("source", ["td_mve_dot.c", "td_mve_depthwise.c", "td_mve_depthwise_small.c"])
def test_the_assembly_leaves_a_debug_build_enough_registers(tmp_path, source):
    root = ROOT / "firmware_stubs"
    flags = [
        "-mcpu=cortex-m55",
        "-mfloat-abi=hard",
        "-O0",
        *(f"-I{root / folder}" for folder in INCLUDE_FOLDERS),
    ]
    command = [
        "arm-none-eabi-gcc",
        *flags,
        "-c",
        root / "kernels/helium" / source,
        "-o",
        tmp_path / "kernel.o",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")


@needs_shared
@pytest.mark.parametrize("optimize", ["speed", "memory"])
@pytest.mark.parametrize("name", INTEGER_MODELS)
def test_the_shared_models_give_their_goldens(m55, name, optimize):
    model = m55.load(read_model(MODELS / name / "model.tosa"), optimize)
    for inputs, expected in zip(samples(name, "inputs.npz")[:2], samples(name, "expected.npz"), strict=False):
        np.testing.assert_equal(model.run(inputs), expected)


@needs_shared
@pytest.mark.parametrize("name", BUDGETS)
def test_the_shared_models_keep_to_their_budgets(m55, name):
    instructions, arena_bytes = BUDGETS[name]
    profile = m55.load(read_model(MODELS / name / "model.tosa")).profile(samples(name, "inputs.npz")[0])
    assert profile.total <= instructions, f"built with {profile.compiler}"
    assert profile.arena_bytes <= arena_bytes
    assert profile.program_bytes <= (MODELS / name / "model.tflite").stat().st_size
    assert profile.stack_bytes <= 2048
