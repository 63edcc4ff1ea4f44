"""GridSample and Col2Im."""

from functools import reduce
from itertools import product
from math import prod

import numpy as np

from tosa_deploy.importers.lowerings.arrays import moves
from tosa_deploy.importers.lowerings.arrays.arithmetic import (
    cast,
    clamp,
    minimum,
    modulo,
    round_to_even,
    where,
)
from tosa_deploy.importers.lowerings.arrays.convolution import convolve_transposed
from tosa_deploy.importers.lowerings.arrays.dtypes import INT32, Unsupported, checked_shape
from tosa_deploy.importers.lowerings.arrays.indexing import gather
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.operators.windows import declared_window
from tosa_deploy.importers.onnx.table import operator

_FAR = 1e6
"""A place further out counts as this one, so that its index fits."""
_CUBIC = -0.75


@operator("GridSample")
def grid_sample(node: Node, x: Value, grid: Value) -> Value:
    if not x.is_float:
        raise Unsupported("only floats can be sampled")
    (batch, channels, *extents), points = x.shape, grid.reshape((grid.shape[0], -1, grid.shape[-1]))
    table = x.move_axis(1, -1).reshape((batch, -1, channels))
    axes = zip(moves.chunks(points, 2, len(extents))[::-1], extents, strict=True)
    terms = []
    for corner in product(*(_taps(node, place, extent) for place, extent in axes)):
        offsets = (index * prod(extents[axis + 1 :]) for axis, (index, _) in enumerate(corner))
        weight = reduce(Value.__mul__, (weight for _, weight in corner))
        terms.append(gather(table, reduce(Value.__add__, offsets).squeeze(2)) * weight)
    return reduce(Value.__add__, terms).reshape((*grid.shape[:-1], channels)).move_axis(-1, 1)


def _taps(node: Node, place: Value, extent: int) -> list[tuple[Value, Value]]:
    """The indices and weights along one axis, for places from -1 to 1."""
    mode = node.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic").removeprefix("bi")
    padding, is_aligned = node.choice("padding_mode", "zeros", "border", "reflection"), node["align_corners"]
    place = (place + 1) * ((extent - 1) / 2) if is_aligned else ((place + 1) * extent - 1) * 0.5
    place = place.apply("CLAMP", min_val=-_FAR, max_val=_FAR, nan_mode="IGNORE")
    first = round_to_even(place) if mode == "nearest" else place.apply("FLOOR")
    t, taps = place - first, []
    weights = {0: t.constant(1)} if mode == "nearest" else {0: 1 - t, 1: t}
    if mode == "cubic":
        weights = {-1: _outer(t + 1), 0: _inner(t), 1: _inner(1 - t), 2: _outer(2 - t)}
    for offset, weight in weights.items():
        index = cast(first, INT32) + offset
        if padding == "reflection":
            period = max(2 * (extent - is_aligned), 1)
            index = modulo(index, index.constant(period))
            index = minimum(index, period - 1 + is_aligned - index)
        elif padding == "zeros":
            weight = where((index >= 0) & (index < extent), weight, 0)
        taps.append((clamp(index, 0, extent - 1), weight))
    return taps


def _inner(distance: Value) -> Value:
    return (distance * (_CUBIC + 2) - (_CUBIC + 3)) * distance * distance + 1


def _outer(distance: Value) -> Value:
    return (((distance - 5) * distance + 8) * distance - 4) * _CUBIC


@operator("Col2Im", limits="Constant shapes")
def columns_to_image(node: Node, x: Value, image: Value, block: Value) -> Value:
    """A transposed convolution, in which each tap has a channel of its own."""
    extents, window = node.ints(image), declared_window(node, node.ints(block))
    taps, counts = checked_shape([prod(window.kernel)] * 2)[0], window.counts(extents)
    weights = x.constant(np.eye(taps).reshape(1, taps, *window.kernel))
    images = convolve_transposed(x.reshape((-1, taps, *counts)), weights, None, window.exact(extents, counts))
    return images.reshape((x.shape[0], -1, *extents))
