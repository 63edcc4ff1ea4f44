import hashlib
import io
import random
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.packages import repacked, streaming_model
from tosa_deploy.comparator.vectors import Vectors
from tosa_deploy.compiler import compile_graph
from tosa_deploy.device.reference import ReferenceDevice
from tosa_deploy.errors import CheckError, InputError, ReadError
from tosa_deploy.findings import Location
from tosa_deploy.graph import Quantization
from tosa_deploy.graph.builder import Builder
from tosa_deploy.package import pack, read_package
from tosa_deploy.spec.target import Target

TARGET = Target(core="cortex-m4", profiles="pro-int", limits={"max_rank": 4}, arena_bytes=1000, name="board")


@pytest.fixture(scope="module")
def content():
    return pack(streaming_model(), TARGET)


def test_what_goes_in_comes_out(content):
    package = read_package(content, "p")
    (x,), (y,) = package.graph.inputs, package.graph.outputs
    assert (x.name, x.quantization, y.name, y.dtype) == ("x", Quantization(0.0625, -3), "y", np.uint8)
    assert (package.target, package.target.name, package.optimize) == (TARGET, "board", "speed")
    assert [(one["name"], one["uid"]) for one in package.manifest["variables"]] == [("history", 7)]
    program = compile_graph(package.graph, "dsp")
    assert package.program == program.data
    assert package.manifest["memory"] == {
        "program_bytes": len(program.data),
        "arena_bytes": program.arena_bytes,
    }


def test_a_zip_tool_can_check_each_file(content):
    listed = read_package(content, "p").manifest["files"]
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert archive.namelist() == ["manifest.json", *listed]
        for name, entry in listed.items():
            assert hashlib.sha256(archive.read(name)).hexdigest() == entry["sha256"]


def test_the_golden_vectors_are_what_arms_reference_model_gives(content):
    package = read_package(content, "p")
    golden, model = package.golden, ReferenceDevice().load(streaming_model())
    assert len(golden.inputs) == 4
    for inputs, outputs, state in zip(golden.inputs, golden.outputs, golden.states, strict=True):
        np.testing.assert_array_equal(model.run(inputs)["y"], outputs["y"], strict=True)
        np.testing.assert_array_equal(model.state[7], state["history"], strict=True)


def test_the_same_model_gives_the_same_bytes_wherever_it_came_from(content):
    assert pack(replace(streaming_model(), source="/some/where.mlir"), TARGET) == content
    assert pack(read_package(content, "p").graph, TARGET) == content


def test_layer_names_are_kept():
    graph = streaming_model()
    graph.main.operators[-1].location = Location(origin="net/conv1")
    assert read_package(pack(graph, TARGET), "p").graph.main.operators[-1].location.origin == "net/conv1"


def test_the_callers_golden_vectors():
    inputs = [{"TosaInput_0": np.ones((1, 1, 2, 3), np.int8)}]
    expected = td.open_device("sim").load(streaming_model()).run_many(inputs)
    first = td.pack(streaming_model(), target=TARGET, inputs=inputs, expected=expected)
    for packed in (first, td.pack(first)):
        package = read_package(packed.content, "p")
        assert package.manifest["golden"] == {"invocations": 1, "outputs_from": "user"}
        assert package.golden.inputs[0]["x"].sum() == 6
        assert np.array_equal(package.golden.outputs[0]["y"], expected[0]["y"])
    assert read_package(pack(streaming_model(), TARGET, vectors=Vectors([])), "p").golden.inputs == []
    with pytest.raises(InputError, match=r"for 2 invocation\(s\), but the inputs are for 1"):
        td.pack(streaming_model(), target=TARGET, inputs=inputs, expected=expected * 2)


def test_a_graph_with_no_inputs_and_an_output_listed_twice():
    builder = Builder()
    count = builder.variable("count", (), "int32", initial=0)
    y = builder.op("ADD", builder.read(count), 1)
    builder.write(count, y)
    builder.output(builder.output(y, "a,b"))
    golden = read_package(pack(builder.build(), Target()), "p").golden
    assert golden.inputs == [{}] * 4
    assert golden.outputs == [{"a,b": number, "a,b_1": number} for number in (1, 2, 3, 4)]


def test_the_target_is_enforced():
    def packed(**budgets):
        # For speed, the compiler would give up scratch memory to meet a budget.
        return pack(streaming_model(), replace(TARGET, **budgets), optimize="memory")

    memory = read_package(packed(), "p").manifest["memory"]
    assert packed(**memory)
    with pytest.raises(CheckError) as refusal:
        packed(**{key: value - 1 for key, value in memory.items()})
    found = [(finding.code, finding.value) for finding in refusal.value.report.findings]
    assert found == [("program-budget", memory["program_bytes"]), ("arena-budget", memory["arena_bytes"])]
    with pytest.raises(CheckError, match="variable"):
        pack(streaming_model(), replace(TARGET, extensions="none"))


def test_any_changed_bit_and_any_truncation_is_refused(content):
    generator = random.Random(0)
    for at in [
        *generator.sample(range(len(content)), 400),
        *range(8),
        *range(len(content) - 90, len(content)),
    ]:
        damaged = bytearray(content)
        damaged[at] ^= 1 << generator.randrange(8)
        for bad in (bytes(damaged), content[:at]):
            with pytest.raises(ReadError):
                read_package(bad, "p")


def test_a_package_that_was_only_zipped_again_opens(content):
    assert read_package(repacked(content), "p").files == read_package(content, "p").files


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"program.bin": b"other"}, "'program.bin' does not have the SHA-256"),
        ({"model.tosa": None}, "'model.tosa' is missing"),
        ({"extra.txt": b""}, "'extra.txt' is not in the manifest"),
        ({"../evil": b""}, "may point outside the package"),
        ({"/evil": b""}, "may point outside the package"),
        ({"golden/../../evil": b""}, "may point outside the package"),
        ({"C:\\evil": b""}, "may point outside the package"),
        ({"manifest.json": None}, "not a package"),
        ({"manifest.json": b"{"}, "damaged: manifest.json"),
        ({"manifest.json": b"[" * 100_000}, "damaged: manifest.json"),
        ({"manifest.json": b"[]"}, "manifest.json: it must be one JSON object"),
        ({"manifest.json": b"{}"}, "not a tosa-deploy package"),
    ],
)
def test_tampered_files(content, files, message):
    with pytest.raises(ReadError, match=f"^p: .*{message}"):
        read_package(repacked(content, files), "p")


def test_a_bomb_is_refused_unopened(content):
    with pytest.raises(ReadError, match="over the limit of 134,217,728"):
        read_package(repacked(content, {"program.bin": bytes(1 << 27)}), "p")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda manifest: manifest.update(version=2),
            "has version 2, and this release reads version 1; upgrade",
        ),
        (lambda manifest: manifest["files"].update({"../../model.tosa": {}}), "points outside the package"),
        (lambda manifest: manifest.pop("target"), "it has no `target`"),
        (lambda manifest: manifest["target"].update(level="9k"), "unknown level"),
        (lambda manifest: manifest["inputs"][0].update(shape=[6]), "'x' is tensor<1x1x2x3xi8> in model.tosa"),
        (lambda manifest: manifest["golden"].update(invocations=5), "not of 5 invocations"),
    ],
)
def test_a_tampered_manifest(content, edit, message):
    with pytest.raises(ReadError, match=f"^p: .*{message}"):
        read_package(repacked(content, edit=edit), "p")


def test_keys_from_a_later_release_are_ignored(content):
    def add_keys(manifest):
        manifest["signed_by"] = manifest["target"]["clock"] = manifest["inputs"][0]["layout"] = "new"

    assert read_package(repacked(content, edit=add_keys), "p").target == TARGET
