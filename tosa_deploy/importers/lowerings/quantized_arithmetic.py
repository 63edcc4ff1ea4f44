"""Sums, products and means of int8 or int16 tensors, in the forms that the compiler and Vela fuse.

Both operands must have the same rank.
"""

from collections.abc import Sequence
from math import prod
from typing import Literal

from tosa_deploy.graph import Quantization, Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.importers.lowerings.scaling import Scale, rescale, widen
from tosa_deploy.importers.lowerings.words import Words
from tosa_deploy.spec.elements import Element

SUM_HEADROOM = {Element.INT8: 20, Element.INT16: 15}
"""How far TFLite shifts the operands of a sum to the left, before it gives them one scale."""

_HALF = Scale.of(0.5)


def scaled_term(builder: Builder, x: Tensor, zero_point: int, left: int, scale: Scale) -> Words:
    """((x - zero_point) << left) * scale, in int32."""
    if scale == _HALF and left:
        return widen(builder, x, zero_point, left - 1)
    return Words(rescale(builder, widen(builder, x, zero_point, left).tensor, scale, Element.INT32), builder)


def add(
    builder: Builder,
    operands: Sequence[Tensor],
    sources: Sequence[Quantization],
    to: Quantization,
    name: Literal["ADD", "SUB"] = "ADD",
) -> Tensor:
    element = operands[0].element
    left, common = SUM_HEADROOM[element], 2 * max(source.scale for source in sources)
    terms = [
        scaled_term(builder, x, source.zero_point, left, Scale.of(source.scale / common)).tensor
        for x, source in zip(operands, sources, strict=True)
    ]
    scale = Scale.of(common / (to.scale * 2**left))
    return rescale(builder, builder.op(name, *terms), scale, element, 0, to.zero_point)


def subtract(
    builder: Builder, operands: Sequence[Tensor], sources: Sequence[Quantization], to: Quantization
) -> Tensor:
    return add(builder, operands, sources, to, "SUB")


def multiply(
    builder: Builder, operands: Sequence[Tensor], sources: Sequence[Quantization], to: Quantization
) -> Tensor:
    first, second = (
        widen(builder, x, source.zero_point) for x, source in zip(operands, sources, strict=True)
    )
    scale = Scale.of(sources[0].scale * sources[1].scale / to.scale)
    return rescale(builder, (first * second).tensor, scale, operands[0].element, 0, to.zero_point)


def total(
    builder: Builder, x: Tensor, axes: Sequence[int], source: Quantization, to: Quantization, count: int = 1
) -> Tensor:
    """The sum over distinct axes, divided by `count`. Each axis stays, with an extent of 1."""
    sums = widen(builder, x, source.zero_point).tensor
    for axis in sorted(axes):
        sums = builder.op("REDUCE_SUM", sums, axis=axis)
    multiplier, exponent = Scale.of(source.scale / to.scale)
    bits = min(count.bit_length() - 1, 31 + exponent)
    scale = Scale((multiplier << bits) // count, exponent - bits)
    return rescale(builder, sums, scale, x.element, 0, to.zero_point)


def mean(builder: Builder, x: Tensor, axes: Sequence[int], source: Quantization, to: Quantization) -> Tensor:
    return total(builder, x, axes, source, to, prod(x.shape[axis] for axis in axes))
