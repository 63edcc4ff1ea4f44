"""CUSTOM operators, which run through functions that the user registers."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tosa_deploy.errors import InputError
from tosa_deploy.graph import Graph, Operator
from tosa_deploy.graph.values import coerce_value, slots
from tosa_deploy.sim.requirements import Fault
from tosa_deploy.sim.scaled import from_slots, to_slots
from tosa_deploy.spec.elements import Array

CustomFunction = Callable[[list[Array], bytes], Sequence[ArrayLike]]

_FUNCTIONS: dict[tuple[str, str], CustomFunction] = {}


def register_custom(domain: str, operator: str, function: CustomFunction | None) -> None:
    """Have the simulator run a CUSTOM operator as `function(inputs, implementation_attrs)`.

    The function returns a list with one array for each result, of that result's shape and type.
    A later call replaces it, and None removes it.
    """
    if function is None:
        _FUNCTIONS.pop((domain, operator), None)
    else:
        _FUNCTIONS[domain, operator] = function


def can_simulate(graph: Graph) -> bool:
    """Whether every CUSTOM operator has a function."""
    return all(
        (operator.attrs["domain_name"], operator.attrs["operator_name"]) in _FUNCTIONS
        for operator in graph.main.walk()
        if operator.name == "CUSTOM"
    )


def run_custom(operator: Operator, operands: Sequence[Array]) -> list[Array]:
    domain, name = operator.attrs["domain_name"], operator.attrs["operator_name"]
    function = _FUNCTIONS.get((domain, name))
    if function is None:
        raise Fault(
            f"the simulator has no function for operator {name!r} of domain {domain!r}; "
            f"give it one with tosa_deploy.register_custom({domain!r}, {name!r}, function)"
        )
    arrays = to_slots(operator.inputs, (operand[0, ...] for operand in operands))
    inputs = [array.view(tensor.dtype) for tensor, array in zip(slots(operator.inputs), arrays, strict=True)]
    try:
        results = function(inputs, operator.attrs.get("implementation_attrs", b""))
    except Exception as error:
        raise Fault(f"the function for {name!r} raised {error!r}") from error
    expected = slots(operator.outputs)
    if not isinstance(results, list | tuple) or len(results) != len(expected):
        raise Fault(f"the function for {name!r} must return a list of {len(expected)} array(s)")
    try:
        checked = [coerce_value(*pair, "output") for pair in zip(expected, results, strict=True)]
    except InputError as error:
        raise Fault(f"the function for {name!r} gave a wrong result: {error}") from None
    return from_slots(operator.outputs, (np.array(array)[None] for array in checked))
