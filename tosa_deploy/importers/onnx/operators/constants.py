"""Operators whose results are known when the model is imported."""

from math import ceil
from typing import Any

import numpy as np

from tosa_deploy.importers.lowerings.arrays.dtypes import FLOAT, INT64, Unsupported, checked_shape
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx.model import dtype_of
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.table import operator

_CONSTANT_ONLY = "Constant inputs only"


@operator("Constant")
def constant(node: Node) -> Value:
    (name,) = (attribute.name for attribute in node.proto.attribute)
    if "string" in name:
        raise Unsupported("tensors of strings are not supported")
    return node.constant(node[name], FLOAT if "float" in name else INT64 if "int" in name else None)


@operator("ConstantOfShape", limits="A constant shape")
def constant_of_shape(node: Node, shape: Value) -> Value:
    filler = node.constant(node.get("value", np.zeros(1, np.float32)), None)
    return filler.full(node.ints(shape), filler.array.item())


@operator("Shape")
def shape(node: Node, x: Value) -> Value:
    return node.constant(x.shape[node.get("start", 0) : node.get("end")])


@operator("Size")
def size(node: Node, x: Value) -> Value:
    return node.constant(x.size)


@operator("Range", limits=_CONSTANT_ONLY)
def count(node: Node, start: Value, limit: Value, delta: Value) -> Value:
    first, end, step = (node.number(value) for value in (start, limit, delta))
    (length,) = checked_shape([max(ceil((end - first) / step), 0)])
    return start.constant(first + np.arange(length) * step)


@operator("EyeLike")
def eye_like(node: Node, x: Value) -> Value:
    rows, columns = x.shape
    return node.constant(
        np.eye(rows, columns, node["k"], bool), dtype_of(code) if (code := node.get("dtype")) else x.dtype
    )


@operator("NonZero", limits=_CONSTANT_ONLY)
def non_zero(node: Node, x: Value) -> Value:
    return node.constant(np.nonzero(np.atleast_1d(node.known(x))))


@operator("Identity", integer=True)
def identity(node: Node, x: Any) -> list[Any]:
    return [x]


@operator("Dropout", integer=True, limits="Inference only")
def dropout(node: Node, x: Value, ratio: Value | None = None, training: Value | None = None) -> list[Value]:
    if training and node.number(training) and (ratio is None or node.number(ratio)):
        raise Unsupported("it is in training mode, where it is random")
    return [x, node.constant(True, np.dtype(bool) if node.opset >= 10 else x.dtype).full(x.shape, 1)]
