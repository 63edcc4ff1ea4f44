"""Operators that move elements without changing them."""

from math import prod

import numpy as np

from tosa_deploy.sim.kernels.site import Compute, Site, integers, kernel, one_or_all, plain
from tosa_deploy.sim.rules import error_if
from tosa_deploy.spec.elements import Array

plain("IDENTITY", lambda x: x)


def for_each_sample(x: Array, samples: int) -> Array:
    """Repeat a constant, to stand beside operands that hold several samples."""
    return x if len(x) == samples else np.broadcast_to(x, (samples, *x.shape[1:]))


@kernel("CONCAT")
def concatenate(site: Site) -> Compute:
    axis = site.axis

    def compute(*parts: Array) -> Array:
        samples = max(map(len, parts))
        return np.concatenate([for_each_sample(part, samples) for part in parts], axis)

    return compute


@kernel("PAD", parameters=2)
def pad(site: Site, padding: Array, pad_const: Array) -> Compute:
    amounts, shape = integers(padding), site.input.shape
    error_if(min(amounts, default=0) < 0, f"the padding {list(amounts)} is negative")
    site.expect_shape([sum(parts) for parts in zip(amounts[::2], shape, amounts[1::2], strict=True)])
    inside = [slice(before, before + extent) for before, extent in zip(amounts[::2], shape, strict=True)]

    def compute(x: Array) -> Array:
        result = np.full((len(x), *site.output.shape), pad_const.flat[0], x.dtype)
        result[:, *inside] = x
        return result

    return compute


@kernel("RESHAPE", parameters=1)
def reshape(site: Site, shape: Array) -> Compute:
    _expect_reshape(site, shape)
    target = (-1, *site.output.shape)
    return lambda x: x.reshape(target)


@kernel("RESHAPE_BLOCK_SCALED", parameters=1)
def reshape_blocks(site: Site, shape: Array) -> Compute:
    _expect_reshape(site, shape)
    targets = [(-1, *output.shape) for output in site.outputs]
    return lambda *parts: one_or_all([part.reshape(to) for part, to in zip(parts, targets, strict=True)])


def _expect_reshape(site: Site, shape: Array) -> None:
    given = integers(shape)
    inferred = site.input.size // max(1, -prod(given))
    site.expect_shape([inferred if extent == -1 else extent for extent in given])


@kernel("REVERSE")
def reverse(site: Site) -> Compute:
    return lambda x: np.flip(x, site.axis)


@kernel("SLICE", parameters=2)
def slice_(site: Site, start: Array, size: Array) -> Compute:
    window = [slice(None)]
    for first, count, extent in zip(integers(start), integers(size), site.input.shape, strict=True):
        end = extent if count == -1 else first + count  # MLIR spells "the rest" as -1.
        error_if(not 0 <= first < end <= extent, f"{first}..{end - 1} is outside an axis of extent {extent}")
        window.append(slice(first, end))
    site.expect_shape([part.stop - part.start for part in window[1:]])
    index = tuple(window)
    return lambda x: x[index]


@kernel("TILE", parameters=1)
def tile(site: Site, multiples: Array) -> Compute:
    counts = integers(multiples)
    site.expect_shape([count * extent for count, extent in zip(counts, site.input.shape, strict=True)])
    return lambda x: np.tile(x, (1, *counts))


@kernel("TRANSPOSE")
def transpose(site: Site) -> Compute:
    order = (0, *(axis + 1 for axis in site.attrs["perms"]))
    return lambda x: x.transpose(order)
