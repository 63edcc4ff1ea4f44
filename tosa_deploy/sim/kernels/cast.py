"""Casts, those to and from block-scaled types included."""

import numpy as np

from tosa_deploy.sim.kernels.kernel_site import Compute, KernelSite, kernel
from tosa_deploy.sim.numerics import as_unsigned, integer_range, narrow, widen
from tosa_deploy.sim.requirements import require
from tosa_deploy.sim.scaled import block_scales, dequantize, join, spread
from tosa_deploy.spec.elements import Array, Element


@kernel("CAST")
def cast(site: KernelSite) -> Compute:
    source, target = site.input.element, site.output.element
    if scaling := site.output.scaling:
        return lambda x: join(*_quantize(x, scaling.size, target))
    if site.input.scaling:
        return lambda x: narrow(widen(x), target)
    if source.is_float and target.is_integer:
        return lambda x: _saturate(x.astype(np.float64), target)
    read = as_unsigned if site.attrs.get("input_unsigned") else np.asarray
    if target.is_float:
        return lambda x: narrow(read(x).astype(np.float64), target)
    if source.is_integer and target.is_integer and read is np.asarray:
        site.proves(site.range(0))
    return lambda x: read(x).astype(target.dtype)


@kernel("CAST_FROM_BLOCK_SCALED")
def cast_from_blocks(site: KernelSite) -> Compute:
    return lambda values, scales: narrow(dequantize(values, scales), site.output.element)


@kernel("CAST_TO_BLOCK_SCALED")
def cast_to_blocks(site: KernelSite) -> Compute:
    values, scales = site.outputs
    return lambda x: _quantize(x, values.size // scales.size, values.element)


def _quantize(x: Array, size: int, element: Element) -> tuple[Array, Array]:
    x = widen(x)
    scales = block_scales(x, size, element)
    return narrow(x / spread(scales, x.shape[-1]), element), scales.astype(Element.FP8UE8M0.dtype)


def _saturate(x: Array, target: Element) -> Array:
    require(~np.isnan(x), f"NaN has no value in {target}")
    low, high = integer_range(target)
    rounded = np.maximum(np.rint(x), low)
    return np.where(rounded >= high, target.dtype.type(high), rounded.astype(target.dtype))
