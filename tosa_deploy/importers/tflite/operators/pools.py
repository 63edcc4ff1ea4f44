"""Pools. TFLite gives their results the quantization of their inputs."""

from math import prod

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.importers.lowerings.arrays import arithmetic, pooling
from tosa_deploy.importers.lowerings.arrays.convolution import IntegerSums, Window, convolve
from tosa_deploy.importers.lowerings.arrays.dtypes import INT8, INT16, INT32
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.lowerings.scaling import ONE, rescale
from tosa_deploy.importers.tflite.operators.fused import TO_CHANNELS_LAST, activated, image, window_of
from tosa_deploy.importers.tflite.operators.table import FLOAT, QUANTIZED, lowers
from tosa_deploy.importers.tflite.site import Site
from tosa_deploy.spec.elements import Element

_RECIPROCAL_BITS = 29
"""AVG_POOL2D multiplies by a reciprocal that is too large by less than a part in 2**29."""


def _window(site: Site, x: Value) -> Window:
    return window_of(site, x.shape[2:], (site.options["filter_h"], site.options["filter_w"]))


@lowers("MAX_POOL_2D", (*FLOAT, *QUANTIZED))
def _maximum(site: Site) -> Value:
    x = image(site)
    return activated(site, pooling.native_pool("MAX_POOL2D", x, _window(site, x)).transpose(TO_CHANNELS_LAST))


@lowers("AVERAGE_POOL_2D", (*FLOAT, *QUANTIZED))
def _average(site: Site) -> Value:
    """TFLite averages the stored values, with no zero point, and rounds halves outwards."""
    x = image(site)
    window = _window(site, x)
    if x.is_float or prod(window.kernel) << 8 * x.dtype.itemsize <= 1 << _RECIPROCAL_BITS:
        zero = -128 if x.dtype == np.uint8 else 0
        result = pooling.native_pool("AVG_POOL2D", x, window, zero, zero)
    else:
        result = _divided_sums(x, window)
    return activated(site, result.transpose(TO_CHANNELS_LAST))


def _divided_sums(x: Value, window: Window) -> Value:
    def finish(sums: Tensor, _: slice) -> Tensor:
        return rescale(x.emitter, sums, ONE, Element.INT32)

    ones = x.constant(1, INT8).full((x.shape[1], 1, *window.kernel), 1)
    source = arithmetic.cast(x, INT16)
    sums = convolve(source, ones, IntegerSums(finish=finish), window, x.shape[1])
    counts = sums.constant(pooling.tap_counts(x.shape[2:], window), INT32)
    half = counts.like(counts.array // 2)
    return arithmetic.cast(
        arithmetic.divide(arithmetic.where(sums > 0, sums + half, sums - half), counts), x.dtype
    )


@lowers("L2_POOL_2D", FLOAT)
def _root_mean_square(site: Site) -> Value:
    x = image(site)
    means = pooling.native_pool("AVG_POOL2D", x * x, _window(site, x))
    return activated(site, arithmetic.sqrt(means).transpose(TO_CHANNELS_LAST))
