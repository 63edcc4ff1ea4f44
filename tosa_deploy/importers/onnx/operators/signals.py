"""Fourier transforms, as products with constant matrices, and mel filters."""

import numpy as np

from tosa_deploy.importers.lowerings.arrays import moves
from tosa_deploy.importers.lowerings.arrays.convolution import Window, convolve
from tosa_deploy.importers.lowerings.arrays.dtypes import checked_shape
from tosa_deploy.importers.lowerings.arrays.products import dense
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx.model import dtype_of
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.table import operator
from tosa_deploy.spec.elements import Array

_AS_PRODUCT = "Constant sizes. It is a product with a matrix, not an FFT"


def _rotations(outputs: int, inputs: int, length: int, sign: int) -> Array:
    """[outputs, real or imaginary, inputs, real or imaginary]."""
    checked_shape((outputs, 2, inputs, 2))
    angles = sign * 2 * np.pi * (np.outer(np.arange(outputs), np.arange(inputs)) % length) / length
    cos, sin = np.cos(angles), np.sin(angles)
    return np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 3, 1)


@operator("DFT", limits=_AS_PRODUCT)
def dft(node: Node, x: Value, length: Value | None = None, axis: Value | None = None) -> Value:
    along = x.axis(node.number(axis) if axis else node.get("axis", -2))
    count, is_inverse, is_half = x.shape[along], node["inverse"], node["onesided"]
    size = node.number(length) if length else 2 * (count - 1) if is_inverse and is_half else count
    outputs, inputs = (size, size // 2 + 1) if is_inverse else (size // 2 + 1, size)
    outputs, inputs = (outputs, min(count, inputs)) if is_half else (size, min(count, size))
    matrix = _rotations(outputs, inputs, size, 1 if is_inverse else -1)[..., : x.shape[-1]] / (
        size if is_inverse else 1
    )
    if is_inverse and is_half:
        # Each bin that has a mirror image stands for that too, and the result is real.
        matrix = matrix[:, :1] * np.where(2 * np.arange(inputs) % size, 2, 1)[:, None]
    rows = moves.section(x, along, range(inputs)).move_axis(along, -2)
    result = dense(rows.reshape((*rows.shape[:-2], -1)), x.constant(matrix.reshape(-1, inputs * x.shape[-1])))
    return result.reshape((*rows.shape[:-2], outputs, -1)).move_axis(-2, along)


@operator("STFT", limits=_AS_PRODUCT)
def stft(
    node: Node, x: Value, step: Value, window: Value | None = None, length: Value | None = None
) -> Value:
    x = x.unsqueeze(-1) if x.rank == 2 else x
    size = node.number(length) if length else window.size if window else x.shape[1]
    bins = size // 2 + 1 if node["onesided"] else size
    weights = x.constant(_rotations(bins, size, size, -1)[..., : x.shape[2]].reshape(2 * bins, size, -1))
    weights = weights.move_axis(2, 1) * (window or 1)
    frames = convolve(x.move_axis(2, 1), weights, None, Window([size], [node.number(step)], [1], [(0, 0)]))
    return frames.move_axis(1, 2).reshape((x.shape[0], -1, bins, 2))


@operator("MelWeightMatrix", limits="Constant inputs only")
def mel_weights(node: Node, *settings: Value) -> Value:
    count, length, rate, lowest, highest = map(node.number, settings)
    rows, _ = checked_shape((length // 2 + 1, count))
    low, high = (2595 * np.log10(1 + hertz / 700) for hertz in (lowest, highest))
    mels = low + np.arange(count + 2) * (high - low) / (count + 2)
    edges = (length + 1) * 700 * (10 ** (mels / 2595) - 1) // rate
    left, centre, right, bins = edges[:-2], edges[1:-1], edges[2:], np.arange(rows)[:, None]
    slopes = np.where(bins < centre, (bins - left) / (centre - left), (right - bins) / (right - centre))
    return node.constant(np.where(bins == centre, 1, slopes.clip(0)), dtype_of(node["output_datatype"]))
