"""Finds what no firmware can run, whatever its kernels and memory."""

from collections.abc import Iterable, Iterator

from tosa_deploy.compiler.backends.generic import LOWERINGS
from tosa_deploy.compiler.limits import MAX_BYTES, STORED, too_large, unsupported
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.findings import Finding, Location
from tosa_deploy.graph import Graph, Operator, Tensor
from tosa_deploy.graph.npu_operator import is_npu_operator, stream_of
from tosa_deploy.spec.elements import Element

STRUCTURAL = {"CONST", "CONST_SHAPE", "VARIABLE_READ", "VARIABLE_WRITE", "COND_IF", "WHILE_LOOP"}


def _tensor_findings(subject: str, tensors: Iterable[Tensor], location: Location) -> Iterator[Finding]:
    """At most one, so that an operator is named once."""
    for tensor in tensors:
        if tensor.element is Element.SHAPE and tensor.data is not None:
            continue
        if tensor.element not in STORED or tensor.scaling:
            yield unsupported(subject, tensor.type_text, location)
            return
        if byte_size(tensor) > MAX_BYTES:
            yield too_large(f"{subject}: {tensor.type_text}", byte_size(tensor), location)
            return


def _operator_findings(operator: Operator) -> Iterator[Finding]:
    if operator.name not in LOWERINGS and operator.name not in STRUCTURAL:
        yield unsupported(operator.name, "this operator, which TOSA 1.0 lacks", operator.location)
    else:
        yield from _tensor_findings(operator.name, [*operator.inputs, *operator.outputs], operator.location)
    if is_npu_operator(operator):
        try:
            stream_of(operator)
        except ValueError as error:
            yield unsupported(operator.name, str(error), operator.location)


def support_findings(graph: Graph) -> list[Finding]:
    findings = [finding for operator in graph.main.walk() for finding in _operator_findings(operator)]
    if findings:
        return findings
    # Only what no operator touches is left to blame.
    for tensor in [*graph.inputs, *(variable.as_tensor() for variable in graph.variables)]:
        findings += _tensor_findings(f"'{tensor.name}'", [tensor], tensor.location)
    return findings
