"""Operators that only rearrange values, and those that make values from shapes."""

from math import prod

import numpy as np

from tosa_deploy.importers.lowerings import tables
from tosa_deploy.importers.lowerings.arrays import moves
from tosa_deploy.importers.lowerings.arrays.dtypes import Unsupported, checked_shape
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.lowerings.quantization import round_away
from tosa_deploy.importers.tflite.operators.fused import require_no_activation
from tosa_deploy.importers.tflite.operators.table import ANY, FLOAT, WHOLE, lowers
from tosa_deploy.importers.tflite.site import Site, dtype_of, stored_zero


def _pairs(site: Site, index: int, count: int) -> list[tuple[int, int]]:
    amounts = site.integers(index)
    if len(amounts) != 2 * count or min(amounts, default=0) < 0:
        raise Unsupported(
            f"'{site.source(index).name}' must hold two amounts for each of {count} axes, none negative"
        )
    return list(zip(amounts[::2], amounts[1::2], strict=True))


def _typed(site: Site, values: object) -> Value:
    return Value.of(site.builder, np.asarray(values), dtype_of(site.result))


@lowers("RESHAPE", ANY)
def _reshape(site: Site) -> Value:
    x = site.input()
    if x.size == site.result.size and not site.scope.translation.is_resized:
        return x.reshape(site.result.shape)
    return x.reshape(site.integers(1) if site.has(1) else site.options["new_shape"])


@lowers("SQUEEZE", ANY)
def _squeeze(site: Site) -> Value:
    x = site.input()
    return x.squeeze(*site.options["squeeze_dims"] or (axis for axis in range(x.rank) if x.shape[axis] == 1))


@lowers("EXPAND_DIMS", ANY)
def _expand(site: Site) -> Value:
    return site.input().unsqueeze(site.integer(1))


@lowers("TRANSPOSE", ANY)
def _transpose(site: Site) -> Value:
    return site.input().transpose(site.integers(1))


@lowers("REVERSE_V2", ANY)
def _reverse(site: Site) -> Value:
    x = site.input()
    for axis in set(map(x.axis, site.integers(1))):
        x = moves.reverse(x, axis)
    return x


@lowers("CONCATENATION", ANY, "Only uint8 parts may differ in their quantization.")
def _concatenate(site: Site) -> Value:
    require_no_activation(site)
    parts = [_in_result_scale(site, *pair) for pair in enumerate(site.alike())]
    return moves.concat(parts, site.options["axis"])


def _in_result_scale(site: Site, index: int, part: Value) -> Value:
    source, result = site.source(index), site.result
    is_same = (source.scales, source.zero_points) == (result.scales, result.zero_points)
    if source.type not in ("int8", "uint8") or is_same or not (source.scales and result.scales and part.size):
        return part
    if source.type == "int8":
        raise Unsupported(f"'{source.name}' is quantized otherwise than the result, which TFLite refuses too")
    ratio = np.float32(site.quantization(index).scale) * (np.float32(1) / np.float32(site.to.scale))
    steps = np.arange(256, dtype=np.float32) * ratio + np.float32(-stored_zero(source)) * ratio
    values = round_away(steps) + site.to.zero_point
    return part.like(tables.look_up(site.builder, part.tensor(part.order), values), part.order)


@lowers("PACK", ANY)
def _pack(site: Site) -> Value:
    return moves.stack(site.alike(), site.options["axis"])


@lowers("UNPACK", ANY)
def _unpack(site: Site) -> list[Value]:
    x = site.input()
    axis = x.axis(site.options["axis"])
    return [part.squeeze(axis) for part in moves.split(x, axis, [1] * len(site.operator.outputs))]


@lowers("SPLIT", ANY)
def _split(site: Site) -> list[Value]:
    x = site.input(1)
    return moves.chunks(x, x.axis(site.integer(0)), len(site.operator.outputs))


@lowers("SPLIT_V", ANY)
def _split_unevenly(site: Site) -> list[Value]:
    x, sizes = site.input(), site.integers(1)
    axis = x.axis(site.integer(2))
    return moves.split(x, axis, [x.shape[axis] - sum(sizes) - 1 if size == -1 else size for size in sizes])


@lowers("PAD PADV2", ANY)
def _pad(site: Site) -> Value:
    x = site.input()
    zero = 0 if site.result.type == "int16" else stored_zero(site.result)  # as in TFLite Micro
    filler = site.alike(0, 2)[1] if site.has(2) else zero
    return moves.pad(x, _pairs(site, 1, x.rank), filler)


@lowers("MIRROR_PAD", ANY)
def _mirror_pad(site: Site) -> Value:
    x, gap = site.input(), site.options["mode"] == "REFLECT"
    for axis, (before, after) in enumerate(_pairs(site, 1, x.rank)):
        extent = x.shape[axis]
        if max(before, after) > extent - gap:
            raise Unsupported(
                f"axis {axis} of {list(x.shape)} is too short to mirror {max(before, after)} values"
            )
        sides = range(gap, gap + before)[::-1], range(extent), range(extent - gap - after, extent - gap)[::-1]
        x = moves.concat([moves.section(x, axis, side) for side in sides if side], axis)
    return x


@lowers("TILE", ANY)
def _tile(site: Site) -> Value:
    return moves.tile(site.input(), site.integers(1))


@lowers("BROADCAST_TO", ANY)
def _broadcast(site: Site) -> Value:
    return moves.broadcast(site.input(), site.integers(1))


@lowers("SPACE_TO_DEPTH", ANY)
def _space_to_depth(site: Site) -> Value:
    x, size = site.input(), site.options["block_size"]
    batch, height, width, channels = x.shape
    blocks = x.reshape((batch * height // size, size, width // size, size * channels))
    return blocks.transpose((0, 2, 1, 3)).reshape((batch, height // size, width // size, -1))


@lowers("DEPTH_TO_SPACE", ANY)
def _depth_to_space(site: Site) -> Value:
    x, size = site.input(), site.options["block_size"]
    batch, height, width, channels = x.shape
    blocks = x.reshape((batch * height, width, size, channels // size))
    return blocks.transpose((0, 2, 1, 3)).reshape((batch, height * size, width * size, -1))


@lowers("SPACE_TO_BATCH_ND", ANY, "It pads with the zero point, where TFLite Micro pads with unset memory.")
def _space_to_batch(site: Site) -> Value:
    x, block = site.input(), site.integers(1)
    count = len(block)
    x = moves.pad(x, [(0, 0), *_pairs(site, 2, count), (0, 0)], stored_zero(site.result))
    outer = [extent // size for extent, size in zip(x.shape[1:-1], block, strict=True)]
    blocks = x.reshape(
        (x.shape[0], *(n for pair in zip(outer, block, strict=True) for n in pair), x.shape[-1])
    )
    order = (*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), 2 * count + 1)
    return blocks.transpose(order).reshape((-1, *outer, x.shape[-1]))


@lowers("BATCH_TO_SPACE_ND", ANY)
def _batch_to_space(site: Site) -> Value:
    x, block = site.input(), site.integers(1)
    count = len(block)
    blocks = x.reshape((*block, x.shape[0] // prod(block), *x.shape[1:]))
    order = (count, *(n for axis in range(count) for n in (count + 1 + axis, axis)), 2 * count + 1)
    extents = [extent * size for extent, size in zip(x.shape[1:-1], block, strict=True)]
    whole = blocks.transpose(order).reshape((-1, *extents, x.shape[-1]))
    return moves.pad(whole, [(0, 0), *((-low, -high) for low, high in _pairs(site, 2, count)), (0, 0)])


@lowers("SHAPE", ANY, "Folded.")
def _shape(site: Site) -> Value:
    return _typed(site, site.input().shape)


@lowers("RANK", ANY, "Folded.")
def _rank(site: Site) -> Value:
    return _typed(site, site.input().rank)


@lowers("BROADCAST_ARGS", WHOLE, "Folded.")
def _broadcast_shapes(site: Site) -> Value:
    return _typed(site, np.broadcast_shapes(tuple(site.integers(0)), tuple(site.integers(1))))


@lowers("RANGE", (*FLOAT, *WHOLE), "Folded.")
def _range(site: Site) -> Value:
    start, end, step = (site.array(index).item() for index in range(3))
    checked_shape([np.ceil((end - start) / step)])
    return _typed(site, np.arange(start, end, step))


@lowers("FILL", ANY)
def _fill(site: Site) -> Value:
    return moves.broadcast(site.input(1).reshape(()), site.integers(0))


@lowers("ZEROS_LIKE", ANY, "Like TFLite, it stores 0 whatever the zero point.")
def _zeros(site: Site) -> Value:
    return site.input().full(site.input().shape)
