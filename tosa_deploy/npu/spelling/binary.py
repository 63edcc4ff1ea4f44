"""An element-wise operator with one RESCALE for each operand, which Vela makes a single operation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tosa_deploy.compiler.ir import Binary, Scale, Widening
from tosa_deploy.compiler.ir.elementwise import EVERY_INT8
from tosa_deploy.graph import Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.importers.lowerings.quantized_arithmetic import SUM_HEADROOM
from tosa_deploy.npu.spelling.context import Context, Fill, narrowed, rescaled, reshaped
from tosa_deploy.npu.spelling.patches import LEAST_MARK
from tosa_deploy.npu.spelling.unary import leaky
from tosa_deploy.spec.elements import Element

_LARGEST_MULTIPLIER = (1 << 31) - 1


class _Operand(NamedTuple):
    """scale(source - zero_point)"""

    source: Tensor
    zero_point: int
    scale: Scale


def binary(node: Binary, context: Context) -> Fill | None:
    if node.output.element is Element.INT16 and (choice := leaky(node.operators[-1], context)):
        return choice
    core = next((one for one in node.operators if one.name == node.operation), None)
    first, second = _operand(node.first), _operand(node.second)
    if core is None or first is None or second is None:
        return None
    operands: list[_Operand] | None = [first, second]
    if node.operation in ("ADD", "SUB") and not context.is_u85:
        operands = _for_u55_adder(node, [first, second], context)
    elif any(one.scale.double_round for one in (first, second)):
        operands = _rounded_once(node, [first, second])
    if operands is None:
        return None

    def fill(builder: Builder) -> Tensor:
        wide = [
            rescaled(
                builder, reshaped(builder, one.source, like.shape), one.scale, Element.INT32, one.zero_point
            )
            for one, like in zip(operands, core.inputs, strict=False)
        ]
        return narrowed(builder, builder.op(core.name, *wide), node.epilogue, node.output.element)

    return fill


def _operand(widening: Widening) -> _Operand | None:
    """Its scale says `double_round` if it had rounded twice, which the merged one would not."""
    factor, scale = widening.factor, widening.scale
    if factor <= 0 or widening.offset % factor:
        return None
    zero_point = -widening.offset // factor
    if zero_point not in (range(-128, 128) if widening.source.element is Element.INT8 else (0,)):
        return None
    left = factor.bit_length() - 1
    if scale is None:
        merged = Scale(factor << 30 - left, 30 - left, False)
    elif factor == 1 << left:
        merged = Scale(scale.multiplier, scale.shift - left, scale.rounds_twice)
    else:
        return None
    # TOSA allows a RESCALE only values of `shift` bits.
    is_legal = widening.reach // factor <= 1 << merged.shift - 1 if merged.shift > 1 else False
    return _Operand(widening.source, zero_point, merged) if is_legal else None


def _for_u55_adder(node: Binary, operands: list[_Operand], context: Context) -> list[_Operand] | None:
    """The U55 and U65 add as TFLite does: both operands move left, one is halved and the other scaled."""
    headroom = SUM_HEADROOM[node.output.element]
    side = int(operands[1].scale.ratio < operands[0].scale.ratio)
    scale, half = operands[side].scale, 1 << headroom - 1
    if operands[1 - side].scale.ratio != half or operands[1 - side].scale.double_round:
        return _rounded_once(node, operands)
    if scale.ratio == half:
        # Vela takes two equal scales only if they are small. This one rounds to the same for every operand.
        scale = Scale(_LARGEST_MULTIPLIER, 32 - headroom, False)
    elif scale.double_round:
        if (node.first, node.second)[side].factor != 1 << headroom or node.operators[-1] in context.unpatched:
            return _rounded_once(node, operands)
        # The adder rounds twice, as the graph did. But Vela drops an even multiplier's last bits, which
        # moves the first rounding.
        if scale.multiplier < LEAST_MARK:
            return _rounded_once(node, operands)
        scale = context.marked("sum", node.operators[-1], scale)
    return [one._replace(scale=scale) if index == side else one for index, one in enumerate(operands)]


def _rounded_once(node: Binary, operands: list[_Operand]) -> list[_Operand] | None:
    """If no result changes by that, which can be tried for every pair of int8 values."""
    if not any(one.scale.double_round for one in operands):
        return operands
    if node.output.element is not Element.INT8 or node.operation not in ("ADD", "SUB"):
        return None
    once = [one._replace(scale=replace(one.scale, double_round=False)) for one in operands]
    combine = np.add.outer if node.operation == "ADD" else np.subtract.outer
    before = combine(node.first.apply(EVERY_INT8), node.second.apply(EVERY_INT8))
    after = combine(*(one.scale.apply(EVERY_INT8 - one.zero_point) for one in once))
    return once if np.array_equal(node.epilogue.apply(before), node.epilogue.apply(after)) else None
