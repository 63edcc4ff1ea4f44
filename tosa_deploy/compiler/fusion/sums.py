"""Fuses REDUCE_SUM with the rescales around it: how converters spell a mean."""

from math import prod

from tosa_deploy.compiler.fusion.dataflow import Dataflow
from tosa_deploy.compiler.fusion.rescales import PORTABLE_SHIFT, find_narrowing, find_widening, private_makers
from tosa_deploy.compiler.fusion.tables import exclusive
from tosa_deploy.compiler.lowering.params import width, words
from tosa_deploy.compiler.steps import Call, Core, Kernel, Overlap, Step
from tosa_deploy.graph import Operator

SUM = Kernel(162, "fused_sum", ("REDUCE_SUM", "RESCALE", "CLAMP"))


def match_sum(flow: Dataflow, last: Operator, core: Core) -> Step | None:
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
    if source is None or source.source.size != prod(shape) or count != prod(shape[first:end]):
        return None
    sizes = words(prod(shape[:first]), count, prod(shape[end:]), width(output.result))
    params = sizes + source.raised(PORTABLE_SHIFT).pack() + output.raised(PORTABLE_SHIFT).pack()
    call = Call(SUM, [source.source], [output.result], params, overlaps=[Overlap(0)])
    return Step(exclusive(flow, [*source.operators, *operators, *output.operators]), [call])
