"""Makes a SCATTER's random indices distinct where the graph rearranges or bounds them on the way."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from tosa_deploy.comparator.vectors import Values
from tosa_deploy.graph import Graph, Operator, Tensor
from tosa_deploy.spec.elements import Array

_KEEP_PLACES = ("IDENTITY", "RESHAPE", "CAST", "CLAMP", "MAXIMUM", "MINIMUM")


def make_indices_distinct(graph: Graph, invocations: list[Values], rng: np.random.Generator) -> None:
    """Draws again, in place, each batch of indices that has one twice or out of range."""
    starts = list(accumulate((one.size for one in graph.inputs), initial=0))
    for places, rows in _scatters(graph, starts):
        for values in invocations:
            parts = [
                (values[one.name], start, (places >= start) & (places < start + one.size))
                for one, start in zip(graph.inputs, starts, strict=False)
            ]
            parts = [part for part in parts if part[2].any()]
            indices = np.zeros(places.shape)
            for array, start, taken in parts:
                indices[taken] = array.flat[places[taken] - start]
            for batch in indices:
                if len(np.unique(batch[(batch >= 0) & (batch < rows) & (batch % 1 == 0)])) < len(batch):
                    batch[:] = rng.choice(rows, len(batch), replace=False)
            for array, start, taken in parts:
                array.flat[places[taken] - start] = indices[taken].astype(np.int64).astype(array.dtype)


def _scatters(graph: Graph, starts: list[int]) -> Iterator[tuple[Array, int]]:
    """Where each index of a SCATTER lies among all the inputs' elements, and the number of rows."""
    if not any(operator.name == "SCATTER" for operator in graph.main.operators):
        return
    places: dict[Tensor, Array] = {
        one: np.arange(start, start + one.size).reshape(one.shape)
        for one, start in zip(graph.inputs, starts, strict=False)
    }
    for operator in graph.main.operators:
        if operator.name == "SCATTER":
            indices, rows = places.get(operator.inputs[1]), operator.inputs[0].shape[1]
            if indices is not None and indices.shape[1] <= rows:
                yield indices, rows
        elif (moved := _moved(operator, places)) is not None:
            places[operator.outputs[0]] = moved


def _moved(operator: Operator, places: dict[Tensor, Array]) -> Array | None:
    known = [places[one] for one in operator.inputs if one in places]
    if operator.name == "CONCAT" and len(known) == len(operator.inputs):
        return np.concatenate(known, operator.attrs["axis"])
    if len(known) != 1:
        return None
    if operator.name == "TRANSPOSE":
        return known[0].transpose(operator.attrs["perms"])
    if operator.name == "REVERSE":
        return np.flip(known[0], operator.attrs["axis"])
    if operator.name in _KEEP_PLACES and known[0].size == operator.outputs[0].size:
        return known[0].reshape(operator.outputs[0].shape)
    return None
