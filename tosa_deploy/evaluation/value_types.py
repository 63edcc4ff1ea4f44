"""Tells whether data holds real values or a quantized input's stored integers, and converts it."""

import logging
from collections.abc import Sequence

import numpy as np

from tosa_deploy.errors import InputError
from tosa_deploy.formats.quantization import dequantize, quantize
from tosa_deploy.graph import Tensor
from tosa_deploy.spec.elements import Array

log = logging.getLogger(__name__)


def as_input_type(values: Array, tensor: Tensor, takers: Sequence[Tensor], are_real: bool) -> Array:
    """`takers` are the inputs, of one or two models, that get these values. `tensor` is among them."""
    if values.dtype.kind not in "biuf" and values.dtype != tensor.dtype:
        raise InputError(f"input '{tensor.name}' is {tensor.dtype.name}, but the samples are {values.dtype}")
    if values.dtype.kind in "iu" and values.size and not are_real:
        if owner := _input_that_stores(values, takers, is_first=tensor is takers[0]):
            values = _stored(values, owner)
            if (tensor.dtype, tensor.quantization) == (owner.dtype, owner.quantization):
                return values
            values = dequantize(owner, values)
        elif values.dtype == tensor.dtype:
            return values
    if tensor.quantization and tensor.element.is_integer:
        return quantize(tensor, values)
    with np.errstate(all="ignore"):
        cast = values.astype(tensor.dtype, copy=False)
    if not tensor.element.is_float and (cast != values).any():
        raise InputError(
            f"input '{tensor.name}' is {tensor.dtype.name}, which cannot hold"
            f" {values[cast != values].flat[0]:g}, and the model has no scale for it;"
            f" give one, as in --scale {tensor.name}=0.05,-128"
        )
    return cast


def _input_that_stores(values: Array, takers: Sequence[Tensor], is_first: bool) -> Tensor | None:
    """The quantized input whose stored integers these are. None if they are real values."""
    quantized = [one for one in takers if one.quantization and one.element.is_integer]
    if not quantized:
        return None
    if same := [one for one in quantized if one.dtype == values.dtype]:
        return same[0]
    tensor, low, high = quantized[0], int(values.min()), int(values.max())
    limits = np.iinfo(tensor.dtype)
    least, most = dequantize(tensor, np.array([limits.min, limits.max], tensor.dtype)).tolist()
    # Calibration may have cut off the rarest values.
    slack = (most - least) / 8
    are_real = least - slack <= low and high <= most + slack
    are_stored = (limits.min <= low and high <= limits.max) or _are_pixels(values, tensor)
    if not (are_real or are_stored):
        raise InputError(
            f"the samples are whole numbers from {low} to {high}, but input '{tensor.name}' stores"
            f" {tensor.dtype.name} for real values from {least:.4g} to {most:.4g};"
            " prepare them as in training, or give --quantize to let them saturate"
        )
    if are_real and (not are_stored or len(quantized) < len(takers) or _are_pixels(values, tensor)):
        return None
    if is_first:
        what = "with 128 taken off" if _are_pixels(values, tensor) else "as they are"
        log.log(
            logging.WARNING if are_real else logging.INFO,
            "the samples are whole numbers, so input '%s' stores them %s; --quantize takes them as real",
            tensor.name,
            what,
        )
    return tensor


def _are_pixels(values: Array, tensor: Tensor) -> bool:
    """Bytes for an int8 input that starts at zero, as MLPerf Tiny's images are."""
    is_unsigned = tensor.quantization is not None and tensor.quantization.zero_point == -128
    return is_unsigned and tensor.dtype == np.int8 and values.dtype == np.uint8


def _stored(values: Array, tensor: Tensor) -> Array:
    return (
        (values ^ 128).view(np.int8)
        if _are_pixels(values, tensor)
        else values.astype(tensor.dtype, copy=False)
    )
