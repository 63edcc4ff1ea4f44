"""Patterns that are written as the expressions that they match."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Element


@dataclass(frozen=True, eq=False)
class Term:
    """The result of the named operator, or any tensor. An integer operand stands for a constant."""

    name: str | None = None
    operands: tuple["Term | int", ...] = ()
    element: Element | None = Element.INT32
    """None allows any."""
    attrs: Mapping[str, object] = field(default_factory=dict)


Found = dict[Term, Tensor]


def term(name: str, *operands: Term | int, element: Element | None = Element.INT32, **attrs: object) -> Term:
    """An `axis` of -1 is the last."""
    return Term(name, operands, element, attrs)


def rounded(value: Term, bits: Term | int) -> Term:
    return term("ARITHMETIC_RIGHT_SHIFT", value, bits, round=True)


def matches(flow: Dataflow, wanted: Term | int, tensor: Tensor, found: Found) -> bool:
    """`found` gets each term's tensor."""
    if isinstance(wanted, int):
        return tensor.element.is_integer and flow.uniform(tensor) == wanted
    if wanted in found:
        return found[wanted] is tensor
    found[wanted] = tensor
    if wanted.element not in (None, tensor.element):
        return False
    if wanted.name is None:
        return True
    operator = flow.producer(tensor)
    if operator is None or operator.name != wanted.name:
        return False
    attrs = {**operator.attrs, "axis": operator.attrs.get("axis", 0) - len(tensor.shape)}
    return all(attrs.get(name) == value for name, value in wanted.attrs.items()) and all(
        matches(flow, *pair, found) for pair in zip(wanted.operands, operator.inputs, strict=True)
    )


def makers(flow: Dataflow, found: Found) -> list[Operator]:
    """The operators that the terms stand for."""
    return list(filter(None, (flow.producer(tensor) for wanted, tensor in found.items() if wanted.name)))
