"""Random graphs, legal and damaged, against Arm's tools. docs/peers.md explains each allowance made here."""

import contextlib

import numpy as np
import pytest

from tests.support.mutations import mutated
from tests.support.random_graphs import FLOATS, INTEGERS, RECIPES, random_graph
from tests.support.tools import arm_tool
from tests.support.tosa_opt import complaints
from tosa_deploy.checker import CODES, audit, check
from tosa_deploy.device.reference import ReferenceDevice
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.errors import RunError, UsageError
from tosa_deploy.graph import Block, Graph, Operator, Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.graph.prepare import prepare
from tosa_deploy.graph.version import required_version
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import OPERATORS
from tosa_deploy.spec.operators.types import GROUPS
from tosa_deploy.spec.target import Target

WIDE = (*INTEGERS, *FLOATS, "int48", "fp16", "bf16", "fp8e4m3")


def test_the_generator_covers_tosa_1_0():
    made_on_the_way = {"CONST", "CONST_SHAPE", "VARIABLE_READ", "VARIABLE_WRITE"}
    assert {name for name, spec in OPERATORS.items() if spec.since == "1.0"} - {*RECIPES} == {
        "CUSTOM",
        *made_on_the_way,
    }


def tosa_opt_overlooks(finding):
    unchecked_result = finding.message.startswith(("TILE computes", "PAD computes", "IDENTITY computes"))
    return unchecked_result or finding.code == "unpredictable"


def assert_agrees_with_tosa_opt(graphs, target):
    verdicts = set()
    for index, (graph, complaint) in enumerate(zip(graphs, complaints(graphs, target), strict=True)):
        found = check(graph, target).findings
        verdicts.add(bool(found))
        if complaint is None:
            assert all(map(tosa_opt_overlooks, found)), index
        elif "'tosa.concat' op illegal" not in complaint:
            assert found, (index, complaint)
    return verdicts


@pytest.mark.parametrize(
    "target",
    [
        Target(strict=True),
        Target(strict=True, profiles="pro-int", extensions="int16"),
        Target(strict=True, profiles="pro-fp", extensions="bf16,controlflow"),
    ],
    ids=str,
)
def test_legal_graphs_against_tosa_opt(target):
    graphs = [random_graph(seed, WIDE, count=2)[0] for seed in range(300)]
    verdicts = assert_agrees_with_tosa_opt(graphs, target)
    assert verdicts == ({False} if len(target.profiles) == 2 else {False, True})


def test_damaged_graphs_against_tosa_opt():
    graphs = [mutated(random_graph(seed, INTEGERS + FLOATS, count=1)[0], seed) for seed in range(1000)]
    assert assert_agrees_with_tosa_opt(graphs, Target(strict=True)) == {False, True}


def with_separate_scales(element):
    """The block-scaled convolution and matmul, for which the conformance cases have only errors."""
    builder = Builder()
    image, matrix = (
        builder.op_results("CAST_TO_BLOCK_SCALED", builder.input(name, shape, "fp32"), result=element)
        for name, shape in (("image", (2, 3, 3, 64)), ("matrix", (2, 5, 32)))
    )
    window = {"pad": [1] * 4, "stride": [2, 1], "dilation": [1, 1]}
    builder.output(builder.op("CONV2D_BLOCK_SCALED", *image, *image, **window))
    builder.output(builder.op("MATMUL_T_BLOCK_SCALED", *matrix, *matrix))
    return builder.build()


def test_block_scaled_graphs_against_tosa_opt():
    target = Target(spec="1.1", strict=True)
    graphs = [with_separate_scales(element) for element in GROUPS["MXFP"]]
    assert all(check(graph, target).ok for graph in graphs)
    assert complaints(graphs, target) == [None] * len(graphs)


@pytest.mark.parametrize("types", [INTEGERS, (*INTEGERS, "int48"), FLOATS], ids="+".join)
def test_the_simulator_computes_what_the_reference_model_does(types):
    arm_tool("tosa_reference_model")
    for seed in range(40):
        graph, inputs = random_graph(seed, types, count=10)
        ours = SimulatorDevice().load(graph).run(inputs)
        for name, theirs in ReferenceDevice().load(graph).run(inputs).items():
            if theirs.dtype.kind == "f":
                tolerance = 1e-4 * max(1, np.abs(theirs).max())
                np.testing.assert_allclose(ours[name], theirs, atol=tolerance, err_msg=f"seed {seed}")
            else:
                np.testing.assert_array_equal(ours[name], theirs, err_msg=f"seed {seed}")


def test_damaged_graphs_against_the_reference_model():
    arm_tool("tosa_reference_model")
    verdicts = set()
    for seed in range(250):
        graph, inputs = random_graph(seed, INTEGERS + FLOATS, count=1)
        graph = mutated(graph, seed)
        arrays = {one.name: np.resize(inputs[one.name], one.shape).astype(one.dtype) for one in graph.inputs}
        found = check(graph, Target(strict=True)).findings
        verdicts.add(bool(found))
        try:
            # `load` would check the graph first.
            ReferenceDevice()._load(graph, "none").run(arrays)
        except RunError:
            assert found, seed
        else:
            assert all(finding.message.startswith(("TABLE", "SCATTER computes")) for finding in found), seed
    assert verdicts == {False, True}


def test_no_operator_on_arbitrary_operands_breaks_the_checker():
    rng = np.random.default_rng(0)
    shapes = [(), (0,), (1,), (2,), (4,), (-1,), (2, 2), (1, 2, 32), (1, 2, 2, 32)]
    elements = [Element.SHAPE, Element.SHAPE, Element.INT32, Element.FP32, Element.FP8UE8M0]
    attrs = {"axis": 0, "allow_broadcast": True, "block_size": "BLOCK_SIZE_32", "acc_type": Element.FP32}

    def tensors(count):
        return [Tensor(f"t{n}", shapes[rng.integers(9)], elements[rng.integers(5)]) for n in range(count)]

    for name, spec in OPERATORS.items():
        for _ in range(30):
            inputs, outputs = tensors(len(spec.inputs)), tensors(len(spec.outputs))
            graph = Graph([Block("main", inputs, [Operator(name, inputs, outputs, attrs)], outputs)])
            report = check(graph, Target(spec="1.1", validate_function_signature=False))
            assert all(finding.code in CODES and finding.fix for finding in report.findings)


def test_no_malformed_graph_breaks_the_checker():
    refused = 0
    for seed in range(800):
        graph = mutated(random_graph(seed, INTEGERS + FLOATS, count=2)[0], seed, malformed=True)
        legal = audit(graph).report.ok
        refused += not legal
        assert required_version(graph) in ("1.0", "1.1")
        with contextlib.suppress(UsageError):
            assert check(prepare(graph)).ok or not legal
    assert refused > 400
