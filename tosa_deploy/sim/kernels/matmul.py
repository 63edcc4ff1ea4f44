"""Matrix products. The axes ahead of the last two broadcast."""

from collections.abc import Callable

import numpy as np

from tosa_deploy.sim.kernels.accumulation import Terms, exact_type, require_partial_sums
from tosa_deploy.sim.kernels.kernel_site import Compute, KernelSite, kernel, zero_point
from tosa_deploy.sim.numerics import Range, narrow, widen
from tosa_deploy.sim.scaled import dequantize
from tosa_deploy.spec.elements import Array


@kernel("MATMUL", parameters=2)
def matmul(site: KernelSite, a_zp: Array, b_zp: Array) -> Compute:
    return _product(site, a_zp, b_zp, transposed=False)


@kernel("MATMUL_T", parameters=2)
def matmul_transposed(site: KernelSite, a_zp: Array, b_zp: Array) -> Compute:
    return _product(site, a_zp, b_zp, transposed=True)


@kernel("MATMUL_T_BLOCK_SCALED")
def matmul_blocks(site: KernelSite) -> Compute:
    def compute(a: Array, a_scales: Array, b: Array, b_scales: Array) -> Array:
        return narrow(dequantize(a, a_scales) @ dequantize(b, b_scales).swapaxes(-1, -2), site.output.element)

    return compute


def _product(site: KernelSite, a_zp: Array, b_zp: Array, transposed: bool) -> Compute:
    element = site.output.element
    a_zero, b_zero = zero_point(a_zp, site.input.element), zero_point(b_zp, site.inputs[1].element)
    if element.is_float:
        left, right = _reader(site, 0, widen, False), _reader(site, 1, widen, transposed)
        return lambda a, b: narrow(left(a) @ right(b), element)
    largest_term = site.range(0).shifted(-a_zero).magnitude * site.range(1).shifted(-b_zero).magnitude
    bound = largest_term * site.input.shape[-1]
    working, safe = exact_type(bound), site.proves(Range(-bound, bound))
    left = _reader(site, 0, lambda a: a.astype(working) - a_zero, False)
    right = _reader(site, 1, lambda b: b.astype(working) - b_zero, transposed)

    def compute(a: Array, b: Array) -> Array:
        a, b = left(a), right(b)
        if not safe:
            require_partial_sums(np.abs(a) @ np.abs(b), _terms(a, b), element)
        return np.asarray(a @ b, element.dtype)

    return compute


def _reader(
    site: KernelSite, position: int, convert: Callable[[Array], Array], transposed: bool
) -> Callable[[Array], Array]:
    """Gives an operand the working type and the result's rank; a constant, only once."""
    shape = site.inputs[position].shape
    aligned = (-1, *[1] * (len(site.output.shape) - len(shape)), *shape)

    def read(x: Array) -> Array:
        x = convert(x).reshape(aligned)
        return x.swapaxes(-1, -2) if transposed else x

    constant = site.constant(position)
    if constant is None:
        return read
    ready = read(constant)
    return lambda _: ready


def _terms(a: Array, b: Array) -> Terms:
    for k in range(a.shape[-1]):
        term = (a[..., k, None] * b[..., k, None, :]).astype(np.int64)
        yield ..., term.reshape(-1, *term.shape[2:])
