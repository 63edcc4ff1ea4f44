"""Joins depthwise layers that each take some channels of one tensor, where that costs less than the copies.

Their kernels may differ in size, as in MixConv. The smaller ones are filled up with zeros.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from tosa_deploy.compiler.ir import Axis, Body, Crop, Depthwise, Generic, Node, Window
from tosa_deploy.compiler.passes.rewriting import Links, Options, with_replacements
from tosa_deploy.graph import Tensor

_BYTES_PER_MAC = 2
"""How many bytes are copied, in short runs, in the time of one multiplication."""


def join_depthwise(body: Body, options: Options) -> list[Node]:
    concats = [node for node in body.nodes if isinstance(node, Generic) and node.operator.name == "CONCAT"]
    if not concats:
        return body.nodes
    links = Links(body)
    replaced: dict[Node, Node | None] = {}
    for concat in concats:
        branches = [branch for tensor in concat.reads if (branch := _branch(links, tensor, concat))]
        is_last_axis = concat.operator.attrs["axis"] == len(concat.writes[0].shape) - 1
        if is_last_axis and len(branches) == len(concat.reads) and _are_alike(links, branches):
            nodes = [node for branch in branches for node in branch]
            if joined := _joined(branches, concat.writes[0]):
                replaced.update(dict.fromkeys(nodes))
                replaced[concat] = replace(joined, operators=links.operators([*nodes, concat]))
    return with_replacements(body, replaced)


def _branch(links: Links, tensor: Tensor, concat: Node) -> tuple[Crop, Depthwise] | None:
    layer = links.maker(tensor)
    if not isinstance(layer, Depthwise) or links.only_reader(tensor) is not concat:
        return None
    crop, window = links.maker(layer.input), layer.window
    if not isinstance(crop, Crop) or links.only_reader(layer.input) is not layer:
        return None
    is_plain = not window.is_padded and window.rows.dilation == window.columns.dilation == 1
    fits = crop.size == (window.batch, window.rows.size, window.columns.size, window.channels)
    if not (is_plain and fits and crop.shape[0] == window.batch):
        return None
    return (crop, layer) if tensor.shape[-1:] == (window.channels,) == (layer.out_channels,) else None


def _are_alike(links: Links, branches: Sequence[tuple[Crop, Depthwise]]) -> bool:
    """Whether they take the channels in turn, and differ in nothing that one layer has only once."""
    kinds = {
        (
            *(links.root(crop.input), crop.shape, layer.input_zero_point),
            *((axis.out, axis.plain.stride) for axis in (layer.window.rows, layer.window.columns)),
            *(value for value in vars(layer.epilogue).values() if not isinstance(value, np.ndarray)),
        )
        for crop, layer in branches
    }
    starts = [*accumulate((crop.size[3] for crop, _ in branches), initial=0)]
    return len(kinds) == 1 and starts == [*(crop.start[3] for crop, _ in branches), branches[0][0].shape[3]]


def _joined(branches: Sequence[tuple[Crop, Depthwise]], output: Tensor) -> Depthwise | None:
    (crop, first), layers = branches[0], [layer for _, layer in branches]
    corners = np.array([crop.start[1:3] for crop, _ in branches])
    ends = corners + [layer.weights.shape[:2] for layer in layers]
    kernel = ends.max(axis=0)
    margins = [
        ((top, bottom), (left, right), (0, 0), (0, 0))
        for (top, left), (bottom, right) in zip(corners, kernel - ends, strict=True)
    ]
    weights = np.concatenate(
        [np.pad(one.weights, pads) for one, pads in zip(layers, margins, strict=True)], 2
    )
    added = (weights.size - sum(layer.weights.size for layer in layers)) * first.window.pixels
    if added * _BYTES_PER_MAC > sum(layer.input.size for layer in layers) + output.size:
        return None
    rows, columns = (
        Axis(size, axis.out, int(taps), axis.plain.stride)
        for size, axis, taps in zip(
            crop.shape[1:3], (first.window.rows, first.window.columns), kernel, strict=True
        )
    )
    epilogue = replace(
        first.epilogue,
        multipliers=np.concatenate([layer.epilogue.multipliers for layer in layers]),
        shifts=np.concatenate([layer.epilogue.shifts for layer in layers]),
    )
    window = Window(first.window.batch, rows, columns, crop.shape[3])
    bias = np.concatenate([layer.bias for layer in layers])
    return Depthwise(crop.input, output, window, first.input_zero_point, weights, bias, epilogue)
