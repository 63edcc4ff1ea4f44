"""Whatever is wrong with one key of a TOML or JSON file, the message names the file and where it is."""

import copy
import json
from dataclasses import replace

import pytest

from tests.support.commands import EXAMPLE, cli
from tosa_deploy.errors import ReadError
from tosa_deploy.package import contents, read_package, write_c
from tosa_deploy.records import read_json
from tosa_deploy.regression.arm_tests import read_test
from tosa_deploy.regression.costs import read_baseline
from tosa_deploy.report import render
from tosa_deploy.report.contents import package_document

ABSENT = object()
WRONG_VALUES = (ABSENT, None, -1, 10**400, float("nan"), "\ud800", [None], {"a": []})


def paths(content, path=()):
    for key, value in content.items() if isinstance(content, dict) else enumerate(content[:2]):
        yield (*path, key)
        if isinstance(value, dict | list):
            yield from paths(value, (*path, key))


def edit(content, path, value):
    for key in path[:-1]:
        content = content[key]
    if value is ABSENT:
        del content[path[-1]]
    else:
        content[path[-1]] = value


def refusals(content, read):
    """The message for each edit that is refused. Any exception but ReadError fails the test."""
    messages = {}
    for path in paths(content):
        for number, value in enumerate(WRONG_VALUES):
            edit(edited := copy.deepcopy(content), path, value)
            try:
                read(edited)
            except ReadError as error:
                messages[path, number] = str(error)
    return messages


BASELINE = {"version": 1, "costs": {"kws": {"host": {"arena_bytes": 8}}}}
DESC = {"tosa_file": "t.tosa", "expected_failure": False, "test_details": {"operator": "ADD"}}
DESC |= {f"{side}_{key}": ["a"] for side in ("ifm", "ofm") for key in ("name", "file")}
CASE = {"op": "ADD", "expect": "pass", "invocations": [{"inputs": {"a": "a.npy"}, "outputs": {}}]}


@pytest.mark.parametrize(
    ("reader", "content", "path", "message"),
    [
        (
            read_baseline,
            BASELINE,
            ("costs", "kws", "host", "arena_bytes"),
            "costs: kws: host: `arena_bytes` must be 0 or more",
        ),
        (read_test, DESC, ("test_details", "operator"), "test_details: `operator` must be a string"),
        (read_test, CASE, ("invocations", 0, "inputs", "a"), "invocation 1: inputs: `a` must be a string"),
    ],
    ids=["baseline", "desc", "case"],
)
def test_each_key_of_a_json_file(scratch, reader, content, path, message):
    file = scratch / "f.json"

    def read(edited):
        file.write_text(json.dumps(edited))
        reader(file)

    read(content)
    messages = refusals(content, read)
    assert all(one.startswith(f"{file}: ") for one in messages.values())
    assert messages[path, WRONG_VALUES.index(-1)] == f"{file}: {message}, not -1"


def test_each_key_of_a_manifest(scratch, monkeypatch):
    """What opens can also be shown, and written as C. This model has parts for the NPU and for the CPU."""
    (scratch / "t.toml").write_text("base = 'ethos-u55'\ndropped_operators = ['MAXIMUM']")
    cli("pack", EXAMPLE, "--target", "t.toml", "--random", "1", "-o", "p.tdpkg", status=0)
    content = (scratch / "p.tdpkg").read_bytes()
    record, files = contents.unseal(content, "p")
    manifest = dict(record.content)
    assert {part["unit"] for part in manifest["npu"]["parts"]} == {"npu", "cpu"}
    del manifest["files"]
    monkeypatch.setattr("tosa_deploy.package.c_source.write_file", lambda *_: None)

    def read(edited):
        # Zipping and unzipping each of some thousands would take too long.
        monkeypatch.setattr(contents, "unseal", lambda *_: (replace(record, content=edited), files))
        package = read_package(content, "p")
        render(package_document("p", package.manifest), "text")
        write_c(package, "model")

    messages = refusals(manifest, read)
    assert all(one.startswith("p: ") for one in messages.values())
    assert messages[("npu", "parts", 1, "inputs", 0, "bytes"), 0] == (
        "p: the package is damaged: manifest.json: npu: part 2: input 1: it has no `bytes`"
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(scratch, encoding):
    (scratch / "f.json").write_text('{\r\n"é": 1\r\n}', encoding)
    assert read_json("f.json", 100).require("é", int) == 1
