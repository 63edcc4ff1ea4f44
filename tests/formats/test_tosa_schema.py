"""schema/tosa.fbs against Arm's, and our reader and writer against it."""

import re
from enum import IntEnum

import pytest

from tests.support.tools import arm_tool
from tests.support.tosa_files import SCHEMA, from_json, run_arm_tool, to_json
from tosa_deploy.formats.flatbuffer import read_tosa, schema, tosa_bytes
from tosa_deploy.graph import Block, Graph, Operator, Tensor
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import OPERATORS, AttrKind

TEXT = re.sub("//.*", "", SCHEMA.read_text())


def body(kind, name):
    return re.search(rf"{kind} {name}\b[^{{]*{{([^}}]*)}}", TEXT)[1]


def enum(name):
    return {
        key: int(value) for key, value in re.findall(r"(\w+) = (\d+)", body("enum", name)) if value != "0"
    }


def test_each_schema_conforms_to_the_other():
    run_arm_tool("flatc", "--conform", arm_tool("tosa.fbs"), SCHEMA)
    run_arm_tool("flatc", "--conform", SCHEMA, arm_tool("tosa.fbs"))


def test_slots_are_the_schemas():
    tables = [one for one in vars(schema).values() if isinstance(one, type) and IntEnum in one.__bases__]
    assert len(tables) == 10
    for table in tables:
        # A union takes two slots: its tag, then its table.
        text = body("table", table.__name__).replace("attribute:", "attribute_type: ubyte; attribute:")
        assert re.findall(r"_?(\w+):[^;]*;", text) == [slot.name for slot in table]


def test_codes_are_the_schemas():
    assert enum("Op") == {name: spec.opcode for name, spec in OPERATORS.items()}
    assert enum("DType") == {element.name: element.code for element in Element if element.code}
    features = {feature.name: feature.bit_length() - 1 for feature in schema.Feature}
    assert enum("CompatibilityFeature") == features


def sample(attribute, position):
    """A value that no other attribute of the operator has, and how flatc shows it."""
    match attribute.kind:
        case AttrKind.INT:
            return -position - 1, -position - 1
        case AttrKind.INTS:
            return (position, -7), [position, -7]
        case AttrKind.BOOL:
            return position % 3 != 1, position % 3 != 1
        case AttrKind.ELEMENT:
            return Element.INT48, "INT48"
        case AttrKind.ENUM:
            return attribute.choices[-1][0], attribute.choices[-1][0]
        case AttrKind.SCALAR:
            return -2 - position, [254 - position, 255, 0, 0, 0, 0, 0, 0]
        case AttrKind.STRING:
            return f"téxt{position}", f"téxt{position}"
        case AttrKind.BYTES:
            return b"\0\xff", [0, 255]
    pytest.fail(f"no sample of {attribute.kind}")


def test_every_operators_attributes_agree_with_flatc_in_both_directions(tmp_path):
    x = Tensor("x", (1,), Element.INT16)
    operators, shown = [], []
    for spec in OPERATORS.values():
        if not spec.name.startswith(("VARIABLE", "CONST")):
            samples = {one.name: sample(one, position) for position, one in enumerate(spec.attributes)}
            attrs = {name: value for name, (value, _) in samples.items()}
            blocks = [Block(region) for region in spec.regions]
            operators.append(Operator(spec.name, [x], [Tensor(spec.name, (1,), x.element)], attrs, blocks))
            fields = {name: json for name, (_, json) in samples.items()} | {one: one for one in spec.regions}
            shown.append((spec.name, fields))

    description = to_json(tosa_bytes(Graph([Block("main", [x], operators)]), "1.1"), tmp_path)
    written = description["regions"][0]["blocks"][0]["operators"]
    assert [(operator["op"], operator["attribute"]) for operator in written] == shown

    read = read_tosa(from_json(description, tmp_path)).main.operators
    assert [(one.name, one.attrs) for one in read] == [(one.name, one.attrs) for one in operators]
