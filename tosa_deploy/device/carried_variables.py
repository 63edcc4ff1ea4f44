"""Passes variables into loops and branches as operands, and out of them as results.

Arm's reference model may crash when it writes a variable that a loop or a branch has read.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tosa_deploy.graph import Block, Graph, Operator, Tensor, Variable
from tosa_deploy.spec.elements import Element


def with_variables_carried(graph: Graph) -> Graph:
    """The entry function reads those variables first and writes them last. The rest are left as they are."""
    names = _accessed([block for operator in graph.main.operators for block in operator.blocks])
    variables = [variable for variable in graph.variables if variable.name in names]
    main, count = _carry_through_block(graph.main, variables), len(graph.inputs)
    first, last = main.inputs[count:], main.outputs[len(graph.outputs) :]
    reads, writes = [], []
    for variable, before, after in zip(variables, first, last, strict=True):
        reads.append(Operator("VARIABLE_READ", [], [before], {"name": variable.name}))
        writes.append(Operator("VARIABLE_WRITE", [after], [], {"name": variable.name}))
    return replace(graph, functions=[replace(graph.main, operators=[*reads, *main.operators, *writes])])


def _accessed(blocks: Sequence[Block]) -> set[str]:
    return {one.attrs["name"] for block in blocks for one in block.walk() if one.is_variable_access}


def _carry_through_block(block: Block, variables: Sequence[Variable]) -> Block:
    values = {variable.name: _value_of(variable) for variable in variables}
    inputs = [*block.inputs, *values.values()]
    operators = []
    for operator in block.operators:
        if operator.name == "VARIABLE_READ" and operator.attrs["name"] in values:
            operators.append(Operator("IDENTITY", [values[operator.attrs["name"]]], operator.outputs))
        elif operator.name == "VARIABLE_WRITE" and operator.attrs["name"] in values:
            values[operator.attrs["name"]] = operator.inputs[0]
        elif operator.blocks:
            names = _accessed(operator.blocks)
            operators += _carry_through(operator, [one for one in variables if one.name in names], values)
        else:
            operators.append(operator)
    return replace(block, inputs=inputs, operators=operators, outputs=[*block.outputs, *values.values()])


def _carry_through(
    operator: Operator, variables: Sequence[Variable], values: dict[str, Tensor]
) -> list[Operator]:
    """What stands for a loop or a branch. `values` become those that follow it."""
    if not operator.outputs and not variables:
        return []  # It has no effect, and the reference model refuses it.
    blocks = [_carry_through_block(block, variables) for block in operator.blocks]
    inputs = [*operator.inputs, *(values[variable.name] for variable in variables)]
    results = [_value_of(variable) for variable in variables]
    afterwards: list[Operator] = []
    if operator.name == "WHILE_LOOP":
        condition, body = blocks
        blocks[0] = replace(condition, outputs=condition.outputs[:1])
        if any(one.name == "VARIABLE_WRITE" for one in operator.blocks[0].walk()):
            # A condition can give only its verdict, so it runs again for its writes, wherever it leads.
            count = len(operator.inputs)
            arguments = [*body.inputs[:count], *map(_value_of, variables)]
            again = _run_for_writes(condition, arguments, body.inputs[count:])
            blocks[1] = replace(body, inputs=arguments, operators=[*again, *body.operators])
            final = [_value_of(variable) for variable in variables]
            afterwards = _run_for_writes(condition, [*operator.outputs, *results], final)
    latest = afterwards[-1].outputs if afterwards else results
    values.update(zip((variable.name for variable in variables), latest, strict=True))
    return [replace(operator, inputs=inputs, outputs=operator.outputs + results, blocks=blocks), *afterwards]


def _run_for_writes(condition: Block, arguments: list[Tensor], results: list[Tensor]) -> list[Operator]:
    true = Tensor("true", (1,), Element.BOOL, np.ones(1, bool))
    writes = replace(condition, outputs=condition.outputs[1:])
    return [Operator("CONST", [], [true]), Operator("COND_IF", [true, *arguments], results, {}, [writes] * 2)]


def _value_of(variable: Variable) -> Tensor:
    return Tensor(f"{variable.name}.carried", variable.shape, variable.element)
