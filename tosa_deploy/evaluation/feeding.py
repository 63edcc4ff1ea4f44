"""Gives samples the shapes and types that one model takes."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from tosa_deploy.comparator.vectors import Values
from tosa_deploy.errors import InputError, UsageError
from tosa_deploy.evaluation.samples import Samples
from tosa_deploy.evaluation.value_types import as_input_type
from tosa_deploy.formats.tensors import Given, assign_arrays, blaming
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.values import describe, fills, require_all, slot_keys, slots
from tosa_deploy.spec.elements import Array

log = logging.getLogger(__name__)

RAW_TYPES = ("int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64")


@dataclass(frozen=True)
class Reading:
    """What the user says of data that does not say it itself."""

    quantize: bool = False
    """Whether integers are real values."""
    raw_type: str | None = None

    def __post_init__(self) -> None:
        if self.raw_type not in (None, *RAW_TYPES):
            raise UsageError(f"unknown raw type '{self.raw_type}'; choose from {', '.join(RAW_TYPES)}")


@dataclass(frozen=True)
class Feed:
    """A run is one sample, or a batch of them. Its frames are consecutive invocations."""

    arrays: Values
    """By input, with leading axes for the runs and the frames."""
    samples: int
    batch: int

    @property
    def runs(self) -> int:
        return -(-self.samples // self.batch)

    @property
    def frames(self) -> int:
        return int(next(iter(self.arrays.values())).shape[1])

    def invocations(self, run: int) -> Iterator[Values]:
        for frame in range(self.frames):
            yield {name: array[run, frame, ...] for name, array in self.arrays.items()}

    def consecutive(self) -> Values:
        """With one leading axis, as in a tensor file."""
        return {name: array.reshape(-1, *array.shape[2:]) for name, array in self.arrays.items()}


def feed_models(samples: Samples, graphs: Sequence[Graph], reading: Reading) -> list[Feed]:
    """One model's stored integers give the other model the real values that they stand for."""
    columns = [_columns(samples, graph) for graph in graphs]
    takers: dict[int, list[Tensor]] = {}
    for index, tensor in (pair for column in columns for pair in column.items()):
        takers.setdefault(index, []).append(tensor)
    feeds = []
    for graph, column in zip(graphs, columns, strict=True):
        arrays = {}
        for index, tensor in column.items():
            given = samples.arrays[index]
            with blaming(given.source):
                array = _decoded(given, takers[index], reading) if given.raw else given.array
                array = as_input_type(array, tensor, takers[index], reading.quantize)
                arrays[tensor.name] = _shaped(array, tensor, has_state=bool(graph.variables))
        with blaming(samples.source):
            feeds.append(_feed(arrays, graph))
    if len({feed.samples for feed in feeds}) > 1:
        counts = " and ".join(f"{feed.samples:,}" for feed in feeds)
        raise InputError(f"{samples.source}: it has {counts} samples for the two models")
    return feeds


def _columns(samples: Samples, graph: Graph) -> dict[int, Tensor]:
    """The input that takes each array. With one of each, the names need not agree."""
    wanted, arrays = slots(graph.inputs), list(samples.arrays)
    if len(wanted) == len(arrays) == 1:
        return {0: wanted[0]}
    with blaming(samples.source):
        assigned = assign_arrays(arrays, wanted, slot_keys(graph.inputs, "input"), "input")
        require_all(wanted, assigned, "input")
    places = {id(given): index for index, given in enumerate(arrays)}
    if not assigned:
        raise InputError(f"{samples.source}: it holds no samples")
    return {places[id(given)]: wanted[slot] for slot, given in assigned.items()}


def _decoded(given: Given, takers: Sequence[Tensor], reading: Reading) -> Array:
    """A file for each sample tells its type by its size. One file of all samples cannot."""
    tensor = next((one for one in takers if one.element.is_integer), takers[0])
    size, is_one_file = given.array.shape[-1], given.array.ndim == 1
    is_real = bool(reading.quantize and tensor.quantization) or (
        not is_one_file and size == 4 * tensor.size and tensor.dtype.itemsize < 4
    )
    dtype = np.dtype(reading.raw_type or (np.float32 if is_real else tensor.dtype))
    unit = dtype.itemsize * (tensor.size if is_one_file else 1)
    if size % unit:
        raise InputError(
            f"it has {size:,} bytes, which are not whole samples of {describe(dtype, tensor.shape)}"
        )
    if not reading.raw_type and tensor is takers[0]:
        log.info("%s is read as %s; --raw-type sets another type", given.source, dtype.name)
    values = given.array.view(dtype)
    return values.reshape(-1, tensor.size) if is_one_file else values


def _shaped(array: Array, tensor: Tensor, has_state: bool) -> Array:
    """With axes for the samples and the frames, then the input's shape or that of one item of its batch."""
    shape, sample = tensor.shape, array.shape[1:]
    if not array.size:
        raise InputError("it holds no samples")
    if array.ndim and _fits(sample, shape):
        return array.reshape(-1, 1, *shape)
    if array.ndim and shape and shape[0] > 1 and _fits(sample, shape[1:]):
        return array.reshape(-1, 1, 1, *shape[1:])
    if _fits(array.shape, shape):
        return array.reshape(1, 1, *shape)
    if (
        has_state
        and sample
        and (_fits(sample[1:], shape) or (len(sample) == 1 and sample[0] % tensor.size == 0))
    ):
        return array.reshape(len(array), -1, *shape)
    images = array.reshape(len(array), *(extent for extent in sample if extent != 1))
    for moved in (np.moveaxis(images, 1, -1), np.moveaxis(images, -1, 1)) if images.ndim == 4 else ():
        if fills(moved.shape[1:], shape):
            log.warning(
                "the samples are %s, so their channels are moved to fit %s", list(sample), list(shape)
            )
            return moved.reshape(-1, 1, *shape)
    advice = "; to use a column as the labels, title it `label`" if sample == (tensor.size + 1,) else ""
    raise InputError(
        f"input '{tensor.name}' is {describe(tensor.dtype, shape)},"
        f" but each sample has the shape {list(sample)}{advice}"
    )


def _fits(sample: Sequence[int], shape: Sequence[int]) -> bool:
    """Either may be flat."""
    return prod(sample) == prod(shape) and (fills(sample, shape) or fills(shape, sample))


def _feed(arrays: Values, graph: Graph) -> Feed:
    shapes = {tensor.name: tensor.shape for tensor in slots(graph.inputs)}
    batches = {1 if array.shape[2:] == shapes[name] else shapes[name][0] for name, array in arrays.items()}
    if len({array.shape[:2] for array in arrays.values()}) > 1 or len(batches) > 1:
        listed = ", ".join(f"'{name}' has {len(array) * array.shape[1]:,}" for name, array in arrays.items())
        raise InputError(f"the inputs differ in their number of samples, or in their batch: {listed}")
    feed = Feed(arrays, len(next(iter(arrays.values()))), batches.pop())
    if feed.batch == 1:
        return feed
    if graph.variables or any(tensor.shape[:1] != (feed.batch,) for tensor in graph.outputs):
        raise InputError(
            f"the model takes {feed.batch} samples at a time, but has no result of its own for each"
        )
    # The last batch is filled up with its last sample.
    order = np.minimum(np.arange(feed.runs * feed.batch), feed.samples - 1)
    return replace(
        feed, arrays={name: one[order].reshape(-1, 1, *shapes[name]) for name, one in arrays.items()}
    )
