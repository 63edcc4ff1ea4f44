"""Maximum and average pooling."""

from math import prod
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tosa_deploy.sim.kernels.accumulation import require_partial_sums
from tosa_deploy.sim.kernels.extrema import comparing, larger
from tosa_deploy.sim.kernels.kernel_site import Compute, KernelSite, integers, kernel, zero_point
from tosa_deploy.sim.kernels.windows import Window, sliding_window
from tosa_deploy.sim.numerics import integer_range, narrow
from tosa_deploy.spec.elements import Array, Element


def _pool(combine: np.ufunc, x: Array, window: Window, padding: Literal["edge", "constant"]) -> Array:
    """Combine each window of [..., height, width, channel], one axis after the other."""
    if window.padded == tuple(window.source) == tuple(window.kernel):
        return np.asarray(combine.reduce(x, (-3, -2), keepdims=True))
    for axis in (0, 1):
        place, size = x.ndim - 3 + axis, window.kernel[axis]
        extra = window.padded[axis] - window.source[axis]
        if extra:
            widths = [(0, 0)] * x.ndim
            widths[place] = (window.before[axis], extra - window.before[axis])
            x = np.pad(x, widths, padding)
        if window.target[axis] == 1:
            x = combine.reduce(x, place, keepdims=True)
        else:
            runs = sliding_window_view(x, size, place)[
                (slice(None),) * place + (np.s_[:: window.stride[axis]],)
            ]
            x = combine.reduce(runs, -1)
    return x


@kernel("MAX_POOL2D")
def max_pool(site: KernelSite) -> Compute:
    return _max_pool(
        site, sliding_window(site, site.attrs["kernel"], site.attrs["stride"], site.attrs["pad"])
    )


@kernel("MAX_POOL2D_ADAPTIVE", parameters=3)
def max_pool_adaptive(site: KernelSite, *geometry: Array) -> Compute:
    return _max_pool(site, sliding_window(site, *map(integers, geometry)))


def _max_pool(site: KernelSite, window: Window) -> Compute:
    # A window that reaches into the padding also holds the edge, so repeating the edge changes nothing.
    pick = larger(site)
    return comparing(site, lambda x: _pool(pick, x, window, "edge"))


@kernel("AVG_POOL2D", parameters=2)
def average_pool(site: KernelSite, input_zp: Array, output_zp: Array) -> Compute:
    window = sliding_window(site, site.attrs["kernel"], site.attrs["stride"], site.attrs["pad"])
    return _average_pool(site, window, input_zp, output_zp)


@kernel("AVG_POOL2D_ADAPTIVE", parameters=5)
def average_pool_adaptive(site: KernelSite, input_zp: Array, output_zp: Array, *geometry: Array) -> Compute:
    return _average_pool(site, sliding_window(site, *map(integers, geometry)), input_zp, output_zp)


def _average_pool(site: KernelSite, window: Window, input_zp: Array, output_zp: Array) -> Compute:
    element = site.input.element
    zero_in, zero_out = zero_point(input_zp, element), zero_point(output_zp, element)
    counts = _pool(np.add, np.ones((*window.source, 1), np.int64), window, "constant")
    if element.is_float:
        return lambda x: narrow(_pool(np.add, x.astype(np.float64), window, "constant") / counts, element)
    bits = np.frexp(counts - 1)[1].astype(np.int64)
    multiplier, shift = (((1 << 30) + 1) << bits) // counts, 30 + bits
    rounding, (low, high) = (1 << (shift - 1)), map(np.array, integer_range(element))
    safe = prod(window.kernel) * site.range(0).shifted(-zero_in).magnitude < 2**31

    def compute(x: Array) -> Array:
        x = x.astype(np.int64) - zero_in
        if not safe:
            batches = x.reshape(-1, *x.shape[2:])
            terms = ((writes, batches[reads]) for _, reads, writes in window.taps())
            require_partial_sums(_pool(np.add, np.abs(x), window, "constant"), terms, Element.INT32)
        means = (_pool(np.add, x, window, "constant") * multiplier + rounding) >> shift
        return np.asarray((means + zero_out).clip(low, high), element.dtype)

    return compute
