"""Multiplying by a scale and shifting right, in the NPU's rounding modes."""

from enum import Enum

import numpy as np

from tosa_deploy.npu.model.commands import Registers, mode
from tosa_deploy.npu.model.memory import Integers

_BEYOND_ANY_OUTPUT = 1 << 48


class Rounding(Enum):
    DOUBLE = "to nearest at bit 31, and then again with ties away from zero, as TensorFlow Lite does"
    TRUNCATE = "towards zero"
    NATURAL = "to nearest, with ties upwards"


def rounding_of(registers: Registers, name: str) -> Rounding:
    modes = {0: Rounding.DOUBLE, 1: Rounding.TRUNCATE, 2: Rounding.NATURAL}
    return mode(f"{name}'s rounding", registers.field(name, 14, 2), modes)


def scaled(values: Integers, scale: Integers | int, shift: Integers | int, rounding: Rounding) -> Integers:
    """`values * scale / 2**shift`, with a product as wide as it needs to be."""
    largest = max(int(values.max()), -int(values.min())) * int(np.max(scale))
    exact = np.int64 if largest < 1 << 62 and np.max(shift) < 63 else object
    product = values.astype(exact, copy=False) * np.asarray(scale).astype(exact)
    # One axis at least, so that NumPy does not turn Python's integers back into its own.
    places = np.atleast_1d(shift).astype(exact)
    if rounding is Rounding.TRUNCATE:
        result = np.where(product < 0, -(-product >> places), product >> places)
    else:
        nudge = 1 << places >> 1
        if rounding is Rounding.DOUBLE:
            second = np.where(places > 31, 1 << 30, 0).astype(exact)
            nudge = np.where(product < 0, nudge - second, nudge + second)
        result = product + nudge >> places
    if exact is object:
        result = np.clip(result, -_BEYOND_ANY_OUTPUT, _BEYOND_ANY_OUTPUT)
    return np.asarray(result, np.int64)
