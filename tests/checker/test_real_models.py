import pytest

from tests.support.shared import MODELS, model_index, needs_shared
from tosa_deploy.checker import audit, check
from tosa_deploy.formats.detect import read_model
from tosa_deploy.graph.prepare import prepare
from tosa_deploy.graph.version import required_version
from tosa_deploy.spec.target import Target, load_target

pytestmark = needs_shared


@pytest.mark.parametrize("name", model_index())
def test_a_model_conforms_as_the_converter_wrote_it(name):
    assert check(read_model(MODELS / name / "model.mlir")).findings == []
    stamped = read_model(MODELS / name / "model.tosa")
    assert check(stamped, Target(strict=True)).findings == []
    assert set(audit(stamped).smallest_target.extensions) == set(model_index()[name]["extensions_required"])
    assert required_version(stamped) == "1.0"
    assert prepare(stamped) is stamped


@pytest.mark.parametrize(
    "path", sorted(MODELS.glob("*/model_dynamic.mlir")), ids=lambda path: path.parent.name
)
def test_a_dynamic_batch_is_one_finding_and_can_be_resolved(path):
    graph, static = read_model(path), read_model(path.with_name("model.mlir"))
    assert [finding.code for finding in check(graph).findings] == ["dynamic-shape"]
    assert check(graph, Target(spec="1.1")).ok
    for batch, shapes in ((1, None), (4, {graph.inputs[0].name: (4, *static.inputs[0].shape[1:])})):
        resolved = prepare(graph, shapes)
        assert check(resolved, Target(strict=True)).findings == []
        assert resolved.outputs[0].shape == (batch, *static.outputs[0].shape[1:])


@pytest.mark.parametrize(
    ("name", "code", "named", "repairable"),
    [
        ("lstm_captured_while.mlir", "captured-value", "WHILE_LOOP", True),
        ("lstm_stale_1_0_draft.tosa", "captured-value", "WHILE_LOOP", True),
        ("mnist_lstm_leftover_tfl_op.mlir", "foreign-operator", "tfl.unidirectional_sequence_lstm", False),
        ("audio_preprocessor_custom_ops.mlir", "element-type", "ui64", False),
    ],
)
def test_what_arms_tools_refuse_gets_its_cause(name, code, named, repairable):
    graph = read_model(MODELS / "_unsupported" / name)
    found = check(graph).findings
    assert {finding.code for finding in found} == {code}
    assert named in found[-1].message
    assert check(prepare(graph)).ok == repairable


def test_a_preset_tells_beforehand_what_an_npu_lacks():
    graph = read_model(MODELS / "kws_int8" / "model.tosa")
    assert check(graph, load_target("ethos-u85")).ok
    messages = [finding.message for finding in check(graph, load_target("ethos-u55")).findings]
    assert "ethos-u55 has no REDUCE_MAX of int32" in messages
