"""What the graph looks like: its layout, what is folded, its control flow and its ports."""

import numpy as np
import onnx
import pytest
from onnx.parser import parse_model

import tosa_deploy as td
from tests.support.commands import cli
from tests.support.onnx_models import Net, assert_agrees, imported, operator_names, run
from tosa_deploy.errors import CheckError, UsageError


def parsed(text, opset=19):
    return parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>\n{text}')


def test_a_cnn_has_one_transpose_and_no_normalization():
    net = Net()
    x = net.Conv(net.Pad(net.input(1, 3, 9, 9), [0, 0, 1, 1] * 2), net.weights(8, 3, 3, 3))
    x = net.Relu(net.BatchNormalization(x, *(np.abs(net.normal(8)) + 0.1 for _ in range(4))))
    y = net.Add(x, net.Mul(net.Conv(x, net.weights(8, 1, 1, 1), group=8), net.normal(8, 1, 1)))
    y = net.MaxPool(y, kernel_shape=[3, 3], strides=[3, 3])
    flat = net.Reshape(y, net.Concat(net.Shape(y, end=1), [-1], axis=0))
    y = net.Add(net.MatMul(flat, net.weights(72, 5)), net.normal(5))
    result = assert_agrees(net.model(y), net.feeds, devices=("sim", "host"))
    expected = ["TRANSPOSE", "CONV2D", "CLAMP", "DEPTHWISE_CONV2D", "ADD", "MAX_POOL2D", "CONV2D"]
    assert operator_names(result.graph) == expected
    assert [one.operator for one in result.counterparts][:2] == [
        "operator 2 (BatchNormalization)",
        "operator 3 (Relu)",
    ]


def test_a_layer_with_two_users_is_computed_once():
    net = Net()
    x = net.Conv(net.input(1, 1, 4), net.weights(2, 1, 3))
    result = assert_agrees(net.model(net.Mul(x, 2.0), net.Add(net.Identity(x), 1.0)), net.feeds)
    assert operator_names(result.graph).count("CONV2D") == 1


@pytest.mark.parametrize(("steps", "loops", "products"), [(2, 0, 5), (200, 1, 3)])
def test_a_long_sequence_is_a_loop(steps, loops, products):
    net = Net()
    y = net.GRU(net.input(steps, 1, 3), net.weights(1, 12, 3), net.weights(1, 12, 4), hidden_size=4)
    names = operator_names(assert_agrees(net.model(y), net.feeds, devices=("sim", "host")).graph)
    assert (names.count("WHILE_LOOP"), names.count("CONV2D")) == (loops, products)


BRANCH = """
g (float[N, 2] x, int64 rate) => (float[] y) {
    high = Constant <value_int = 16000> ()
    is_high = Equal(rate, high)
    y = If (is_high) <
        then_branch = a () => (float[] p) { p = Tanh(x) },
        else_branch = b () => (float[] q) { q = Neg(x) }>
}"""


@pytest.mark.parametrize(("rate", "name"), [(16000, "TANH"), (8000, "NEGATE")])
def test_a_branch_goes_when_its_input_is_fixed(rate, name):
    feeds = {"x": np.float32([[1, -2]]), "rate": np.array(rate)}
    open_graph = assert_agrees(parsed(BRANCH), feeds).graph
    assert "COND_IF" in operator_names(open_graph)
    assert [str(tensor.dtype) for tensor in open_graph.inputs] == ["float32", "int32"]
    fixed = assert_agrees(parsed(BRANCH), feeds, fixed={"rate": feeds["rate"]}).graph
    assert (operator_names(fixed), len(fixed.inputs)) == ([name], 1)


def loop(count, body, outputs="y"):
    extra = ", float[] row" if "," in outputs else ""
    ports = ", ".join(f"float[] {name}" for name in outputs.split(", "))
    return parsed(f"""
    g (float[3] x, int64 n) => ({ports})
    <int64 few = {{3}}, int64 many = {{50}}, bool yes = {{1}}, float limit = {{40}}> {{
        {outputs} = Loop ({count}, yes, x)
        <body = b (int64 i, bool c, float[] s) => (bool d, float[] t{extra}) {{
            {body}
        }}>
    }}""")


COUNTING = "d = Identity(c)  f = Cast <to = 1> (i)  u = Add(s, x)  t = Add(u, f)"


@pytest.mark.parametrize(
    ("model", "loops"),
    [
        (loop("few", COUNTING), 0),
        (loop("many", COUNTING), 1),
        (loop("n", COUNTING), 1),
        (loop("many", COUNTING + " row = Neg(t)", "y, rows"), 1),
        (loop('""', "t = Add(s, x)  m = ReduceMax <keepdims = 0> (t)  d = Less(m, limit)"), 1),
        (loop("many", "d = Identity(c)  t = Concat <axis = 0> (s, x)"), 0),
    ],
    ids=["short", "long", "given", "scanning", "until", "growing"],
)
def test_loops(model, loops):
    feeds = {"x": np.float32([1, 2, 3]), "n": np.array(7)}
    result = assert_agrees(model, feeds, devices=("sim", "host"))
    assert operator_names(result.graph).count("WHILE_LOOP") == loops


def test_functions_of_the_model_and_nodes_out_of_order():
    model = parsed("""
    g (float[4] x) => (float[] y) { y = own.Twice <slope = 0.5> (a)  a = own.Twice (x) }
    <domain: "own", opset_import: ["": 19]>
    Twice <slope: float = 0.25> (p) => (r) { q = LeakyRelu <alpha: float = @slope> (p)  r = Add(q, q) }""")
    outputs = run(imported(model).graph, {"x": np.float32([1, -1, 2, -4])})
    assert outputs["y"].tolist() == [4, -0.5, 8, -2]


NAMED = "g (float[batch, time] x, float[2, batch] h) => (float[] y, float[] z) { y = Neg(x)  z = Neg(h) }"


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ({"time": [5]}, [(1, 5), (2, 1)]),
        ({"time": [5], "batch": [3]}, [(3, 5), (2, 3)]),
        ({"x": [4, 6]}, [(4, 6), (2, 4)]),
        ({"TosaInput_0": [4, 6]}, [(4, 6), (2, 4)]),
    ],
)
def test_named_dimensions(shapes, expected):
    assert [tensor.shape for tensor in imported(parsed(NAMED), shapes=shapes).graph.outputs] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"input 'x' is \[batch, time\]: give its shape, as in --shape x=1x1"),
        ({"shapes": {"h": [3, 1]}}, r"input 'h' is \[2, batch\], so it cannot have the shape \[3, 1\]"),
        ({"shapes": {"time": [3, 1]}}, "'time' is one dimension"),
        ({"shapes": {"w": [1]}}, "inputs are: 'x', 'h', and its named dimensions are: 'batch', 'time'"),
        ({"shapes": {"x": [0, 1]}}, "a list of positive numbers"),
        ({"fixed": {"w": np.array(1)}}, "no input 'w', only 'x', 'h'"),
        ({"shapes": {"time": [5]}, "fixed": {"h": np.ones(3)}}, "input 'h' .* cannot be fixed to values of"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(UsageError, match=message):
        imported(parsed(NAMED), **options)


def test_ports_keep_their_order_names_and_types(tmp_path):
    model = parsed("""
    g (float16[2] "add.3", float[2] unused, bool[2] "a/b:0")
    => (float16[] "cast.5", bool[] "a/b:0", int64[] c, float16[] same) {
        "cast.5" = Add("add.3", "add.3")  c = Shape(unused)  same = Identity("cast.5")
    }""")
    feeds = {"add.3": np.float16([1, 2]), "unused": np.float32([0, 0]), "a/b:0": np.array([True, False])}
    result = assert_agrees(model, feeds, devices=("sim", "host"))
    assert [tensor.name for tensor in result.graph.inputs] == list(feeds)
    assert result.notes == [
        "float16 tensors are computed in float32",
        "output 'c' is int32, since TOSA 1.0 has no int64",
    ]
    for name in ("model.tosa", "model.mlir"):
        td.save(result.graph, tmp_path / name)
        assert td.check(td.load(tmp_path / name)).ok


LACKING = """
g (float[2, 2] x, int64[1] shape) => (float[] a, float[] b, float[] c, int64[] d) {
    unused = RandomNormalLike(x)
    noise = RandomUniformLike(x)
    a = Reshape(noise, shape)
    e = own.Mystery(x)
    b = Det(e)
    c = Pad <mode = "spiral"> (x, pads)
    pads = Constant <value_ints = [0, 1, 0, 1]> ()
    d = NonZero(x)
}"""


def test_all_that_we_lack_is_refused_in_one_run(scratch):
    onnx.save(parsed(LACKING), "m.onnx")
    constant = "must be a constant; --fix turns an input of the model into one"
    lines = cli("convert", "m.onnx", "-o", "m.tosa", status=1).err.splitlines()
    assert [line.removesuffix(" [foreign-operator]") for line in lines] == [
        "m.onnx: operator 1 (RandomUniformLike): error: RandomUniformLike is not supported",
        f"m.onnx: operator 2 (Reshape): error: its input 'shape' {constant}",
        "m.onnx: operator 3 (Mystery): error: own.Mystery is not supported",
        "m.onnx: operator 4 (Det): error: Det is not supported",
        "m.onnx: operator 5 (Pad): error: its mode 'spiral' is not one of constant, reflect, edge, wrap",
        f"m.onnx: operator 7 (NonZero): error: its input 'x' {constant}",
    ]
    assert len(cli("check", "m.onnx", "--format", "json", status=1).json["findings"]) == len(lines)
    for command in (["run"], ["inspect"], ["pack", "-o", "m.tdpkg", "--state-pair", "x=a"]):
        result = cli(command[0], "m.onnx", *command[1:], status=1)
        assert "Det is not supported" in result.err + result.out


def test_an_int64_constant_that_does_not_fit_is_refused():
    model = parsed("g (int64[1] x) => (int64[] y) <int64 big = {4294967296}> { y = Add(x, big) }")
    with pytest.raises(CheckError, match=r"operator 0 \(Add\).*an int64 constant does not fit int32"):
        imported(model)


def test_notes_reach_the_user(scratch):
    onnx.save(parsed(BRANCH), "m.onnx")
    notes = cli("convert", "m.onnx", "--fix", "rate=8000", "-o", "m.tosa", status=0).err
    assert "note: m.onnx: input 'x' has a dynamic batch, now set to 1: 1x2" in notes
