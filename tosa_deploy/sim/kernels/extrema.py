"""Operators that pick the larger or the smaller value, and so have a NaN mode."""

from collections.abc import Callable

import numpy as np

from tosa_deploy.sim.kernels.kernel_site import Compute, KernelSite, kernel
from tosa_deploy.sim.kernels.moves import unchanged
from tosa_deploy.sim.numerics import Range, integer_range
from tosa_deploy.spec.elements import Array


def _ignores_nan(site: KernelSite) -> bool:
    return site.input.element.is_float and site.attrs["nan_mode"] == "IGNORE"


def larger(site: KernelSite) -> np.ufunc:
    return np.fmax if _ignores_nan(site) else np.maximum


def smaller(site: KernelSite) -> np.ufunc:
    return np.fmin if _ignores_nan(site) else np.minimum


def comparing(site: KernelSite, compute: Callable[..., Array]) -> Compute:
    """Give `compute` its floats in a type with infinities, and NaNs quiet: fmax heeds signalling ones."""
    if not site.input.element.is_float:
        return compute
    working = np.float64 if site.input.element.bits == 64 else np.float32
    dtype, quieten = site.output.element.dtype, _ignores_nan(site)

    def widen(x: Array) -> Array:
        x = x.astype(working, copy=False)
        return np.where(np.isnan(x), working("nan"), x) if quieten else x

    return lambda *operands: compute(*map(widen, operands)).astype(dtype, copy=False)


@kernel("MAXIMUM")
def maximum(site: KernelSite) -> Compute:
    return comparing(site, larger(site))


@kernel("MINIMUM")
def minimum(site: KernelSite) -> Compute:
    return comparing(site, smaller(site))


@kernel("CLAMP")
def clamp(site: KernelSite) -> Compute:
    element = site.input.element
    bounds = np.array([site.attrs["min_val"], site.attrs["max_val"]]).astype(element.dtype)
    low, high = bounds.tolist()
    if element.is_float:
        at_least, at_most = larger(site), smaller(site)
        return comparing(site, lambda x: at_most(at_least(x, low), high))
    site.proves(site.range(0).clipped(Range(low, high)))
    if Range(low, high).holds(integer_range(element)):
        return unchanged
    return lambda x: x.clip(*bounds)


def _reduce(site: KernelSite, pick: np.ufunc) -> Compute:
    if site.input.element.is_integer:
        site.proves(site.range(0))
    axis = site.axis
    return comparing(site, lambda x: pick.reduce(x, axis, keepdims=True))


@kernel("REDUCE_MAX")
def reduce_max(site: KernelSite) -> Compute:
    return _reduce(site, larger(site))


@kernel("REDUCE_MIN")
def reduce_min(site: KernelSite) -> Compute:
    return _reduce(site, smaller(site))


def _first_index(site: KernelSite, pick: np.ufunc) -> Compute:
    axis, dtype = site.axis, site.output.element.dtype

    def compute(x: Array) -> Array:
        best = pick.reduce(x, axis, keepdims=True)
        return np.asarray(((x == best) | (np.isnan(x) & np.isnan(best))).argmax(axis), dtype)

    return comparing(site, compute)


@kernel("ARGMAX")
def argmax(site: KernelSite) -> Compute:
    return _first_index(site, larger(site))


@kernel("ARGMIN")
def argmin(site: KernelSite) -> Compute:
    return _first_index(site, smaller(site))
