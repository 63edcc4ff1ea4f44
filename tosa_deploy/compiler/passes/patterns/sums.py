"""Fuses REDUCE_SUM with the rescales around it: how converters spell a mean."""

from math import prod

from tosa_deploy.compiler.ir import Sum
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.compiler.passes.patterns.rescales import find_narrowing, find_widening, private_makers
from tosa_deploy.graph import Operator


def match_sum(flow: Dataflow, last: Operator) -> Sum | None:
    output = find_narrowing(flow, last)
    operators = private_makers(flow, output.source) if output else []
    if output is None or not operators or operators[0].name != "REDUCE_SUM":
        return None
    axes = {operators[0].attrs["axis"]}
    while [maker.name for maker in private_makers(flow, operators[0].inputs[0])] == ["REDUCE_SUM"]:
        operators[:0] = private_makers(flow, operators[0].inputs[0])
        axes.add(operators[0].attrs["axis"])
    shape, first, end = operators[0].inputs[0].shape, min(axes), max(axes) + 1
    source = find_widening(flow, operators[0].inputs[0], output.result.element)
    count = prod(shape[axis] for axis in axes)
    if source is None or source.widening.source.size != prod(shape) or count != prod(shape[first:end]):
        return None
    sizes = prod(shape[:first]), count, prod(shape[end:])
    fused = flow.exclusive([*source.operators, *operators, *output.operators])
    return Sum(source.widening, output.result, output.epilogue, *sizes, operators=fused)
