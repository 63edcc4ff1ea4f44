"""Resizing. RESIZE does it where its limits allow, and gathers do it elsewhere."""

import numpy as np

from tosa_deploy.importers.lowerings.arrays import arithmetic
from tosa_deploy.importers.lowerings.arrays.dtypes import FLOAT as FLOAT32
from tosa_deploy.importers.lowerings.arrays.dtypes import INT32, Unsupported, checked_shape
from tosa_deploy.importers.lowerings.arrays.indexing import take
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.lowerings.quantization import round_away
from tosa_deploy.importers.lowerings.resize import Grid, nearest_grid, resize
from tosa_deploy.importers.lowerings.scaling import Scale, rescale
from tosa_deploy.importers.tflite.operators.table import BYTES, FLOAT, QUANTIZED, lowers
from tosa_deploy.importers.tflite.site import Site
from tosa_deploy.spec.elements import Array

_UNIT = 1 << 10
"""TFLite places the pixels of an integer image in these parts of a pixel."""


def _sides(site: Site) -> list[tuple[int, int]]:
    """The input's and the result's height, and then their widths."""
    x, sizes = site.input(), site.integers(1)
    if x.rank != 4 or len(sizes) != 2 or min(*sizes, *x.shape) < 1:
        raise Unsupported(f"{list(x.shape)} cannot be resized to {sizes}")
    checked_shape((x.shape[0], *sizes, x.shape[3]))
    return list(zip(x.shape[1:3], sizes, strict=True))


def _ratio(site: Site, extent: int, count: int) -> tuple[int, int]:
    return (extent - 1, count - 1) if site.options["align_corners"] and count > 1 else (extent, count)


def _nearest_indices(site: Site, extent: int, count: int) -> Array:
    """TFLite works these out in float32, so a position that should be whole may fall just short."""
    above, below = map(np.float32, _ratio(site, extent, count))
    places = (np.arange(count, dtype=np.float32) + np.float32(site.options["half_pixel_centers"] / 2)) * (
        above / below
    )
    whole = round_away(places) if site.options["align_corners"] else np.floor(places)
    return np.asarray(whole.astype(np.int32).clip(0, extent - 1))


@lowers("RESIZE_NEAREST_NEIGHBOR", (*FLOAT, *QUANTIZED))
def _nearest(site: Site) -> Value:
    x = site.input()
    rows, columns = (_nearest_indices(site, *side) for side in _sides(site))
    down, across = nearest_grid(rows, x.shape[1]), nearest_grid(columns, x.shape[2])
    if down and across:
        return x.like(resize(site.builder, x.tensor(), [down, across], "NEAREST"))
    return take(take(x, rows, 1), columns, 2)


def _grid(site: Site, extent: int, count: int, is_float: bool) -> Grid:
    above, below = _ratio(site, extent, count)
    unit, step = (2 * below, 2 * above) if is_float else (_UNIT, (_UNIT * above + below // 2) // below)
    return Grid(
        count, unit, step, step // 2 - unit // 2 if site.options["half_pixel_centers"] else 0
    ).reduced()


@lowers("RESIZE_BILINEAR", (*FLOAT, *BYTES), "uint8 can be off by 1.")
def _bilinear(site: Site) -> Value:
    x = site.input()
    if x.is_float:
        return _blended(site, x)
    if x.dtype == np.uint8:
        site.note(
            "a RESIZE_BILINEAR of uint8 runs in float, as in LiteRT, and can differ from it by 1 on a half"
        )
        return arithmetic.cast(_blended(site, arithmetic.cast(x, FLOAT32)) + 0.5, x.dtype)
    sums = _blended(site, x)
    down, across = (_grid(site, *side, is_float=False).unit for side in _sides(site))
    # A multiplier that is too large by one part in 2**30 only rounds halves away from zero.
    scale = Scale((1 << 30) + 1, Scale.of(1 / (down * across)).exponent)
    return x.like(rescale(site.builder, sums.tensor(), scale, site.element, round_twice=False))


def _blended(site: Site, x: Value) -> Value:
    """Integers come out in int32, multiplied by both grids' units."""
    grids = [_grid(site, *side, x.is_float) for side in _sides(site)]
    dtype = x.dtype if x.is_float else INT32
    if all(grid.fits_resize(extent) for grid, extent in zip(grids, x.shape[1:3], strict=True)):
        return Value.of(site.builder, resize(site.builder, x.tensor(), grids, "BILINEAR"), dtype)
    x = arithmetic.cast(x, dtype)
    for axis, grid in enumerate(grids, 1):
        lower, upper, part = grid.neighbours(x.shape[axis])
        unit, part = (1, part / grid.unit) if x.is_float else (grid.unit, part)
        weights = part.reshape(-1, *[1] * (3 - axis))
        x = take(x, lower, axis) * (unit - weights) + take(x, upper, axis) * weights
    return x
