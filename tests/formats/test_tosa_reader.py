"""Odd and bad .tosa files, made by flatc from JSON."""

import struct

import numpy as np
import pytest

from tests.support.oversized import overlapping
from tests.support.shared import MODELS, needs_shared
from tests.support.tosa_files import from_json
from tosa_deploy.errors import ReadError
from tosa_deploy.formats import limits
from tosa_deploy.formats.detect import read_model
from tosa_deploy.formats.flatbuffer import names, read_tosa
from tosa_deploy.spec.elements import Element


def tensor(name, shape=(1,), element="INT8", **fields):
    return {"name": name, "shape": shape, "type": element, **fields}


def operator(name, inputs, outputs, **fields):
    return {"op": name, "inputs": inputs.split(), "outputs": outputs.split(), **fields}


def branch(region, inputs="x", outputs="y"):
    attribute = {"then_graph": region, "else_graph": region}
    return operator("COND_IF", inputs, outputs, attribute_type="CondIfAttribute", attribute=attribute)


def block(operators, tensors="x y", name="main", inputs="x", outputs="y"):
    tensors = [tensor(one) for one in tensors.split()] if isinstance(tensors, str) else tensors
    fields = {
        "operators": operators,
        "tensors": tensors,
        "inputs": inputs.split(),
        "outputs": outputs.split(),
    }
    return {"name": name, **fields}


@pytest.fixture
def read(tmp_path):
    def read(*blocks, version=(1, 0, 0), **fields):
        description = {
            "version": dict(zip(("_major", "_minor", "_patch"), version, strict=True)),
            "regions": [{"name": one["name"], "blocks": [one]} for one in blocks],
        }
        return read_tosa(from_json(description | fields, tmp_path), "m.tosa")

    return read


def accesses(graph):
    return [(one.name, one.attrs.get("name")) for one in graph.main.operators]


def test_operators_are_put_in_run_order(read):
    operators = [operator("ADD", "a b", "y"), operator("ABS", "a", "b"), operator("CLZ", "x", "a")]
    graph = read(block(operators, "x y a b"))
    assert [one.name for one in graph.main.operators] == ["CLZ", "ABS", "ADD"]
    assert graph.main.operators[0].location.item == "main: operator 2 (CLZ)"


def test_a_read_does_not_overtake_a_write_when_operators_are_sorted(read):
    operators = [
        operator("CLZ", "r", "y"),
        operator("IDENTITY", "a", "v"),
        operator("IDENTITY", "v", "r"),
        operator("ABS", "x", "a"),
    ]
    graph = read(block(operators, [*map(tensor, "xyar"), tensor("v", variable=True)]))
    assert [name for name, _ in accesses(graph)] == ["ABS", "VARIABLE_WRITE", "VARIABLE_READ", "CLZ"]


def test_a_captured_value_is_the_outer_tensor_and_is_computed_first(read):
    inner = block([operator("ABS", "a", "z")], "z", "inner", inputs="", outputs="z")
    graph = read(block([branch("inner"), operator("CLZ", "x", "a")], "x y a"), inner)
    first, second = graph.main.operators
    assert second.blocks[0].operators[0].inputs == first.outputs
    assert len(graph.functions) == 1


def test_branches_may_be_blocks_of_the_same_region(read):
    blocks = [block([branch("inner")]), block([operator("ABS", "x", "y")], name="inner")]
    graph = read(regions=[{"name": "main", "blocks": blocks}])
    assert [one.name for one in graph.main.walk()] == ["COND_IF", "ABS", "ABS"]


@pytest.mark.parametrize(
    "write", [operator("VARIABLE_WRITE", "x", "v"), operator("VARIABLE_WRITE", "v x", "")]
)
def test_the_variable_opcodes(read, write):
    operators = [operator("VARIABLE", "", "v"), write, operator("VARIABLE_READ", "v", "y")]
    graph = read(block(operators, [tensor("x"), tensor("y"), tensor("v", data=[5])]))
    assert accesses(graph) == [("VARIABLE_WRITE", "v"), ("VARIABLE_READ", "v")]
    assert graph.main.operators[0].inputs == graph.inputs
    assert graph.variables[0].initial.tolist() == [5]


def test_a_variable_may_be_an_operand_a_result_and_an_output(read):
    tensors = [tensor("x"), tensor("v", variable=True, variable_name="acc")]
    graph = read(block([operator("ADD", "v x", "v")], tensors, outputs="v"))
    expected = [("VARIABLE_READ", "acc"), ("ADD", None), ("VARIABLE_WRITE", "acc"), ("VARIABLE_READ", "acc")]
    assert accesses(graph) == expected
    assert graph.outputs == graph.main.operators[-1].outputs


def test_uids_come_from_names_or_else_from_the_order_of_declaration(read):
    stored = {"Variable_10": "k", "Variable_2": "c", "a.uid1": "a", "b.uid-3": ""}
    tensors = [tensor(name, variable=True, variable_name=own) for name, own in stored.items()]
    graph = read(block([], tensors, inputs="", outputs=""))
    assert [(one.name, one.uid) for one in graph.variables] == [("a", 1), ("b", -3), ("c", 0), ("k", 2)]


def test_a_dangling_name_is_left_for_the_checker(read):
    graph = read(block([operator("ABS", "nowhere", "y")]))
    assert graph.main.operators[0].inputs[0].element is Element.FOREIGN


def constant(data, shape=(4,), element="INT8", **fields):
    return block([operator("CONST", "", "y")], [tensor("y", shape, element, data=data, **fields)], inputs="")


@pytest.mark.parametrize(
    ("element", "data", "values"),
    [
        ("INT4", [0x8F, 0x07], [-1, -8, 7]),
        ("INT48", [254, 255, 255, 255, 255, 255, 0, 0, 0, 0, 0, 0x40], [-2, 1 << 46]),
        ("FP4E2M1", [0x91, 0x07], [0.5, -0.5, 6]),
        ("FP6E2M3", [0x08, 0xFA, 0x01], [1, -1, 7.5]),
        ("BOOL", [0, 7], [False, True]),
        ("INT16", [1, 1, 0, 0, 0, 0, 0, 0], [257]),
        ("INT8", [3] * 96, [3]),
    ],
)
def test_constant_data(read, element, data, values):
    array = read(constant(data, (len(values),), element)).outputs[0].data
    assert array.dtype == Element[element].dtype
    assert np.array_equal(array.astype(np.float64), values)
    assert not array.flags.writeable


@pytest.mark.parametrize(
    ("blocks", "fields", "message"),
    [
        (
            [constant([1, 2, 3])],
            {},
            r"operator 0 \(CONST\): 'y', tensor<4xi8>, needs 4 bytes of data but has 3",
        ),
        ([constant([1] * 9)], {}, "needs 4 bytes of data but has 9"),
        ([constant([1] * 20 + [2], (1,))], {}, "needs 1 bytes of data but has 21"),
        ([constant([], (2**31 - 1,) * 3 + (0,))], {}, "too large to be a constant"),
        ([constant([], offset=8, size=1 << 40)], {}, "truncated or corrupt"),
        (
            [constant([0] * 32, (32,), "MXINT8", block_shape=32, scale_type="FP8UE8M0")],
            {},
            "1 bytes of scales",
        ),
        ([constant([1], (1,) * 65)], {}, "65 dimensions, over the limit of 64"),
        ([constant([1], element=99)], {}, "element type 99 is unknown"),
        ([block([operator(200, "x", "y")])], {}, "main: operator 0: opcode 200 is unknown"),
        ([block([], "x y x")], {}, "main: tensor 2: the name 'x' is declared twice"),
        ([block([]), block([])], {}, "two regions are named 'main'"),
        (
            [block([operator("ABS", "a", "y"), operator("ABS", "y", "a")], "x y a")],
            {},
            "a cycle: main: operator 0",
        ),
        ([block([branch("main")])], {}, "a cycle: this region contains itself"),
        ([block([branch("gone")])], {}, "gone: an operator holds this region, but the file does not"),
        (
            [block([operator("CLAMP", "x", "y", attribute_type="AddAttribute", attribute={})])],
            {},
            "attributes of ADD",
        ),
        ([block([operator("VARIABLE_READ", "", "y")])], {}, "one variable and one value"),
        ([block([], [tensor("x", variable=True)])], {}, "'x' is both an input and a variable"),
        ([], {}, "holds no graph"),
        ([block([])], {"version": (0, 80, 0)}, "this is a TOSA 0.80 file"),
        ([block([])], {"version": (1, 2, 0)}, "TOSA 1.2.0-draft file, newer than the 1.1"),
        ([block([])], {"version": (2, 0, 0)}, "TOSA 2.0.0-draft file, newer"),
        ([block([])], {"compatibility": {"features": 16}}, r"features \(0x10\) of a TOSA newer"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, blocks, fields, message):
    with pytest.raises(ReadError, match=f"^m.tosa: .*{message}"):
        read(*blocks, **fields)


def test_every_truncation_is_refused(tmp_path):
    description = {
        "version": {"_major": 1},
        "regions": [{"name": "main", "blocks": [constant([1, 2, 3, 4])]}],
    }
    content = from_json(description, tmp_path)
    # The last string, "main", ends with its terminator and three bytes of padding.
    for length in range(len(content) - 4):
        with pytest.raises(ReadError):
            read_tosa(content[:length])


def chain(depth, attribute):
    """Each region holds the next."""
    regions = [
        block([branch("") | {"attribute": attribute(f"r{at + 1}")}], name=f"r{at}") for at in range(depth)
    ]
    return [*regions, block([], name=f"r{depth}", outputs="x"), block([], name="leaf", outputs="x")]


def test_nesting_at_the_limit_and_past_it(read):
    def one_way(name):
        return {"then_graph": name, "else_graph": "leaf"}

    innermost = read(*chain(limits.MAX_NESTING, one_way)).main
    while innermost.operators:
        innermost = innermost.operators[0].blocks[0]
    assert innermost.name == f"r{limits.MAX_NESTING}"
    with pytest.raises(ReadError, match="nest deeper than the limit"):
        read(*chain(limits.MAX_NESTING + 1, one_way))


def test_regions_that_double_at_each_level_are_refused(read):
    with pytest.raises(ReadError, match="its tables overlap"):
        read(*chain(60, lambda name: {"then_graph": name, "else_graph": name}))


def test_overlapping_tables_cannot_ask_for_more_work_than_their_size():
    assert len(read_tosa(overlapping(3, 2)).main.operators) == 3
    with pytest.raises(ReadError, match="its tables overlap"):
        read_tosa(overlapping(1000, 10_000))
    with pytest.raises(ReadError, match="is listed twice"):
        read_tosa(overlapping(1, 2, repeats=limits.MAX_OPERATORS))


def test_a_short_list_may_be_shared_by_any_number_of_tables():
    assert len(read_tosa(overlapping(10_000, 8) + bytes(1 << 20)).main.operators) == 10_000


def test_a_root_offset_outside_the_file():
    with pytest.raises(ReadError, match="4 bytes at 4,096 lie outside the file's 8"):
        read_tosa(struct.pack("<I4s", 4096, b"TOSA"))


@pytest.mark.parametrize(
    ("text", "origin"),
    [
        ('loc("model.mlir":5:10)', "model.mlir:5:10"),
        ('loc(fused["a.py":1:2, "conv/Relu"("b.py":3:4)])', "conv/Relu"),
        ("loc(unknown)", None),
        ('{"aten_info": {"node_name": "conv1"}}', "conv1"),
        ("{broken", None),
        ("plain", "plain"),
        (names.location_text('a"\\\né'), 'a"\\\né'),
    ],
)
def test_locations(text, origin):
    assert names.location_origin(text) == origin


@needs_shared
def test_arms_stale_example_reaches_the_checker():
    graph = read_model(MODELS / "_unsupported" / "lstm_stale_1_0_draft.tosa")
    assert graph.version == "1.0.0-draft"
    assert [one.name for one in graph.variables] == ["lstm/Variable", "lstm/Variable_1"]


def test_data_past_4_gib_in_a_sparse_file(tmp_path):
    regions = [{"name": "main", "blocks": [constant([], offset=5 << 30, size=4)]}]
    with (tmp_path / "big.tosa").open("wb") as file:
        file.write(from_json({"version": {"_major": 1}, "regions": regions}, tmp_path))
        file.seek(5 << 30)
        file.write(bytes([1, 2, 3, 4]))
    assert read_model(tmp_path / "big.tosa").outputs[0].data.tolist() == [1, 2, 3, 4]
    (tmp_path / "big.tosa").unlink()
