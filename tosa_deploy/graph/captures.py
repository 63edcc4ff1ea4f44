"""Turns the outer values that a region uses into its own operands, as the specification demands."""

from collections.abc import Container
from dataclasses import replace
from itertools import count

from tosa_deploy.graph.model import Block, Operator, Tensor
from tosa_deploy.spec.elements import Element


def pass_captures(function: Block, only: Container[Operator] | None = None) -> tuple[Block, list[Operator]]:
    """The repaired function, and the operators that needed it. The argument is left alone."""
    if not any(operator.blocks for operator in function.operators):
        return function, []
    repair = _Repair(function, only)
    repaired = repair.block(function, None)[0]
    return (repaired if repair.repaired else function), repair.repaired


class _Repair:
    def __init__(self, function: Block, only: Container[Operator] | None) -> None:
        self._only = only
        self.repaired: list[Operator] = []
        self._visible: set[Tensor] = set()
        self._constants: dict[Tensor, Operator] = {}
        self._names = {tensor.name for operator in function.walk() for tensor in operator.outputs}
        self._names.update(tensor.name for tensor in function.inputs)
        self._numbers = count()

    def block(self, block: Block, stand_ins: dict[Tensor, Tensor] | None) -> tuple[Block, bool]:
        """A copy that uses no outer value, and whether it used any. Those to pass in go into `stand_ins`.

        Constants are copied in instead, since a zero point or a shape must stay a constant.
        Without `stand_ins`, only the regions within the block are repaired.
        """
        own = set(block.inputs)
        copies: dict[Tensor, Tensor] = {}
        operators: list[Operator] = []

        def local(tensor: Tensor) -> Tensor:
            if stand_ins is None or tensor in own or tensor not in self._visible:
                return tensor
            if tensor in self._constants and tensor not in copies:
                copies[tensor] = self._twin(tensor)
                operators.append(replace(self._constants[tensor], outputs=[copies[tensor]]))
            elif tensor not in copies and tensor not in stand_ins and tensor.element is not Element.SHAPE:
                stand_ins[tensor] = self._twin(tensor)
            return copies.get(tensor) or stand_ins.get(tensor, tensor)

        self._visible |= own
        for original in block.operators:
            operator = self._control_flow(original) if len(original.blocks) == 2 else original
            operator = replace(operator, inputs=[local(tensor) for tensor in operator.inputs])
            operators.append(operator)
            own.update(operator.outputs)
            self._visible.update(operator.outputs)
            if operator.name in ("CONST", "CONST_SHAPE") and len(operator.outputs) == 1:
                self._constants[operator.outputs[0]] = original
        outputs = [local(tensor) for tensor in block.outputs]
        self._visible -= own
        return replace(block, inputs=[*block.inputs], operators=operators, outputs=outputs), bool(
            copies or stand_ins
        )

    def _control_flow(self, operator: Operator) -> Operator:
        stand_ins: list[dict[Tensor, Tensor]] = [{}, {}]
        chosen = self._only is None or operator in self._only
        first, first_captures = self.block(operator.blocks[0], stand_ins[0] if chosen else None)
        second, second_captures = self.block(operator.blocks[1], stand_ins[1] if chosen else None)
        if first_captures or second_captures:
            self.repaired.append(operator)
        passed = list(stand_ins[0] | stand_ins[1])
        results = list(operator.outputs)
        for block, known in zip((first, second), stand_ins, strict=True):
            if operator.name == "COND_IF" and not block.inputs and (first_captures or second_captures):
                block.inputs = [self._twin(tensor) for tensor in operator.inputs[1:]]
            arguments = [known.get(tensor) or self._twin(tensor) for tensor in passed]
            block.inputs += arguments
            if operator.name == "WHILE_LOOP" and block is second:
                block.outputs += arguments
                results += map(self._twin, passed)
        return replace(operator, inputs=[*operator.inputs, *passed], outputs=results, blocks=[first, second])

    def _twin(self, tensor: Tensor) -> Tensor:
        name = tensor.name
        while name in self._names or name == tensor.name:
            name = f"{tensor.name}.{next(self._numbers)}"
        self._names.add(name)
        return replace(tensor, name=name)
