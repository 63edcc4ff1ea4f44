"""Functions of one tensor, in its own narrow type: the U55 and U65 cannot compare, select or pool int32."""

from itertools import combinations

import numpy as np

from tosa_deploy.compiler.ir import Scale, Table, View
from tosa_deploy.compiler.ir.elementwise import EVERY_INT8
from tosa_deploy.compiler.passes.patterns.chains import find_chain
from tosa_deploy.compiler.passes.patterns.rescales import find_widening
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.importers.lowerings.scaling import clamp
from tosa_deploy.importers.lowerings.tables import EVERY_INT16
from tosa_deploy.npu.spelling.choices import select
from tosa_deploy.npu.spelling.context import UNIT, Context, Fill, rescaled, reshaped
from tosa_deploy.npu.spelling.patches import LEAST_MARK
from tosa_deploy.spec.elements import Element


def table(node: Table, context: Context) -> Fill | None:
    """A clamp costs the layer before it nothing, and a table little."""
    if node.output.element is not Element.INT8 or [one.name for one in node.operators] == ["RESCALE"]:
        return None
    low, high = int(node.values[0]), int(node.values[-1])
    if np.array_equal(node.values, EVERY_INT8.clip(low, high)) and low <= high:
        return lambda builder: clamp(builder, node.input, low, high)
    return lambda builder: builder.op("TABLE", node.input, node.values)


def view(node: View, context: Context) -> Fill | None:
    return (lambda builder: node.input) if node.input.element is node.output.element else None


def alone(operator: Operator, context: Context) -> Fill | None:
    if operator.name in ("REDUCE_MAX", "REDUCE_MIN") and operator.inputs[0].element is Element.INT32:
        return _extreme(operator, context)
    if operator.name == "SELECT" and not context.is_u85:
        return select(operator, context)
    if operator.name in ("RESCALE", "CAST", "CLAMP") and operator.outputs[0].element is Element.INT16:
        return leaky(operator, context)
    return None


def _extreme(operator: Operator, context: Context) -> Fill | None:
    """Of widened values, it is the widened extreme of the narrow ones."""
    for element in (Element.INT8, Element.INT16):
        found = find_widening(context.flow, operator.inputs[0], element)
        if found and found.widening.factor == 1 and not found.widening.scale:
            widening = found.widening
            break
    else:
        return None

    def fill(builder: Builder) -> Tensor:
        x = reshaped(builder, widening.source, operator.inputs[0].shape)
        wide = rescaled(
            builder, builder.op(operator.name, x, axis=operator.attrs["axis"]), UNIT, Element.INT32
        )
        return builder.op("ADD", wide, widening.offset) if widening.offset else wide

    return fill


def leaky(operator: Operator, context: Context) -> Fill | None:
    """An int16 function that is the greater or the lesser of two of its own scalings, as a leaky ReLU is."""
    chain = find_chain(context.flow, operator.outputs[0], lambda tensor: tensor.element is Element.INT16)
    if chain is None or not any(one.name in ("SELECT", "MAXIMUM", "MINIMUM") for one in chain.operators):
        return None
    values = chain.apply(context.flow, EVERY_INT16)
    scales = [UNIT]
    for link in chain.operators:
        fixed = [context.flow.uniform(one) for one in link.inputs[1:3]] if link.name == "RESCALE" else [None]
        if link.attrs.get("scale32") and fixed[0] and fixed[1] and fixed[1] >= Element.INT16.bits:
            scales.append(Scale(fixed[0], fixed[1], link.attrs["rounding_mode"] == "DOUBLE_ROUND"))
    lines = {scale: scale.apply(EVERY_INT16).clip(*Element.INT16.limits()) for scale in scales}
    for scale, line in lines.items():
        can_patch = (
            not context.is_u85 and operator not in context.unpatched and scale.multiplier >= LEAST_MARK
        )
        if can_patch and 0 < scale.ratio < 1 and np.array_equal(values, np.maximum(EVERY_INT16, line)):
            return _scaled_absolute(chain.source, context.marked("leaky", operator, scale))
    for pair in combinations(lines, 2):
        for name, choose in (("MAXIMUM", np.maximum), ("MINIMUM", np.minimum)):
            if np.array_equal(values, choose(*(lines[scale] for scale in pair))):
                return _choice(name, chain.source, pair)
    return None


def _scaled_absolute(x: Tensor, scale: Scale) -> Fill:
    def fill(builder: Builder) -> Tensor:
        return rescaled(
            builder, builder.op("ABS", rescaled(builder, x, UNIT, Element.INT32)), scale, Element.INT16
        )

    return fill


def _choice(name: str, x: Tensor, scales: tuple[Scale, Scale]) -> Fill:
    def fill(builder: Builder) -> Tensor:
        lines = [x if scale.ratio == 1 else rescaled(builder, x, scale, Element.INT16) for scale in scales]
        chosen = builder.op(name, *(rescaled(builder, line, UNIT, Element.INT32) for line in lines))
        return rescaled(builder, chosen, UNIT, Element.INT16)

    return fill
