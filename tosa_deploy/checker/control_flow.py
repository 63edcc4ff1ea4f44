"""Holds the regions of COND_IF and WHILE_LOOP against their operator."""

from collections.abc import Sequence

from tosa_deploy.checker.ledger import Ledger
from tosa_deploy.graph import DYNAMIC, Operator, Tensor
from tosa_deploy.graph.site import shapes_differ, type_name
from tosa_deploy.spec.elements import Element


def types_differ(first: Tensor, second: Tensor) -> bool:
    return type_name(first) != type_name(second) or (
        first.ranked and second.ranked and shapes_differ(first.shape, second.shape)
    )


def check_regions(ledger: Ledger, operator: Operator) -> None:
    first, second = operator.blocks
    if operator.name == "COND_IF":
        _check_single(ledger, "COND_IF: the condition", operator.inputs[0])
        for name, block in (("then", first), ("else", second)):
            _match(ledger, f"the {name} region's argument", block.inputs, "operand", operator.inputs[1:])
            _match(ledger, f"the {name} region's result", block.outputs, "result", operator.outputs)
        return
    _match(ledger, "WHILE_LOOP's result", operator.outputs, "operand", operator.inputs)
    _match(ledger, "the condition's argument", first.inputs, "operand", operator.inputs)
    _match(ledger, "the body's argument", second.inputs, "operand", operator.inputs)
    _match(ledger, "the body's result", second.outputs, "operand", operator.inputs)
    if [tensor.element for tensor in first.outputs] == [Element.BOOL]:
        _check_single(ledger, "WHILE_LOOP: the condition", first.outputs[0])
    else:
        types = ", ".join(tensor.type_text for tensor in first.outputs) or "nothing"
        ledger.report("condition", f"WHILE_LOOP: the condition gives {types}, but must give one boolean")


def _check_single(ledger: Ledger, label: str, tensor: Tensor) -> None:
    if set(tensor.shape) - {1, DYNAMIC}:
        ledger.report("condition", f"{label} is {tensor.type_text}, but must have one element")


def _match(
    ledger: Ledger, label: str, tensors: Sequence[Tensor], role: str, wanted: Sequence[Tensor]
) -> None:
    if len(tensors) != len(wanted):
        message = f"{label}s number {len(tensors)}, but the operator's {role}s number {len(wanted)}"
        ledger.report("region-signature", message, len(tensors), len(wanted))
        return
    for index, (tensor, other) in enumerate(zip(tensors, wanted, strict=True)):
        if types_differ(tensor, other):
            message = f"{label} {index} is {tensor.type_text}, but the operator's {role} is {other.type_text}"
            ledger.report("region-signature", message)
            return
