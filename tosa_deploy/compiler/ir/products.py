"""Sums of products that no rescale to the input's type follows, as in recurrent cells."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tosa_deploy.compiler.ir.nodes import Unary, size_faults
from tosa_deploy.spec.elements import Array


@dataclass(frozen=True, eq=False)
class Products(Unary):
    """output[row, channel] = sum((values - zero_point) * weights[channel]) + bias[channel], as int32.

    The input is int8 or int16, and the weights fit its type. Sums wrap.
    The input is [row, depth], or with `own_inputs` [row, channel, depth].
    """

    weights: Array
    bias: Array
    zero_point: int
    own_inputs: bool = False

    @property
    def rows(self) -> int:
        return self.output.size // len(self.weights)

    @property
    def folded_bias(self) -> Array:
        """For a kernel that multiplies the input as it is."""
        return np.asarray(self.bias - self.zero_point * self.weights.sum(axis=1, dtype=np.int64)).astype(
            "<i4"
        )

    def faults(self) -> Iterator[str]:
        channels, depth = self.weights.shape
        return size_faults(
            input=(self.input.size, self.rows * depth * (channels if self.own_inputs else 1)),
            output=(self.output.size, self.rows * channels),
            bias=(len(self.bias), channels),
        )
