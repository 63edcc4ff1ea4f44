"""Convolutions of channels-first values in one to three dimensions, float or integer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.importers.lowerings.arrays.dtypes import INT8, INT32, DType, Unsupported
from tosa_deploy.importers.lowerings.arrays.moves import Pads, chunks, concat, pad, reverse, section, spread
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.lowerings.arrays.weights import compact
from tosa_deploy.spec.elements import Array, Element

_MOST_TRANSPOSED_GROUPS = 4


@dataclass(frozen=True)
class Window:
    """Each field has an entry for each spatial axis."""

    kernel: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    pads: Pads

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * gap + 1 for size, gap in zip(self.kernel, self.dilations, strict=True)]

    def counts(self, extents: Sequence[int]) -> list[int]:
        """How many windows fit."""
        axes = zip(extents, self.pads, self.spans, self.strides, strict=True)
        counts = [(extent + sum(pads) - span) // stride + 1 for extent, pads, span, stride in axes]
        if min(counts) < 1:
            raise ValueError(f"a window of {self.spans} does not fit an input of {list(extents)}")
        return counts

    def exact(self, extents: Sequence[int], counts: Sequence[int]) -> "Window":
        """With just the padding that so many windows reach, as TOSA needs. It may be negative."""
        axes = zip(extents, counts, self.pads, self.spans, self.strides, strict=True)
        pads = [(low, (n - 1) * stride + span - low - extent) for extent, n, (low, _), span, stride in axes]
        return replace(self, pads=pads)

    def as_2d(self) -> "Window":
        return Window((1, *self.kernel), (1, *self.strides), (1, *self.dilations), ((0, 0), *self.pads))


@dataclass(frozen=True)
class IntegerSums:
    """How the sums of an integer layer begin and end. Its operands are signed."""

    input_zero: int = 0
    weight_zero: int = 0
    bias: Array | None = None
    finish: Callable[[Tensor, slice], Tensor] = lambda sums, channels: sums
    dtype: DType = INT32
    """Of what `finish` gives."""


Bias = Value | IntegerSums | None


def channels_last(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)


def pad_spatial(x: Value, pads: Pads, filler: float = 0) -> Value:
    return pad(x, [(0, 0), (0, 0), *pads], filler)


def trimmed(x: Value, window: Window) -> tuple[Value, tuple[int, ...]]:
    """The input less what negative padding crops, and TOSA's attribute for the rest."""
    x = pad_spatial(x, [(min(low, 0), min(high, 0)) for low, high in window.pads])
    return x, tuple(max(amount, 0) for pads in window.pads for amount in pads)


def convolve(x: Value, weights: Value, bias: Bias, window: Window, groups: int = 1) -> Value:
    """[N, C, ...] with the weights [O, C / groups, ...] gives [N, O, ...]."""
    _check_operands(x, weights, groups)
    if x.rank == 3:
        return convolve(x.unsqueeze(2), weights.unsqueeze(2), bias, window.as_2d(), groups).squeeze(2)
    zero = bias.input_zero if isinstance(bias, IntegerSums) else 0
    x, window = _without_padding(x, window, zero)
    window = window.exact(x.shape[2:], window.counts(x.shape[2:]))
    if isinstance(bias, IntegerSums) and zero and x.dtype != INT8:
        # Only int8 has a zero point in TOSA, so its share of each sum goes into the bias.
        totals = (weights.array.astype(np.int64) - bias.weight_zero).reshape(weights.shape[0], -1).sum(1)
        bias = replace(bias, input_zero=0, bias=(0 if bias.bias is None else bias.bias) - zero * totals)
        x, window = pad_spatial(x, window.pads, zero), replace(window, pads=[(0, 0)] * len(window.pads))
    if any(extent + min(pads) < 1 for extent, pads in zip(x.shape[2:], window.pads, strict=True)):
        # Every window lies in the padding, so cropping first would leave nothing.
        x = pad_spatial(x, [(max(low, 0), max(high, 0)) for low, high in window.pads], zero)
        window = replace(window, pads=[(min(low, 0), min(high, 0)) for low, high in window.pads])
    x, pads = trimmed(x, window)
    attributes = {"pad": pads, "stride": tuple(window.strides), "dilation": tuple(window.dilations)}
    if x.rank == 4 and groups == x.shape[1] > 1:
        kernel = weights.reshape((groups, -1, *weights.shape[2:])).transpose((2, 3, 0, 1)).tensor()
        return _layer("DEPTHWISE_CONV2D", x, kernel, bias, range(weights.shape[0]), attributes)
    return _grouped(f"CONV{x.rank - 2}D", x, weights, bias, groups, attributes)


def convolve_transposed(x: Value, weights: Value, bias: Bias, window: Window, groups: int = 1) -> Value:
    """The weights are laid out as for `convolve`. The window's pads crop the result."""
    _check_operands(x, weights, groups)
    if x.rank == 3:
        wide = convolve_transposed(x.unsqueeze(2), weights.unsqueeze(2), bias, window.as_2d(), groups)
        return wide.squeeze(2)
    zero, weight_zero = (bias.input_zero, bias.weight_zero) if isinstance(bias, IntegerSums) else (0, 0)
    is_native = (
        x.rank == 4
        and max(window.strides) > 1
        and groups <= _MOST_TRANSPOSED_GROUPS
        and (not zero or x.dtype == INT8)
        and all(max(pads) < span for pads, span in zip(window.pads, window.spans, strict=True))
    )
    if is_native:
        for axis, gap in enumerate(window.dilations, 2):
            weights = spread(weights, axis, gap, weight_zero)
        out_pad = tuple(-amount for pads in window.pads for amount in pads)
        attributes = {"out_pad": out_pad, "stride": tuple(window.strides)}
        return _grouped("TRANSPOSE_CONV2D", x, weights, bias, groups, attributes)
    for axis, stride in enumerate(window.strides, 2):
        x, weights = spread(x, axis, stride, zero), reverse(weights, axis)
    pads = [(n - 1 - low, n - 1 - high) for n, (low, high) in zip(window.spans, window.pads, strict=True)]
    return convolve(x, weights, bias, replace(window, strides=[1] * len(pads), pads=pads), groups)


def _check_operands(x: Value, weights: Value, groups: int) -> None:
    if x.rank > 5:
        raise Unsupported("a convolution has at most three spatial dimensions")
    if (
        x.rank < 3
        or weights.rank != x.rank
        or x.shape[1] != weights.shape[1] * groups
        or weights.shape[0] % groups
    ):
        raise ValueError(f"weights of {list(weights.shape)} in {groups} groups do not fit {list(x.shape)}")


def _without_padding(x: Value, window: Window, zero: int) -> tuple[Value, Window]:
    """A PAD with zeros in front becomes the window's own padding."""
    padding = x.emitter.producer(x.held, "PAD") if isinstance(x.held, Tensor) else None
    if padding is None:
        return x, window
    source, amounts, filler = padding.inputs
    assert amounts.data is not None and filler.data is not None
    pads = amounts.data.reshape(-1, 2)[np.argsort(x.order)]
    if filler.data.item() != zero or pads[:2].any():
        return x, window
    return x.like(source, x.order), replace(window, pads=(pads[2:] + window.pads).tolist())


def _grouped(
    name: str, x: Value, weights: Value, bias: Bias, groups: int, attributes: dict[str, tuple[int, ...]]
) -> Value:
    order, width = channels_last(x.rank), weights.shape[0] // groups
    inputs = chunks(x.like(x.tensor(order), order), 1, groups)
    parts = [
        _layer(name, part, kernel.tensor(order), bias, range(index * width, (index + 1) * width), attributes)
        for index, (part, kernel) in enumerate(zip(inputs, chunks(weights, 0, groups), strict=True))
    ]
    return concat(parts, 1)


def _layer(
    name: str, x: Value, kernel: Tensor, bias: Bias, channels: range, attributes: dict[str, tuple[int, ...]]
) -> Value:
    emitter, order = x.emitter, channels_last(x.rank)
    if not isinstance(bias, IntegerSums):
        offsets = x.full((len(channels),)) if bias is None else section(bias, 0, channels)
        kernel = compact(emitter, kernel, name == "DEPTHWISE_CONV2D") if x.data is None else kernel
        return x.like(emitter.emit(name, x.tensor(order), kernel, offsets.tensor(), **attributes), order)
    ours = slice(channels.start, channels.stop)
    values = np.zeros(len(channels), np.int64) if bias.bias is None else bias.bias[ours]
    start = emitter.literal(values, Element.INT32 if x.dtype == INT8 else Element.INT48)
    sums = emitter.emit(name, x.tensor(order), kernel, start, bias.input_zero, bias.weight_zero, **attributes)
    return Value.of(emitter, bias.finish(sums, ours), bias.dtype, order)
