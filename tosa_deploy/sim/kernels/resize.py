"""RESIZE."""

import numpy as np

from tosa_deploy.sim.kernels.kernel_site import Compute, KernelSite, integers, kernel
from tosa_deploy.sim.numerics import narrow
from tosa_deploy.spec.elements import Array


class _Axis:
    """For each output position along height (0) or width (1): its neighbours, and where it lies between."""

    def __init__(self, site: KernelSite, axis: int, scale: Array, offset: Array) -> None:
        self._axis = axis - 3
        self._unit, step = integers(scale)[2 * axis : 2 * axis + 2]
        extent, count = site.input.shape[axis + 1], site.output.shape[axis + 1]
        whole, self._part = np.divmod(np.arange(count) * step + offset[axis], self._unit)
        self._lower, self._upper = np.maximum(whole, 0), np.minimum(whole + 1, extent - 1)

    def nearest(self, x: Array) -> Array:
        return x.take(np.where(2 * self._part >= self._unit, self._upper, self._lower), self._axis)

    def blend(self, x: Array) -> Array:
        """Integers come out multiplied by the scale's numerator."""
        part = self._part.reshape(-1, *[1] * (-self._axis - 1))
        unit, part = (1, part / self._unit) if x.dtype.kind == "f" else (self._unit, part)
        return np.asarray(
            x.take(self._lower, self._axis) * (unit - part) + x.take(self._upper, self._axis) * part
        )


@kernel("RESIZE", parameters=3)
def resize(site: KernelSite, scale: Array, offset: Array, _: Array) -> Compute:
    height, width = (_Axis(site, axis, scale, offset) for axis in (0, 1))
    element = site.output.element
    if site.attrs["mode"] == "NEAREST":
        return lambda x: width.nearest(height.nearest(x))
    if element.is_float:
        return lambda x: narrow(width.blend(height.blend(x.astype(np.float64))), element)
    return lambda x: width.blend(height.blend(x.astype(np.int64))).astype(element.dtype)
