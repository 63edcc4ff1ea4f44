"""Resize. TOSA's RESIZE serves where it samples the same places, and indices or weights elsewhere."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from math import floor, lcm, prod

import numpy as np

from tosa_deploy.importers.lowerings import resize as resizing
from tosa_deploy.importers.lowerings.arrays.arithmetic import cast, divide, where
from tosa_deploy.importers.lowerings.arrays.dtypes import (
    BOOL,
    FLOAT,
    INT32,
    Unsupported,
    checked_shape,
    offset_of,
)
from tosa_deploy.importers.lowerings.arrays.indexing import take
from tosa_deploy.importers.lowerings.arrays.products import dense
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.lowerings.resize import Grid
from tosa_deploy.importers.onnx import integer_forms
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.table import operator
from tosa_deploy.spec.elements import Array

_TRANSFORMS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)


@dataclass(frozen=True)
class _Axis:
    extent: int
    scale: float
    places: Array
    """Where in the input each position of the output lies."""


@operator("Resize", "Upsample", integer=True, limits="Constant scales, sizes and region")
def resize(
    node: Node, x: Value, region: Value | None = None, scales: Value | None = None, sizes: Value | None = None
) -> Value:
    is_old = node.opset < 11 or node.name == "Upsample"
    region, scales = (None, region) if is_old else (region, scales)
    transform = "asymmetric" if is_old else node.choice("coordinate_transformation_mode", *_TRANSFORMS)
    bounds = node.known(region).reshape(2, -1).T if region and transform == "tf_crop_and_resize" else None
    axes = {}
    for index, (axis, scale, size) in enumerate(_sizes(node, x, scales, sizes)):
        checked_shape([size])
        places = _places(transform, x.shape[axis], scale, size, (0, 1) if bounds is None else bounds[index])
        if not np.array_equal(places, np.arange(x.shape[axis])) and not (scale == 1 and bounds is None):
            axes[axis] = _Axis(x.shape[axis], scale, places)
    mode = node.choice("mode", "nearest", "linear", "cubic", "bilinear")
    if mode == "nearest":
        result = node.scales.moved(lambda x: _nearest(node, x, axes, is_old), x)
    else:
        result = _blended(node, x, axes, mode == "cubic")
    for axis, one in axes.items() if bounds is not None else ():
        inside = ((one.places >= 0) & (one.places <= one.extent - 1)).reshape(-1, *[1] * (x.rank - axis - 1))
        result = where(x.constant(inside, BOOL), result, node["extrapolation_value"])
    return result


def _sizes(node: Node, x: Value, scales: Value | None, sizes: Value | None) -> list[tuple[int, float, int]]:
    """Each axis, with its scale and its new size."""
    axes = [x.axis(axis) for axis in node.get("axes") or range(x.rank)]
    extents = np.array([x.shape[axis] for axis in axes], np.float32)
    if sizes and sizes.size:
        wanted = node.ints(sizes)
        factors = np.array(wanted, np.float32) / extents
        policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
        if policy != "stretch":
            factors[:] = factors.min() if policy == "not_larger" else factors.max()
            wanted = [floor(size + 0.5) for size in factors * extents]
    else:
        factors = node.known(scales) if scales else np.array(node["scales"], np.float32)
        wanted = [floor(size) for size in factors * extents]
    return list(zip(axes, factors.tolist(), wanted, strict=True))


def _places(transform: str, extent: int, scale: float, size: int, bounds: tuple[float, float]) -> Array:
    """In float32, since that decides which neighbour is nearest in ONNX Runtime."""
    steps, factor = np.arange(size, dtype=np.float32), np.float32(scale)
    if transform == "align_corners" and abs(extent * scale - size) > 1e-3:
        raise Unsupported(
            "ONNX and its runtime disagree on align_corners with a scale that gives no whole size"
        )
    if transform in ("align_corners", "tf_crop_and_resize"):
        start, end = map(np.float32, bounds)
        if size == 1:
            return np.array([0 if transform == "align_corners" else (start + end) * (extent - 1) / 2])
        return np.asarray(start * (extent - 1) + steps * (end - start) * (extent - 1) / (size - 1))
    if transform == "asymmetric" or (transform == "pytorch_half_pixel" and size == 1):
        return steps / factor
    shift = extent / 2 * (1 - size / (extent * scale)) if transform == "half_pixel_symmetric" else 0
    return np.asarray(shift + (steps + 0.5) / factor - (0 if transform == "tf_half_pixel_for_nn" else 0.5))


def _nearest(node: Node, x: Value, axes: Mapping[int, _Axis], is_old: bool) -> Value:
    rounding = node.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    picks, grids = {}, {}
    for axis, one in axes.items():
        mode = ("ceil" if one.scale < 1 else "floor") if is_old else rounding
        bias = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(mode, 0)
        rounded = (np.ceil if mode in ("ceil", "round_prefer_floor") else np.floor)(one.places + bias)
        picks[axis] = rounded.clip(0, one.extent - 1).astype(np.int64)
        if grid := resizing.nearest_grid(picks[axis], one.extent):
            grids[axis] = grid
    if _has_resize(x, grids):
        x, picks = _native(x, grids, "NEAREST"), {axis: picks[axis] for axis in picks if axis not in grids}
    for axis, indices in picks.items():
        x = take(x, indices, axis)
    return x


def _blended(node: Node, x: Value, axes: Mapping[int, _Axis], is_cubic: bool) -> Value:
    """Integers are truncated, as in ONNX Runtime."""
    is_filtered = node.get("antialias") and any(one.scale < 1 for one in axes.values())
    grids = {axis: grid for axis, one in axes.items() if (grid := _even_grid(one))}
    if not is_cubic and not is_filtered and len(grids) == len(axes) and _has_resize(x, grids):
        blend, gain = (
            partial(_native, grids=grids, mode="BILINEAR"),
            prod(grid.unit for grid in grids.values()),
        )
        if x.is_float:
            return integer_forms.blend(node.scales, blend(x), x, blend, gain)
        if x.dtype.itemsize == 1 and gain < 1 << 23:
            return cast(divide(blend(x) + offset_of(x.dtype) * gain, gain), x.dtype)
    if not x.is_float and (is_cubic or is_filtered):
        raise Unsupported("cubic and antialiased resizing of integers are not supported")
    real = x if x.is_float else cast(x, FLOAT)
    for axis, one in axes.items():
        real = dense(real.move_axis(axis, -1), real.constant(_weights(node, one, is_cubic))).move_axis(
            -1, axis
        )
    return cast(real, x.dtype)


def _weights(node: Node, axis: _Axis, is_cubic: bool) -> Array:
    """[outputs, inputs]."""
    stretch = min(axis.scale, 1) if node.get("antialias") else 1
    reach = int(2 / stretch) + 1
    shape = checked_shape((len(axis.places), max(axis.extent, 2 * reach + 1)))
    taps = np.floor(axis.places).astype(np.int64)[:, None] + np.arange(-reach, reach + 1)
    d, a = np.abs(taps - axis.places[:, None].astype(np.float64)) * stretch, node.get("cubic_coeff_a", 0)
    cubic = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a * (d < 2))
    weights = cubic if is_cubic else (1 - d).clip(0)
    if node.get("exclude_outside"):
        weights = weights * ((taps >= 0) & (taps < axis.extent))
    matrix = np.zeros((shape[0], axis.extent))
    shares = np.nan_to_num(weights / weights.sum(1, keepdims=True))
    np.add.at(matrix, (np.arange(shape[0])[:, None], taps.clip(0, axis.extent - 1)), shares)
    return matrix


def _has_resize(x: Value, axes: Collection[int]) -> bool:
    return (
        x.rank in (3, 4) and 0 < len(axes) <= 2 and x.dtype != BOOL and (x.is_float or x.dtype.itemsize <= 2)
    )


def _native(x: Value, grids: Mapping[int, Grid], mode: str) -> Value:
    if x.rank == 3:
        return _native(x.unsqueeze(0), {axis + 1: grid for axis, grid in grids.items()}, mode).squeeze(0)
    sides = sorted([*grids, *(axis for axis in (2, 3, 1) if axis not in grids)][:2])
    first, last = (axis for axis in range(4) if axis not in sides)
    order = (first, *sides, last)
    both = [grids.get(axis, Grid(x.shape[axis], 1, 1, 0)) for axis in sides]
    dtype = INT32 if mode == "BILINEAR" and not x.is_float else x.dtype
    return Value.of(x.emitter, resizing.resize(x.emitter, x.tensor(order), both, mode), dtype, order)


def _even_grid(axis: _Axis) -> Grid | None:
    """If RESIZE can sample at these places."""
    places, count = axis.places.astype(np.float64), len(axis.places)
    slope = Fraction((places[-1] - places[0]) / (count - 1) if count > 1 else 1).limit_denominator(2048)
    start = Fraction(places[0]).limit_denominator(2048)
    unit = lcm(slope.denominator, start.denominator)
    grid = Grid(count, unit, int(slope * unit), int(start * unit))
    error = np.abs((np.arange(count) * grid.step + grid.offset) / unit - places).max()
    return grid if error <= 1e-6 * axis.extent and grid.fits_resize(axis.extent) else None
