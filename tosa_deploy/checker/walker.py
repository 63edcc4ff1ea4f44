"""Visits each function once, keeping track of scope, and applies every rule on the way.

A value is judged where it is defined. Once it is found illegal, what is computed from it is not blamed again.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tosa_deploy.checker.control_flow import check_regions
from tosa_deploy.checker.ledger import Ledger, Place
from tosa_deploy.checker.operators import check_form, check_operands
from tosa_deploy.checker.tensors import (
    check_constant,
    check_shape_values,
    check_signless,
    check_size,
    check_static,
    check_type_exists,
    flaw,
    has_form,
    has_tosa_element,
)
from tosa_deploy.checker.variables import Variables
from tosa_deploy.findings import Location
from tosa_deploy.graph import Block, Graph, Operator, Tensor
from tosa_deploy.graph.site import Shape
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import OPERATORS
from tosa_deploy.wording import quoted

_MOST_NAMES_SHOWN = 4
_TAKE_ANY_TYPE = ("CUSTOM", "COND_IF", "WHILE_LOOP")

_Blame = dict[Location, set[str]]
"""The codes of the defects that a reader found at each place."""


class _Traits(NamedTuple):
    """What an operator's operands have already been judged for, so that its results need not be."""

    illegal: bool
    dynamic: bool
    unsigned: bool


_NO_TRAITS = _Traits(illegal=False, dynamic=False, unsigned=False)


def check_graph(ledger: Ledger, graph: Graph) -> None:
    if not graph.functions:
        ledger.report("no-function", "the module has no function")
    _check_unique(ledger, "function", [function.name for function in graph.functions])
    variables = Variables(ledger, graph)
    # A reader that found a defect has left a gap there, which is not a second fault.
    blamed: _Blame = {}
    for defect in graph.defects:
        if defect.location != Location():
            blamed.setdefault(defect.location, set()).add(defect.code)
    for variable in graph.variables:
        if variable.location in blamed:
            variables.excuse(variable.name)
    for function in graph.functions:
        variables.enter(function)
        _Walker(ledger, variables, function, blamed).check_function()


def _check_unique(ledger: Ledger, what: str, names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            ledger.report("duplicate-name", f"more than one {what} is named '{name}'")
        seen.add(name)


class _Walker:
    def __init__(self, ledger: Ledger, variables: Variables, function: Block, blamed: _Blame) -> None:
        self._ledger = ledger
        self._variables = variables
        self._function = function
        self._blamed = blamed
        self._results = {tensor for operator in function.walk() for tensor in operator.outputs}
        self._defined: set[Tensor] = set()
        self._depths: dict[Tensor, int] = {}
        """The nesting depth of each value in scope."""
        self._captures: list[dict[Tensor, None]] = []
        """For each control flow operator that is open, the outer values that its regions use."""
        self._illegal: set[Tensor] = set()
        self._unjudged: set[Tensor] = set()
        self._constants: set[Tensor] = set()
        self._shape_values: dict[Tensor, Shape] = {}

    def check_function(self) -> None:
        ledger, function = self._ledger, self._function
        ledger.place = Place(function.location, function.name)
        _check_unique(ledger, "input", [tensor.name for tensor in dict.fromkeys(function.inputs)])
        _check_unique(ledger, "output", [tensor.name for tensor in dict.fromkeys(function.outputs)])
        validates = ledger.target.validate_function_signature
        if validates:
            self._judge_inputs()
        else:
            self._unjudged.update(function.inputs)
        self._block(function, function.name, certain=True)
        for tensor in function.outputs if validates else ():
            self._judge_interface(tensor, f"output '{tensor.name}'")

    def _judge_inputs(self) -> None:
        typed = [operator for operator in self._function.walk() if operator.name not in _TAKE_ANY_TYPE]
        judged_by_use = {tensor for operator in typed for tensor in operator.inputs}
        for tensor in self._function.inputs:
            label = f"input '{tensor.name}'"
            self._judge(tensor, label)
            self._judge_interface(tensor, label)
            if tensor not in self._illegal and tensor not in judged_by_use:
                check_type_exists(self._ledger, tensor, label)

    def _judge_interface(self, tensor: Tensor, label: str) -> None:
        if tensor.element is Element.SHAPE and tensor not in self._illegal:
            self._ledger.report("signature-type", f"{label} is {tensor.type_text}, but must be a tensor")
            self._illegal.add(tensor)

    def _judge(self, tensor: Tensor, label: str, inherited: _Traits = _NO_TRAITS, sized: bool = True) -> None:
        if found := flaw(tensor):
            if not inherited.illegal:
                self._ledger.report(found[0], f"{label} is {tensor.type_text}, {found[1]}")
            self._illegal.add(tensor)
            return
        if sized:
            check_size(self._ledger, tensor, label)
        if not inherited.dynamic:
            check_static(self._ledger, tensor, label)
        if not inherited.unsigned:
            check_signless(self._ledger, tensor, label)

    def _traits(self, operands: Sequence[Tensor]) -> _Traits:
        dynamic = unsigned = False
        for tensor in operands:
            dynamic, unsigned = dynamic or not tensor.is_static, unsigned or tensor.unsigned
        return _Traits(not self._illegal.isdisjoint(operands), dynamic, unsigned)

    def _block(self, block: Block, scope: str, certain: bool) -> None:
        outer = self._ledger.place
        own = self._define(block.inputs)
        for index, operator in enumerate(block.operators):
            self._ledger.place = Place(operator.location, scope, index, operator.name)
            self._operator(operator, scope, certain)
            own += self._define(operator.outputs)
        self._ledger.place = outer
        self._use(block.outputs)
        for tensor in own:
            del self._depths[tensor]

    def _define(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        fresh = []
        for tensor in tensors:
            if tensor in self._defined:
                self._ledger.report("redefined-value", f"'{tensor.name}' is defined more than once")
            self._defined.add(tensor)
            if tensor not in self._depths:
                self._depths[tensor] = len(self._captures)
                fresh.append(tensor)
        return fresh

    def _use(self, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            depth = self._depths.get(tensor)
            if depth is not None:
                if depth < len(self._captures):
                    self._captures[-1][tensor] = None
            elif tensor not in self._illegal:
                self._illegal.add(tensor)
                if tensor in self._results and tensor not in self._defined:
                    self._ledger.report("cycle", f"'{tensor.name}' is used before it is computed")
                else:
                    self._ledger.report("undefined-value", f"'{tensor.name}' is used, but not defined here")

    def _operator(self, operator: Operator, scope: str, certain: bool) -> None:
        ledger, inputs = self._ledger, operator.inputs
        self._use(inputs)
        if operator.name not in OPERATORS:
            ledger.report("foreign-operator", f"{operator.name} is not a TOSA operator")
            ledger.withdraw(inputs, "element-type")
            self._illegal.update(tensor for tensor in operator.outputs if flaw(tensor))
            return
        for tensor in inputs:
            if tensor in self._unjudged:
                self._unjudged.remove(tensor)
                self._judge(tensor, f"the operand '{tensor.name}'")
        before = ledger.count
        examined = self._apply_rules(operator)
        self._judge_results(operator, faulty=ledger.has_error_since(before))
        if operator.is_constant:
            self._constant(operator, examined, before)
        elif operator.is_variable_access:
            if examined:
                self._variables.check_access(operator, certain)
            else:
                self._variables.excuse(str(operator.attrs.get("name")))
        if operator.blocks:
            self._regions(operator, scope, certain)
            if examined:
                check_regions(ledger, operator)

    def _apply_rules(self, operator: Operator) -> bool:
        """False if a fault in the operator or its operands kept some rules from being applied."""
        blame = self._blamed.get(operator.location, ()) if self._blamed else ()
        if any(code != "attribute-value" for code in blame):
            return False
        site = check_form(self._ledger, operator, self._shape_values, attributes_reported=bool(blame))
        if site is None:
            return False
        is_whole = (
            not blame
            and not site.doubted
            and self._illegal.isdisjoint(operator.inputs)
            and all(map(has_form, operator.outputs))
        )
        check_operands(self._ledger, site, self._constants, self._illegal)
        if site.value is not None:
            self._shape_values[operator.outputs[0]] = site.value
            check_shape_values(self._ledger, min(site.value, default=0), max(site.value, default=0))
        return is_whole

    def _judge_results(self, operator: Operator, faulty: bool) -> None:
        inherited = self._traits(operator.inputs)
        for index, tensor in enumerate(operator.outputs):
            is_odd = not tensor.is_static or (has_tosa_element(tensor) and flaw(tensor))
            if faulty and is_odd:
                # The operator's fault accounts for a result that makes no sense, or that inference left open.
                self._illegal.add(tensor)
            else:
                label = f"{operator.name}'s result" + (f" {index}" if len(operator.outputs) > 1 else "")
                self._judge(tensor, label, inherited)
            if operator.name == "CONST" or tensor.element is Element.SHAPE:
                self._constants.add(tensor)

    def _constant(self, operator: Operator, examined: bool, first_finding: int) -> None:
        for tensor in operator.outputs:
            if examined and tensor not in self._illegal:
                check_constant(self._ledger, tensor)
            if self._ledger.count > first_finding:
                self._ledger.make_provisional(tensor, first_finding)

    def _regions(self, operator: Operator, scope: str, certain: bool) -> None:
        ledger = self._ledger
        self._captures.append({})
        depth = len(self._captures)
        # Only the first operator past the limit is at fault, but the deepest sets the peak.
        deeper = depth > ledger.target.limit("max_nesting") + 1
        ledger.measure("max_nesting", depth, "the depth of nesting", quiet=deeper)
        inherited = self._traits(operator.inputs)
        for index, block in enumerate(operator.blocks):
            for tensor in block.inputs:
                self._judge(tensor, f"the argument '{tensor.name}'", inherited, sized=False)
            always = certain and operator.name == "WHILE_LOOP" and index == 0
            self._block(block, f"{scope}/{block.name}", always)
        if captured := self._captures.pop():
            names = quoted((tensor.name for tensor in captured), _MOST_NAMES_SHOWN)
            ledger.report("captured-value", f"{operator.name}'s regions capture outer values: {names}")
