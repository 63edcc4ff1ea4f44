"""Turns element-wise operators that depend on one int8 tensor alone into a table of its 256 values."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tosa_deploy.compiler.fusion import helium
from tosa_deploy.compiler.fusion.dataflow import Dataflow
from tosa_deploy.compiler.fusion.evaluate import can_evaluate, evaluate
from tosa_deploy.compiler.kernels import PORTABLE
from tosa_deploy.compiler.steps import Alias, Call, Core, Overlap, Step
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Array, Element

VIEWS = ("RESHAPE", "IDENTITY")
_BYTES = (Element.INT8, Element.BOOL)
_LONGEST_CHAIN = 64
EVERY_INT8 = np.arange(-128, 128)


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


def match_wide_chain(flow: Dataflow, operator: Operator, core: Core) -> Step | Alias | None:
    """A chain through wider tensors. It goes before the patterns that would take a part of it."""
    chain = _int8_chain(flow, operator)
    if chain and any(link.outputs[0].element not in _BYTES for link in chain.operators):
        return _as_table(flow, chain, core)
    return None


def match_chain(flow: Dataflow, operator: Operator, core: Core) -> Step | Alias | None:
    chain = _int8_chain(flow, operator)
    return _as_table(flow, chain, core) if chain else None


def find_chain(flow: Dataflow, result: Tensor, is_source: Callable[[Tensor], bool]) -> Chain | None:
    """The longest chain to `result`. It starts at the first source met that other operators need too."""
    pending, best = {result}, None
    links: list[Operator] = []
    while len(links) < _LONGEST_CHAIN:
        makers = flow.ordered(filter(None, map(flow.producer, pending)))
        if not makers or not _is_link(flow, makers[-1]):
            break
        links.append(makers[-1])
        pending.remove(makers[-1].outputs[0])
        pending.update(_varying(flow, makers[-1]))
        if len(pending) == 1 and is_source(source := next(iter(pending))):
            best = Chain(source, result, tuple(reversed(links)))
            if not _serves_only(flow, source, exclusive(flow, links)):
                break
    return best


def is_table(step: Step) -> bool:
    return [call.kernel for call in step.calls] in ([helium.TABLE], [PORTABLE["table_int8"]])


def exclusive(flow: Dataflow, operators: Iterable[Operator]) -> tuple[Operator, ...]:
    """The last of the operators, and those that only it needs. A step reads past the rest."""
    *earlier, last = flow.ordered(operators)
    kept = [last]
    for operator in reversed(earlier):
        if flow.is_free(operator) and _serves_only(flow, operator.outputs[0], kept):
            kept.append(operator)
    return tuple(reversed(kept))


def uniform(flow: Dataflow, tensor: Tensor) -> int | None:
    """The value of an integer constant whose elements are all equal."""
    values = flow.constant(tensor)
    return int(values.flat[0]) if values is not None and values.min() == values.max() else None


def _serves_only(flow: Dataflow, tensor: Tensor, operators: Sequence[Operator]) -> bool:
    return not flow.is_result(tensor) and all(reader in operators for reader in flow.readers(tensor))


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
    return all(t.size == size if t in varying else uniform(flow, t) is not None for t in operator.inputs)


def _fixed_operand(flow: Dataflow, operator: Operator, tensor: Tensor) -> Array:
    values = flow.constant(tensor)
    if values is None:
        return np.empty(0)
    return values if operator.name == "TABLE" and tensor is operator.inputs[1] else values.flat[:1]


def _int8_chain(flow: Dataflow, operator: Operator) -> Chain | None:
    if not can_evaluate(operator) or operator.outputs[0].element not in _BYTES:
        return None
    return find_chain(flow, operator.outputs[0], lambda tensor: tensor.element is Element.INT8)


def _as_table(flow: Dataflow, chain: Chain, core: Core) -> Step | Alias:
    operators = exclusive(flow, chain.operators)
    table = chain.apply(flow, EVERY_INT8).astype(np.int8)
    if np.array_equal(table, EVERY_INT8):
        return Alias(operators, chain.result, chain.source)
    kernel, table = (
        (helium.TABLE, np.roll(table, 128)) if core == "helium" else (PORTABLE["table_int8"], table)
    )
    return Step(
        operators, [Call(kernel, [chain.source, table.tobytes()], [chain.result], overlaps=[Overlap(0)])]
    )
