"""External data, and files that are damaged or ask for too much."""

import os
from contextlib import suppress

import numpy as np
import onnx
import pytest
from onnx.parser import parse_model

import tosa_deploy as td
from tests.support.onnx_models import Net, assert_near, imported, run, runtime
from tosa_deploy.errors import CheckError, Error, ReadError
from tosa_deploy.importers import onnx as importer
from tosa_deploy.importers.imported import ImportOptions
from tosa_deploy.importers.lowerings.arrays import emitter
from tosa_deploy.importers.onnx import walker
from tosa_deploy.model_file import open_model

MUTATIONS = 4000 if os.environ.get("TOSA_DEPLOY_ONNX_FULL") else 150


def small_net():
    net = Net()
    x = net.DequantizeLinear(net.QuantizeLinear(net.input(1, 2, 4, 4), 0.1), 0.1)
    x = net.Conv(
        x, net.DequantizeLinear(np.ones((2, 2, 1, 1), np.int8), 0.1), pads=[1, 0, 1, 0], strides=[1, 1]
    )
    x = net.Resize(net.MaxPool(x, kernel_shape=[2, 2]), None, np.float32([1, 1, 1, 2]), mode="linear")
    x = net.Reshape(net.Slice(net.Transpose(x, perm=[0, 2, 3, 1]), [1], [5], [1], [2]), [6, -1, 2])
    y = net.GRU(net.Gather(x, [0], axis=1), net.weights(1, 3, 2), net.weights(1, 3, 1), hidden_size=1)
    return net.model(y), net.feeds


@pytest.fixture
def external(tmp_path):
    """A model in a folder of its own, with its data in a second file."""
    (tmp_path / "models").mkdir()
    path = tmp_path / "models/m.onnx"
    onnx.save(small_net()[0], path, save_as_external_data=True, location="m.data", size_threshold=0)
    return path


def test_external_data(external):
    file, feeds = open_model(external), small_net()[1]
    (external.parent / "m.data").unlink()
    ((name, expected),) = runtime(file.imported.content, feeds).items()
    assert_near(run(file.graph, feeds)[name], expected, name)


@pytest.mark.parametrize("fault", ["missing", "short", "outside", "absolute", "link", "length"])
def test_bad_external_data(external, fault):
    data, model = external.parent / "m.data", onnx.load(external, load_external_data=False)
    outside = external.parent.parent / "outside.data"
    outside.write_bytes(data.read_bytes())
    changes = {
        "outside": ("location", "../outside.data"),
        "absolute": ("location", str(outside)),
        "length": ("length", str(1 << 40)),
    }
    if fault in changes:
        key, value = changes[fault]
        next(one for one in model.graph.initializer[0].external_data if one.key == key).value = value
        external.write_bytes(model.SerializeToString())
    elif fault == "short":
        data.write_bytes(data.read_bytes()[:10])
    else:
        data.unlink()
        if fault == "link":
            data.symlink_to(outside)
    with pytest.raises(ReadError, match=r"m\.onnx: cannot read the external data of 'c\d'"):
        td.load(external)


def test_every_truncation_is_an_error():
    content = small_net()[0].SerializeToString()
    # The last opset is unused, so the model is whole without it.
    for length in range(1, len(content) - 25, 7):
        with pytest.raises(ReadError, match=r"^m\.onnx: "):
            importer.import_onnx(content[:length], "m.onnx", ImportOptions())


def test_changed_bytes_give_a_legal_graph_or_an_error():
    content, random, legal = (
        np.frombuffer(small_net()[0].SerializeToString(), np.uint8),
        np.random.default_rng(0),
        0,
    )
    for _ in range(MUTATIONS):
        changed = content.copy()
        changed[random.integers(len(content))] = random.choice(
            [0, 1, 2, 3, 7, 127, 255, random.integers(256)]
        )
        with suppress(Error):
            graph = importer.import_onnx(changed.tobytes(), "m.onnx", ImportOptions()).graph
            assert [one for one in td.check(graph).findings if one.kind == "error"] == []
            legal += 1
    assert 0 < legal < MUTATIONS


def parsed(body, opset=19, functions=""):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>'
    return parse_model(f"{header} g (float[2] x) => (float[] y) {{ {body} }} {functions}")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (parsed("y = Neg(x)", opset=6), "opset 6, and the oldest that can be read is 7"),
        (parsed("y = Neg(z)  z = Neg(y)"), r"operator 0 \(Neg\) depends on a cycle"),
        (parsed("y = Neg(z)"), r"operator 0 \(Neg\): this is not valid ONNX: nothing computes 'z'"),
        (parsed("y = Neg(x)  y = Abs(x)"), "two operators compute 'y'"),
        (parsed("y = Add(x)"), "it cannot have 1 inputs"),
        (parsed("y = Softmax <axis = 3> (x)"), "a tensor of rank 1 has no axis 3"),
        (parsed("y = Concat(x, x)"), "it has no attribute 'axis'"),
        (
            parsed(
                "y = own.F(x)",
                functions='<domain: "own", opset_import: ["own": 1]> F (a) => (b) { b = own.F(a) }',
            ),
            "nest deeper than the limit of 32",
        ),
    ],
)
def test_invalid_models(model, message):
    with pytest.raises(ReadError, match=message):
        imported(model)


@pytest.mark.parametrize(
    "use", ["y = ConstantOfShape(n)", "y = Tile(x, n)", "m = Concat <axis = 0> (n, n)  y = Pad(x, m)"]
)
def test_a_huge_tensor_is_refused(use):
    with pytest.raises(CheckError, match="passes the limit of 134,217,728 values"):
        imported(parsed(f"n = Constant <value_ints = [1000000000000]> ()  {use}"))


def test_constants_cannot_fill_the_memory(monkeypatch):
    monkeypatch.setattr(emitter, "MAX_COMPUTED_BYTES", 1 << 20)
    sums = " ".join(f"c{index + 1} = Exp(c{index})" for index in range(9))
    with pytest.raises(ReadError, match="of computed constants"):
        imported(
            parsed(
                f"n = Constant <value_ints = [100000, 1]> ()  c0 = ConstantOfShape(n) {sums}  y = Add(x, c9)"
            )
        )


def test_loops_cannot_multiply_without_end(monkeypatch):
    monkeypatch.setattr(walker, "MAX_CONVERSIONS", 500)
    body = "t0 = Neg(s0)"
    for n in range(8):
        inner = f"b (int64 i{n}, bool c{n}, float[] s{n}) => (bool c{n}, float[] t{n}) {{ {body} }}"
        body = f't{n + 1} = Loop (four, "", s{n + 1}) <body = {inner}>'
    with pytest.raises(ReadError, match="the limit of 500 nodes"):
        imported(parsed(f"four = Constant <value_int = 4> ()  s8 = Neg(x)  {body}  y = Neg(t8)"))


def test_functions_cannot_multiply_without_end():
    header = '<domain: "own", opset_import: ["own": 1, "": 19]>'
    levels = [f"{header} F{n} (a) => (c) {{ b = own.F{n + 1}(a)  c = own.F{n + 1}(b) }}" for n in range(25)]
    with pytest.raises(ReadError, match="the limit of 100,000 nodes"):
        imported(
            parsed(
                "y = own.F0(x)", functions=f"{' '.join(levels)} {header} F25 (a) => (c) {{ c = Identity(a) }}"
            )
        )


def test_the_missing_extra_is_named(monkeypatch, external):
    monkeypatch.setattr(importer, "find_spec", lambda name: None)
    with pytest.raises(td.UsageError, match=r"pip install 'tosa-deploy\[onnx\]'"):
        td.load(external)
