"""The oldest version of TOSA that holds a graph."""

from tosa_deploy.graph.model import Graph, Operator, Tensor
from tosa_deploy.graph.site import RuleError, Site, type_name
from tosa_deploy.spec.features import VERSIONS, Need
from tosa_deploy.spec.operators import OPERATORS
from tosa_deploy.spec.operators.types import type_extensions


def required_version(graph: Graph) -> str:
    """`1.0` or `1.1`, by content. What is illegal in every version counts for nothing."""
    tensors = [tensor for function in graph.functions for tensor in function.inputs]
    operators = [operator for function in graph.functions for operator in function.walk()]
    tensors += [tensor for operator in operators for tensor in operator.outputs]
    kinds = {(tensor.element, tensor.scaling, tensor.is_static): tensor for tensor in tensors}
    return max([VERSIONS[0], *map(_tensor_version, kinds.values()), *map(_operator_version, operators)])


def _tensor_version(tensor: Tensor) -> str:
    return Need(extensions=type_extensions(type_name(tensor))).version if tensor.is_static else VERSIONS[1]


def _operator_version(operator: Operator) -> str:
    spec = OPERATORS.get(operator.name)
    if spec is None or not operator.inputs:
        return VERSIONS[0]
    try:
        site = Site(operator, {})
    except RuleError:
        return spec.since
    row = site.type_row()
    if row is None or site.faults:
        return spec.since
    needs = spec.types.rows.get(row, (spec.types.least,))
    return max([min(need.version for need in needs), *(need.version for _, need in site.option_needs())])
