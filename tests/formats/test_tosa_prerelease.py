"""Files with a draft's stamp, which may have the numbers from before TOSA 1.0 was released."""

import logging

import pytest

from tests.support.commands import cli
from tests.support.findings import one_operator
from tests.support.shared import ROOT
from tests.support.tools import arm_tool
from tests.support.tosa_files import from_json
from tosa_deploy.errors import ReadError
from tosa_deploy.formats.flatbuffer import read_tosa, tosa_bytes

OLD_INT8, OLD_INT32, OLD_FP32 = 4, 6, 8
OLD_SIGMOID, OLD_ADD, OLD_CONST, OLD_REDUCE_SUM = 12, 14, 64, 51


def operator(op, inputs, output, tag=None):
    attribute = {"attribute_type": f"{tag}Attribute", "attribute": {}} if tag else {}
    return {"op": op, **attribute, "inputs": list(inputs), "outputs": [output]}


def described(operators, code, constant_bytes=0, minor=0, **more):
    """Of tensors x, k and y with 16 elements each."""
    tensors = [{"name": name, "shape": [16], "type": code} for name in "xky"]
    tensors[1]["data"] = [1] * constant_bytes
    inputs = ["x"] if constant_bytes else ["x", "k"]
    block = {"name": "main", "operators": operators, "tensors": tensors, "inputs": inputs, "outputs": ["y"]}
    version = {"_major": 1, "_minor": minor, "_patch": 0}
    return {"version": version, "regions": [{"name": "main", "blocks": [block]}], **more}


ADD = operator("ADD", "xk", "y", "Add")


@pytest.mark.parametrize("minor", [0, 1])
@pytest.mark.parametrize(
    ("operators", "code", "constant_bytes"),
    [
        ([operator("CONST", "", "k", "Const"), ADD], OLD_FP32, 64),
        ([ADD], OLD_INT32, 0),
        ([operator(OLD_ADD, "xk", "y")], OLD_FP32, 0),
        ([operator(OLD_CONST, "", "k"), operator(OLD_SIGMOID, "k", "y")], OLD_FP32, 64),
        ([operator(OLD_REDUCE_SUM, "x", "y", "DepthwiseConv2d")], OLD_FP32, 0),  # Tag 5 was an axis.
    ],
)
def test_content_that_gives_it_away_is_refused(operators, code, constant_bytes, minor, tmp_path):
    with pytest.raises(ReadError, match=r"m\.tosa: this is a pre-release file"):
        read_tosa(from_json(described(operators, code, constant_bytes, minor), tmp_path), "m.tosa")


@pytest.mark.parametrize(
    ("operators", "code"),
    [([operator(OLD_SIGMOID, "x", "y")], OLD_FP32), ([operator("IDENTITY", "x", "y", "Identity")], OLD_INT8)],
)
def test_content_that_fits_either_way_gets_a_warning(operators, code, tmp_path, caplog):
    read_tosa(from_json(described(operators, code), tmp_path), "m.tosa")
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    assert "m.tosa: this may be a pre-release file" in caplog.text


def test_check_shows_the_warning():
    assert "pre-release" in cli("check", ROOT / "tests/faults/draft_old_dtype.tosa", status=0).err


@pytest.mark.parametrize(
    "description",
    [
        described([ADD], "FP32"),
        described([operator("CONST", "", "k", "Const"), ADD], "FP16", 32),
        described([ADD], "FP16", software_version={"_major": 2026}),
        described([ADD], "FP16", version={"_major": 1, "_minor": 0, "_patch": 0, "_draft": False}),
        described([ADD], "FP16", version={"_major": 1, "_minor": 0, "_patch": 1}),
    ],
)
def test_a_released_file_that_can_be_told_apart_opens_quietly(description, tmp_path, caplog):
    assert read_tosa(from_json(description, tmp_path)).main.operators[-1].name == "ADD"
    assert caplog.messages == []


def test_arm_s_examples_and_our_own_files_open_quietly(caplog):
    examples = list((arm_tool("flatc").parents[1] / "assets").rglob("*.tosa"))
    ours = [tosa_bytes(one_operator("ABS", shape, "fp16")) for shape in ((2, 2), (None, 2))]
    stamps = {read_tosa(content).version for content in [*ours, *(path.read_bytes() for path in examples)]}
    assert stamps == {"1.0.0", "1.0.0-draft", "1.1.0-draft"}
    assert caplog.messages == []
