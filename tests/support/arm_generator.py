"""Small tests of every TOSA 1.0 operator, fresh from Arm's generator."""

import subprocess
import sys
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from tests.support.shared import made_once
from tests.support.tools import arm_tool
from tosa_deploy.regression.arm_tests import read_test
from tosa_deploy.regression.conformance import find_tests

EXTENSIONS = "bf16 controlflow doubleround fft fp8e4m3 fp8e5m2 int16 int4"
COMMON = "--tosa-version=1.0.2 --no-special-tests --num-rand-permutations=1 --tensor-dim-range=2,9"
FEW = "--test-selection-criteria=default --maximum-tests=1"
SMALL_WINDOWS = (
    "--max-conv-padding=1 --max-conv-dilation=1 --max-conv-stride=1 "
    "--max-pooling-kernel=2 --max-pooling-stride=2 --max-resize-output-dim=24"
)
WINDOWS = "conv2d|conv3d|depthwise_conv2d|transpose_conv2d|avg_pool2d|max_pool2d|resize"
NOT_IN_1_0 = r"argmin|dim|row_gather|matmul_t|\w+_(shape|scaled|adaptive)"
RUNS = (
    f"{FEW} --target-rank=3 --filter=(?!({WINDOWS}|pad|cast|rescale|matmul|{NOT_IN_1_0})$)",
    f"{FEW} {SMALL_WINDOWS} --filter=({WINDOWS})$",
    f"{FEW} --target-rank=2 --filter=pad$",
    "--target-shape=5 --filter=(cast|rescale)$",
    # It makes a test of float sums only where there are 1,000 results.
    f"{FEW} --target-shape=32,8,8 --filter=(r?fft2d|matmul)$",
    f"{FEW} {SMALL_WINDOWS} --target-shape=1,24,24,2 --filter=(conv2d|avg_pool2d)$",
    f"{FEW} --test-type=negative --filter=(?!({WINDOWS}|{NOT_IN_1_0})$)",
)


def generator_library():
    return arm_tool("flatc").parent.parent / "tosa_reference_model/libtosa_reference_generate_lib.so"


def build_tests(folder, *flags):
    builder = Path(sys.executable).with_name("tosa_verif_build_tests")
    subprocess.run([builder, f"--generate-lib-path={generator_library()}", "-o", folder, *flags], check=True)


def _generate(folder):
    extensions = [f"tosa-ext-{name}" for name in EXTENSIONS.split()]
    for flags in RUNS:
        build_tests(folder, *flags.split(), *COMMON.split(), "--extension", *extensions)


@cache
def generated_tests():
    """Valid and invalid ones."""
    key = sha256(repr((EXTENSIONS, COMMON, RUNS, version("tosa-tools"))).encode()).hexdigest()[:12]
    tests = [read_test(path) for path in find_tests(made_once(f"generated-{key}", _generate))]
    # The generator also gathers and scatters booleans, which only 1.1 allows.
    return [test for test in tests if "_b_idx" not in test.folder.name]


@cache
def valid_cases():
    """(name, graph, inputs) for each valid test."""
    graphs = [(test, test.read_graph()) for test in generated_tests() if not test.is_invalid]
    return [(test.folder.name, graph, test.vectors(graph).inputs[0]) for test, graph in graphs]
