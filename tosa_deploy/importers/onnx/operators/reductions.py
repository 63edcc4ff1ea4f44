"""Reductions, running totals and choosing the largest."""

from collections.abc import Callable, Sequence
from math import inf

import numpy as np

from tosa_deploy.importers.lowerings.arrays import reductions
from tosa_deploy.importers.lowerings.arrays.arithmetic import absolute, cast, equal, sqrt, where
from tosa_deploy.importers.lowerings.arrays.dtypes import BOOL, FLOAT, INT64
from tosa_deploy.importers.lowerings.arrays.loops import Values, scan
from tosa_deploy.importers.lowerings.arrays.reductions import argmax, extreme, reduce
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx import integer_forms
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.table import operator

_AXES = "Constant axes"


def _log_sum_exp(x: Value, axes: Sequence[int]) -> Value:
    top = reduce("MAX", x, axes)
    top = where(absolute(top) < inf, top, 0)
    return reduce("SUM", (x - top).apply("EXP"), axes).apply("LOG") + top


_EXACT: dict[str, Callable[[Value, Sequence[int]], Value]] = {
    "ReduceProd": lambda x, axes: reduce("PRODUCT", x, axes),
    "ReduceL1": lambda x, axes: reduce("SUM", absolute(x), axes),
    "ReduceSumSquare": lambda x, axes: reduce("SUM", x * x, axes),
}
_IN_FLOAT: dict[str, Callable[[Value, Sequence[int]], Value]] = {
    "ReduceL2": lambda x, axes: sqrt(reduce("SUM", x * x, axes)),
    "ReduceLogSum": lambda x, axes: reduce("SUM", x, axes).apply("LOG"),
    "ReduceLogSumExp": _log_sum_exp,
}


def _axes(node: Node, x: Value, axes: Value | None) -> list[int]:
    chosen = node.ints(axes, "axes") or ([] if node.get("noop_with_empty_axes") else range(x.rank))
    return sorted(set(map(x.axis, chosen)))


def _shaped(node: Node, result: Value, axes: Sequence[int]) -> Value:
    return result if node["keepdims"] else node.scales.moved(lambda result: result.squeeze(*axes), result)


@operator(*_EXACT, *_IN_FLOAT, limits=_AXES)
def reduction(node: Node, x: Value, axes: Value | None = None) -> Value:
    chosen, name = _axes(node, x, axes), node.name
    if name in _EXACT:
        return _shaped(node, _EXACT[name](x, chosen), chosen)
    return _shaped(node, cast(_IN_FLOAT[name](cast(x, FLOAT), chosen), x.dtype), chosen)


@operator("ReduceSum", "ReduceMean", limits=_AXES, integer=True)
def total(node: Node, x: Value, axes: Value | None = None) -> Value:
    chosen, is_mean = _axes(node, x, axes), node.name == "ReduceMean"
    result = reductions.mean(x, chosen) if is_mean else reduce("SUM", x, chosen)
    return _shaped(node, integer_forms.total(node.scales, result, x, chosen, is_mean), chosen)


@operator("ReduceMax", "ReduceMin", limits=_AXES, integer=True)
def largest(node: Node, x: Value, axes: Value | None = None) -> Value:
    chosen, kind = _axes(node, x, axes), node.name[-3:].upper()
    return _shaped(node, node.scales.moved(lambda x: reduce(kind, x, chosen), x), chosen)


def _descending(x: Value) -> Value:
    """Values in the opposite order. Negating the least integer would overflow."""
    return -x if x.is_float else ~x


@operator("ArgMax", "ArgMin", integer=True)
def position(node: Node, x: Value) -> Value:
    x = exact.integers if (exact := node.scales.exact.get(x)) else x
    x = x if node.name == "ArgMax" else _descending(x)
    found = argmax(x, node["axis"], last=bool(node.get("select_last_index")))
    return _shaped(node, cast(found, INT64), [node["axis"]])


@operator("CumSum", "CumProd", limits="A constant axis")
def cumulative(node: Node, x: Value, axis: Value) -> Value:
    combine, neutral = (Value.__add__, 0) if node.name == "CumSum" else (Value.__mul__, 1)
    along = x.axis(node.number(axis))
    return reductions.cumulative(combine, neutral, x, along, node["exclusive"], node["reverse"])


@operator("TopK", limits="A constant K")
def top_k(node: Node, x: Value, k: Value | None = None) -> list[Value]:
    count, rows = node.number(k) if k else node["k"], x.move_axis(node["axis"], -1)
    if not 0 <= count <= rows.shape[-1]:
        raise ValueError(f"it cannot take {count} of {rows.shape[-1]} values")
    kind = "MAX" if node.get("largest", 1) else "MIN"

    def step(_: Value, states: Values) -> tuple[Values, Values]:
        best = reduce(kind, where(states[0], rows, extreme(rows, kind)), [-1])
        index = argmax(equal(rows, best) & states[0], -1)
        return [states[0] & ~equal(index, np.arange(rows.shape[-1]))], [best, cast(index, INT64)]

    results = scan(x, count, [node.constant(True, BOOL).full(rows.shape, 1)], step)[1]
    return [one.squeeze(-1).move_axis(0, node["axis"]) for one in results]
