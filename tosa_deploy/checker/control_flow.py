"""Holds the regions of COND_IF and WHILE_LOOP against their operator."""

from collections.abc import Mapping, Sequence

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
        arguments = {"the then region's argument": first.inputs, "the else region's argument": second.inputs}
        _match(ledger, arguments, "operand", operator.inputs[1:])
        results = {"the then region's result": first.outputs, "the else region's result": second.outputs}
        _match(ledger, results, "result", operator.outputs)
        return
    carried = {
        "WHILE_LOOP's result": operator.outputs,
        "the condition's argument": first.inputs,
        "the body's argument": second.inputs,
        "the body's result": second.outputs,
    }
    _match(ledger, carried, "operand", operator.inputs)
    if [tensor.element for tensor in first.outputs] == [Element.BOOL]:
        _check_single(ledger, "WHILE_LOOP: the condition", first.outputs[0])
    else:
        types = ", ".join(tensor.type_text for tensor in first.outputs) or "nothing"
        ledger.report("condition", f"WHILE_LOOP: the condition gives {types}, but must give one boolean")


def _check_single(ledger: Ledger, label: str, tensor: Tensor) -> None:
    if set(tensor.shape) - {1, DYNAMIC}:
        ledger.report("condition", f"{label} is {tensor.type_text}, but must have one element")


def _match(
    ledger: Ledger, lists: Mapping[str, Sequence[Tensor]], role: str, wanted: Sequence[Tensor]
) -> None:
    """Where several lists differ from the operator's in the same way, that is one fault."""
    counts, types = {len(wanted)}, set()
    for label, tensors in lists.items():
        if len(tensors) not in counts:
            counts.add(len(tensors))
            message = f"{label}s number {len(tensors)}, but the operator's {role}s number {len(wanted)}"
            ledger.report("region-signature", message, len(tensors), len(wanted))
        if len(tensors) != len(wanted):
            continue
        for index, (tensor, other) in enumerate(zip(tensors, wanted, strict=True)):
            if types_differ(tensor, other) and (index, tensor.type_text) not in types:
                types.add((index, tensor.type_text))
                found, expected = tensor.type_text, other.type_text
                message = f"{label} {index} is {found}, but the operator's {role} is {expected}"
                ledger.report("region-signature", message)
