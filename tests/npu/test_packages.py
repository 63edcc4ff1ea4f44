"""Packages for Ethos-U, with the real Vela."""

import importlib.metadata
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.npu import mixed_bits, with_a_step_between
from tests.support.packages import convolve, streaming_model
from tests.support.random_graphs import random_graph
from tests.support.shared import MODELS, needs_shared
from tosa_deploy.device.reference import ReferenceDevice
from tosa_deploy.errors import CheckError, RunError, UsageError
from tosa_deploy.formats.detect import read_model
from tosa_deploy.formats.flatbuffer import read_tosa, tosa_bytes
from tosa_deploy.formats.tensors import read_tensors
from tosa_deploy.graph.builder import Builder
from tosa_deploy.graph.prepare import prepare
from tosa_deploy.graph.values import slots
from tosa_deploy.npu.parts import Pipeline
from tosa_deploy.package import pack, read_package
from tosa_deploy.package.npu_proof import prove_equal
from tosa_deploy.spec.target import Target, load_target

U55 = load_target("ethos-u55")


def units(package):
    return [part["unit"] for part in package.manifest["npu"]["parts"]]


def assert_parts_give_the_goldens(package):
    """Chains the parts as an application would, by the manifest alone, on Arm's reference model."""
    npu = package.manifest["npu"]
    variables = {variable.uid: variable for variable in package.graph.variables}
    values = {
        state["after"]: np.frombuffer(package.files[state["initial"]], variable.dtype).reshape(variable.shape)
        for state in npu["state"]
        for variable in [variables[state["uid"]]]
    }
    models = [ReferenceDevice().load(read_tosa(package.files[part["model"]])) for part in npu["parts"]]
    for inputs, outputs in zip(package.golden.inputs, package.golden.outputs, strict=True):
        values = inputs | {state["before"]: values[state["after"]] for state in npu["state"]}
        for part, model in zip(npu["parts"], models, strict=True):
            results = model.run({entry["name"]: values[entry["name"]] for entry in part["inputs"]})
            values |= zip((entry["name"] for entry in part["outputs"]), results.values(), strict=True)
        for name, expected in outputs.items():
            assert values[name].tobytes() == expected.tobytes()


@needs_shared
@pytest.mark.parametrize("preset", ["ethos-u55", "ethos-u85"])
def test_kws(preset, quick_vela):
    folder = MODELS / "kws_int8"
    graph = prepare(read_model(folder / "model.mlir"))
    inputs = read_tensors([folder / "inputs.npz"], graph.inputs, "input").values[:2]
    expected = read_tensors([folder / "expected.npz"], graph.outputs, "output").values[:2]
    package = read_package(td.pack(graph, target=preset, inputs=inputs, expected=expected).content, "p")
    npu = package.manifest["npu"]
    assert (units(package), npu["obstacles"], package.manifest["program"]["kernels"]) == (
        ["npu"],
        [],
        ["npu"],
    )
    assert (npu["ran_on_npu"], npu["ran_on_model"]) == (False, True)
    assert npu["note"].startswith("No Ethos-U has run")
    assert ("own model of the NPU" in npu["note"]) == npu["ran_on_model"]
    # 2.7M MACs, on 128 or 256 multipliers.
    assert 10_000 < npu["estimated_cycles"] < 1_000_000
    assert package.files[npu["parts"][0]["command_stream"]].startswith(b"COP1")
    assert npu["parts"][0]["arena_bytes"] >= 8000
    assert_parts_give_the_goldens(package)


@needs_shared
def test_vela_is_asked_to_save_memory(quick_vela):
    graph = prepare(read_model(MODELS / "seanet_conv4_16x8" / "model.mlir"))

    def arena_bytes(target, **options):
        return read_package(pack(graph, target, **options), "p").manifest["memory"]["arena_bytes"]

    fastest, smallest = arena_bytes(U55), arena_bytes(U55, optimize="memory")
    assert smallest < fastest
    assert arena_bytes(replace(U55, arena_bytes=fastest - 1)) < fastest


def test_parts_pass_state_by_name_and_the_package_is_reproducible():
    content = pack(streaming_model(), U55)
    assert pack(streaming_model(), U55) == content
    package = read_package(content, "p")
    assert units(package) == ["npu"]
    assert [(one["uid"], one["before"]) for one in package.manifest["npu"]["state"]] == [(7, "history")]
    assert_parts_give_the_goldens(package)


@pytest.mark.parametrize(("dropped", "obstacle"), [("BITWISE_XOR", "has no BITWISE_XOR"), ((), "Vela says")])
def test_a_cpu_part_between_two_npu_parts(dropped, obstacle, quick_vela):
    graph = with_a_step_between(mixed_bits)
    package = read_package(pack(graph, Target(npu="ethos-u55-128", dropped_operators=dropped)), "p")
    assert units(package) == ["npu", "cpu", "npu"]
    (said,) = package.manifest["npu"]["obstacles"]
    assert "(BITWISE_XOR)" in said
    assert obstacle in said
    assert_parts_give_the_goldens(package)


def test_a_variable_that_a_branch_uses_stays_on_the_cpu(quick_vela):
    def step(builder, x):
        last = builder.variable("last", x.shape, "int8", initial=0)
        before = builder.read(last)

        def remember(value):
            builder.write(last, value)
            return value

        (kept,) = builder.cond_if(builder.constant([True]), [x], remember, lambda value: value)
        return builder.op("CONCAT", before, kept, axis=1)

    package = read_package(pack(with_a_step_between(step), U55), "p")
    assert (units(package), package.manifest["npu"]["state"]) == (["npu", "cpu", "npu"], [])
    assert_parts_give_the_goldens(package)


def test_vela_keeps_the_order_of_inputs_and_outputs(quick_vela):
    builder = Builder()
    inputs = [builder.input(name, (1, 1, width, 4), "int8") for name, width in (("z", 9), ("a", 1), ("m", 5))]
    for x in inputs:
        builder.output(convolve(builder, x))
    (part,) = read_package(pack(builder.build(), U55), "p").manifest["npu"]["parts"]
    assert [one["bytes"] for one in part["inputs"]] == [36, 4, 20]
    assert len({(one["region"], one["offset"]) for one in part["input_places"]}) == 3


def test_a_graph_with_nothing_for_the_npu_is_refused():
    builder = Builder()
    builder.output(builder.op("TANH", builder.input("x", (4,), "fp32")))
    with pytest.raises(CheckError, match="pro-fp"):
        pack(builder.build(), U55)


def test_velas_options_are_passed_on():
    options = ["--config", "Arm/vela.ini", "--system-config", "Ethos_U55_Deep_Embedded"]
    content = pack(streaming_model(), U55, vela_options=[*options, "--memory-mode", "Sram_Only"])
    assert read_package(content, "p").manifest["npu"]["parts"][0]["memory_mode"] == "Sram_Only"
    for wrong in (["--no-such-option"], [*options, "--memory-mode", "Nowhere"], ["--config", "Arm/gone.ini"]):
        with pytest.raises(UsageError, match="Vela does not take its options"):
            pack(streaming_model(), U55, vela_options=wrong)
    with pytest.raises(UsageError, match="Vela compiles nothing with the options --version"):
        pack(streaming_model(), U55, vela_options=["--version"])


def test_a_missing_vela_gives_the_command_that_installs_it(monkeypatch):
    def version(name):
        raise importlib.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(importlib.metadata, "version", version)
    with pytest.raises(UsageError, match=r"pip install 'tosa-deploy\[vela\]'"):
        pack(streaming_model(), U55)


@pytest.mark.parametrize("seed", range(40))
def test_any_cut_of_a_random_graph_equals_the_whole(seed):
    graph, inputs = random_graph(seed)
    stored = read_tosa(tosa_bytes(graph))
    pipeline = Pipeline(stored)
    cuts = [at for at in range(len(pipeline.steps) + 1) if at not in pipeline.together[1:]]
    parts = [pipeline.part(range(start, stop)) for start, stop in pairwise(cuts)]
    assert sum(step in part.main.operators for part in parts for step in pipeline.steps) == len(
        pipeline.steps
    )
    values = {
        ours.name: inputs[one.name] for ours, one in zip(stored.inputs, slots(graph.inputs), strict=True)
    }
    prove_equal(pipeline, parts, [values])


def test_the_proof_fails_for_a_wrong_part():
    builder = Builder()
    builder.output(builder.op("ABS", builder.input("x", (1,), "int32")), "y")
    pipeline = Pipeline(builder.build())
    pipeline.steps[0].name = "CLZ"
    with pytest.raises(RunError, match="differ from the whole graph at 'y'"):
        prove_equal(pipeline, [pipeline.part(range(1))], [{"x": np.int32([5])}])
