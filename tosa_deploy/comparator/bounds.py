"""The default tolerance as a least and a most value for each element, for a device that judges itself."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from tosa_deploy.comparator.rounding import Noise, Paths
from tosa_deploy.comparator.tolerance import PRECISIONS, default_limits
from tosa_deploy.comparator.vectors import Values
from tosa_deploy.graph import Graph
from tosa_deploy.sim.custom import can_simulate
from tosa_deploy.sim.numerics import float_format
from tosa_deploy.spec.elements import Array, Element


def output_bounds(
    graph: Graph, inputs: Sequence[Values], outputs: Sequence[Values], states: Sequence[Values]
) -> dict[str, list[tuple[Array, Array]]]:
    """For each float output, a pair for each invocation. `states` are those after each invocation.

    Where NaN is expected, the pair is the type's whole range the wrong way round.
    """
    floats, paths = [one for one in graph.outputs if one.element in PRECISIONS], Paths(graph)
    bounds: dict[str, list[tuple[Array, Array]]] = {tensor.name: [] for tensor in floats}
    initial = {one.name: one.initial for one in graph.variables if one.initial is not None}
    for given, results, state in zip(inputs if floats else (), outputs, [initial, *states], strict=False):
        noise = Noise(graph, given, state) if can_simulate(graph) else None
        for tensor in floats:
            narrowest = paths.narrowest(tensor.element, tensor)
            trials = noise.estimates("output", tensor.name, PRECISIONS[narrowest].share, 0) if noise else ()
            moved = deque(trials, maxlen=1)
            bounds[tensor.name].append(
                _bounds(tensor.element, narrowest, results[tensor.name], moved.pop() if moved else 0.0)
            )
    return bounds


def _bounds(element: Element, narrowest: Element, stored: Array, noise: Array | float) -> tuple[Array, Array]:
    largest = float_format(element).largest
    with np.errstate(all="ignore"):
        expected = stored.astype(np.float64)
        atol, rtol = default_limits(element, expected, narrowest)
        margin = np.maximum(atol, noise) + rtol * np.abs(expected)
        infinity = np.array(math.inf).astype(element.dtype)
        extreme = infinity if np.isinf(infinity) else np.array(largest).astype(element.dtype)

        def bound(sign: int) -> Array:
            nearest = np.clip(expected + sign * margin, -largest, largest).astype(element.dtype)
            is_beyond = np.abs(nearest.astype(np.float64) - expected) > margin
            inside = np.where(is_beyond, np.nextafter(nearest, stored), nearest)
            special = np.where(np.isnan(expected), extreme if sign < 0 else -extreme, stored)
            return np.asarray(np.where(np.isfinite(expected), inside, special), element.dtype)

        return bound(-1), bound(1)
