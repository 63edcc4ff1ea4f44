"""Matrix products."""

import numpy as np

from tosa_deploy.sim.kernels.accumulation import Terms, exact_type, require_partial_sums
from tosa_deploy.sim.kernels.site import Compute, Site, kernel, zero_point
from tosa_deploy.sim.numerics import Range, narrow
from tosa_deploy.spec.elements import Array


@kernel("MATMUL", parameters=2)
def matmul(site: Site, a_zp: Array, b_zp: Array) -> Compute:
    element = site.output.element
    a_zero, b_zero = zero_point(a_zp, site.input.element), zero_point(b_zp, site.inputs[1].element)
    if element.is_float:
        return lambda a, b: narrow(a.astype(np.float64) @ b.astype(np.float64), element)
    largest_term = site.range(0).shifted(-a_zero).magnitude * site.range(1).shifted(-b_zero).magnitude
    bound = largest_term * site.input.shape[-1]
    working, safe = exact_type(bound), site.proves(Range(-bound, bound))

    def compute(a: Array, b: Array) -> Array:
        a, b = a.astype(working) - a_zero, b.astype(working) - b_zero
        if not safe:
            require_partial_sums(np.abs(a) @ np.abs(b), _terms(a, b), element)
        return np.asarray(a @ b, element.dtype)

    return compute


def _terms(a: Array, b: Array) -> Terms:
    for k in range(a.shape[-1]):
        term = (a[..., k, None] * b[..., k, None, :]).astype(np.int64)
        yield ..., term.reshape(-1, *term.shape[2:])
