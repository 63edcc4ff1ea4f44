"""Turns one operator into calls of portable kernels."""

from tosa_deploy.compiler.backends.generic import custom, elementwise, movement, products, windows
from tosa_deploy.compiler.backends.generic.operands import Lowering

LOWERINGS: dict[str, Lowering] = {
    name: lowering
    for family in (custom, elementwise, movement, products, windows)
    for name, lowering in family.LOWERINGS.items()
}
"""For every operator but constants, variables and control flow. Each may raise UnsupportedError."""
