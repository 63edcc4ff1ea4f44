"""Turns one operator into calls of portable kernels."""

from tosa_deploy.compiler.lowering import custom, elementwise, movement, products, windows
from tosa_deploy.compiler.lowering.movement import copy
from tosa_deploy.compiler.lowering.params import Lowering, UnsupportedError
from tosa_deploy.compiler.lowering.products import macs
from tosa_deploy.compiler.steps import Call
from tosa_deploy.graph import Operator

__all__ = ["LOWERINGS", "UnsupportedError", "copy", "lower", "macs"]

LOWERINGS: dict[str, Lowering] = {
    name: lowering
    for family in (custom, elementwise, movement, products, windows)
    for name, lowering in family.LOWERINGS.items()
}


def lower(operator: Operator) -> list[Call]:
    """For any operator but constants, variables and control flow. May raise UnsupportedError."""
    return LOWERINGS[operator.name](operator)
