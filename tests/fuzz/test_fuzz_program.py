"""The program loader and the kernels under libFuzzer. TOSA_DEPLOY_FUZZ_SECONDS=600 makes it a long run."""

import os
import re
import subprocess
from pathlib import Path

from tests.support import elementwise
from tests.support.arm_generator import valid_cases
from tests.support.commands import EXAMPLE
from tests.support.exact_forms import float_ends, quantizer, sigmoid, truncation
from tests.support.layers import RECIPES
from tests.support.new_programs import float_graphs, integer_graphs, with_a_local_bound
from tests.support.random_models import random_model
from tests.support.runtime import build
from tests.support.shared import HAS_SHARED, MODELS, ROOT
from tests.support.tools import needs_programs
from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.formats.detect import read_model

SANITIZERS = ("-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all")
LONGEST_SEED = 40_000
FUSED_MODELS = (
    "hello_world_int8",
    "micro_speech_int8",
    "kws_int8",
    "wakeword_vad_int8",
    "transformer_block_int8",
)


def one_for_each_operator_and_type():
    graphs = {}
    for name, graph, _ in valid_cases():
        last = graph.main.operators[-1]
        types = [tensor.element for tensor in (*last.inputs, *last.outputs)]
        graphs.setdefault((last.name, *types, "modeB" in name), graph)
    return [compile_graph(graph, optimize="none") for graph in graphs.values()]


def seed_programs():
    paths = [ROOT / "examples/custom_kernel/model.mlir", EXAMPLE]
    if HAS_SHARED:
        paths += [
            *(MODELS / name / "model.tosa" for name in FUSED_MODELS),
            *MODELS.glob("seanet_*/model.tosa"),
        ]
    graphs = [*map(read_model, paths), *(random_model(seed, moves=3) for seed in range(120))]
    graphs += [
        *integer_graphs(),
        *float_graphs(),
        float_ends(9),
        with_a_local_bound(),
        quantizer(5, 0.1, 3),
        sigmoid(5, False),
        sigmoid(5, True),
        truncation(5),
        *(RECIPES["strips"](seed, "int8").graph() for seed in range(1, 6)),
        *(recipe(0, "int8").graph() for recipe in (*RECIPES.values(), *elementwise.RECIPES.values())),
    ]
    return [*map(compile_graph, graphs), *one_for_each_operator_and_type()]


@needs_programs("clang-19")
def test_no_program_escapes_its_memory(tmp_path):
    seeds = [program for program in seed_programs() if len(program.data) <= LONGEST_SEED]
    held = {kernel for program in seeds for kernel in program.kernels}
    assert held >= {kernel for kernel in KERNELS.values() if kernel.id < 128}
    for number, program in enumerate(seeds):
        (tmp_path / f"seed-{number}").write_bytes(program.data)

    fuzzer = build("clang-19", SANITIZERS, [Path(__file__).with_name("fuzz_program.c")])
    seconds = os.environ.get("TOSA_DEPLOY_FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else ["-runs=30000", "-seed=1"]
    command = [fuzzer, *length, "-timeout=60", f"-artifact_prefix={tmp_path}/", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    assert result.returncode == 0, result.stderr[-6000:]
    print(result.stderr[-300:])
    assert int(re.findall(r"cov: (\d+)", result.stderr)[-1]) > 1000, "the programs did not reach the kernels"
