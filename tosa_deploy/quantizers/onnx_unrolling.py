"""Writes LSTM, GRU and RNN nodes out as plain operators, step by step, since the quantizer skips them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tosa_deploy.spec.elements import Array

_MOST_STEPS = 256

_GATES = {"RNN": "h", "GRU": "zrh", "LSTM": "iofc"}
"""In the order of their rows in the weights."""
_FUNCTIONS = {"RNN": [b"Tanh"], "GRU": [b"Sigmoid", b"Tanh"], "LSTM": [b"Sigmoid", b"Tanh", b"Tanh"]}


def unroll_recurrences(
    model: onnx.ModelProto, is_wanted: Callable[[onnx.NodeProto], bool]
) -> list[list[str]]:
    """Changes the model. Returns, for each value of a cell, its tensor in every step."""
    graph, nodes, groups = model.graph, list[onnx.NodeProto](), list[list[str]]()
    constants = {one.name: one for one in graph.initializer}
    shapes = {
        one.name: [extent.dim_value for extent in one.type.tensor_type.shape.dim]
        for one in (*graph.input, *graph.value_info, *graph.output)
    }
    for node in graph.node:
        if (
            node.op_type in _GATES
            and is_wanted(node)
            and _is_plain(node, constants, shapes.get(node.input[0], ()))
        ):
            unrolled = _Unrolled(node, constants, shapes[node.input[0]])
            nodes += unrolled.nodes
            graph.initializer.extend(unrolled.constants)
            groups += unrolled.groups.values()
        else:
            nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)
    return groups


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {one.name: helper.get_attribute_value(one) for one in node.attribute}


def _is_plain(node: onnx.NodeProto, constants: Mapping[str, onnx.TensorProto], shape: Sequence[int]) -> bool:
    """As frameworks export them: constant weights, no peepholes or clipping, and sequences of full length."""
    attributes = _attributes(node)
    _, weights, recurrence, bias, lengths, _, _, peepholes = [*node.input, *[""] * 8][:8]
    usual = _FUNCTIONS[node.op_type]
    functions = attributes.get("activations", usual)
    if len(shape) != 3 or not all(shape) or shape[0] > _MOST_STEPS or peepholes:
        return False
    if lengths and (
        lengths not in constants or (numpy_helper.to_array(constants[lengths]) != shape[0]).any()
    ):
        return False
    return (
        all(name in constants for name in (weights, recurrence, bias) if name)
        and constants[weights].data_type == onnx.TensorProto.FLOAT
        and (functions in (usual, usual * 2) or (node.op_type == "RNN" and set(functions) == {b"Relu"}))
        and not any(attributes.get(name) for name in ("clip", "input_forget", "layout"))
    )


class _Unrolled:
    def __init__(
        self, node: onnx.NodeProto, constants: Mapping[str, onnx.TensorProto], shape: Sequence[int]
    ) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.groups: dict[str, list[str]] = defaultdict(list)
        self._node, self._attributes = node, _attributes(node)
        self._steps, self._batch, width = shape
        x, weights, recurrence, bias, _, *starts = [*node.input, *[""] * 7][:7]
        self._weights, self._recurrence = (
            numpy_helper.to_array(constants[one]) for one in (weights, recurrence)
        )
        directions, rows, self._size = self._recurrence.shape
        self._bias = (
            numpy_helper.to_array(constants[bias]) if bias else np.zeros((directions, 2 * rows), np.float32)
        )
        self._scope = node.name
        self._zero = self._constant(np.zeros((self._batch, self._size), np.float32))
        starts = [
            "" if one in constants and not numpy_helper.to_array(constants[one]).any() else one
            for one in starts
        ]
        self._results: list[str] = []
        self._rows = self._reshaped(x, -1, width)
        runs = [self._run(index, starts[: 1 + (node.op_type == "LSTM")]) for index in range(directions)]
        self._scope = node.name
        # Y has each step's state for each direction, and Y_h and Y_c have the last.
        results = [
            [run[0][step] for step in range(self._steps) for run in runs],
            *zip(*(run[1] for run in runs), strict=True),
        ]
        for position, (name, parts) in enumerate(zip(node.output, results, strict=False)):
            if name:
                joined = self._add("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]
                self.groups[f"{node.name}/result{position}"] += (
                    [joined, name] if directions > 1 else [joined, name, *parts]
                )
                leading = [directions] if position else [self._steps, directions]
                self._reshaped(joined, *leading, self._batch, self._size)
                self.nodes[-1].output[0] = name

    def _run(self, direction: int, starts: Sequence[str]) -> tuple[list[str], list[str]]:
        """Each step's hidden state, and the last of all states."""
        kind, self._scope = self._node.op_type, f"{self._node.name}/{'back' if direction else 'forth'}"
        gates, stacks = _GATES[kind], (self._weights, self._recurrence, self._bias)
        w, r, b = (np.split(one[direction], len(gates) * (1 + (one is self._bias))) for one in stacks)
        self._recurrent = {
            gate: (self._constant(r[index]), self._constant(b[len(gates) + index]))
            for index, gate in enumerate(gates)
        }
        # The input's share of every step is one product.
        products = {
            gate: self._add("Gemm", self._rows, self._constant(w[index]), self._constant(b[index]), transB=1)
            for index, gate in enumerate(gates)
        }
        states = [
            self._reshaped(self._slice(start, direction, 1), self._batch, self._size) if start else self._zero
            for start in starts
        ]
        order, hidden = list(range(self._steps)), {}
        for step in order[::-1] if direction or self._attributes.get("direction") == b"reverse" else order:
            given = {
                gate: self._slice(one, step * self._batch, self._batch) for gate, one in products.items()
            }
            first = len(self._results)
            states = {"RNN": self._rnn, "GRU": self._gru, "LSTM": self._lstm}[kind](given, *states)
            for place, name in enumerate(self._results[first:]):
                self.groups[f"{self._scope}/{place}"].append(name)
            hidden[step] = states[0]
        return [hidden[step] for step in order], states

    def _recur(self, gate: str, hidden: str) -> str:
        return self._add("Gemm", hidden, *self._recurrent[gate], transB=1)

    def _gate(self, function: str, gate: str, given: Mapping[str, str], hidden: str) -> str:
        return self._add(function, self._add("Add", given[gate], self._recur(gate, hidden)))

    def _rnn(self, given: Mapping[str, str], *states: str) -> list[str]:
        return [self._gate(self._attributes.get("activations", [b"Tanh"])[0].decode(), "h", given, states[0])]

    def _gru(self, given: Mapping[str, str], *states: str) -> list[str]:
        (hidden,) = states
        update, reset = (self._gate("Sigmoid", gate, given, hidden) for gate in "zr")
        if self._attributes.get("linear_before_reset"):
            recalled = self._add("Mul", reset, self._recur("h", hidden))
        else:
            recalled = self._recur("h", self._add("Mul", reset, hidden))
        fresh = self._add("Tanh", self._add("Add", given["h"], recalled))
        # In this form an update gate of 1 keeps the state exactly, however it is rounded.
        rest = self._add("Sub", self._constant(np.ones((), np.float32)), update)
        return [self._add("Add", self._add("Mul", update, hidden), self._add("Mul", rest, fresh))]

    def _lstm(self, given: Mapping[str, str], *states: str) -> list[str]:
        hidden, cell = states
        input_gate, output_gate, forget_gate = (self._gate("Sigmoid", gate, given, hidden) for gate in "iof")
        fresh = self._add("Mul", input_gate, self._gate("Tanh", "c", given, hidden))
        cell = self._add("Add", self._add("Mul", forget_gate, cell), fresh)
        return [self._add("Mul", output_gate, self._add("Tanh", cell)), cell]

    def _slice(self, value: str, start: int, count: int) -> str:
        return self._add("Slice", value, *(self._constant(np.array([one])) for one in (start, start + count)))

    def _reshaped(self, value: str, *shape: int) -> str:
        return self._add("Reshape", value, self._constant(np.array(shape)))

    def _constant(self, values: Array) -> str:
        typed = values.astype(np.int64) if values.dtype.kind == "i" else values
        self.constants.append(numpy_helper.from_array(typed, f"{self._scope}/constant_{len(self.constants)}"))
        return str(self.constants[-1].name)

    def _add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        """A state of zeros has no range to give it a scale, so its products and sums are worked out here."""
        if self._zero in inputs and kind in ("Mul", "Add"):
            name = self._zero if kind == "Mul" else inputs[inputs[0] == self._zero]
        else:
            name = f"{self._scope}/{kind}_{len(self.nodes)}"
            part = f"{self._node.name};{kind}_{len(self.nodes)}"
            self.nodes.append(helper.make_node(kind, inputs, [name], part, **attributes))
        self._results.append(name)
        return name
