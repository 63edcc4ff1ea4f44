"""Operators that rearrange values."""

from math import ceil, prod

import numpy as np

from tosa_deploy.importers.lowerings.arrays import moves
from tosa_deploy.importers.lowerings.arrays.arithmetic import where
from tosa_deploy.importers.lowerings.arrays.dtypes import BOOL, checked_shape
from tosa_deploy.importers.lowerings.arrays.indexing import take
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.table import moving, operator


@moving("Reshape", limits="A constant shape")
def reshape(node: Node, x: Value, shape: Value) -> Value:
    keeps = not node.get("allowzero")
    return x.reshape([x.shape[axis] if keeps and not n else n for axis, n in enumerate(node.ints(shape))])


@moving("Flatten")
def flatten(node: Node, x: Value) -> Value:
    return x.reshape((prod(x.shape[: node["axis"]]), prod(x.shape[node["axis"] :])))


@moving("Squeeze", limits="Constant axes")
def squeeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    return x.squeeze(*(node.ints(axes, "axes") or [axis for axis, n in enumerate(x.shape) if n == 1]))


@moving("Unsqueeze", limits="Constant axes")
def unsqueeze(node: Node, x: Value, axes: Value | None = None) -> Value:
    return x.reshape(np.expand_dims(np.broadcast_to(False, x.shape), node.ints(axes, "axes")).shape)


@moving("Transpose")
def transpose(node: Node, x: Value) -> Value:
    return x.transpose(node.get("perm", range(x.rank)[::-1]))


@operator("Concat", integer=True)
def concat(node: Node, *parts: Value) -> Value:
    return node.scales.moved(lambda *values: moves.concat(values, node["axis"]), *parts)


@operator("Split", integer=True, limits="Constant sizes")
def split(node: Node, x: Value, sizes: Value | None = None) -> list[Value]:
    axis, count = x.axis(node["axis"]), len(node.proto.output)
    extent, width = x.shape[axis], ceil(x.shape[axis] / count)
    even = [max(0, min(width, extent - index * width)) for index in range(count)]
    return parts_of(node, x, axis, node.ints(sizes, "split") or even)


def parts_of(node: Node, x: Value, axis: int, sizes: list[int]) -> list[Value]:
    def part(positions: range) -> Value:
        return node.scales.moved(lambda x: moves.section(x, axis, positions), x)

    return [part(positions) for positions in moves.part_ranges(x, axis, sizes)]


@moving("Slice", limits="Constant bounds")
def cut(
    node: Node,
    x: Value,
    starts: Value | None = None,
    ends: Value | None = None,
    axes: Value | None = None,
    steps: Value | None = None,
) -> Value:
    first, last = node.ints(starts, "starts"), node.ints(ends, "ends")
    strides = node.ints(steps, default=[1] * len(first))
    for axis, start, end, step in zip(
        node.ints(axes, "axes", range(len(first))), first, last, strides, strict=True
    ):
        extent = x.shape[x.axis(axis)]
        # ONNX Runtime reads the largest integer as no end at all, even going backwards.
        stop = None if end in (2**31 - 1, 2**63 - 1) else end
        x = moves.section(x, axis, range(extent)[max(start, -extent) : stop : step])
    return x


@operator("Pad", integer=True, limits="Constant pads")
def pad(
    node: Node, x: Value, pads: Value | None = None, filler: Value | None = None, axes: Value | None = None
) -> Value:
    chosen, amounts = node.ints(axes, default=range(x.rank)), node.ints(pads, "pads")
    given = dict(
        zip(
            map(x.axis, chosen), zip(amounts[: len(chosen)], amounts[len(chosen) :], strict=True), strict=True
        )
    )
    margins = [given.get(axis, (0, 0)) for axis in range(x.rank)]
    mode = node.choice("mode", "constant", "reflect", "edge", "wrap")
    if mode == "constant":
        filler = filler if filler and filler.size else x.constant(node.get("value", 0))
        return node.scales.moved(lambda x, filler: moves.pad(x, margins, filler), x, filler)

    def repeated(x: Value) -> Value:
        x = moves.pad(x, [(min(low, 0), min(high, 0)) for low, high in margins])
        for axis, (low, high) in enumerate(margins):
            if max(low, high) > 0:
                widths = [checked_shape([max(amount, 0)])[0] for amount in (low, high)]
                x = take(x, np.pad(np.arange(x.shape[axis]), widths, mode), axis)  # type: ignore[call-overload]
        return x

    return node.scales.moved(repeated, x)


@moving("Expand", limits="A constant shape")
def expand(node: Node, x: Value, shape: Value) -> Value:
    return moves.broadcast(x, node.ints(shape))


@moving("Tile", limits="Constant repeats")
def tile(node: Node, x: Value, repeats: Value) -> Value:
    return moves.tile(x, node.ints(repeats))


@moving("DepthToSpace")
def depth_to_space(node: Node, x: Value) -> Value:
    (batch, _, height, width), size = x.shape, node["blocksize"]
    if node.choice("mode", "DCR", "CRD") == "DCR":
        blocks = x.reshape((batch, size, size, -1, height, width)).transpose((0, 4, 1, 5, 2, 3))
    else:
        blocks = x.reshape((batch, -1, size, size, height, width)).transpose((0, 4, 2, 5, 3, 1))
    return x.like(blocks.tensor()).reshape((batch, height * size, width * size, -1)).transpose((0, 3, 1, 2))


@moving("SpaceToDepth")
def space_to_depth(node: Node, x: Value) -> Value:
    (batch, channels, height, width), size = x.shape, node["blocksize"]
    blocks = x.reshape((batch, channels, height // size, size, width // size, size)).transpose(
        (0, 2, 4, 3, 5, 1)
    )
    return x.like(blocks.tensor()).reshape((batch, height // size, width // size, -1)).transpose((0, 3, 1, 2))


@operator("Trilu", integer=True)
def triangle(node: Node, x: Value, diagonal: Value | None = None) -> Value:
    rows, columns = x.shape[-2:]
    distances, limit = (
        node.constant(np.arange(columns) - np.arange(rows)[:, None]),
        diagonal or node.constant(0),
    )
    kept = distances >= limit.reshape(()) if node["upper"] else distances <= limit.reshape(())
    return node.scales.moved(lambda x, zero: where(kept, x, zero), x, x.constant(0))


@moving("Compress", limits="A constant condition")
def compress(node: Node, x: Value, condition: Value) -> Value:
    positions, axis = np.flatnonzero(node.known(condition).astype(BOOL)), node.get("axis")
    return take(x.reshape((-1,)), positions, 0) if axis is None else take(x, positions, axis)
