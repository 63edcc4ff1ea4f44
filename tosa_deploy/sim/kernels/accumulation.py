"""Long integer sums: the fastest type that holds them exactly, and the check that none overflows."""

from collections.abc import Iterable
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.sim.kernels.windows import Index, Reader
from tosa_deploy.sim.numerics import integer_range
from tosa_deploy.sim.requirements import require
from tosa_deploy.spec.elements import Array, Element

Terms = Iterable[tuple[Index | EllipsisType, Array]]
"""In the specification's order: the sums that a term goes to, and its value for each."""


@dataclass(frozen=True)
class BiasedSums:
    """Computes an integer convolution that cannot overflow. A RESCALE after it takes the parts instead."""

    sums: Reader
    """Exact, though perhaps of a float type; in order, but in any shape."""
    bias: Array
    """For each channel, in int64."""
    result: Tensor

    def __call__(self, x: Array) -> Array:
        sums = self.sums(x).astype(np.int64).reshape(-1, *self.result.shape)
        sums += self.bias
        return sums.astype(self.result.element.dtype, copy=False)


def exact_type(bound: int) -> np.dtype[Any]:
    """For integer sums whose terms' magnitudes add up to at most `bound`.

    Every partial sum, in whatever order BLAS takes them, is then an integer that the type holds.
    """
    return np.dtype(np.float32 if bound <= 2**24 else np.float64 if bound <= 2**53 else np.int64)


def require_fit(sums: Array, element: Element, what: str) -> None:
    low, high = integer_range(element)
    require((sums >= low) & (sums <= high), f"{what} reaches {{}}, which overflows {element}", sums)


def require_partial_sums(magnitudes: Array, terms: Terms, element: Element) -> None:
    """REQUIRE that no partial sum overflows, given each sum of magnitudes. Reads `terms` only if one may."""
    limit = integer_range(element).high
    if magnitudes.max() <= limit:
        return
    sums = np.zeros(magnitudes.shape, np.int64)
    batches = sums.reshape(-1, *sums.shape[2:])
    for index, term in terms:
        batches[index] += term
        if np.abs(batches[index]).max() > limit:
            require_fit(sums, element, "the accumulator")
