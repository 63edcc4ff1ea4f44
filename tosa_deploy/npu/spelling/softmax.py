"""The int8 softmax, in about the operations that Vela uses for TFLite's."""

import numpy as np

from tosa_deploy.compiler.ir import Scale, Softmax
from tosa_deploy.graph import Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.importers.lowerings.fixed_point import reciprocal
from tosa_deploy.importers.lowerings.words import Words
from tosa_deploy.npu.spelling.context import UNIT, Context, Fill, rescaled, reshaped
from tosa_deploy.spec.elements import Array, Element


def softmax(node: Softmax, context: Context) -> Fill:
    def fill(builder: Builder) -> Tensor:
        x, axis = reshaped(builder, node.input, node.output.shape), len(node.output.shape) - 1
        largest = builder.op("REDUCE_MAX", x, axis=axis)
        exponentials = _look_up(builder, x, largest, node.exponentials[::-1].astype(np.int64))
        sums = Words(builder.op("REDUCE_SUM", exponentials.rounded(12).tensor, axis=axis), builder)
        zeros = sums.leading_zeros()
        shares = exponentials.times(reciprocal(sums << zeros - 1), 30).rounded(35 - zeros)
        return rescaled(builder, shares.tensor, UNIT, Element.INT8, 0, node.zero_point)

    return fill


def _look_up(builder: Builder, x: Tensor, largest: Tensor, values: Array) -> Words:
    """`values` is by x - largest + 255. TOSA has no table of int32, so this looks up bytes and joins them."""

    def byte(table: Array, left: int, zero_point: int) -> Tensor:
        # Each has its own subtraction, since the NPU applies one table to an operation's results for free.
        distances = builder.op("SUB", *(rescaled(builder, one, UNIT, Element.INT32) for one in (x, largest)))
        found = builder.op(
            "TABLE", rescaled(builder, distances, UNIT, Element.INT8, 0, 127), table.astype(np.int8)
        )
        return rescaled(builder, found, _power_of_two(left), Element.INT32, zero_point)

    def half(table: Array) -> Words:
        # The adder takes two different scales only if the greater is 2**19.
        total = builder.op("ADD", byte(table >> 8, 19, 0), byte((table & 255) - 128, 11, -128))
        joined = rescaled(builder, total, _power_of_two(-11), Element.INT16)
        return Words(builder.op("CAST", joined, result=Element.INT32), builder)

    # The low half is signed, so the high one can reach 2**15, which int16 holds only as a negative number.
    high = values + (1 << 15) >> 16
    return half(values - (high << 16)) - half(-high) * (1 << 16)


def _power_of_two(exponent: int) -> Scale:
    return Scale(1 << 30, 30 - exponent, False)
