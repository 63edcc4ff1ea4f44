"""Arm's conformance cases on the firmware, with the device running every operator itself."""

import numpy as np
import pytest

from tests.support.boards import boards
from tests.support.cases import cases
from tests.support.shared import conformance_operators, needs_shared
from tosa_deploy.comparator.precision import has_rule, judge_graph
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import CheckError
from tosa_deploy.graph.builder import Builder

pytestmark = needs_shared

WITH_COMPILE_TIME_OPERANDS = (
    *("conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d", "matmul"),
    *("avg_pool2d", "mul", "negate", "pad", "rescale", "table"),
)


@pytest.fixture(scope="module", params=boards("host", "qemu:cortex-m4"))
def device(request):
    with open_device(request.param) as opened:
        yield opened


@pytest.fixture(scope="module")
def host():
    with open_device("host") as opened:
        yield opened


def is_same(actual, expected):
    if actual.dtype.kind in "iub":
        return np.array_equal(actual.view(expected.dtype), expected)
    return np.array_equal(actual.astype(np.float64), expected.astype(np.float64), equal_nan=True)


def passes(model, invocation):
    """Results are Arm's own, or else within the specification's rule for the operator."""
    outputs = model.run(invocation.inputs)
    found = [(outputs[name], value) for name, value in invocation.outputs.items()]
    found += [(model.state[name], value) for name, value in invocation.variables.items()]
    if all(is_same(*pair) for pair in found):
        return True
    graph = model.graph
    return has_rule(graph) and all(one.passed for one in judge_graph(graph, invocation.inputs, outputs))


def case_passes(device, case):
    model = device.load(case.graph(), "none")
    return all(passes(model, invocation) for invocation in case.invocations)


@pytest.mark.parametrize("operator", conformance_operators("tosa-1.0"))
def test_every_positive_case(device, operator):
    assert [case.name for case in cases("tosa-1.0", operator, "pass") if not case_passes(device, case)] == []


def with_run_time_operands(graph):
    """Turns every constant into an input, as the dynamic extension allows. Gives those inputs' values."""
    constants = [operator for operator in graph.main.operators if operator.name == "CONST"]
    values = {}
    for operator in constants:
        (tensor,) = operator.outputs
        graph.main.operators.remove(operator)
        graph.main.inputs.append(tensor)
        values[tensor.name], tensor.data = tensor.data, None
    return values


@pytest.mark.parametrize("operator", WITH_COMPILE_TIME_OPERANDS)
def test_operands_that_are_known_only_at_run_time(host, operator):
    for case in cases("tosa-1.0", operator, "pass")[::5]:
        graph, (invocation,) = case.graph(), case.invocations
        invocation.inputs.update(with_run_time_operands(graph))
        assert passes(host.load(graph, "speed"), invocation), case.name


def test_a_case_of_the_1_1_draft_is_refused_or_right(host):
    wrong, kinds = [], set()
    for operator in conformance_operators("tosa-1.1-draft"):
        for case in cases("tosa-1.1-draft", operator, "pass"):
            try:
                if not case_passes(host, case):
                    wrong.append(case.name)
            except CheckError as refusal:
                kinds.update(finding.kind for finding in refusal.report.findings)
    assert (wrong, kinds) == ([], {"target"})


@pytest.mark.parametrize("operator", ["FFT2D", "RFFT2D"])
def test_a_transform_of_an_impulse_meets_the_local_bound(host, operator):
    builder = Builder()
    operands = [
        builder.input(name, (1, 8, 16), "fp32") for name in ("real", "imag")[: 1 + (operator == "FFT2D")]
    ]
    options = {"inverse": False} if operator == "FFT2D" else {}
    for result in builder.op_results(operator, *operands, local_bound=True, **options):
        builder.output(result)
    model = host.load(builder.build())
    for place in range(0, 128, 3):
        inputs = {tensor.name: np.zeros(tensor.shape, np.float32) for tensor in operands}
        inputs["real"].flat[place] = 1.37
        assert all(one.passed for one in judge_graph(model.graph, inputs, model.run(inputs))), place
