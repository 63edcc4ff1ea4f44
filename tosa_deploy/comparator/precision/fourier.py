"""The sum of the terms' magnitudes for each result of a Fourier transform."""

from collections.abc import Sequence

import numpy as np

from tosa_deploy.spec.elements import Array

_REFERENCE_NOISE = 2.0**-28
"""Of the sum of all inputs. Half an fp32 ulp of this is what float64 loses in the reference itself."""


def fourier_magnitudes(parts: Sequence[Array], position: int) -> Array:
    """`parts` are the magnitudes of the real input and, for FFT2D, the imaginary. Result 0 is the real."""
    height, width = parts[0].shape[1:]
    angles = np.linspace(0, 2 * np.pi, max(height, width), endpoint=False)
    waves = (np.cos, np.sin) if position == 0 else (np.sin, np.cos)
    sums = sum(_weighted_sums(part, np.abs(wave(angles))) for part, wave in zip(parts, waves, strict=False))
    total = sum(part.sum((1, 2), keepdims=True) for part in parts)
    magnitudes = np.asarray(np.maximum(sums, total * _REFERENCE_NOISE))
    if len(parts) == 2:
        return magnitudes
    if position == 1:  # These have no terms, and must be zero unless an input is not finite.
        magnitudes[:, :: max(height // 2, 1), :: max(width // 2, 1)] = 0 * total
    return magnitudes[..., : width // 2 + 1]


def _weighted_sums(values: Array, weights: Array) -> Array:
    """A transform that has `weights` for its coefficients, one for each angle of a turn.

    The weights are a sum of harmonics, and each harmonic reads the plain transform at a multiple of the
    frequency. That takes one pass for each harmonic, where the plain sum takes one for each element.
    """
    height, width = values.shape[1:]
    spectrum, harmonics = np.fft.fft2(values).real, np.fft.rfft(weights).real / len(weights)
    harmonics[1 : len(weights) // 2] *= 2  # Each stands for its mirror image too.
    sums = np.zeros(values.shape)
    for multiple in range(0, len(harmonics), 2):  # The weights repeat after half a turn.
        rows, columns = multiple * np.arange(height) % height, multiple * np.arange(width) % width
        sums += harmonics[multiple] * spectrum[:, rows[:, None], columns]
    return sums
