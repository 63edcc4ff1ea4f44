"""Real models and Arm's conformance cases, through our writer to Arm's tools."""

import numpy as np
import pytest

from tests.support.cases import cases
from tests.support.shared import MODELS, conformance_operators, conformance_root, model_index, needs_shared
from tests.support.tosa_files import deserialize, to_json
from tosa_deploy.device.reference import ReferenceDevice
from tosa_deploy.formats.detect import read_model
from tosa_deploy.formats.flatbuffer import read_tosa, tosa_bytes
from tosa_deploy.formats.tensors import read_state, read_tensors
from tosa_deploy.spec.features import EXTENSIONS_1_1

pytestmark = needs_shared

OPERATORS = [(name, one) for name in ("tosa-1.0", "tosa-1.1-draft") for one in conformance_operators(name)]


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        if array.dtype.kind in "iub":
            np.testing.assert_array_equal(found[name], array, strict=True)
        else:
            np.testing.assert_array_equal(
                found[name].astype(np.float64), array.astype(np.float64), strict=True
            )


@pytest.mark.parametrize("form", ["model.mlir", "model_llvm24.mlir", "model_generic.mlir", "model.tosa"])
@pytest.mark.parametrize("name", model_index())
def test_arms_tools_take_each_form_of_each_model(name, form, tmp_path):
    folder = MODELS / name
    graph = read_model(folder / form)
    content = tosa_bytes(graph)
    again = read_tosa(content)
    assert again.version == "1.0.0"
    assert tosa_bytes(again) == content
    deserialize(content, tmp_path)

    inputs = read_tensors([folder / "inputs.npz"], graph.inputs, "input").values
    outputs = read_tensors([folder / "expected.npz"], graph.outputs, "output").values
    states = read_state([folder / "expected_state.npz"], graph.variables).values if graph.variables else []
    model = ReferenceDevice().load(graph)
    for step in range(4 if states else 1):
        assert_same(model.run(inputs[step]), outputs[step])
        assert_same({key: model.state[key] for key in model.state}, states[step] if states else {})


def summary(graph):
    """All that a graph says, but for names and the copies that a file needs."""

    def described(tensor):
        arrays = (tensor.data, tensor.scale_data)
        return tensor.type_text, [array.tobytes() for array in arrays if array is not None]

    return [
        (one.name, repr(one.attrs), [*map(described, one.inputs)], [*map(described, one.outputs)])
        for one in graph.main.walk()
        if one.name != "IDENTITY"
    ]


@pytest.mark.parametrize(("name", "operator"), OPERATORS)
def test_conformance_cases_survive_the_writer(name, operator, tmp_path):
    """Every legal case makes the round trip; Arm's tools get the first with each kind of output."""
    kinds = set()
    for case in cases(name, operator):
        graph = case.graph()
        if case.info["expect"] != "pass":
            assert graph.main.operators
            continue
        content = tosa_bytes(graph)
        again = read_tosa(content)
        assert summary(again) == summary(graph), case.name
        if name == "tosa-1.0":
            assert again.version == "1.0.0", case.name
        elif any(one.removeprefix("ext-") in EXTENSIONS_1_1 for one in case.info["extensions"]):
            assert again.version == "1.1.0-draft", case.name
        kind = graph.outputs[0].element, graph.outputs[0].scaling, len(graph.variables)
        if kind in kinds:
            continue
        # The deserializer aborts on a variable with no initial value.
        if not kinds and all(variable.initial is not None for variable in graph.variables):
            deserialize(content, tmp_path)
        kinds.add(kind)
        model = ReferenceDevice().load(again)
        for invocation in case.invocations:
            assert_same(model.run(invocation.inputs), invocation.outputs)


@pytest.mark.parametrize("name", ["cast_18_i64_outi32_iu1", "cast_32_bs32-f8ue8m0-f6e2m3_outf8e4m3"])
def test_features_are_marked_as_arms_serializer_marks_them(name, tmp_path):
    theirs = (conformance_root("tosa-1.1-draft") / "cast" / name / "model.tosa").read_bytes()
    ours = tosa_bytes(read_tosa(theirs))
    assert to_json(ours, tmp_path)["compatibility"] == to_json(theirs, tmp_path)["compatibility"]
