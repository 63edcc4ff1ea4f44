"""Operators that read or write at indices."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from tosa_deploy.importers.lowerings.arrays import indexing, moves
from tosa_deploy.importers.lowerings.arrays.arithmetic import cast, equal, maximum, minimum, modulo, where
from tosa_deploy.importers.lowerings.arrays.dtypes import INT32, checked_shape
from tosa_deploy.importers.lowerings.arrays.indexing import from_front, take
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.table import moving, operator

_COMBINE: dict[str, Callable[[Value, Value], Value] | None] = {
    "none": None,
    "add": Value.__add__,
    "mul": Value.__mul__,
    "max": maximum,
    "min": minimum,
}


def _offsets(indices: Value, shape: Sequence[int]) -> Value:
    return indexing.flat_indices(from_front(indices, np.array(shape)), shape)


def _element_offsets(indices: Value, shape: Sequence[int], axis: int) -> Value:
    """Each index takes the place of its own position along `axis`."""
    strides, grid = indexing.strides_of(shape), np.indices(indices.shape, sparse=True)
    if any(np.greater(moves.replaced(indices.shape, axis, 0), shape)):
        raise ValueError(f"indices of {list(indices.shape)} do not fit {list(shape)}")
    others = sum(grid[other] * strides[other] for other in range(len(shape)) if other != axis)
    return from_front(indices, shape[axis]) * int(strides[axis]) + np.asarray(others)


@moving("Gather")
def gather(node: Node, x: Value, indices: Value) -> Value:
    axis = x.axis(node["axis"])
    return take(x, from_front(indices, x.shape[axis]), axis)


@moving("GatherElements")
def gather_elements(node: Node, x: Value, indices: Value) -> Value:
    return take_along(x, indices, x.axis(node["axis"]))


def take_along(x: Value, indices: Value, axis: int) -> Value:
    return take(x.reshape((-1,)), _element_offsets(indices, x.shape, axis), 0)


@moving("GatherND")
def gather_nd(node: Node, x: Value, indices: Value) -> Value:
    first = node.get("batch_dims", 0)
    end, batch = first + indices.shape[-1], prod(x.shape[:first])
    offsets = _offsets(indices, x.shape[first:end]).reshape((batch, -1))
    rows = indexing.gather(x.reshape((batch, prod(x.shape[first:end]), -1)), offsets)
    return rows.reshape((*indices.shape[:-1], *x.shape[end:]))


def _scatter(node: Node, x: Value, offsets: Value, updates: Value, width: int) -> Value:
    combine = _COMBINE[node.choice("reduction", *_COMBINE)]

    def scatter(x: Value, updates: Value) -> Value:
        table, rows = x.reshape((-1, width)), updates.reshape((offsets.size, width))
        return indexing.scatter(table, offsets.reshape((offsets.size,)), rows, combine).reshape(x.shape)

    return scatter(x, updates) if combine else node.scales.moved(scatter, x, updates)


@operator("ScatterND", integer=True)
def scatter_nd(node: Node, x: Value, indices: Value, updates: Value) -> Value:
    depth = indices.shape[-1]
    return _scatter(node, x, _offsets(indices, x.shape[:depth]), updates, prod(x.shape[depth:]))


@operator("ScatterElements", "Scatter", integer=True)
def scatter_elements(node: Node, x: Value, indices: Value, updates: Value) -> Value:
    return _scatter(node, x, _element_offsets(indices, x.shape, x.axis(node["axis"])), updates, 1)


@operator("TensorScatter", integer=True)
def tensor_scatter(node: Node, cache: Value, update: Value, starts: Value | None = None) -> Value:
    axis = cache.axis(node["axis"])
    starts = cast(starts, INT32) if starts else node.constant(np.zeros(cache.shape[0]), INT32)
    positions = starts.reshape((-1, 1, 1)) + np.arange(update.shape[axis])
    if node.choice("mode", "linear", "circular") == "circular":
        positions = modulo(positions, positions.constant(cache.shape[axis]))
    rows = np.arange(prod(cache.shape[:axis])).reshape(cache.shape[0], -1, 1)
    return _scatter(node, cache, positions + rows * cache.shape[axis], update, prod(cache.shape[axis + 1 :]))


@operator("OneHot", limits="A constant depth")
def one_hot(node: Node, indices: Value, depth: Value, values: Value) -> Value:
    (count,), indices = checked_shape([node.number(depth)]), cast(indices, INT32).unsqueeze(-1)
    is_hot = equal(where(indices < 0, indices + count, indices), np.arange(count))
    off, on = moves.chunks(values, 0, 2)
    return where(is_hot, on, off).move_axis(-1, node["axis"])


@moving("ReverseSequence")
def reverse_sequence(node: Node, x: Value, lengths: Value) -> Value:
    order = [node["batch_axis"], node["time_axis"], *range(2, x.rank)]
    rows, ends = x.transpose(order), cast(lengths, INT32).reshape((-1, 1))
    times = ends.constant(np.arange(rows.shape[1]))
    picked = indexing.gather(
        rows.reshape((*rows.shape[:2], -1)), where(times < ends, ends - 1 - times, times)
    )
    return picked.reshape(rows.shape).transpose(order)
