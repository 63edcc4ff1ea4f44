"""Puts a block's operators in an order in which they can run. A .tosa file may list them in any."""

from tosa_deploy.formats.flatbuffer.checked_access import Malformed
from tosa_deploy.graph import Block, Operator, Tensor


class RunOrder:
    """Sorts blocks, each after those nested in it. Accesses to variables keep their order."""

    def __init__(self) -> None:
        self._captured: dict[Block, dict[Tensor, None]] = {}
        self._stateful: set[Block] = set()

    def sort(self, block: Block) -> None:
        # A tensor that is defined twice is for the checker to report; its first definition counts here.
        producers = {
            tensor: operator for operator in reversed(block.operators) for tensor in operator.outputs
        }
        used = dict.fromkeys(block.outputs)
        needs = {}
        last_access = None
        for operator in block.operators:
            operands = [
                *operator.inputs,
                *(one for inner in operator.blocks for one in self._captured.pop(inner)),
            ]
            used.update(dict.fromkeys(operands))
            needs[operator] = [producers[tensor] for tensor in operands if tensor in producers]
            if operator.is_variable_access or not self._stateful.isdisjoint(operator.blocks):
                needs[operator] += [last_access] if last_access else []
                last_access = operator
        if last_access:
            self._stateful.add(block)
        defined = {*block.inputs, *producers}
        self._captured[block] = {tensor: None for tensor in used if tensor not in defined}
        block.operators = _needs_first(needs)


def _needs_first(needs: dict[Operator, list[Operator]]) -> list[Operator]:
    """The given order, but with each operator after those that it needs."""
    ordered: dict[Operator, None] = {}
    for first in needs:
        path = {} if first in ordered else {first: iter(needs[first])}
        while path:
            remaining = next(reversed(path.values()))
            needed = next((other for other in remaining if other not in ordered), None)
            if needed is None:
                ordered[path.popitem()[0]] = None
            elif needed in path:
                result = f" '{needed.outputs[0].name}'" if needed.outputs else ""
                raise Malformed(f"a cycle: {needed.location.item} depends on its own result{result}")
            else:
                path[needed] = iter(needs[needed])
    return list(ordered)
