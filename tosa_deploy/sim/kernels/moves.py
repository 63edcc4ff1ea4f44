"""Operators that move elements without changing them."""

import numpy as np

from tosa_deploy.sim.kernels.kernel_site import Compute, KernelSite, integers, kernel, one_or_all, plain
from tosa_deploy.spec.elements import Array


def unchanged(x: Array) -> Array:
    return x


plain("IDENTITY", unchanged)


def for_each_sample(x: Array, samples: int) -> Array:
    """Repeat a constant, to stand beside operands that hold several samples."""
    return x if len(x) == samples else np.broadcast_to(x, (samples, *x.shape[1:]))


@kernel("CONCAT")
def concatenate(site: KernelSite) -> Compute:
    axis = site.axis

    def compute(*parts: Array) -> Array:
        samples = max(map(len, parts))
        return np.concatenate([for_each_sample(part, samples) for part in parts], axis)

    return compute


@kernel("PAD", parameters=2)
def pad(site: KernelSite, padding: Array, pad_const: Array) -> Compute:
    amounts, shape = integers(padding), site.input.shape
    inside = [slice(before, before + extent) for before, extent in zip(amounts[::2], shape, strict=True)]

    def compute(x: Array) -> Array:
        result = np.full((len(x), *site.output.shape), pad_const.flat[0], x.dtype)
        result[:, *inside] = x
        return result

    return compute


@kernel("RESHAPE", parameters=1)
def reshape(site: KernelSite, _: Array) -> Compute:
    target = (-1, *site.output.shape)
    return lambda x: x.reshape(target)


@kernel("RESHAPE_BLOCK_SCALED", parameters=1)
def reshape_blocks(site: KernelSite, _: Array) -> Compute:
    targets = [(-1, *output.shape) for output in site.outputs]
    return lambda *parts: one_or_all([part.reshape(to) for part, to in zip(parts, targets, strict=True)])


@kernel("REVERSE")
def reverse(site: KernelSite) -> Compute:
    return lambda x: np.flip(x, site.axis)


@kernel("SLICE", parameters=2)
def slice_(site: KernelSite, start: Array, _: Array) -> Compute:
    ends = start + site.output.shape
    index = (slice(None), *map(slice, integers(start), integers(ends)))
    return lambda x: x[index]


@kernel("TILE", parameters=1)
def tile(site: KernelSite, multiples: Array) -> Compute:
    counts = integers(multiples)
    return lambda x: np.tile(x, (1, *counts))


@kernel("TRANSPOSE")
def transpose(site: KernelSite) -> Compute:
    order = (0, *(axis + 1 for axis in site.attrs["perms"]))
    return lambda x: x.transpose(order)
