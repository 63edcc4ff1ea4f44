"""Turns element-wise operators that depend on one int8 tensor alone into a table of its 256 values."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tosa_deploy.compiler.ir import Table, View
from tosa_deploy.compiler.ir.elementwise import EVERY_INT8
from tosa_deploy.compiler.ir.evaluate import can_evaluate, evaluate
from tosa_deploy.compiler.passes.dataflow import VIEWS, Dataflow
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Array, Element

_BYTES = (Element.INT8, Element.BOOL)
_LONGEST_CHAIN = 64


@dataclass(frozen=True)
class Chain:
    """Operators, in order, that take each element of `source` to one of `result`, all in the same way."""

    source: Tensor
    result: Tensor
    operators: tuple[Operator, ...]

    def apply(self, flow: Dataflow, inputs: Array) -> Array:
        values = {self.source: inputs}
        for operator in self.operators:
            arrays = [
                values.get(tensor, _fixed_operand(flow, operator, tensor)) for tensor in operator.inputs
            ]
            result = arrays[0] if operator.name in VIEWS else evaluate(operator, arrays)
            assert result is not None
            values[operator.outputs[0]] = result
        return np.broadcast_to(values[self.result], inputs.shape)


def match_wide_chain(flow: Dataflow, operator: Operator) -> Table | View | None:
    """A chain through wider tensors. It goes before the patterns that would take a part of it."""
    chain = _int8_chain(flow, operator)
    if chain and any(link.outputs[0].element not in _BYTES for link in chain.operators):
        return _as_table(flow, chain)
    return None


def match_chain(flow: Dataflow, operator: Operator) -> Table | View | None:
    chain = _int8_chain(flow, operator)
    return _as_table(flow, chain) if chain else None


def find_chain(flow: Dataflow, result: Tensor, is_source: Callable[[Tensor], bool]) -> Chain | None:
    """The longest chain to `result`. It starts at the first source met that other operators need too."""
    pending, best = {result}, None
    links: list[Operator] = []
    exclusive: set[Operator] = set()  # `flow.exclusive(links)`, kept up as the chain grows
    while len(links) < _LONGEST_CHAIN:
        makers = flow.ordered(filter(None, map(flow.producer, pending)))
        if not makers or not _is_link(flow, makers[-1]):
            break
        if not links or flow.serves_only(makers[-1].outputs[0], exclusive):
            exclusive.add(makers[-1])
        links.append(makers[-1])
        pending.remove(makers[-1].outputs[0])
        pending.update(_varying(flow, makers[-1]))
        if len(pending) == 1 and is_source(source := next(iter(pending))):
            best = Chain(source, result, tuple(reversed(links)))
            if not flow.serves_only(source, exclusive):
                break
    return best


def _varying(flow: Dataflow, operator: Operator) -> list[Tensor]:
    operands = operator.inputs[:1] if operator.name in VIEWS else operator.inputs
    return [tensor for tensor in operands if flow.constant(tensor) is None]


def _is_link(flow: Dataflow, operator: Operator) -> bool:
    if operator.name in VIEWS:
        return True
    if not can_evaluate(operator):
        return False
    if operator.name == "TABLE":
        return flow.constant(operator.inputs[1]) is not None
    varying, size = _varying(flow, operator), operator.outputs[0].size
    return all(t.size == size if t in varying else flow.uniform(t) is not None for t in operator.inputs)


def _fixed_operand(flow: Dataflow, operator: Operator, tensor: Tensor) -> Array:
    values = flow.constant(tensor)
    if values is None:
        return np.empty(0)
    return values if operator.name == "TABLE" and tensor is operator.inputs[1] else values.flat[:1]


def _int8_chain(flow: Dataflow, operator: Operator) -> Chain | None:
    if not can_evaluate(operator) or operator.outputs[0].element not in _BYTES:
        return None
    return find_chain(flow, operator.outputs[0], lambda tensor: tensor.element is Element.INT8)


def _as_table(flow: Dataflow, chain: Chain) -> Table | View:
    operators = flow.exclusive(chain.operators)
    table = chain.apply(flow, EVERY_INT8).astype(np.int8)
    if np.array_equal(table, EVERY_INT8):
        return View(chain.source, chain.result, operators=operators)
    return Table(chain.source, chain.result, table, operators=operators)
