"""What a profile says of each layer, of slow steps and of the arena."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.boards import needs_board
from tests.support.commands import cli
from tests.support.layers import Network
from tests.support.npu import three_parts
from tests.support.pages import read_page, text_of
from tosa_deploy.compiler import compile_graph
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.device.slowdowns import find_slowdowns
from tosa_deploy.link.description import Backend
from tosa_deploy.report.slow_steps import ADVICE
from tosa_deploy.spec.cores import CORES

pytestmark = pytest.mark.usefixtures("scratch")


def profile(graph, *flags):
    td.save(graph, "m.tosa")
    out = cli("profile", "m.tosa", *flags, "--report", "p.json", "--report", "p.html", status=0).out
    return out, json.loads(Path("p.json").read_text()), read_page("p.html")


def layers(*channels, size=8, style="usual"):
    network = Network(0, (1, size, size, channels[0]))
    for count in channels[1:]:
        network.convolution(count, (3, 3), (1, 1), style)
    return network


def built(make, *inputs):
    builder = td.Builder()
    values = [builder.input(f"x{index}", *one) for index, one in enumerate(inputs)]
    builder.output(make(builder.op, *values), "y")
    return builder.build()


def float_layer():
    weights = np.random.default_rng(0).random((8, 1, 1, 8), np.float32)
    return built(lambda op, x: op("CONV2D", x, weights, [0.0], 0, 0), ((1, 4, 4, 8), "fp32"))


def followed_by(*steps):
    network = layers(8, 8)
    for name, operands, attrs in steps:
        network.tensor = network.builder.op(name, network.tensor, *operands, **attrs)
    return network.graph()


def filters():
    weights = np.arange(48, dtype=np.int32).reshape(1, 6, 8)

    def make(op, x):
        return op("REDUCE_SUM", op("MUL", op("CAST", x, result="int32"), weights, 0), axis=2)

    return built(make, ((2, 6, 8), "int16"))


def test_each_layer_has_its_shapes_weights_and_cost_for_each_mac():
    out, data, page = profile(layers(8, 16).graph())
    (step,) = data["operators"]
    (layer,) = step["layers"]
    assert (layer["input_shapes"], layer["output_shapes"]) == ([[1, 8, 8, 8]], [[1, 8, 8, 16]])
    assert 16 * 72 + 16 * 4 <= layer["weight_bytes"] < data["program_bytes"]
    assert step["cost_per_mac"] == pytest.approx(step["nanoseconds"] / (64 * 16 * 72), abs=1e-4)
    for text in (" ".join(out.split()), text_of(page)):
        assert "ns/MAC weight bytes shapes" in text
        assert f"{layer['weight_bytes']:,} 1x8x8x8 to 1x8x8x16" in text


def test_layers_in_strips_are_listed_under_their_step():
    out, data, _ = profile(layers(4, 32, 4, size=32).graph())
    (step,) = data["operators"]
    assert [one["output_shapes"] for one in step["layers"]] == [[[1, 32, 32, 32]], [[1, 32, 32, 4]]]
    assert [one["macs"] for one in step["layers"]] == [32 * 32 * 9 * 4 * 32] * 2
    assert sum(one["weight_bytes"] for one in step["layers"]) < data["program_bytes"]
    assert sum(one["share_of_step"] for one in step["layers"]) == pytest.approx(1, abs=0.05)
    assert ("2 layers in strips" in out, out.count("- CONV2D + RESCALE")) == (True, 2)


def test_filters_that_are_spelled_as_products_and_sums_have_macs():
    assert [step.macs for step in compile_graph(filters()).steps] == [2 * 6 * 8]


def test_a_pruned_layer_is_not_passed_off_as_quick():
    network = Network(0, (1, 4, 4, 8)).convolution(
        32, (3, 3), (1, 1), "usual", lambda weights: weights[4:].fill(0)
    )
    assert "a MAC looks cheap in step" in profile(network.convolution(8, (3, 3), (1, 1), "usual").graph())[0]


def causes(graph, core="cortex-m4", optimize="speed", missing=()):
    """With every step costing the same."""
    mask = sum(1 << kernel.id for kernel in KERNELS.values() if kernel.name not in missing)
    backend = Backend(0, "tosa", "program", *[None] * 5, (), (1, 1), CORES[core].backend, mask)
    program = compile_graph(graph, backend.kernel_core, optimize, [KERNELS[name] for name in missing])
    found = find_slowdowns(graph, program, backend, optimize, core, [1000] * len(program.steps))
    return {one.cause: one.detail for step in found for one in step}


def variable_weights():
    return built(
        lambda op, x, w: op("CONV2D", x, w, [0], 0, 0), ((1, 4, 4, 8), "int8"), ((8, 1, 1, 8), "int8")
    )


WIDEN = ("CAST", [], {"result": "int32"})
SLOW = {
    "not-optimized": (lambda: causes(layers(8, 8).graph(), optimize="none"), ""),
    "missing-kernel": (lambda: causes(float_layer(), missing=["fp32_convolution"]), "fp32_convolution"),
    "no-scratch": (lambda: causes(layers(16, 16, size=4).graph(), optimize="memory"), ""),
    "unfused": (
        lambda: causes(variable_weights()),
        "its weights, bias, scales or zero points are not constants",
    ),
    "no-fpu": (lambda: causes(float_layer(), "cortex-m0plus"), "cortex-m0plus"),
    "float-model": (lambda: causes(float_layer()), ""),
    "float-work": (lambda: causes(followed_by(("CAST", [], {"result": "fp32"}))), "CAST"),
    "int32-work": (lambda: causes(followed_by(WIDEN, ("CLZ", [], {}))), "CLZ"),
    "uint8-weights": (lambda: causes(layers(8, 8, style="offset").graph()), ""),
    "no-simd": (lambda: causes(filters()), "fused_products"),
    "few-channels": (lambda: causes(layers(1, 16, 16, size=4).graph()), "1"),
    "copies": (lambda: causes(followed_by(("TRANSPOSE", [], {"perms": [0, 3, 1, 2]}))), "TRANSPOSE"),
}


@pytest.mark.parametrize("cause", [cause for cause in ADVICE if cause != "on-cpu"])
def test_each_cause_of_slowness_is_found(cause):
    find, detail = SLOW[cause]
    assert find() == {cause: detail}


@pytest.mark.parametrize("core", ["cortex-m0plus", "cortex-m4", "cortex-m55"])
def test_an_ordinary_model_has_no_slow_step(core):
    assert causes(layers(8, 16, 16).graph(), core) == {}


@needs_board("qemu:rv32")
def test_a_slow_step_is_marked_and_explained():
    out, data, page = profile(float_layer(), "--device", "qemu:rv32")
    assert [one["cause"] for one in data["operators"][0]["slow"]] == ["no-fpu"]
    for text in (out, text_of(page)):
        assert "no FPU: about 100% of the cost, in step 0" in text
        assert text.count("no FPU") == 2


def test_a_modelled_npu_shows_velas_cycles_and_what_is_left_to_the_cpu():
    pytest.importorskip("ethosu.vela")
    td.save(three_parts(), "three.tosa")
    cli("pack", "three.tosa", "--target", "ethos-u55", "-o", "m.tdpkg", status=0)
    cycles = cli("inspect", "m.tdpkg", "--format", "json").json["package"]["npu"]["estimated_cycles"]
    out = cli("profile", "m.tdpkg", "--device", "npu:ethos-u55-128", status=0).out
    assert f"NPU cycles     {cycles:,}, by Vela's estimate" in out
    assert "kernels on the CPU do (xor)" in out
    assert (out.count("- CONV2D"), "ns/MAC" in out, "%" in out) == (2, False, False)


def test_the_arena_chart_labels_its_tensors_and_its_peak():
    _, data, page = profile(layers(4, 4, 4, 16).graph(), "--optimize", "none")
    used = [
        len(
            {
                at
                for one in data["buffers"]
                if one["first_step"] <= step <= one["last_step"]
                for at in range(one["offset"], one["offset"] + one["size"])
            }
        )
        for step in range(len(data["operators"]))
    ]
    assert used[data["peak_step"]] == max(used)
    chart = page.find(".//svg[@aria-label='The arena over time']")
    assert chart.find("text[@class='peak']").text == f"peak: {max(used):,} bytes in step {data['peak_step']}"
    labels, largest = chart.findall("text[@class='label']"), max(data["buffers"], key=lambda one: one["size"])
    assert f"({largest['size']:,} B) {largest['name']}" in " ".join(map(text_of, labels))
    for one, other in itertools.combinations(labels, 2):
        assert one.get("x") != other.get("x") or abs(float(one.get("y")) - float(other.get("y"))) >= 12
