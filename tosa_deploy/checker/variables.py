"""Declarations of variables, and their reads and writes."""

from collections import Counter

from tosa_deploy.checker.control_flow import types_differ
from tosa_deploy.checker.ledger import Ledger, Place
from tosa_deploy.checker.operators import check_offered, check_type_row
from tosa_deploy.checker.tensors import check_size, flaw, holds
from tosa_deploy.graph import Block, Graph, Operator, Variable
from tosa_deploy.spec.operators import OPERATORS

_UID_BITS = 32


class Variables:
    def __init__(self, ledger: Ledger, graph: Graph) -> None:
        self._ledger = ledger
        self._declared: dict[str, Variable] = {}
        self._flawed: set[str] = set()
        self._writers = Counter(name for function in graph.functions for name in _written_by(function))
        self._maybe_set: set[str] = set()
        self._own_writes: set[str] = set()
        by_uid: dict[int, Variable] = {}
        for variable in graph.variables:
            with ledger.at(Place(variable.location, f"variable '{variable.name}'")):
                self._check_identity(variable, by_uid)
                self._check_type(variable)

    def enter(self, function: Block) -> None:
        self._maybe_set, self._own_writes = set(), _written_by(function)

    def check_access(self, operator: Operator, certain: bool) -> None:
        """`certain` tells whether the operator runs in every invocation."""
        name, writes = operator.attrs["name"], operator.name == "VARIABLE_WRITE"
        variable, (tensor,) = self._declared.get(name), operator.inputs + operator.outputs
        if variable is None:
            self._ledger.report("variable-undeclared", f"{operator.name}: no variable '{name}' is declared")
            return
        if name not in self._flawed and types_differ(tensor, declared := variable.as_tensor()):
            message = f"{operator.name} of {tensor.type_text}, but variable '{name}' is {declared.type_text}"
            self._ledger.report("variable-type", message)
        if not writes and certain and not self._may_have_value(variable):
            message = f"variable '{name}' has no initial value, and is read before anything writes it"
            self._ledger.report("variable-uninitialised", message)
        if writes or certain:
            self._maybe_set.add(name)

    def _may_have_value(self, variable: Variable) -> bool:
        name = variable.name
        written_elsewhere = self._writers[name] > (name in self._own_writes)
        return (
            variable.initial is not None
            or name in self._maybe_set
            or name in self._flawed
            or written_elsewhere
        )

    def excuse(self, name: str) -> None:
        """Something else is wrong with this variable or a write of it, so its reads are not to blame."""
        self._flawed.add(name)

    def _check_identity(self, variable: Variable, by_uid: dict[int, Variable]) -> None:
        name, uid = variable.name, variable.uid
        if self._declared.setdefault(name, variable) is not variable:
            self._ledger.report("variable-duplicate", f"variable '{name}' is declared twice")
            self.excuse(name)
        elif not -(1 << (_UID_BITS - 1)) <= uid < 1 << _UID_BITS:
            self._ledger.report(
                "variable-uid", f"variable '{name}' has uid {uid}, which does not fit in 32 bits"
            )
        elif (other := by_uid.setdefault(uid % (1 << _UID_BITS), variable)) is not variable:
            self._ledger.report(
                "variable-duplicate", f"variables '{other.name}' and '{name}' both have uid {uid}"
            )

    def _check_type(self, variable: Variable) -> None:
        ledger, tensor, label = self._ledger, variable.as_tensor(), f"variable '{variable.name}'"
        found = flaw(tensor) or (
            None if tensor.is_static else ("variable-type", "but var_shape must be static")
        )
        if found:
            ledger.report(found[0], f"{label} is {tensor.type_text}, {found[1]}")
            self.excuse(variable.name)
            return
        check_type_row(ledger, OPERATORS["VARIABLE"], (str(variable.element),), label)
        check_size(ledger, tensor, label)
        check_offered(ledger, "VARIABLE", [tensor])
        if (initial := variable.initial) is not None and not holds(initial, tensor):
            given = f"{initial.dtype} of shape {list(initial.shape)}"
            ledger.report("variable-type", f"{label} is {tensor.type_text}, but its initial value is {given}")


def _written_by(function: Block) -> set[str]:
    return {
        str(operator.attrs.get("name")) for operator in function.walk() if operator.name == "VARIABLE_WRITE"
    }
