"""Slicing, joining, padding and repeating, along any axis and in any order of axes."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.importers.lowerings.arrays.arithmetic import where
from tosa_deploy.importers.lowerings.arrays.dtypes import BOOL, checked_shape
from tosa_deploy.importers.lowerings.arrays.value import Operand, Value, common_order
from tosa_deploy.spec.features import LEVELS

Pads = Sequence[tuple[int, int]]
"""Before and after, for each axis."""

_LONGEST_LIST = LEVELS["8k"]["max_tensor_list_size"]


def replaced(shape: Sequence[int], axis: int, *extents: int) -> tuple[int, ...]:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def crop(x: Value, starts: Sequence[int], sizes: Sequence[int]) -> Value:
    if tuple(sizes) == x.shape:
        return x
    if 0 in sizes:
        return x.full(sizes)
    if x.data is not None:
        return x.like(x.data[tuple(slice(a, a + n) for a, n in zip(starts, sizes, strict=True))])
    start, size = (tuple(int(given[axis]) for axis in x.order) for given in (starts, sizes))
    return x.like(_sliced(x, x.tensor(x.order), start, size), x.order)


def _sliced(x: Value, tensor: Tensor, start: tuple[int, ...], size: tuple[int, ...]) -> Tensor:
    if (earlier := x.emitter.producer(tensor, "SLICE")) and earlier.inputs[1].data is not None:
        tensor, start = earlier.inputs[0], tuple(map(int, earlier.inputs[1].data + start))
    return x.emitter.emit("SLICE", tensor, start, size)


def section(x: Value, axis: int, positions: range) -> Value:
    """The positions may have any step."""
    axis, count, step = x.axis(axis), len(positions), positions.step
    if (
        count
        and not 0 <= min(positions[0], positions[-1]) <= max(positions[0], positions[-1]) < x.shape[axis]
    ):
        raise ValueError(f"axis {axis} of {list(x.shape)} has no positions {positions[0]} to {positions[-1]}")
    if count <= 1 or step == 1:
        return crop(x, replaced([0] * x.rank, axis, positions.start), replaced(x.shape, axis, count))
    if x.data is not None:
        return x.like(x.data.take(positions, axis))
    if step < 0:
        return reverse(section(x, axis, positions[::-1]), axis)
    # Rows of `step` positions, of which one column is kept.
    first = max(0, positions.start - step + 1, min(positions.start, x.shape[axis] - count * step))
    rows = section(x, axis, range(first, min(first + count * step, x.shape[axis])))
    rows = pad_axis(rows, axis, 0, count * step - rows.shape[axis])
    place, held = rows.order.index(axis), rows.tensor(rows.order)
    outer, inner = prod(held.shape[:place]) * count, prod(held.shape[place + 1 :])
    table = x.emitter.reshape(held, (outer, step, inner))
    column = x.emitter.emit("SLICE", table, (0, positions.start - first, 0), (outer, 1, inner))
    return x.like(x.emitter.reshape(column, replaced(held.shape, place, count)), rows.order)


def part_ranges(x: Value, axis: int, sizes: Sequence[int]) -> list[range]:
    if sum(sizes) != x.shape[axis] or min(sizes) < 0:
        raise ValueError(f"{list(sizes)} do not add up to the {x.shape[axis]} of axis {axis}")
    return [range(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def split(x: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    return [section(x, axis, positions) for positions in part_ranges(x, axis, sizes)]


def chunks(x: Value, axis: int, count: int) -> list[Value]:
    return split(x, axis, [x.shape[axis] // count] * count)


def reverse(x: Value, axis: int) -> Value:
    if x.data is not None:
        return x.like(np.flip(x.data, axis))
    if x.shape[axis] == 1:
        return x
    return x.like(x.emitter.emit("REVERSE", x.tensor(x.order), axis=x.order.index(x.axis(axis))), x.order)


def concat(values: Sequence[Value], axis: int) -> Value:
    parts = [value for value in values if value.size] or list(values)
    first, axis = parts[0], parts[0].axis(axis)
    checked_shape(replaced(first.shape, axis, sum(part.shape[axis] for part in parts)))
    if len(parts) == 1:
        return first
    if all(part.data is not None for part in parts):
        return first.like(np.concatenate([part.array for part in parts], axis))
    if len(parts) > _LONGEST_LIST:
        starts = range(0, len(parts), _LONGEST_LIST)
        return concat([concat(parts[start : start + _LONGEST_LIST], axis) for start in starts], axis)
    if any(part.rank != first.rank for part in parts):
        raise ValueError("the tensors to be joined differ in rank")
    order = common_order(parts)
    tensors = [part.tensor(order) for part in parts]
    return first.like(first.emitter.emit("CONCAT", *tensors, axis=order.index(axis)), order)


def stack(values: Sequence[Value], axis: int = 0) -> Value:
    return concat([value.unsqueeze(axis) for value in values], axis)


def pad(x: Value, pads: Pads, filler: Operand = 0) -> Value:
    """Negative amounts crop."""
    sizes = [extent + min(low, 0) + min(high, 0) for extent, (low, high) in zip(x.shape, pads, strict=True)]
    x = crop(x, [max(-low, 0) for low, _ in pads], checked_shape(sizes))
    pads, value = [(max(low, 0), max(high, 0)) for low, high in pads], x.constant(filler).reshape(())
    shape = checked_shape([extent + low + high for extent, (low, high) in zip(x.shape, pads, strict=True)])
    if shape == x.shape:
        return x
    if value.data is None:
        return where(pad(x.constant(np.ones(x.shape), BOOL), pads), pad(x, pads), value)
    if x.data is not None:
        return x.like(np.pad(x.data, pads, constant_values=value.data))
    amounts = tuple(int(amount) for axis in x.order for amount in pads[axis])
    return x.like(x.emitter.emit("PAD", x.tensor(x.order), amounts, value.reshape((1,)).tensor()), x.order)


def pad_axis(x: Value, axis: int, before: int, after: int, filler: Operand = 0) -> Value:
    return pad(x, [(before, after) if one == x.axis(axis) else (0, 0) for one in range(x.rank)], filler)


def spread(x: Value, axis: int, step: int, filler: float = 0) -> Value:
    """With `step - 1` fillers between neighbours."""
    if step == 1 or x.shape[axis] == 1:
        return x
    if x.data is not None:
        rows = pad_axis(x.unsqueeze(axis + 1), axis + 1, 0, step - 1, filler)
        return pad_axis(rows.reshape(replaced(x.shape, axis, -1)), axis, 0, 1 - step)
    place, held = x.order.index(axis), x.tensor(x.order)
    rows = x.like(x.emitter.reshape(held, (prod(held.shape[: place + 1]), 1, prod(held.shape[place + 1 :]))))
    rows = pad_axis(rows, 1, 0, step - 1, filler).reshape(replaced(held.shape, place, -1))
    return pad_axis(x.like(rows.tensor(), x.order), axis, 0, 1 - step)


def tile(x: Value, repeats: Sequence[int]) -> Value:
    shape = checked_shape([extent * int(count) for extent, count in zip(x.shape, repeats, strict=True)])
    if shape == x.shape or 0 in shape:
        return x if shape == x.shape else x.full(shape)
    if x.data is not None:
        return x.like(np.tile(x.data, repeats))
    multiples = tuple(int(repeats[axis]) for axis in x.order)
    return x.like(x.emitter.emit("TILE", x.tensor(x.order), multiples), x.order)


def broadcast(x: Value, shape: Sequence[int]) -> Value:
    """To the shape that the value's own and the given one have together."""
    shape = checked_shape(np.broadcast_shapes(x.shape, checked_shape(shape)))
    if x.data is not None:
        return x.like(np.broadcast_to(x.data, shape))
    x = x.with_rank(len(shape))
    return tile(x, [new // old for new, old in zip(shape, x.shape, strict=True)])
