"""Multiplying by a scale and shifting right, in the NPU's rounding modes."""

from enum import Enum

import numpy as np

from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.memory import Integers

_BEYOND_ANY_OUTPUT = 1 << 48


class Rounding(Enum):
    DOUBLE = "to nearest at bit 31, and then again with ties away from zero, as TensorFlow Lite does"
    NATURAL = "to nearest, with ties upwards"
    SYMMETRIC = "to nearest, with ties away from zero"
    TRUNCATE = "towards zero"
    FLOOR = "downwards"


def scaled(
    values: Integers, scale: Integers | int, shift: Integers | int, rounding: Rounding, headroom: int = 0
) -> Integers:
    """`values * scale / 2**shift`, with a product as wide as it needs to be.

    Double rounding acts as if the values had first moved left by `headroom`, and the shift had grown by it.
    """
    largest = max(int(values.max()), -int(values.min())) * int(np.max(scale))
    exact = np.int64 if largest < 1 << 62 and np.max(shift) < 63 else object
    product = values.astype(exact, copy=False) * np.asarray(scale).astype(exact)
    # One axis at least, so that NumPy does not turn Python's integers back into its own.
    places = np.atleast_1d(shift).astype(exact)
    half = 1 << places >> 1
    # What is added before the shift, to a product that is not negative and to one that is.
    if rounding is Rounding.DOUBLE:
        first = np.where(places + headroom > 31, 1 << 30 >> headroom, 0).astype(exact)
        nudges = half + first, half - first
    else:
        nudges = {
            Rounding.NATURAL: (half, half),
            Rounding.SYMMETRIC: (half, np.maximum(half - 1, 0)),
            Rounding.TRUNCATE: (0 * half, (1 << places) - 1),
            Rounding.FLOOR: (0 * half, 0 * half),
        }[rounding]
    result = product + np.where(product >= 0, *nudges) >> places
    if exact is object:
        result = np.clip(result, -_BEYOND_ANY_OUTPUT, _BEYOND_ANY_OUTPUT)
    return np.asarray(result, np.int64)


def check_accumulators(totals: Integers, bits: int) -> None:
    """No public source says whether they wrap or saturate."""
    if not -(1 << bits - 1) <= totals.min() <= totals.max() < 1 << bits - 1:
        raise Fault(f"a sum overflows the {bits}-bit accumulators")


def divided(sums: Integers, counts: Integers) -> Integers:
    """An average. The NPU's reciprocals are a little too large, so a tie goes away from zero."""
    return np.asarray(np.sign(sums) * ((np.abs(sums) + counts // 2) // counts))


def leading_zeros(values: Integers) -> Integers:
    return np.asarray(32 - np.frexp(values & 0xFFFFFFFF)[1], np.int64)
