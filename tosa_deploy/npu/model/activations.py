"""The NPU's activation functions: look-up tables, and the built-in 16-bit tanh and sigmoid."""

from functools import cache

import numpy as np

from tosa_deploy.npu.model.memory import Integers


def interpolated(table: bytes, values: Integers, fraction_bits: int) -> Integers:
    """From a table of 512 bases and slopes. The result keeps the fraction's bits."""
    entries = np.frombuffer(table, "<i2").astype(np.int64).reshape(512, 2)[(values >> fraction_bits) + 256]
    fractions = values & (1 << fraction_bits) - 1
    return np.asarray((entries[..., 0] << fraction_bits) + entries[..., 1] * fractions)


def sigmoid(values: Integers) -> Integers:
    """The input is in units of 1/12288, and the output in units of 1/32768."""
    upper = _upper_half(values, 9, 0x7FFF << 10)
    return np.asarray(np.where(values >= 0, upper + 512, (1 << 25) - upper + 511) >> 10)


def tanh(values: Integers) -> Integers:
    """2 * sigmoid(2x) - 1, in the units of `sigmoid`."""
    upper = _upper_half(values, 8, 0xFFFF << 8) - (1 << 23)
    return np.asarray(np.where(values >= 0, upper + 128, 127 - upper) >> 8)


def _upper_half(values: Integers, fraction_bits: int, limit: int) -> Integers:
    points = _sigmoid_points()
    step, fraction = np.divmod(np.abs(values), 1 << fraction_bits)
    at = np.minimum(step, 254)
    between = (points[at] << fraction_bits) + fraction * (points[at + 1] - points[at])
    return np.where(step > 254, limit, between)


@cache
def _sigmoid_points() -> Integers:
    """65536 * sigmoid(i / 24), each raised by half of what a straight line loses in the middle of its step.

    Arm designed the NPU and TensorFlow Lite's 16-bit kernels around these same 256 points.
    """
    start, middle, end = (65536 / (1 + np.exp(-(np.arange(256) + part) / 24)) for part in (0, 0.5, 1))
    points: Integers = np.round(start + (middle - (start + end) / 2) / 2).astype(np.int64)
    points[-1] = 65535
    return points
