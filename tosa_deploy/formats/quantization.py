"""Between real values and a quantized tensor's integers, on request."""

import logging

import numpy as np

from tosa_deploy.errors import InputError
from tosa_deploy.graph import Quantization, Tensor
from tosa_deploy.spec.elements import Array

log = logging.getLogger(__name__)


def quantize(tensor: Tensor, real: Array) -> Array:
    """Halves round away from zero and the result saturates, as in TFLite's QUANTIZE."""
    quantization = _quantization(tensor)
    if np.isnan(real).any():
        raise InputError(f"'{tensor.name}' holds NaN, which cannot be quantized")
    with np.errstate(over="ignore"):
        scaled = real.astype(np.float32) / np.float32(quantization.scale)
    steps = np.trunc(scaled.astype(np.float64) + np.copysign(0.5, scaled)) + quantization.zero_point
    low, most = tensor.element.limits(tensor.unsigned)
    high = np.nextafter(float(most + 1), 0)  # as a float, int64's largest would round up
    if clipped := np.count_nonzero((steps < low) | (steps > high)):
        log.warning(
            "%d of %d values of '%s' are outside its range, and saturate", clipped, real.size, tensor.name
        )
    return np.asarray(np.clip(steps, low, high)).astype(tensor.dtype)


def dequantize(tensor: Tensor, stored: Array) -> Array:
    quantization = _quantization(tensor)
    steps = stored.view(tensor.dtype).astype(np.float64) - quantization.zero_point
    return np.asarray(steps * quantization.scale, np.float32)


def _quantization(tensor: Tensor) -> Quantization:
    if tensor.quantization is None or not tensor.quantization.scale > 0:
        raise InputError(
            f"the model gives no quantization scale for '{tensor.name}', as a .tosa file never does;"
            f" give one with --scale {tensor.name}=SCALE,ZERO"
        )
    return tensor.quantization
