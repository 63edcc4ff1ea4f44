"""Rounds counts and arrays up to whole words, vectors or blocks."""

import numpy as np

from tosa_deploy.spec.elements import Array


def divide_up(count: int, unit: int) -> int:
    return -(-count // unit)


def round_up(count: int, unit: int) -> int:
    return divide_up(count, unit) * unit


def pad_axis(values: Array, axis: int, unit: int) -> Array:
    """Adds zeros at the end of the axis, up to a multiple of `unit`."""
    padding = [(0, 0)] * values.ndim
    padding[axis] = (0, -values.shape[axis] % unit)
    return np.pad(values, padding)
