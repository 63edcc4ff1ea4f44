"""Turns the outer values that a region uses into its own operands, as the specification demands."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from itertools import count

from tosa_deploy.graph.model import Block, Operator, Tensor
from tosa_deploy.graph.rewrite import Rewriter
from tosa_deploy.spec.elements import Element


def pass_captures(function: Block, only: Container[Operator] | None = None) -> tuple[Block, list[Operator]]:
    """The repaired function, and the operators that needed it: all that do, or those of `only`.

    Constants are copied into the region instead, since a zero point or a shape must stay a constant.
    The argument is left alone.
    """
    if not any(operator.blocks for operator in function.operators):
        return function, []
    repair = _Repair(function, only)
    repaired = repair.block(function)
    return (repaired if repair.repaired else function), repair.repaired


@dataclass
class _Region:
    """What takes the place of each outer value in a block. Unless it is `closed`, they stay as they are."""

    closed: bool
    own: set[Tensor]
    arguments: dict[Tensor, Tensor] = field(default_factory=dict)
    constants: dict[Tensor, Tensor] = field(default_factory=dict)


class _Repair(Rewriter):
    def __init__(self, function: Block, only: Container[Operator] | None) -> None:
        super().__init__()
        self.repaired: list[Operator] = []
        self._only = only
        self._region = _Region(closed=False, own=set())
        self._visible = set(function.inputs)
        self._names = {tensor.name for operator in function.walk() for tensor in operator.outputs}
        self._names.update(tensor.name for tensor in function.inputs)
        self._numbers = count()

    def current(self, tensor: Tensor) -> Tensor:
        region = self._region
        if not region.closed or tensor in region.own or tensor not in self._visible:
            return tensor
        source = self.producer(tensor)
        if source and source.is_constant and len(source.outputs) == 1:
            if tensor not in region.constants:
                region.constants[tensor] = copy = self._twin(tensor)
                self.emit(replace(source, outputs=[copy]))
            return region.constants[tensor]
        # A computed shape cannot be an operand of control flow.
        if tensor not in region.arguments and tensor.element is not Element.SHAPE:
            region.arguments[tensor] = self._twin(tensor)
        return region.arguments.get(tensor, tensor)

    def visit(self, original: Operator) -> None:
        outer, operator = self._region, original
        if len(original.blocks) == 2:
            blocks, regions = [], []
            for block in original.blocks:
                self._region = region = _Region(self._only is None or original in self._only, {*block.inputs})
                self._visible |= region.own
                blocks.append(self.block(block))
                regions.append(region)
                self._visible -= region.own
            self._region = outer
            operator = self._passing(original, blocks, regions)
        outer.own.update(operator.outputs)
        self.emit(self.copy(operator))
        self._visible.update(operator.outputs)

    def _passing(self, operator: Operator, blocks: list[Block], regions: list[_Region]) -> Operator:
        """The operator with its copied `blocks`, to which it passes what they took from outside."""
        captures = any(region.arguments or region.constants for region in regions)
        if captures:
            self.repaired.append(operator)
        passed = list(regions[0].arguments | regions[1].arguments)
        results = list(operator.outputs)
        for block, region in zip(blocks, regions, strict=True):
            if captures and operator.name == "COND_IF" and not block.inputs:
                block.inputs = [self._twin(tensor) for tensor in operator.inputs[1:]]
            arguments = [region.arguments.get(tensor) or self._twin(tensor) for tensor in passed]
            block.inputs += arguments
            if operator.name == "WHILE_LOOP" and block is blocks[1]:
                block.outputs += arguments
                results += map(self._twin, passed)
        return replace(operator, inputs=[*operator.inputs, *passed], outputs=results, blocks=blocks)

    def _twin(self, tensor: Tensor) -> Tensor:
        name = tensor.name
        while name in self._names or name == tensor.name:
            name = f"{tensor.name}.{next(self._numbers)}"
        self._names.add(name)
        return replace(tensor, name=name)
