"""Sums, products and logic along one axis."""

import numpy as np

from tosa_deploy.sim.kernels.elementwise import checked_add
from tosa_deploy.sim.kernels.kernel_site import Compute, KernelSite, kernel
from tosa_deploy.sim.numerics import Range, narrow
from tosa_deploy.spec.elements import Array


@kernel("REDUCE_ALL")
def reduce_all(site: KernelSite) -> Compute:
    return lambda x: x.all(site.axis, keepdims=True)


@kernel("REDUCE_ANY")
def reduce_any(site: KernelSite) -> Compute:
    return lambda x: x.any(site.axis, keepdims=True)


@kernel("REDUCE_PRODUCT")
def reduce_product(site: KernelSite) -> Compute:
    return lambda x: narrow(x.astype(np.float64).prod(site.axis, keepdims=True), site.output.element)


@kernel("REDUCE_SUM")
def reduce_sum(site: KernelSite) -> Compute:
    axis, element = site.axis, site.output.element
    if element.is_float:
        return lambda x: narrow(x.astype(np.float64).sum(axis, keepdims=True), element)
    count, term = site.input.shape[axis - 1], site.range(0)
    if site.proves(Range(term.low * count, term.high * count)):
        return lambda x: np.add.reduce(x, axis, x.dtype, keepdims=True)

    def checked(x: Array) -> Array:
        # No partial sum may overflow, even if later terms would bring it back.
        running = np.add.accumulate(x, axis, x.dtype)
        return checked_add(running - x, x).take([-1], axis)

    return checked
