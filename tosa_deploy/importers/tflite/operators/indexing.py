"""Slices and gathers."""

from math import prod

import numpy as np

from tosa_deploy.importers.lowerings.arrays import arithmetic, indexing, moves
from tosa_deploy.importers.lowerings.arrays.dtypes import INT32, Unsupported
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.lowerings.quantization import dequantize
from tosa_deploy.importers.tflite.operators.conversions import dequantized_constant
from tosa_deploy.importers.tflite.operators.table import ANY, lowers
from tosa_deploy.importers.tflite.site import Site


def _indices(site: Site, index: int) -> Value:
    if "int" not in site.source(index).type:
        raise Unsupported(f"'{site.source(index).name}' must hold integers")
    return arithmetic.cast(site.input(index), INT32)


def _sections(x: Value, ranges: list[range]) -> Value:
    """One SLICE does all the axes whose step is 1."""
    plain = [
        one if one.step == 1 or len(one) < 2 else range(n) for one, n in zip(ranges, x.shape, strict=True)
    ]
    x = moves.crop(x, [one.start for one in plain], [len(one) for one in plain])
    for axis, (wanted, done) in enumerate(zip(ranges, plain, strict=True)):
        x = x if wanted is done else moves.section(x, axis, wanted)
    return x


@lowers("SLICE", ANY, "The start may be computed at run time.")
def _slice(site: Site) -> Value:
    x, starts, sizes = site.input(), _indices(site, 1).reshape((-1,)), site.integers(2)
    if starts.data is not None:
        firsts = starts.data.tolist()
        sizes = [
            n - first if size == -1 else size for n, first, size in zip(x.shape, firsts, sizes, strict=True)
        ]
        if not all(
            0 <= first <= first + size <= n for n, first, size in zip(x.shape, firsts, sizes, strict=True)
        ):
            raise Unsupported(f"{sizes} values from {firsts} lie outside {list(x.shape)}")
        return moves.crop(x, firsts, sizes)
    for axis, (size, extent) in enumerate(zip(sizes, x.shape, strict=True)):
        size = site.result.shape[axis] if size == -1 else size
        if size < extent:
            x = indexing.take(x, moves.section(starts, 0, range(axis, axis + 1)) + np.arange(size), axis)
    return x


@lowers("STRIDED_SLICE", ANY)
def _strided_slice(site: Site) -> Value:
    x, options = site.input(), site.options
    entries = list(zip(*(site.integers(index) for index in (1, 2, 3)), strict=True))
    flags = [
        {name for name, bits in options.items() if "mask" in name and bits >> n & 1}
        for n in range(len(entries))
    ]
    named = sum(not own & {"ellipsis_mask", "new_axis_mask"} for own in flags)
    ranges: list[range] = []
    shape: list[int] = []
    for (begin, end, step), own in zip(entries, flags, strict=True):
        if "ellipsis_mask" in own:
            whole = x.shape[len(ranges) : len(ranges) + x.rank - named]
            ranges, shape = [*ranges, *map(range, whole)], [*shape, *whole]
        elif "new_axis_mask" in own:
            shape.append(1)
        else:
            positions = range(x.shape[len(ranges)])
            first = positions[slice(None if "begin_mask" in own else begin, None, step)]
            if "shrink_axis_mask" in own:
                ranges.append(first[:1])
                continue
            last = None if "end_mask" in own else end + (first.start if options["offset"] else 0)
            ranges.append(positions[slice(None if "begin_mask" in own else begin, last, step)])
            shape.append(len(ranges[-1]))
    rest = x.shape[len(ranges) :]
    return _sections(x, [*ranges, *map(range, rest)]).reshape((*shape, *rest))


@lowers("GATHER", ANY)
def _gather(site: Site) -> Value:
    x, indices = site.input(), _indices(site, 1)
    axis, batch = x.axis(site.options["axis"]), site.options["batch_dims"]
    batch += indices.rank if batch < 0 else 0
    _require_within(indices, x.shape[axis])
    if not batch:
        return indexing.take(x, indices, axis)
    if not 0 < batch <= axis or x.shape[:batch] != indices.shape[:batch]:
        raise Unsupported(f"{list(x.shape)} and {list(indices.shape)} do not share {batch} batch dimensions")
    count, between = prod(x.shape[:batch]), prod(x.shape[batch:axis])
    repeated = moves.tile(indices.reshape((count, 1, -1)), (1, between, 1)).reshape((count * between, -1))
    rows = indexing.gather(x.reshape((count * between, x.shape[axis], -1)), repeated)
    return rows.reshape((*x.shape[:axis], *indices.shape[batch:], *x.shape[axis + 1 :]))


def _require_within(indices: Value, extents: int | tuple[int, ...]) -> None:
    if indices.data is not None and ((indices.data < 0) | (indices.data >= extents)).any():
        raise Unsupported(f"an index lies outside {extents}")


@lowers("GATHER_ND", ANY)
def _gather_points(site: Site) -> Value:
    x, indices = site.input(), _indices(site, 1)
    outer = x.shape[: indices.shape[-1]]
    _require_within(indices, outer)
    flat = indexing.flat_indices(indices, outer)
    return indexing.take(x.reshape((-1, *x.shape[len(outer) :])), flat, 0)


@lowers("EMBEDDING_LOOKUP", ANY, "An int8 table may give float rows.")
def _embedding(site: Site) -> Value:
    table, indices = site.input(1), _indices(site, 0)
    _require_within(indices, table.shape[0])
    if table.is_float or site.result.type != "float32":
        return indexing.take(table, indices, 0)
    if len(site.source(1).scales) > 1:
        return indexing.take(dequantized_constant(site, site.source(1), site.array(1)), indices, 0)
    return site.produced(
        dequantize(site.builder, indexing.take(table, indices, 0).tensor(), site.quantization(1))
    )


@lowers("DYNAMIC_UPDATE_SLICE", ANY)
def _update_slice(site: Site) -> Value:
    (x, update), starts = site.alike(0, 1), _indices(site, 2).reshape((-1,))
    inside = x.constant(True, np.dtype(bool))
    for axis, (extent, size) in enumerate(zip(x.shape, update.shape, strict=True)):
        if size > extent:
            raise Unsupported(f"an update of {list(update.shape)} does not fit {list(x.shape)}")
        if size < extent:
            start = arithmetic.clamp(moves.section(starts, 0, range(axis, axis + 1)), 0, extent - size)
            places = start.constant(np.arange(extent)) - start
            update = indexing.take(update, arithmetic.clamp(places, 0, size - 1), axis)
            inside &= ((places >= 0) & (places < size)).reshape((-1, *[1] * (x.rank - axis - 1)))
    return arithmetic.where(inside, update, x)
