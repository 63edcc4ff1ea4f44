"""Puts a block's operators in an order in which they can run. A .tosa file may list them in any."""

from collections.abc import Iterator

from tosa_deploy.formats.flatbuffer.tables import Malformed
from tosa_deploy.graph import Operator, Tensor


def run_order(operators: list[Operator]) -> list[Operator]:
    """The file's order, but with each operator after those that it needs."""
    needs = _dependencies(operators)
    ordered: dict[Operator, None] = {}
    for first in operators:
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


def _dependencies(operators: list[Operator]) -> dict[Operator, list[Operator]]:
    # A tensor that is defined twice is for the checker to report; its first definition counts here.
    producers = {tensor: operator for operator in reversed(operators) for tensor in operator.outputs}
    needs = {}
    last_access = None
    for operator in operators:
        needs[operator] = [producers[tensor] for tensor in _operands(operator) if tensor in producers]
        if _touches_state(operator):
            if last_access is not None:
                needs[operator].append(last_access)
            last_access = operator
    return needs


def _operands(operator: Operator) -> Iterator[Tensor]:
    """With those of nested blocks, which may capture values."""
    yield from operator.inputs
    for block in operator.blocks:
        yield from block.outputs
        for inner in block.operators:
            yield from _operands(inner)


def _touches_state(operator: Operator) -> bool:
    return operator.name in ("VARIABLE_READ", "VARIABLE_WRITE") or any(
        _touches_state(inner) for block in operator.blocks for inner in block.operators
    )
