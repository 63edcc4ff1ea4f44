"""Fuses ADD, SUB, MUL, MAXIMUM or MINIMUM with the rescales around it."""

from tosa_deploy.compiler.ir import Binary, Widening
from tosa_deploy.compiler.ir.elementwise import Operation
from tosa_deploy.compiler.ir.walks import binary_walk
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.compiler.passes.patterns.rescales import (
    Narrowed,
    find_narrowing,
    find_widening,
    private_makers,
)
from tosa_deploy.graph import Operator
from tosa_deploy.spec.elements import Element

_OPERATIONS: tuple[Operation, ...] = ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM")
_BY_NAME: dict[str, Operation] = {name: name for name in _OPERATIONS}


def match_binary(flow: Dataflow, last: Operator) -> Binary | None:
    output = find_narrowing(flow, last)
    if output is None:
        return None
    if output.source.element is output.result.element is Element.INT16:
        return _lone_rescale(output)
    makers = private_makers(flow, output.source)
    if not makers or makers[0].name not in _BY_NAME or output.source.element is not Element.INT32:
        return None
    operation, operands = _BY_NAME[makers[0].name], makers[0].inputs
    if operation == "MUL" and flow.uniform(operands[2]) != 0:
        return None
    squared = private_makers(flow, operands[0]) if operation == "MUL" and operands[0] is operands[1] else []
    if squared and squared[0].name == "SUB":
        operation, makers = "SQUARED_DIFFERENCE", squared + makers
    return _around(flow, operation, makers, output)


def _lone_rescale(output: Narrowed) -> Binary:
    """A RESCALE by itself, as the sum of its input and 0."""
    first, second, axes = Widening(output.source), Widening(output.source, 0), [(output.source.size, (1, 1))]
    return Binary("ADD", first, second, output.result, output.epilogue, axes, operators=output.operators)


def _around(flow: Dataflow, operation: Operation, makers: list[Operator], output: Narrowed) -> Binary | None:
    operands = makers[0].inputs[:2]
    first, second = (find_widening(flow, tensor, output.result.element) for tensor in operands)
    if first is None or second is None:
        return None
    shapes = [
        tensor.shape if side.widening.factor else (1,) * len(tensor.shape)
        for tensor, side in zip(operands, (first, second), strict=True)
    ]
    if (axes := binary_walk(makers[0].outputs[0].shape, *shapes)) is None:
        return None
    operators = flow.exclusive([*first.operators, *second.operators, *makers, *output.operators])
    return Binary(
        operation, first.widening, second.widening, output.result, output.epilogue, axes, operators=operators
    )
