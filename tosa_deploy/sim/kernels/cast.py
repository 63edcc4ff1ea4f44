"""CAST."""

import numpy as np

from tosa_deploy.sim.kernels.site import Compute, Site, kernel
from tosa_deploy.sim.numerics import as_unsigned, integer_range, narrow
from tosa_deploy.sim.rules import require
from tosa_deploy.spec.elements import Array, Element


@kernel("CAST")
def cast(site: Site) -> Compute:
    source, target = site.input.element, site.output.element
    if source.is_float and target.is_integer:
        return lambda x: _saturate(x.astype(np.float64), target)
    read = as_unsigned if site.attrs.get("input_unsigned") else np.asarray
    if target.is_float:
        return lambda x: narrow(read(x).astype(np.float64), target)
    if source.is_integer and target.is_integer and read is np.asarray:
        site.proves(site.range(0))
    return lambda x: read(x).astype(target.dtype)


def _saturate(x: Array, target: Element) -> Array:
    require(~np.isnan(x), f"NaN has no value in {target}")
    low, high = integer_range(target)
    rounded = np.maximum(np.rint(x), low)
    return np.where(rounded >= high, target.dtype.type(high), rounded.astype(target.dtype))
