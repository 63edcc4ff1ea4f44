"""Turns the outer values that a region uses into its own operands, as the specification demands."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from itertools import count

from tosa_deploy.graph.model import Block, Operator, Tensor
from tosa_deploy.spec.elements import Element


def pass_captures(function: Block, only: Container[Operator] | None = None) -> tuple[Block, list[Operator]]:
    """The repaired function, and the operators that needed it: all that do, or those of `only`.

    Constants are copied into the region instead, since a zero point or a shape must stay a constant.
    The argument is left alone.
    """
    if not any(operator.blocks for operator in function.operators):
        return function, []
    repair = _Repair(function, only)
    repaired = repair.block(function, closed=False).block
    return (repaired if repair.repaired else function), repair.repaired


@dataclass
class _Region:
    """The copy of a block, and what takes the place of each outer value in it."""

    block: Block
    closed: bool
    own: set[Tensor]
    arguments: dict[Tensor, Tensor] = field(default_factory=dict)
    constants: dict[Tensor, Tensor] = field(default_factory=dict)


class _Repair:
    def __init__(self, function: Block, only: Container[Operator] | None) -> None:
        self.repaired: list[Operator] = []
        self._only = only
        self._visible: set[Tensor] = set()
        self._constants: dict[Tensor, Operator] = {}
        self._names = {tensor.name for operator in function.walk() for tensor in operator.outputs}
        self._names.update(tensor.name for tensor in function.inputs)
        self._numbers = count()

    def block(self, block: Block, closed: bool) -> _Region:
        """Unless `closed`, the block keeps its own captures, and only the regions within it are repaired."""
        region = _Region(replace(block, inputs=[*block.inputs], operators=[]), closed, set(block.inputs))
        self._visible |= region.own
        for original in block.operators:
            operator = self._control_flow(original) if len(original.blocks) == 2 else original
            inputs = [self._local(tensor, region) for tensor in operator.inputs]
            region.block.operators.append(replace(operator, inputs=inputs))
            region.own.update(operator.outputs)
            self._visible.update(operator.outputs)
            if operator.is_constant and len(operator.outputs) == 1:
                self._constants[operator.outputs[0]] = original
        region.block.outputs = [self._local(tensor, region) for tensor in block.outputs]
        self._visible -= region.own
        return region

    def _local(self, tensor: Tensor, region: _Region) -> Tensor:
        if not region.closed or tensor in region.own or tensor not in self._visible:
            return tensor
        if tensor in self._constants:
            if tensor not in region.constants:
                region.constants[tensor] = copy = self._twin(tensor)
                region.block.operators.append(replace(self._constants[tensor], outputs=[copy]))
            return region.constants[tensor]
        # A computed shape cannot be an operand of control flow.
        if tensor not in region.arguments and tensor.element is not Element.SHAPE:
            region.arguments[tensor] = self._twin(tensor)
        return region.arguments.get(tensor, tensor)

    def _control_flow(self, operator: Operator) -> Operator:
        closed = self._only is None or operator in self._only
        first, second = self.block(operator.blocks[0], closed), self.block(operator.blocks[1], closed)
        captures = any(region.arguments or region.constants for region in (first, second))
        if captures:
            self.repaired.append(operator)
        passed = list(first.arguments | second.arguments)
        results = list(operator.outputs)
        for region in (first, second):
            if captures and operator.name == "COND_IF" and not region.block.inputs:
                region.block.inputs = [self._twin(tensor) for tensor in operator.inputs[1:]]
            arguments = [region.arguments.get(tensor) or self._twin(tensor) for tensor in passed]
            region.block.inputs += arguments
            if operator.name == "WHILE_LOOP" and region is second:
                region.block.outputs += arguments
                results += map(self._twin, passed)
        blocks = [first.block, second.block]
        return replace(operator, inputs=[*operator.inputs, *passed], outputs=results, blocks=blocks)

    def _twin(self, tensor: Tensor) -> Tensor:
        name = tensor.name
        while name in self._names or name == tensor.name:
            name = f"{tensor.name}.{next(self._numbers)}"
        self._names.add(name)
        return replace(tensor, name=name)
