"""The int8 softmax, in about the cycles that Vela takes for TFLite's."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tosa_deploy.compiler.ir import Scale, Softmax
from tosa_deploy.graph import Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.importers.lowerings.fixed_point import reciprocal
from tosa_deploy.importers.lowerings.words import Words
from tosa_deploy.npu.spelling.context import UNIT, Context, Fill, rescaled, reshaped
from tosa_deploy.spec.elements import Array, Element

_SUM_BITS = 12
_SHORT_ROW = 16
"""For one row of up to this many values, fetching a constant costs a U55 more than making it does."""

_LookUp = Callable[[Array], Tensor]


def softmax(node: Softmax, context: Context) -> Fill:
    def fill(builder: Builder) -> Tensor:
        x, axis = reshaped(builder, node.input, node.output.shape), len(node.output.shape) - 1
        largest = builder.op("REDUCE_MAX", x, axis=axis)
        look_up, values = partial(_look_up, builder, x, largest), node.exponentials[::-1].astype(np.int64)
        if context.npu.family == "ethos-u55" and x.size == node.length <= _SHORT_ROW:
            exponentials = _joined_without_constants(builder, look_up, values, largest)
            terms = exponentials.rounded(Words(_made_from(builder, largest, _SUM_BITS), builder))
        else:
            exponentials = _joined(builder, look_up, values)
            terms = exponentials.rounded(_SUM_BITS)
        sums = Words(builder.op("REDUCE_SUM", terms.tensor, axis=axis), builder)
        zeros = sums.leading_zeros()
        shares = exponentials.times(reciprocal(sums << zeros - 1), 30).rounded(35 - zeros)
        return rescaled(builder, shares.tensor, UNIT, Element.INT8, 0, node.zero_point)

    return fill


def _joined(builder: Builder, look_up: _LookUp, values: Array) -> Words:
    """TOSA has no table of int32, so this looks up two halves."""

    def half(table: Array) -> Words:
        return Words(builder.op("CAST", look_up(table), result=Element.INT32), builder)

    # The low half is signed, so the high one can reach 2**15, which int16 holds only as a negative number.
    high = values + (1 << 15) >> 16
    return half(values - (high << 16)) - half(-high) * (1 << 16)


def _joined_without_constants(builder: Builder, look_up: _LookUp, values: Array, largest: Tensor) -> Words:
    """Even a CAST has a constant, since Vela makes it a sum with 0."""

    def wide(x: Tensor) -> Words:
        return Words(rescaled(builder, x, UNIT, Element.INT32), builder)

    least = rescaled(builder, _made_from(builder, largest, -128), _power_of_two(8), Element.INT16)
    half_of_high = wide(look_up(-(values >> 16))) * wide(least)
    low = wide(look_up((values & 0xFFFF) - (1 << 15))) - wide(least)
    return low + half_of_high + half_of_high


def _made_from(builder: Builder, x: Tensor, value: int) -> Tensor:
    """x - (x - value), which is `value` in the workspace and not in flash."""
    return builder.op("SUB", *(rescaled(builder, x, UNIT, Element.INT32, zero) for zero in (0, value)))


def _look_up(builder: Builder, x: Tensor, largest: Tensor, values: Array) -> Tensor:
    """`values` is int16, by x - largest + 255. It looks up their bytes and joins them."""

    def byte(table: Array, left: int, zero_point: int) -> Tensor:
        # Each has its own subtraction, since the NPU applies one table to an operation's results for free.
        distances = builder.op("SUB", *(rescaled(builder, one, UNIT, Element.INT32) for one in (x, largest)))
        found = builder.op(
            "TABLE", rescaled(builder, distances, UNIT, Element.INT8, 0, 127), table.astype(np.int8)
        )
        return rescaled(builder, found, _power_of_two(left), Element.INT32, zero_point)

    # The adder takes two different scales only if the greater is 2**19.
    total = builder.op("ADD", byte(values >> 8, 19, 0), byte((values & 255) - 128, 11, -128))
    return rescaled(builder, total, _power_of_two(-11), Element.INT16)


def _power_of_two(exponent: int) -> Scale:
    return Scale(1 << 30, 30 - exponent, False)
