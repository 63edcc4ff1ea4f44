"""Convolutions. Integers go through BLAS in a float type that is exact; floats are summed in float64."""

from collections.abc import Sequence

import numpy as np

from tosa_deploy.sim.kernels.accumulation import BiasedSums, exact_type, require_fit, require_partial_sums
from tosa_deploy.sim.kernels.filters import DepthwiseFilter, Filter
from tosa_deploy.sim.kernels.kernel_site import Compute, KernelSite, integers, kernel, zero_point
from tosa_deploy.sim.kernels.windows import Window, sliding_window
from tosa_deploy.sim.numerics import Range, narrow, range_of, widen
from tosa_deploy.sim.scaled import dequantize
from tosa_deploy.spec.elements import Array


def _window(site: KernelSite, size: Sequence[int]) -> Window:
    attrs = site.attrs
    if "out_pad" not in attrs:
        return sliding_window(site, size, attrs["stride"], attrs["pad"], attrs["dilation"])
    source, target = site.input.shape[1:-1], site.output.shape[1:-1]
    return Window(source, target, size, attrs["stride"], (1, 1), attrs["out_pad"][::2], transposed=True)


@kernel("CONV2D", "CONV3D", "TRANSPOSE_CONV2D", parameters=4)
def convolve(site: KernelSite, weight: Array, bias: Array, input_zp: Array, weight_zp: Array) -> Compute:
    return _prepare(site, Filter, np.moveaxis(weight, 0, -1), bias, input_zp, weight_zp)


@kernel("DEPTHWISE_CONV2D", parameters=4)
def convolve_depthwise(
    site: KernelSite, weight: Array, bias: Array, input_zp: Array, weight_zp: Array
) -> Compute:
    return _prepare(
        site, DepthwiseFilter, weight.reshape(*weight.shape[:2], 1, -1), bias, input_zp, weight_zp
    )


@kernel("CONV2D_BLOCK_SCALED", parameters=6)
def convolve_blocks(
    site: KernelSite, weight: Array, weight_scale: Array, bias: Array, *geometry: Array
) -> Compute:
    pad, stride, dilation = map(integers, geometry)
    window = sliding_window(site, weight.shape[1:3], stride, pad, dilation)
    compute = _convolve_floats(
        site, Filter(window, np.moveaxis(dequantize(weight, weight_scale), 0, -1)), bias
    )
    return lambda values, scales: compute(dequantize(values, scales))


def _prepare(
    site: KernelSite, kind: type[Filter], weights: Array, bias: Array, input_zp: Array, weight_zp: Array
) -> Compute:
    window = _window(site, weights.shape[:-2])
    zero = zero_point(input_zp, site.input.element)
    weight_zero = zero_point(weight_zp, site.inputs[1].element)
    if site.output.element.is_float:
        return _convolve_floats(site, kind(window, widen(weights)), bias)
    weights = weights.astype(np.int32) - weight_zero
    columns = weights.reshape(-1, weights.shape[-1])
    gain, biases = int(np.abs(columns).sum(0, np.int64).max()), range_of(bias)
    bound = gain * site.range(0).shifted(-zero).magnitude
    sum_up = kind(
        window, weights.astype(exact_type(max(bound, gain * site.range(0).magnitude, gain * abs(zero))))
    )
    if not site.proves(Range(min(biases.low, 0) - bound, max(biases.high, 0) + bound)):
        return _convolve_checked(site, sum_up, zero, bias)
    # The zero point's share of each sum is the same everywhere, so it joins the bias.
    shared = bias - zero * columns.sum(0, np.int64)
    return BiasedSums(sum_up.summer(site.input.shape[-1], fill=zero), shared, site.output)


def _convolve_floats(site: KernelSite, sum_up: Filter, bias: Array) -> Compute:
    sums, bias, target = sum_up.summer(site.input.shape[-1]), widen(bias), (-1, *site.output.shape)
    return lambda x: narrow(sums(widen(x)).reshape(target) + bias, site.output.element)


def _convolve_checked(site: KernelSite, sum_up: Filter, zero: int, bias: Array) -> Compute:
    element, target, depth = site.output.element, (-1, *site.output.shape), site.input.shape[-1]
    sums, magnitudes = sum_up.summer(depth), type(sum_up)(sum_up.window, np.abs(sum_up.weights)).summer(depth)

    def compute(x: Array) -> Array:
        x = x.reshape(-1, *site.input.shape[1:]).astype(np.int64) - zero
        require_partial_sums(magnitudes(np.abs(x)).reshape(target), sum_up.terms(x), element)
        result = sums(x).astype(np.int64).reshape(target) + bias
        require_fit(result, element, "the sum with its bias")
        return np.asarray(result, element.dtype)

    return compute
