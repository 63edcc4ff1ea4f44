"""Finds the layers in which one model drifts from another, such as an int8 model from its float original.

Converters rename tensors and drop their scales, so tensors are matched by their shapes and values.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tosa_deploy.comparator.vectors import set_state
from tosa_deploy.device.simulator import SimulatorModel
from tosa_deploy.evaluation.changes import paired
from tosa_deploy.evaluation.feeding import Feed
from tosa_deploy.evaluation.scores import Errors, real_values
from tosa_deploy.findings import Location
from tosa_deploy.graph import Graph, Operator, Tensor
from tosa_deploy.graph.rewrite import Uses
from tosa_deploy.spec.elements import Array

_MOST_INVOCATIONS = 32
_MOST_VALUES = 1024
"""Kept of each tensor in each invocation."""
_FEWEST_VALUES = 16
_LEAST_CORRELATION = 0.9
_TIE = 1e-6
_MOVES = ("RESHAPE", "TRANSPOSE", "IDENTITY", "SLICE", "TILE", "REVERSE", "PAD", "CONCAT", "VARIABLE_READ")


@dataclass(frozen=True)
class LayerError:
    tensor: Tensor
    """Of the second model."""
    operators: tuple[Operator, ...]
    error: float
    """The RMS error, as a share of the first model's RMS value."""
    added: float
    """That, less the largest error among the layers that feed it."""
    is_fitted: bool
    """Whether a scale was lacking, so that the best-fitting one was taken."""


def layer_errors(graphs: Sequence[Graph], feeds: Sequence[Feed], stream: bool) -> list[LayerError]:
    """On the simulator, over some of the samples."""
    if len({(feed.batch, feed.frames) for feed in feeds}) > 1:
        return []
    reference, values = (_observed(graph, feed, stream) for graph, feed in zip(graphs, feeds, strict=True))
    layers = dict(_layers(graphs[1]))
    partners = _match({tensor: values[tensor] for tensor in layers if tensor in values}, reference)
    outputs = {
        other: one
        for one, other in paired(graphs[0].outputs, graphs[1].outputs)
        if one in reference
        and other in layers
        and other in values
        and one
        and other
        and one.size == other.size
    }
    rows, carried, uses = [], dict[Tensor, float](), Uses(graphs[1].main)
    for operator in graphs[1].main.operators:
        incoming = max((carried.get(tensor, 0.0) for tensor in operator.inputs), default=0.0)
        for tensor in operator.outputs:
            carried[tensor] = incoming
            if partner := outputs.get(tensor) or partners.get(tensor):
                counted = _counted_values(tensor, values[tensor], uses)
                error, is_fitted = _error(
                    partner, reference[partner][counted], tensor, values[tensor][counted]
                )
                rows.append(LayerError(tensor, layers[tensor], error, error - incoming, is_fitted))
                carried[tensor] = error
    return rows


def _observed(graph: Graph, feed: Feed, stream: bool) -> dict[Tensor, Array]:
    """Values from the same places of each tensor of a given size."""
    model, kept, places = SimulatorModel(graph), defaultdict[Tensor, list[Array]](list), dict[int, Array]()

    def keep(operator: Operator, _: list[Array], results: list[Array]) -> list[Array]:
        for tensor, array in zip(operator.outputs, results, strict=False):
            if array.size not in places:
                places[array.size] = np.random.default_rng(0).permutation(array.size)[:_MOST_VALUES].copy()
            if not tensor.scaling:
                kept[tensor].append(np.take(array, places[array.size]).view(tensor.dtype))
        return results

    count = min(feed.runs, max(_MOST_INVOCATIONS // feed.frames, 1))
    # Data sets are often sorted by class, so the samples are spread out where the state allows.
    for run in range(count) if stream else np.linspace(0, feed.runs - 1, count).astype(int).tolist():
        if not stream:
            set_state(model, {})
        for inputs in feed.invocations(run):
            model.follow(inputs, keep)
    joined = {tensor: np.concatenate(parts) for tensor, parts in kept.items()}
    return {
        tensor: array
        for tensor, array in joined.items()
        if array.size >= _FEWEST_VALUES and np.isfinite(array).all() and (array != array[0]).any()
    }


def _layers(graph: Graph) -> Iterator[tuple[Tensor, tuple[Operator, ...]]]:
    """The result of each of the source model's layers that computes something, with its operators."""
    uses, pending = Uses(graph.main), []
    for operator in graph.main.operators:
        if operator.is_constant or operator.name in _MOVES:
            continue
        pending.append(operator)
        for tensor in operator.outputs:
            is_accumulator = tensor.element.is_integer and tensor.element.bits > 16
            if not is_accumulator and not _stays_within(tensor, _layer(operator.location), uses):
                yield tensor, tuple(pending) or (operator,)
                pending = []


def _layer(location: Location) -> str | None:
    """The parts of a layer that was written out, such as a GRU's gates, are named `LAYER;PART`.

    Another model may compute them in another way, so only the layer's results are comparable.
    """
    return location.origin and location.origin.partition(";")[0]


def _stays_within(tensor: Tensor, layer: str | None, uses: Uses) -> bool:
    """Whether that layer computes more from it."""
    return layer is not None and any(
        _layer(one.location) == layer
        and bool(one.outputs)
        and (one.name not in _MOVES or _stays_within(one.outputs[0], layer, uses))
        for one in uses.consumers(tensor)
    )


def _counted_values(tensor: Tensor, values: Array, uses: Uses) -> Array:
    """Which values count. Before a sigmoid they may saturate on purpose, and any harm shows after it."""
    if tensor.element.is_integer and _feeds_only_tables(tensor, uses):
        limits = np.iinfo(values.dtype)
        if np.unique(values[within := (values > limits.min) & (values < limits.max)]).size > 1:
            return within
    return np.ones(values.shape, bool)


def _feeds_only_tables(tensor: Tensor, uses: Uses) -> bool:
    consumers = uses.consumers(tensor)
    return bool(consumers) and all(
        one.name == "TABLE"
        or (one.name in ("RESCALE", "RESHAPE", "TRANSPOSE") and _feeds_only_tables(one.outputs[0], uses))
        for one in consumers
    )


def _match(wanted: dict[Tensor, Array], known: dict[Tensor, Array]) -> dict[Tensor, Tensor]:
    """Each tensor's partner is the one of its size that follows it most closely, or has its layer's name."""
    partners = {}
    for size in {tensor.size for tensor in wanted} & {tensor.size for tensor in known}:
        ours, theirs = ([one for one in side if one.size == size] for side in (wanted, known))
        likeness = (
            _standardized([wanted[one] for one in ours]) @ _standardized([known[one] for one in theirs]).T
        )
        for tensor, row in zip(ours, likeness, strict=True):
            # The steps of a recurrent layer are much alike, so the other tensor must have no closer match.
            is_mutual = row.max() >= likeness[:, row.argmax()].max() - _TIE
            origin = _layer(tensor.location)
            is_named = np.array([origin is not None and _layer(one.location) == origin for one in theirs])
            if not (is_mutual and row.max() >= _LEAST_CORRELATION):
                row = np.where(is_named, row, -np.inf)
            if np.isfinite(row.max()):
                # A tensor and any multiple of it correlate equally well.
                tied = [theirs[index] for index in np.flatnonzero(row >= row.max() - _TIE)]
                partners[tensor] = min(tied, key=lambda one: _error(one, known[one], tensor, wanted[tensor]))
    return partners


def _standardized(rows: Sequence[Array]) -> Array:
    centred = np.stack([row.astype(np.float64) - row.astype(np.float64).mean() for row in rows])
    return np.asarray(centred / np.linalg.norm(centred, axis=1, keepdims=True))


def _error(first: Tensor, wanted: Array, second: Tensor, actual: Array) -> tuple[float, bool]:
    has_scale = [bool(tensor.element.is_float or tensor.quantization) for tensor in (first, second)]
    wanted, actual = real_values(first, wanted), real_values(second, actual)
    if not has_scale[0]:
        wanted = wanted - wanted.mean()
    if not all(has_scale):
        actual = actual - actual.mean()
        actual = actual * (actual @ (wanted - wanted.mean()) / (actual @ actual)) + wanted.mean()
    return round(10 ** (-Errors.between(wanted, actual).snr_db / 20), 12), not all(has_scale)
