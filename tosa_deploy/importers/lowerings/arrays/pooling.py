"""Pools over channels-first values. A window's pads are exact: see `Window.exact`."""

from dataclasses import replace
from functools import reduce as fold

import numpy as np

from tosa_deploy.importers.lowerings.arrays.arithmetic import divide
from tosa_deploy.importers.lowerings.arrays.convolution import Window, channels_last, pad_spatial, trimmed
from tosa_deploy.importers.lowerings.arrays.dtypes import Unsupported, checked_shape
from tosa_deploy.importers.lowerings.arrays.indexing import take
from tosa_deploy.importers.lowerings.arrays.moves import pad_axis
from tosa_deploy.importers.lowerings.arrays.reductions import extreme, reduce
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.spec.elements import Array


def is_native(window: Window) -> bool:
    """Whether one of TOSA's pools has such a window."""
    fits = all(max(pads) < size for pads, size in zip(window.pads, window.kernel, strict=True))
    return fits and len(window.kernel) <= 2 and window.spans == list(window.kernel)


def native_pool(name: str, x: Value, window: Window, *zero_points: int) -> Value:
    if x.rank == 3:
        return native_pool(name, x.unsqueeze(2), window.as_2d(), *zero_points).squeeze(2)
    (x, pads), order = trimmed(x, window), channels_last(4)
    attributes = {"kernel": tuple(window.kernel), "stride": tuple(window.strides), "pad": pads}
    return x.like(x.emitter.emit(name, x.tensor(order), *zero_points, **attributes), order)


def max_pool(x: Value, window: Window) -> Value:
    if not x.is_float and x.dtype.itemsize > 2:
        raise Unsupported(f"there is no pool for {x.dtype}")
    return native_pool("MAX_POOL2D", x, window) if is_native(window) else _by_axes("MAX", x, window)


def sum_pool(x: Value, window: Window) -> Value:
    if is_native(window):
        return native_pool("AVG_POOL2D", x, window) * tap_counts(x.shape[2:], window)
    return _by_axes("SUM", x, window)


def average_pool(x: Value, window: Window, divisors: Array) -> Value:
    """`divisors` are what each window's sum is divided by."""
    if not is_native(window):
        return divide(_by_axes("SUM", x, window), divisors)
    return native_pool("AVG_POOL2D", x, window) * (tap_counts(x.shape[2:], window) / divisors)


def taps(extent: int, window: Window, axis: int) -> Array:
    """For each window along a spatial axis, the positions that it covers. Padding lies outside the extent."""
    (low, high), stride = window.pads[axis], window.strides[axis]
    count = (extent + low + high - window.spans[axis]) // stride + 1
    checked_shape((count, window.kernel[axis]))
    offsets = np.arange(window.kernel[axis]) * window.dilations[axis]
    return np.asarray(np.arange(count)[:, None] * stride + offsets - low)


def tap_counts(extents: tuple[int, ...], window: Window, counted: Window | None = None) -> Array:
    """How many taps of each window lie in the input, or in the padding of `counted`. It broadcasts."""
    counts = []
    for axis, extent in enumerate(extents):
        (low, high), positions = counted.pads[axis] if counted else (0, 0), taps(extent, window, axis)
        along = ((positions >= -low) & (positions < extent + high)).sum(1)
        counts.append(along[:1] if (along == along[0]).all() else along)
    return np.asarray(fold(np.multiply.outer, counts))


def patches(x: Value, window: Window, filler: float) -> Value:
    """[N, C, windows..., taps]."""
    x, spatial = pad_spatial(x, window.pads, filler), x.rank - 2
    bare, flat = replace(window, pads=[(0, 0)] * spatial), np.zeros((), np.int64)
    for axis, extent in enumerate(x.shape[2:]):
        positions = taps(extent, bare, axis)
        checked_shape((flat.size, positions.size))
        flat = np.add.outer(flat * extent, positions)
    flat = flat.transpose([*range(0, 2 * spatial, 2), *range(1, 2 * spatial, 2)])
    return take(x.reshape((*x.shape[:2], -1)), flat.reshape(*flat.shape[:spatial], -1), 2)


def _by_axes(kind: str, x: Value, window: Window) -> Value:
    """A sum or a maximum over a box is one along each of its axes in turn."""
    filler = 0 if kind == "SUM" else extreme(x, kind)
    for axis, (low, high) in enumerate(window.pads):
        positions = taps(x.shape[axis + 2], window, axis) + low
        rows = take(pad_axis(x, axis + 2, low, high, filler), positions, axis + 2)
        x = reduce(kind, rows, [axis + 3]).squeeze(axis + 3)
    return x
