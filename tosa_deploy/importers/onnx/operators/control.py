"""If, Loop and Scan. A constant condition leaves no trace, and a long loop becomes WHILE_LOOP."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tosa_deploy.importers.lowerings.arrays import loops, moves
from tosa_deploy.importers.lowerings.arrays.arithmetic import minimum
from tosa_deploy.importers.lowerings.arrays.dtypes import BOOL, Unsupported
from tosa_deploy.importers.lowerings.arrays.indexing import take
from tosa_deploy.importers.lowerings.arrays.loops import LONGEST_UNROLLED, Values
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.refusals import Refusals
from tosa_deploy.importers.onnx.table import operator

MOST_STEPS = 1024
"""Of a loop that must be unrolled, because its body's shapes depend on the step."""


@operator("If", limits="Unless the condition is constant, both branches give the same shapes")
def branch(node: Node, condition: Value) -> list[Any]:
    then, otherwise = node["then_branch"], node["else_branch"]
    if condition.data is not None:
        return node.run(then if condition.data.item() else otherwise, [])
    try:
        return loops.branch(condition, lambda: node.run(then, []), lambda: node.run(otherwise, []))
    except Refusals as refusals:
        try:
            node.run(otherwise, [])
        except Refusals as others:
            refusals.findings += others.findings
        raise


@operator("Loop", limits="States keep their shapes, and scan outputs need a constant number of steps")
def loop(node: Node, limit: Value | None = None, condition: Value | None = None, *states: Any) -> list[Any]:
    count = None if limit is None or limit.data is None else max(int(limit.data.item()), 0)
    is_bounded = limit is None or count is not None
    if is_bounded and (results := _unrolled(node, count, condition, states, LONGEST_UNROLLED)):
        return results
    try:
        return _rolled(node, limit, condition, states)
    except (Unsupported, Refusals):
        with suppress(Refusals):
            if is_bounded and (results := _unrolled(node, count, condition, states, MOST_STEPS)):
                return results
        raise


def _unrolled(
    node: Node, count: int | None, condition: Value | None, states: Sequence[Any], most: int
) -> list[Any] | None:
    """None unless the loop is known to end within `most` steps."""
    going = condition or node.constant(True, BOOL)
    rows: list[Values] = []
    while len(rows) != count and (going.data is None or going.data.item()):
        if going.data is None or len(rows) == most:
            return None
        after, *results = node.run(node["body"], [node.constant(len(rows)), going, *states])
        going, states = after if condition else going, results[: len(states)]
        rows.append(results[len(states) :])
    if not rows and any(node.wanted[len(states) :]):
        raise Unsupported("it has no steps, so its scan outputs are empty")
    return [*states, *(moves.stack(column) for column in zip(*rows, strict=True))]


def _rolled(node: Node, limit: Value | None, condition: Value | None, states: Sequence[Any]) -> list[Any]:
    if not all(isinstance(state, Value) and state.size for state in states):
        raise Unsupported(
            "a state is empty, a sequence or an optional value, and the number of steps is not small"
        )
    true = node.constant(True, BOOL)
    if any(node.wanted[len(states) :]):
        return _counted(node, limit, condition, states)

    def test(values: Values) -> Value:
        return (
            values[1] & (values[0] < minimum(limit.reshape(()), np.array(2**31 - 1))) if limit else values[1]
        )

    def body(values: Values) -> Values:
        going, *results = node.run(node["body"], [values[0], true, *values[2:]])
        return [values[0] + 1, going.reshape(()) if condition else true, *results[: len(states)]]

    return [*loops.repeat_while([node.constant(0), (condition or true).reshape(()), *states], test, body)[2:]]


def _counted(node: Node, limit: Value | None, condition: Value | None, states: Values) -> list[Value]:
    """A loop with scan outputs, whose length is the number of steps."""
    unknown = Unsupported("the length of its scan outputs is not known before it runs")
    if limit is None or limit.data is None or (condition and condition.data is None):
        raise unknown

    def step(number: Value, before: Values) -> tuple[Values, Values]:
        going, *results = node.run(
            node["body"], [limit.like(number.held), node.constant(True, BOOL), *before]
        )
        if condition and (going.data is None or not going.data.item()):
            raise unknown
        return results[: len(states)], results[len(states) :]

    last, stacked = loops.scan(limit, node.number(limit), states, step)
    return [*last, *stacked]


@operator("Scan", limits="In opset 8, without sequence lengths")
def scan(node: Node, *operands: Any) -> list[Value]:
    if node.opset > 8:
        return _scan(node, operands, node.get("scan_input_directions"))
    if operands[0] is not None:
        raise Unsupported("sequence lengths are not supported")
    samples = [
        [take(one, np.array(index), 0) for one in operands[1:]] for index in range(operands[1].shape[0])
    ]
    results = [_scan(node, sample, node.get("directions")) for sample in samples]
    return [moves.stack(column) for column in zip(*results, strict=True)]


def _scan(node: Node, operands: Values, reversed_inputs: list[int] | None) -> list[Value]:
    count = node["num_scan_inputs"]
    states, inputs = operands[:-count], []
    for x, axis, backwards in zip(
        operands[-count:],
        node.get("scan_input_axes") or [0] * count,
        reversed_inputs or [0] * count,
        strict=True,
    ):
        x = x.move_axis(axis, 0)
        inputs.append(x.like((moves.reverse(x, 0) if backwards else x).tensor()))

    def step(number: Value, before: Values) -> tuple[Values, Values]:
        results = node.run(node["body"], [*before, *(take(x, number, 0) for x in inputs)])
        return results[: len(states)], results[len(states) :]

    last, stacked = loops.scan(inputs[0], inputs[0].shape[0], states, step)
    axes, directions = (
        node.get(f"scan_output_{name}") or [0] * len(stacked) for name in ("axes", "directions")
    )
    outputs = zip(stacked, axes, directions, strict=True)
    return [
        *last,
        *((moves.reverse(y, 0) if backwards else y).move_axis(0, axis) for y, axis, backwards in outputs),
    ]
