"""Reading and writing at indices. Constant indices become slices where a few will do."""

from collections.abc import Callable, Sequence
from math import gcd, prod

import numpy as np

from tosa_deploy.importers.lowerings.arrays.arithmetic import cast, where
from tosa_deploy.importers.lowerings.arrays.dtypes import BOOL, INT8, INT32, checked_shape
from tosa_deploy.importers.lowerings.arrays.loops import Values, scan
from tosa_deploy.importers.lowerings.arrays.moves import concat, replaced, section
from tosa_deploy.importers.lowerings.arrays.reductions import reduce
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.spec.elements import Array

_MOST_SLICES = 6


def from_front(indices: Value, extents: int | Array) -> Value:
    """Negative indices count from the end."""
    if indices.data is not None and ((indices.data < -extents) | (indices.data >= extents)).any():
        raise ValueError(f"an index is outside a dimension of {extents}")
    indices = cast(indices, INT32)
    return where(indices < 0, indices + extents, indices)


def strides_of(shape: Sequence[int]) -> Array:
    return np.array([prod(shape[axis + 1 :]) for axis in range(len(shape))])


def flat_indices(positions: Value, shape: Sequence[int]) -> Value:
    """The last axis of `positions` holds a position in `shape`."""
    return reduce("SUM", positions * strides_of(shape), [-1]).squeeze(-1)


def take(x: Value, indices: Value | Array, axis: int) -> Value:
    """As NumPy's, for indices that are not negative."""
    axis, indices = x.axis(axis), x.constant(indices, INT32)
    shape = checked_shape(replaced(x.shape, axis, *indices.shape))
    if 0 in shape:
        return x.full(shape)
    if indices.data is not None:
        if x.data is not None:
            return x.like(np.asarray(x.data.take(indices.data, axis)))
        if runs := _runs(indices.data.ravel()):
            return concat([section(x, axis, run) for run in runs], axis).reshape(shape)
    order = [axis, *(other for other in x.order if other != axis)]
    table = x.transpose(order)
    rows = gather(table.reshape((1, x.shape[axis], -1)), indices.reshape((1, -1)))
    return rows.reshape((-1, *table.shape[1:])).transpose(np.argsort(order).tolist()).reshape(shape)


def _runs(indices: Array) -> list[range] | None:
    """One run of any step, or a few of step 1 or -1."""
    steps = np.diff(indices)
    if steps.size and steps[0] and (steps == steps[0]).all():
        return [range(indices[0], indices[-1] + steps[0], steps[0])]
    runs: list[range] = []
    for index in indices.tolist():
        step = index - runs[-1][-1] if runs else 0
        if abs(step) == 1 and (len(runs[-1]) == 1 or runs[-1].step == step):
            runs[-1] = range(runs[-1].start, index + step, step)
        elif len(runs) == _MOST_SLICES:
            return None
        else:
            runs.append(range(index, index + 1))
    return runs


def gather(table: Value, indices: Value) -> Value:
    """TOSA's: [N, K, C] at [N, W] gives [N, W, C]."""
    if table.data is not None and indices.data is not None:
        checked_shape((*indices.shape, table.shape[2]))
        return table.like(np.take_along_axis(table.data, indices.data[..., None], 1))
    if table.dtype == BOOL:
        return cast(gather(cast(table, INT8), indices), BOOL)
    return table.like(table.emitter.emit("GATHER", table.tensor(), indices.tensor()))


def scatter(
    table: Value, indices: Value, rows: Value, combine: Callable[[Value, Value], Value] | None = None
) -> Value:
    """[K, C] with the rows [W, C] at the indices [W]. With `combine`, an index may come more than once."""
    if not rows.size:
        return table
    if table.dtype == BOOL:
        return cast(scatter(cast(table, INT8), indices, cast(rows, INT8), combine), BOOL)
    if indices.data is not None and np.unique(indices.data).size == indices.size:
        return _at_constants(table, indices.data, combine(take(table, indices, 0), rows) if combine else rows)
    if not combine and indices.data is None:
        return _scatter(table, indices, rows)

    def one_row(number: Value, states: Values) -> tuple[Values, Values]:
        index, row = (take(value, number.reshape((1,)), 0) for value in (indices, rows))
        return [_scatter(states[0], index, combine(take(states[0], index, 0), row) if combine else row)], []

    return scan(table, indices.size, [table], one_row)[0][0]


def _at_constants(table: Value, indices: Array, rows: Value) -> Value:
    """Exporters spell the assignment to a slice with an index for each element, so runs become rows."""
    if table.data is not None and rows.data is not None:
        result = table.data.copy()
        result[indices] = rows.data
        return table.like(result)
    starts = np.flatnonzero(np.diff(indices, prepend=-2) != 1)
    if starts.size == 1:
        first, end = int(indices[0]), int(indices[-1]) + 1
        return concat(
            [section(table, 0, range(first)), rows, section(table, 0, range(end, table.shape[0]))], 0
        )
    run = gcd(table.shape[0], indices.size, *starts.tolist(), *indices[starts].tolist())
    width = (-1, run * prod(table.shape[1:]))
    wide = _scatter(table.reshape(width), table.constant(indices[::run] // run, INT32), rows.reshape(width))
    return wide.reshape(table.shape)


def _scatter(table: Value, indices: Value, rows: Value) -> Value:
    operands = (value.unsqueeze(0).tensor() for value in (table, indices, rows))
    return table.like(table.emitter.emit("SCATTER", *operands)).squeeze(0)
