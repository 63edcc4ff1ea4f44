"""Whole files: their ports, the options, what is refused, and the notes."""

import subprocess
import sys

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.commands import cli
from tests.support.tflite_cases import CASES
from tests.support.tflite_cases.stateful import handle
from tests.support.tflite_files import Net, options, schema
from tests.support.tflite_runtimes import run_source
from tosa_deploy.compiler import compile_graph
from tosa_deploy.graph import Quantization
from tosa_deploy.importers.imported import ImportOptions
from tosa_deploy.importers.tflite.importer import import_tflite

RNG = np.random.default_rng(0)


def imported(net, **chosen):
    return import_tflite(net.content(), "m.tflite", ImportOptions(**chosen))


def run(graph, *inputs):
    given = {port.name: values for port, values in zip(graph.inputs, inputs, strict=True)}
    return list(td.open_device("sim").load(graph).run(given).values())


def cases(operator, type_):
    return [case for case in CASES if (case.operator, case.type) == (operator, type_)]


def dense_net(weights=lambda net: net.constant(np.arange(12).reshape(3, 4), "float32")):
    """A dynamic batch, flattened by SHAPE arithmetic as Keras writes it."""
    net = Net()
    x = net.input([1, 2, 2], "float32", name="x", signature=[-1, 2, 2])
    shape = net.op("SHAPE", [x], net.tensor([3], "int32"), options("Shape", out_type="int32"))
    bounds, table = [net.constant([n]) for n in (0, 1, 1)], options("StridedSlice", shrink_axis_mask=1)
    batch = net.op("STRIDED_SLICE", [shape, *bounds], net.tensor([], "int32"), table)
    flat = net.op("PACK", [batch, net.constant(4)], net.tensor([2], "int32"), options("Pack", values_count=2))
    rows = net.op("RESHAPE", [x, flat], net.tensor([1, 4], "float32", signature=[-1, 4]))
    y = net.output([1, 3], "float32", name="y", signature=[-1, 3])
    net.op("FULLY_CONNECTED", [rows, weights(net), None], y, options("FullyConnected"))
    return net


def test_shape_arithmetic_is_folded_for_the_batch_that_is_given():
    net, x = dense_net(), np.float32(RNG.normal(size=(5, 2, 2)))
    assert imported(net).graph.outputs[0].shape == (1, 3)
    graph = imported(net, shapes={"x": (5, 2, 2)}).graph
    assert {operator.name for operator in graph.main.operators if not operator.is_constant} == {
        "RESHAPE",
        "CONV2D",
    }
    np.testing.assert_allclose(run(graph, x), run_source("litert", net.content(), [[x]])[0], rtol=1e-5)
    with pytest.raises(td.UsageError, match=r"cannot have the shape \[1, 4, 1\]"):
        imported(net, shapes={"x": (1, 4, 1)})


def test_a_fixed_input_can_be_what_must_be_constant():
    net = Net()
    inputs = [net.input([2, 3], "float32", name="x"), net.input([2], "int32", name="order")]
    net.op("TRANSPOSE", inputs, net.output([3, 2], "float32"))
    assert "'order' must be a constant" in td.check(imported(net).graph).findings[0].message
    x = np.float32(RNG.normal(size=(2, 3)))
    np.testing.assert_array_equal(run(imported(net, fixed={"order": np.array([1, 0])}).graph, x)[0], x.T)


def test_ports_keep_their_names_order_types_and_scales():
    net = Net()
    x = net.input([2], "uint8", (0.5, 130), name="a,b:0")
    y = net.op("QUANTIZE", [x], net.output([2], "int8", (0.25, -3), name="y"))
    net.graph.outputs += [x, y]
    for name in ("y", ""):
        net.op("RESHAPE", [y, net.constant([2])], net.output([2], "int8", (0.25, -3), name=name))
    graph = imported(net).graph
    assert [port.name for port in graph.inputs] == ["a,b:0"]
    assert (graph.inputs[0].dtype, graph.inputs[0].quantization) == (np.uint8, Quantization(0.5, 130))
    outputs = td.open_device("sim").load(graph).run({"a,b:0": np.uint8([131, 120])})
    assert len(outputs) == 5
    assert [port.name for port in graph.outputs] == ["y", "a,b:0", "y", "y_1", "TosaOutput_4"]
    assert (outputs["a,b:0"].tolist(), outputs["TosaOutput_4"].tolist()) == ([131, 120], [-1, -23])


def test_variables_are_numbered_as_the_converter_declares_them(tmp_path):
    """That gave release 0.1.0 its uids."""
    net = Net()
    start = Net(net)
    handles = {name: handle(start, name) for name in "dcab"}
    for name in "adcb":
        start.op("ASSIGN_VARIABLE", [handles[name], start.constant([ord(name)], "float32")], [])
    net.op("CALL_ONCE", [], [], options("CallOnce", init_subgraph_index=start.index))
    x, handles = net.input([1], "float32"), {name: handle(net, name) for name in "bdac"}
    for name in "cabd":
        net.op("READ_VARIABLE", [handles[name]], net.output([1], "float32"))
        net.op("ASSIGN_VARIABLE", [handles[name], x], [])
    (tmp_path / "m.tflite").write_bytes(net.content())
    command = [sys.executable, "-m", "tosa_converter_for_tflite.cli", "m.tflite", "--text", "-o", "m.mlir"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    ours, theirs = (
        [(one.name, one.uid, one.initial.tolist()) for one in td.load(tmp_path / name).variables]
        for name in ("m.tflite", "m.mlir")
    )
    assert ours == theirs
    assert len(ours) == 4


def test_another_signature_is_chosen_as_the_entry(scratch):
    net = Net()
    for one, name in ((net, "ABS"), (Net(net), "NEG")):
        one.op(name, [one.input([1], "float32")], one.output([1], "float32"))
    net.model.signatureDefs = [schema.SignatureDefT()]
    net.model.signatureDefs[0].signatureKey, net.model.signatureDefs[0].subgraphIndex = "other", 1
    (scratch / "m.tflite").write_bytes(net.content())
    assert [run(td.load("m.tflite", entry=entry), np.float32([2]))[0] for entry in (None, "other")] == [2, -2]
    assert "from: main, other" in cli("check", "m.tflite", "--entry", "none", status=2).err


def test_everything_that_is_refused_is_named_in_one_run(scratch):
    net = Net()
    x = net.op("WHERE", [net.input([4], "bool")], net.tensor([4], "float32", name="first"))
    x = net.op("ADD", [x, x], net.tensor([4], "float32", name="second"), options("Add", activation="TANH"))
    wide = net.op("CAST", [x], net.tensor([4], "complex64", name="third"))
    x = net.op(
        "QUANTIZE", [net.op("CAST", [wide], net.tensor([4], "float32"))], net.tensor([4], "int8", (1, 0))
    )
    net.op("SIN", [x], net.output([4], "int8", (1, 0), name="fourth"))
    (scratch / "m.tflite").write_bytes(net.content())
    lines = [line for line in cli("check", "m.tflite", status=1).out.splitlines() if "error:" in line]
    causes = [
        "operator 0 (WHERE) [first]: error: WHERE is not among",
        "operator 1 (ADD) [second]: error: the fused activation TANH",
        "operator 2 (CAST) [third]: error: 'third' is complex64",
        "operator 3 (CAST) [t4]: error: CAST can be imported for",
        "operator 5 (SIN) [fourth]: error: SIN can be imported for float32, but not int8",
    ]
    assert all(cause in line for cause, line in zip(causes, lines, strict=True))
    cli("convert", "m.tflite", "-o", "m.tosa", status=1)
    assert not (scratch / "m.tosa").exists()


@pytest.mark.parametrize("kind", ["hybrid", "float16"])
def test_compressed_weights_run_as_floats_with_a_note(kind, scratch):
    steps, scales = RNG.integers(-127, 128, (3, 4)), np.array([0.5, 0.25, 2])
    real = steps * scales[:, None]

    def weights(net):
        if kind == "hybrid":
            return net.constant(steps, "int8", (scales, 0, 0))
        return net.op("DEQUANTIZE", [net.constant(real, "float16")], net.tensor([3, 4], "float32"))

    (scratch / "m.tflite").write_bytes(dense_net(weights).content())
    x = np.float32(RNG.normal(size=(1, 2, 2)))
    np.testing.assert_allclose(run(td.load("m.tflite"), x)[0], x.reshape(1, 4) @ real.T, rtol=1e-4)
    used = [kernel.name for kernel in compile_graph(td.load("m.tflite")).kernels]
    assert any(name.startswith("hybrid") for name in used) == (kind == "hybrid")
    assert f"note: m.tflite: its {kind}" in cli("check", "m.tflite").err


@pytest.mark.parametrize(
    ("kind", "operator", "type_"),
    [
        ("quantize", "QUANTIZE", "float32"),
        ("activations", "TANH", "int16"),
        ("activations", "LOGISTIC", "int16"),
        ("rounding", "RELU", "int16"),
        ("rounding", "CONV_2D", "int16"),
    ],
)
def test_an_approximation_keeps_the_bound_that_its_note_gives(kind, operator, type_):
    errors = []
    for draw in map(cases(operator, type_)[0].draw, range(12 if operator == "CONV_2D" else 4)):
        result, inputs = imported(draw, approximate=[kind]), draw.invocations()[0]
        expected = run_source("micro", draw.content(), [inputs])[0][0]
        errors.append(np.abs(run(result.graph, *inputs)[0].astype(int) - expected).max())
        bounds = [int(note.split()[-1]) for note in result.notes if note.startswith(f"approximate {kind}")]
        assert errors[-1] <= max(bounds, default=0)
        assert kind != "rounding" or td.check(result.graph, td.Target(extensions={"int16"})).ok
    assert max(errors) > 0


def test_an_approximate_quantize_needs_only_the_kernel_that_it_had_in_the_first_release():
    for draw in map(cases("QUANTIZE", "float32")[0].draw, range(6)):
        program = compile_graph(imported(draw, approximate=["quantize"]).graph)
        assert [kernel.name for kernel in program.kernels] == ["fused_quantize"]


def test_approximations_are_chosen_by_name(scratch):
    (scratch / "m.tflite").write_bytes(cases("QUANTIZE", "float32")[0].draw(0).content())
    assert "off by 1" in cli("check", "m.tflite", "--approximate", "rounding,quantize").err
    assert "off by" not in cli("check", "m.tflite", "--approximate", "rounding").err
    assert "choose from quantize" in cli("check", "m.tflite", "--approximate", "softmax", status=2).err


@pytest.mark.parametrize(
    ("operator", "type_", "kernel"),
    [
        ("CONV_2D", "int8", "convolution"),
        ("AVERAGE_POOL_2D", "int8", "pool"),
        ("ADD", "int16", "binary"),
        ("MUL", "int8", "binary"),
        ("SOFTMAX", "uint8", "fused_softmax"),
        ("MEAN", "int8", "fused_sum"),
        ("DEQUANTIZE", "int8", "fused_dequantize"),
        ("QUANTIZE", "float32", "fused_exact_quantize"),
        ("TANH", "int16", "fused_sigmoid"),
        ("HARD_SWISH", "int8", "table_int8"),
    ],
)
def test_common_operators_reach_their_kernels(operator, type_, kernel):
    used = {one.name for one in compile_graph(imported(cases(operator, type_)[0].draw(0)).graph).kernels}
    assert any(name.endswith(kernel) for name in used)
    assert all(name.endswith((kernel, "copy", "table_int8")) for name in used)


def test_each_result_has_its_counterpart_and_its_operators_their_place():
    net = Net()
    x = net.op("ABS", [net.input([2, 3], "float32")], net.tensor([2, 3], "float32", name="size"))
    x = net.op("TRANSPOSE", [x, net.constant([1, 0])], net.tensor([3, 2], "float32"))
    net.op("NEG", [x], net.output([3, 2], "float32"))
    result = imported(net)
    assert [(one.operator, one.source, one.axes) for one in result.counterparts][:2] == [
        ("operator 0 (ABS)", 1, None),
        ("operator 1 (TRANSPOSE)", 3, (1, 0)),
    ]
    first = next(operator for operator in result.graph.main.operators if operator.name == "ABS")
    assert first.outputs[0].name == result.counterparts[0].name
    assert str(first.location) == "m.tflite: operator 0 (ABS) [size]"


def test_a_custom_operator_gets_its_operands_bits_and_its_options():
    net = Net()
    operands = [net.input([2], "uint8", (1, 0)), net.constant([200, 1], "uint8"), net.tensor([5], "uint8")]
    net.op("Twice", operands, net.output([2], "uint8", (1, 0)), custom_options=list(b"\0abc"))
    graph = imported(net).graph
    (custom,) = (operator for operator in graph.main.operators if operator.name == "CUSTOM")
    assert custom.attrs == {"operator_name": "Twice", "domain_name": "TFL", "implementation_attrs": b"\0abc"}
    assert [one.data.tobytes() for one in custom.inputs[1:]] == [bytes([200, 1]), bytes(5)]
    td.register_custom("TFL", "Twice", lambda operands, _: [operands[0] * 2])
    assert run(graph, np.uint8([3, 100]))[0].tolist() == [6, 200]
    td.register_custom("TFL", "Twice", None)


def test_a_damaged_file_is_refused_with_its_name():
    content = dense_net().content()
    with pytest.raises(td.ReadError, match=r"m\.tflite: .*truncated"):
        import_tflite(content[:-40], "m.tflite", ImportOptions())
    net = dense_net()
    net.graph.operators[1].inputs[0] = 99
    with pytest.raises(
        td.ReadError, match="subgraph 0: operator 1: it refers to tensor 99, but there are 11"
    ):
        imported(net)
    net = dense_net()
    net.model.buffers[-1].data = net.model.buffers[-1].data[:7]
    assert (
        "has 7 bytes, which is not the size of float32[3, 4]"
        in td.check(imported(net).graph).findings[0].message
    )
