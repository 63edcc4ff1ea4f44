"""One entry per operator. `entry.py` explains the notation."""

from tosa_deploy.spec.operators import data_layout, elementwise, program, tensor
from tosa_deploy.spec.operators.entry import Attribute, AttrKind, Operand, OperatorSpec

__all__ = ["OPERATORS", "AttrKind", "Attribute", "Operand", "OperatorSpec"]

_ENTRIES = (*tensor.ENTRIES, *elementwise.ENTRIES, *data_layout.ENTRIES, *program.ENTRIES)

OPERATORS = {entry.name: entry for entry in sorted(_ENTRIES, key=lambda entry: entry.opcode)}
