"""The MLIR reader and writer against real files and Arm's tools."""

import re
import subprocess

import pytest

from tests.support.graphs import describe
from tests.support.shared import MODELS, conformance_cases, conformance_operators, model_index, needs_shared
from tests.support.tools import arm_tool
from tosa_deploy.checker import check
from tosa_deploy.formats.detect import read_model
from tosa_deploy.formats.flatbuffer import read_tosa, tosa_bytes
from tosa_deploy.formats.mlir import read_mlir, write_mlir
from tosa_deploy.graph import DYNAMIC
from tosa_deploy.spec.target import Target

pytestmark = needs_shared

SPLIT = "// -----\n"
OPERATOR_FOLDERS = [
    (name, operator) for name in ("tosa-1.0", "tosa-1.1-draft") for operator in conformance_operators(name)
]


def tool(name, *arguments, text=None):
    run = subprocess.run(
        [arm_tool(name), *arguments], input=text, capture_output=True, text=True, timeout=300
    )
    assert run.returncode == 0, run.stderr[:2000]
    return run.stdout


def reprinted(texts, *flags):
    printed = tool(
        "tosa-opt", "--split-input-file", "--mlir-disable-threading", *flags, text=SPLIT.join(texts)
    )
    return printed.split(SPLIT)


def legal_cases(name, operator):
    return [folder for folder, case in conformance_cases(name, operator) if case["expect"] != "error"]


def computation(graph):
    """A digest of each output that depends on neither names nor the order of operators."""
    known = {}

    def block(body):
        known.update({tensor: ("input", index, tensor.type_text) for index, tensor in enumerate(body.inputs)})
        writes = []
        for operator in body.operators:
            operands = [known[tensor] for tensor in operator.inputs]
            data = [bits(tensor.data) + bits(tensor.scale_data) for tensor in operator.outputs]
            regions = [block(inner) for inner in operator.blocks]
            key = hash(repr((operator.name, operands, sorted(operator.attrs.items()), data, regions)))
            known.update(
                {tensor: (key, index, tensor.type_text) for index, tensor in enumerate(operator.outputs)}
            )
            writes += [] if operator.outputs else [key]
        return [known[tensor] for tensor in body.outputs], sorted(writes)

    return block(graph.main), sorted((variable.name, bits(variable.initial)) for variable in graph.variables)


def bits(array):
    return b"" if array is None else array.tobytes()


@pytest.mark.parametrize(("name", "operator"), OPERATOR_FOLDERS)
def test_conformance_cases_pass_through_our_text_and_tosa_opt_unchanged(name, operator):
    graphs = [read_model(folder / "model.tosa") for folder in legal_cases(name, operator)]
    texts = [write_mlir(graph) for graph in graphs]
    for graph, text in zip(graphs, texts, strict=True):
        again = read_mlir(text)
        assert describe(again) == describe(graph)
        assert tosa_bytes(again) == tosa_bytes(graph)
    expected = [describe(graph, names=False) for graph in graphs]
    for flags in ([], ["--mlir-print-op-generic"]) if graphs else ():
        assert [describe(read_mlir(text), names=False) for text in reprinted(texts, *flags)] == expected


@pytest.mark.parametrize(("name", "operator"), OPERATOR_FOLDERS)
def test_what_tosa_translate_prints_is_the_same_computation(name, operator):
    # One process for each file is the slowest thing here, so this takes a sample.
    for folder in legal_cases(name, operator)[::4]:
        graph = read_model(folder / "model.tosa")
        if any(variable.initial is None for variable in graph.variables):
            continue  # tosa-translate aborts on these.
        printed = tool("tosa-translate", "--deserialize", folder / "model.tosa")
        text = re.sub(r"^WARNING.*", "", printed, flags=re.MULTILINE)
        assert computation(read_mlir(text)) == computation(graph), folder.name


@pytest.mark.parametrize("model", model_index())
def test_every_form_of_a_model_is_the_same_legal_graph(model):
    graph, generic, keywords = (
        read_model(MODELS / model / f"model{form}.mlir") for form in ("", "_generic", "_llvm24")
    )
    assert check(graph).ok
    assert describe(generic, names=False) == describe(graph, names=False)
    assert computation(keywords) == computation(read_model(MODELS / model / "model.tosa"))
    for tensor in graph.outputs:
        tensor.unsigned = False
    assert computation(keywords) == computation(graph)
    entry = model_index()[model]
    names = [port.get("tflite_name", port["name"]) for port in entry["inputs"] + entry["outputs"]]
    assert [tensor.name for tensor in graph.inputs + graph.outputs] == names


@pytest.mark.parametrize("model", model_index())
def test_arms_serializer_takes_the_text_that_we_write(model, tmp_path):
    graph = read_model(MODELS / model / "model_llvm24.mlir")
    tool("tosa-translate", "--serialize", "-o", tmp_path / "model.tosa", text=write_mlir(graph))
    assert computation(read_tosa((tmp_path / "model.tosa").read_bytes())) == computation(graph)


@pytest.mark.parametrize(
    "path", sorted(MODELS.glob("*/model_dynamic.mlir")), ids=lambda path: path.parent.name
)
def test_a_dynamic_batch_stays_dynamic(path):
    graph = read_model(path)
    assert graph.inputs[0].shape[0] == DYNAMIC
    assert describe(read_mlir(write_mlir(graph))) == describe(graph)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("lstm_captured_while", "capture outer values"),
        ("mnist_lstm_leftover_tfl_op", "tfl.unidirectional_sequence_lstm"),
        ("audio_preprocessor_custom_ops", "ui64"),
    ],
)
def test_what_arms_tools_refuse_is_read_and_gets_a_finding(name, cause):
    report = check(read_model(MODELS / "_unsupported" / f"{name}.mlir"), Target())
    assert any(cause in finding.message for finding in report.findings)
