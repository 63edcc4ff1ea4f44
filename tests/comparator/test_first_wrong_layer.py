"""A firmware with deliberately broken kernels is caught, and the layer named."""

import shlex
import shutil

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.boards import serve
from tests.support.commands import EXAMPLE, cli
from tests.support.layers import Network
from tests.support.shared import MODELS, ROOT, conformance_root, needs_shared
from tosa_deploy.compiler import compile_graph
from tosa_deploy.firmware.build import BuildOptions

pytestmark = pytest.mark.usefixtures("scratch")

FAULTS = {
    "portable/td_map_int.c": ("a.i > b.i ? a.i : b.i", "a.i > b.i ? b.i : a.i"),
    "fused/td_quad.h": ("TD_LANE_DIFFERENCE(x, y) (x - y)", "TD_LANE_DIFFERENCE(x, y) ((x - y) * 1.01f)"),
    "fused/td_scalar_depthwise.c": ("[channel] * (w)[1]", "[channel] * -127"),
}


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    """MAXIMUM of integers, SUB of floats, and the int8 depthwise convolution."""
    root = shutil.copytree(ROOT / "firmware_stubs", tmp_path_factory.mktemp("broken") / "firmware")
    for name, (right, wrong) in FAULTS.items():
        source = root / "kernels" / name
        assert right in source.read_text()
        source.write_text(source.read_text().replace(right, wrong))
    with serve(BuildOptions(root=root)) as machine:
        yield machine.url


def compare(*arguments):
    return cli("compare", *arguments, "--format", "json", status=1).json


def computing_operators(report):
    graph = td.load(f"{report['reproducer']['folder']}/layer.tosa")
    return [operator.name for operator in graph.main.operators if not operator.name.startswith("CONST")]


def test_the_operator_its_line_and_a_file_that_reproduces_it(broken):
    report = compare(EXAMPLE, "--device", broken, "--optimize", "none")
    assert {one["name"] for one in report["tensors"] if not one["ok"]} == {"peak_so_far", "peak"}
    [operator] = report["first_wrong_layer"]["operators"]
    line = 1 + next(n for n, text in enumerate(EXAMPLE.read_text().splitlines()) if "tosa.maximum" in text)
    assert operator["name"] == "MAXIMUM"
    assert f"streaming_filter.mlir:{line}:" in operator["location"]
    assert "peak_detector" in operator["location"]
    assert computing_operators(report) == ["MAXIMUM"]
    command = shlex.split(report["reproducer"]["command"])[1:]
    assert command[1].endswith("layer.tosa")
    assert "First wrong layer" in cli(*command, status=1).out
    cli(*command, "--device", "host", status=0)


@needs_shared
def test_a_fault_that_shows_only_when_fused_gives_the_fused_group(broken):
    report = compare(MODELS / "kws_int8/model.mlir", "--device", broken, "--random", "1")
    assert report["first_wrong_layer"]["step"] == 1
    assert computing_operators(report) == ["DEPTHWISE_CONV2D", "RESCALE", "CLAMP"]
    command = shlex.split(report["reproducer"]["command"])[1:]
    assert command[1].endswith("layer.tosa")
    cli(*command, status=1)
    cli(*command, "--optimize", "none", status=0)


def _mostly_dead(weights):
    weights[8:] = 0


@pytest.mark.parametrize(("rows", "edit"), [(4, _mostly_dead), (32, None)], ids=["pruned", "in strips"])
def test_a_layer_whose_result_the_device_does_not_show_is_still_the_one_blamed(broken, rows, edit):
    usual = {"stride": (1, 1), "style": "usual"}
    network = Network(0, (1, rows, 16, 4)).convolution(32, (3, 3), **usual, edit=edit)
    graph = network.depthwise(1, (3, 3), **usual).convolution(4, (1, 1), **usual).graph()
    td.save(graph, "hidden.tosa")
    report = compare("hidden.tosa", "--device", broken, "--random", "1")
    blamed = [operator["name"] for operator in report["first_wrong_layer"]["operators"]]
    assert blamed == computing_operators(report) == ["DEPTHWISE_CONV2D", "RESCALE"]
    [shown] = [tensor for step in compile_graph(graph).steps for tensor in step.results]
    assert shown.tensor is graph.outputs[0]
    cli(*shlex.split(report["reproducer"]["command"])[1:], status=1)


def test_a_float_layer_is_blamed_and_not_those_that_inherit_or_round(broken):
    builder = td.Builder()
    x = builder.input("x", (1, 8, 8), "fp32")
    product = builder.op("MATMUL", builder.op("EXP", x), x)
    builder.output(builder.op("ABS", builder.op("SUB", product, x)), "y")
    td.save(builder.build(), "floats.tosa")
    report = compare("floats.tosa", "--device", broken, "--report", "page.html")
    assert (report["first_wrong_layer"]["rule"], computing_operators(report)) == ("0.5 ulp", ["SUB"])
    cli("compare", "floats.tosa", "--device", broken, "--rtol", "0.02", "--atol", "1e-4", status=0)


def test_the_rounding_of_a_fused_float_layer_is_not_blamed_for_wrong_goldens():
    np.save("wrong.npy", np.full((1, 10), 0.1, np.float32))
    report = compare(ROOT / "examples/digits/cnn.onnx", "--random", "1", "--expected", "wrong.npy")
    assert (report["first_wrong_layer"], report["first_wrong_source_operator"]) == (None, None)


def test_a_wrong_float_operator_is_blamed_and_not_the_activation_that_is_fused_with_it(broken):
    onnx = pytest.importorskip("onnx")
    text = """<ir_version: 8, opset_import: ["" : 17]>
        main (float[1, 64] a, float[1, 64] b) => (float[1, 64] y) { gap = Sub(a, b)  y = Relu(gap) }"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    assert len(compile_graph(td.load("m.onnx")).steps) == 1
    report = compare("m.onnx", "--device", broken)
    assert computing_operators(report) == ["SUB"]
    assert report["first_wrong_source_operator"] == "operator 0 (Sub)"


def test_a_fault_inside_a_branch_that_touches_a_variable(broken):
    builder = td.Builder()
    peak = builder.variable("peak", (1,), "int32", initial=5)

    def raise_peak(value):
        builder.write(peak, builder.op("MAXIMUM", builder.read(peak), value))
        return [builder.read(peak)]

    x = builder.input("x", (1,), "int32")
    [result] = builder.cond_if(
        builder.op("GREATER", x, np.int32([0])), [x], raise_peak, lambda value: [value]
    )
    builder.output(result, "y")
    td.save(builder.build(), "branch.tosa")
    np.savez("in.npz", x=np.int32([[-1], [9]]))
    report = compare("branch.tosa", "--device", broken, "--inputs", "in.npz")
    assert report["tensors"][0]["invocation"] == 1
    assert computing_operators(report) == ["COND_IF"]
    cli(*shlex.split(report["reproducer"]["command"])[1:], status=1)


@needs_shared
def test_conformance_finds_the_broken_cells(broken):
    folder = conformance_root("tosa-1.0") / "maximum"
    row = cli("conformance", folder, "--device", broken, "--format", "json", status=1).json["matrix"][
        "MAXIMUM"
    ]
    assert [name for name, counts in row.items() if counts["failure"]] == ["int32"]
