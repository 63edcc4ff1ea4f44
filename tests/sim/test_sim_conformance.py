"""The simulator on every positive conformance case, and on the real models."""

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.cases import cases
from tests.support.shared import MODELS, conformance_operators, model_index, needs_shared
from tests.support.simulation import assert_same, load
from tosa_deploy.comparator.tolerance import Tolerance
from tosa_deploy.formats.flatbuffer import read_tosa, tosa_bytes
from tosa_deploy.formats.mlir import read_mlir, write_mlir
from tosa_deploy.regression.conformance import run_tests

pytestmark = needs_shared
FOLDERS = [(name, one) for name in ("tosa-1.0", "tosa-1.1-draft") for one in conformance_operators(name)]


def results(case, graph, optimize):
    """Each invocation's outputs, by position."""
    model = load(graph, optimize)
    names = dict(
        zip((one.name for one in case.graph().inputs), (one.name for one in graph.inputs), strict=True)
    )
    runs = ({names.get(key, key): array for key, array in step.inputs.items()} for step in case.invocations)
    return [dict(enumerate(outputs.values())) for outputs in map(model.run, runs)]


@pytest.mark.parametrize(("name", "operator"), FOLDERS or [(None, None)])
def test_every_positive_case_passes_plain_optimized_and_after_a_round_trip(name, operator):
    positive = cases(name, operator, "pass")
    outcomes = run_tests(
        [case.folder / "case.json" for case in positive], "sim", td.open_device, lambda *_: None
    )
    assert [(one.folder.name, one.cause) for one in outcomes if one.outcome != "passed"] == []
    for case in positive:
        graph = case.graph()
        other = read_tosa(tosa_bytes(read_mlir(write_mlir(graph))), "copy") if name == "tosa-1.0" else graph
        for fast, plain in zip(results(case, other, "speed"), results(case, graph, "none"), strict=True):
            assert_same(fast, plain, case.name)


@pytest.mark.parametrize("operator", ["cast_to_block_scaled", "cast_from_block_scaled", "reverse"])
def test_block_scaled_results_are_the_reference_model_s_to_the_bit(operator):
    for case in cases("tosa-1.1-draft", operator, "pass"):
        assert_same(load(case.graph()).run(case.inputs), case.outputs, case.name)


@pytest.mark.parametrize("optimize", ["speed", "none"])
@pytest.mark.parametrize("name", list(model_index()) or [None])
def test_a_real_model_gives_its_golden_outputs_in_a_batch_and_one_by_one(name, optimize):
    graph = td.load(MODELS / name / "model.tosa")
    inputs, expected = (dict(np.load(MODELS / name / file)) for file in ("inputs.npz", "expected.npz"))
    samples = [dict(zip(inputs, arrays, strict=True)) for arrays in zip(*inputs.values(), strict=True)]
    for outputs in (load(graph, optimize).run_many(samples), list(map(load(graph, optimize).run, samples))):
        for tensor in graph.outputs:
            actual = np.stack([one[tensor.name] for one in outputs])
            assert Tolerance().judge(tensor.element, expected[tensor.name], actual).passed
