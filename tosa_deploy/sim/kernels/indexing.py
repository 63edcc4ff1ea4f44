"""Operators whose data say where to read or write."""

from collections.abc import Sequence

import numpy as np

from tosa_deploy.sim.kernels.kernel_site import Compute, KernelSite, kernel, one_or_all, plain
from tosa_deploy.sim.kernels.moves import for_each_sample
from tosa_deploy.sim.numerics import Range, as_unsigned, integer_range, range_of
from tosa_deploy.sim.requirements import Unpredictable, error_if, require
from tosa_deploy.spec.elements import Array, Element


def _rows(values: Array, indices: Array, count: int = 1) -> tuple[Array, Array, Array]:
    """The NumPy index of `count` rows of `values` from each of `indices` on."""
    samples, batches, rows = values.shape[:3]
    last = rows - count
    require((indices >= 0) & (indices <= last), f"the index {{}} is outside 0..{last}", indices)
    if count > 1:
        indices = (indices[..., None] + np.arange(count)).reshape(len(indices), batches, -1)
    return np.arange(samples)[:, None, None], np.arange(batches)[:, None], indices


def gather(values: Array, indices: Array) -> Array:
    return values[_rows(values, indices)]


def scatter(values: Array, indices: Array, updates: Array) -> Array:
    result = for_each_sample(values, max(len(values), len(indices), len(updates))).copy()
    rows = _rows(result, indices)
    order = indices.argsort(kind="stable")
    first_use = np.ones(indices.shape, bool)
    np.put_along_axis(first_use, order[..., 1:], np.diff(np.take_along_axis(indices, order, -1)) != 0, -1)
    require(first_use, "the index {} is used twice", indices)
    result[rows] = updates
    return result


plain("GATHER", gather)
plain("SCATTER", scatter)


@kernel("ROW_GATHER", "ROW_GATHER_BLOCK_SCALED", parameters=1)
def gather_rows(site: KernelSite, row_count: Array) -> Compute:
    count, needed = int(row_count.item()), site.output.shape[1] / site.inputs[-2].shape[1]
    error_if(count != needed, f"the row count is {count}, but the result's shape needs {needed:g}")

    def compute(*operands: Array) -> Array | Sequence[Array]:
        *parts, indices = operands
        return one_or_all([part[_rows(part, indices, count)] for part in parts])

    return compute


@kernel("TABLE", parameters=1)
def table(site: KernelSite, entries: Array) -> Compute:
    element = site.input.element
    needed = 256 if element is Element.INT8 else 513
    if entries.size != needed:
        raise Unpredictable(f"a table for {element} needs {needed} entries, not {entries.size}")
    if element is Element.INT8:
        by_bits = np.roll(entries, 128)
        return lambda x: by_bits.take(as_unsigned(x))
    return _interpolate(site, entries.astype(np.int32))


def _interpolate(site: KernelSite, entries: Array) -> Compute:
    # Rolled, so that the signed top nine bits of a value index them.
    bases, slopes = np.roll(entries[:-1] << 7, 256), np.roll(np.diff(entries), 256)
    safe = integer_range(Element.INT16).holds(range_of(slopes))
    site.proves(Range(*(end << 7 for end in range_of(entries))))

    def compute(x: Array) -> Array:
        segment = x >> 7
        slope = slopes.take(segment)
        if not safe:
            require(slope == slope.astype(np.int16), "the table's slope {} at {} overflows int16", slope, x)
        return np.asarray(bases.take(segment) + slope * (x & 127))

    return compute
