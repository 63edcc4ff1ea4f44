"""Sequences and optional values. They exist only while a model is imported: as tuples, and as None."""

from typing import Any

from tosa_deploy.importers.lowerings.arrays import moves
from tosa_deploy.importers.lowerings.arrays.dtypes import BOOL, Unsupported
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.operators.movement import parts_of
from tosa_deploy.importers.onnx.table import operator

Items = tuple[Value, ...]

_MOST_ITEMS = 10_000
_POSITION = "A constant position"


@operator("SequenceConstruct", "SequenceEmpty")
def construct(node: Node, *items: Value) -> Items:
    return items


@operator("SequenceAt", limits=_POSITION)
def item(node: Node, items: Items, position: Value) -> Value:
    return items[int(node.number(position))]


@operator("SequenceInsert", limits=_POSITION)
def insert(node: Node, items: Items, value: Value, position: Value | None = None) -> Items:
    index = node.number(position) if position else len(items)
    return (*items[:index], value, *items[index:])


@operator("SequenceErase", limits=_POSITION)
def erase(node: Node, items: Items, position: Value | None = None) -> Items:
    index = range(len(items))[node.number(position) if position else -1]
    return items[:index] + items[index + 1 :]


@operator("SequenceLength")
def length(node: Node, items: Items) -> Value:
    return node.constant(len(items))


@operator("SequenceMap")
def each(node: Node, items: Items, *others: Items | Value) -> list[Items]:
    columns = [other if isinstance(other, tuple) else (other,) * len(items) for other in others]
    rows = [node.run(node["body"], operands) for operands in zip(items, *columns, strict=True)]
    return [tuple(row[index] for row in rows) for index in range(len(node.wanted))]


@operator("ConcatFromSequence")
def join(node: Node, items: Items) -> Value:
    combine = moves.stack if node["new_axis"] else moves.concat
    return node.scales.moved(lambda *values: combine(values, node["axis"]), *items)


@operator("SplitToSequence", limits="Constant sizes")
def split(node: Node, x: Value, sizes: Value | None = None) -> Items:
    axis = x.axis(node["axis"])
    if sizes and sizes.rank:
        return tuple(parts_of(node, x, axis, node.ints(sizes)))
    extent, width = x.shape[axis], node.number(sizes) if sizes else 1
    if extent > _MOST_ITEMS * width:
        raise Unsupported(f"a sequence cannot hold more than {_MOST_ITEMS:,} tensors")
    parts = parts_of(node, x, axis, [min(width, extent - start) for start in range(0, extent, width)])
    return tuple(parts if sizes or node["keepdims"] else (part.squeeze(axis) for part in parts))


@operator("Optional", "OptionalGetElement")
def optional(node: Node, value: Any = None) -> list[Any]:
    return [value]


@operator("OptionalHasElement")
def has_element(node: Node, value: Any = None) -> Value:
    return node.constant(value is not None, BOOL)
