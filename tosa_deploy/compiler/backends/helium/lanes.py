"""Element-wise nodes, and sums."""

from dataclasses import replace

import numpy as np

from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends import portable
from tosa_deploy.compiler.backends.binary_params import binary_call
from tosa_deploy.compiler.calls import Call, Overlap
from tosa_deploy.compiler.ir import Binary, Dequantize, ExactQuantize, Quantize, Scale, Table, Widening

_USUAL_SCALES = 2.0**-64, 2.0**64
"""Helium treats subnormal numbers as 0. With a scale in this range, that changes no result."""


def in_vectors(call: Call) -> Call:
    """The Helium form of a fused kernel, which has the same operands."""
    return replace(call, kernel=KERNELS[call.kernel.name.replace("fused_", "helium_")])


def lower_conversion(node: Quantize | ExactQuantize | Dequantize) -> Call | None:
    if not _USUAL_SCALES[0] < abs(node.scale) < _USUAL_SCALES[1]:
        return None
    if isinstance(node, Dequantize):
        return in_vectors(portable.dequantize_call(node)) if node.zero_point % 1 == 0 else None
    return in_vectors(
        portable.exact_quantize_call(node)
        if isinstance(node, ExactQuantize)
        else portable.quantize_call(node)
    )


def lower_table(node: Table) -> Call:
    """The kernel indexes by the input's bits, taken as unsigned."""
    inputs = node.input, np.roll(node.values, 128).tobytes()
    return Call(KERNELS["helium_table"], inputs, node.writes, overlaps=[Overlap(0)])


def lower_binary(node: Binary) -> Call | None:
    """Its loops round every large shift alike, and scale both inputs unless they multiply unscaled ones."""
    scales = [scale for scale in (node.first.scale, node.second.scale, node.epilogue.scale) if scale]
    roundings = {scale.double_round for scale in scales if scale.shift > 31}
    if len(roundings) > 1 or max(node.first.reach, node.second.reach) >= 1 << 31:
        return None
    node = node.raised(31 if True in roundings else 32)
    if node.operation != "MUL" or len(scales) > 1:
        node = replace(node, first=_with_a_scale(node.first), second=_with_a_scale(node.second))
    return binary_call("helium_binary", node)


def _with_a_scale(widening: Widening) -> Widening:
    """A multiplier cannot stand for 1, but it can for -1."""
    if widening.scale:
        return widening
    return Widening(widening.source, -widening.factor, -widening.offset, Scale(-1 << 31, 31, False))
