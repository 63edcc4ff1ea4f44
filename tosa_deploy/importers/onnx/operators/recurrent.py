"""LSTM, GRU and RNN."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from tosa_deploy.importers.lowerings.arrays import activations, moves, recurrent
from tosa_deploy.importers.lowerings.arrays.arithmetic import clamp, where
from tosa_deploy.importers.lowerings.arrays.dtypes import FLOAT, Unsupported
from tosa_deploy.importers.lowerings.arrays.indexing import take
from tosa_deploy.importers.lowerings.arrays.loops import Values
from tosa_deploy.importers.lowerings.arrays.products import dense
from tosa_deploy.importers.lowerings.arrays.recurrent import Cell, Function
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.table import operator

_FUNCTIONS: dict[str, tuple[Callable[..., Value], tuple[float, ...]]] = {
    "relu": (activations.relu, ()),
    "tanh": (activations.tanh, ()),
    "sigmoid": (activations.sigmoid, ()),
    "softsign": (activations.softsign, ()),
    "softplus": (activations.softplus, ()),
    "leakyrelu": (activations.leaky_relu, (0.01,)),
    "thresholdedrelu": (lambda x, alpha: where(x > alpha, x, 0), (1.0,)),
    "elu": (activations.elu, (1.0,)),
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1.0, 0.0)),
    "scaledtanh": (lambda x, alpha, beta: activations.tanh(x * beta) * alpha, (1.0, 1.0)),
    "hardsigmoid": (activations.hard_sigmoid, (0.2, 0.5)),
}
"""Each with the defaults of the parameters that it takes."""


def _functions(node: Node, defaults: Sequence[str], direction: int, clipped: int) -> list[Function]:
    """Those of one direction. The first `clipped` have their inputs limited by the attribute `clip`."""
    given: list[Iterator[float]] = [iter(node.get(f"activation_{name}", ())) for name in ("alpha", "beta")]

    def bound(index: int, name: str) -> Function:
        if name.lower() not in _FUNCTIONS:
            raise Unsupported(f"its activation '{name}' is not supported")
        function, usual = _FUNCTIONS[name.lower()]
        parameters = [next(values, default) for values, default in zip(given, usual, strict=False)]
        limit = node.get("clip") if index % len(defaults) < clipped else None
        return lambda x: function(clamp(x, -limit, limit) if limit else x, *parameters)

    functions = [bound(*pair) for pair in enumerate(node.get("activations") or [*defaults] * 2)]
    return functions[direction * len(defaults) : (direction + 1) * len(defaults)]


def of_direction(value: Value, direction: int) -> Value:
    return take(value, np.array(direction), 0)


def _biases(bias: Value | None, weights: Value, direction: int) -> list[Value]:
    """For the input's product and for the state's."""
    return moves.chunks(
        of_direction(bias, direction) if bias else weights.full((2 * weights.shape[1],)), 0, 2
    )


def _run(
    node: Node,
    x: Value,
    size: int,
    lengths: Value | None,
    starts: Sequence[Value | None],
    cell: Callable[[int], Cell],
) -> list[Value | None]:
    mode = node.choice("direction", "forward", "reverse", "bidirectional")
    directions = [False, True] if mode == "bidirectional" else [mode == "reverse"]
    if batch_first := node.get("layout"):
        x, starts = x.move_axis(0, 1), [start and start.move_axis(0, 1) for start in starts]
    if lengths and lengths.data is not None and (lengths.data == x.shape[0]).all():
        lengths = None
    ends, sequences, zeros = [], [], x.constant(0, x.dtype if x.is_float else FLOAT).full((x.shape[1], size))
    for direction, backwards in enumerate(directions):
        states = [of_direction(start, direction) if start else zeros for start in starts]
        last, sequence = recurrent.run_cell(cell(direction), x, states, backwards, lengths, node.wants(0))
        ends.append([where((lengths > 0).reshape((-1, 1)), state, 0) for state in last] if lengths else last)
        sequences += [sequence] if sequence else []
    finals = [moves.stack(column, 1 if batch_first else 0) for column in zip(*ends, strict=True)]
    # [steps, batch, directions, size], as layers take it
    joined = moves.stack(sequences, 2) if sequences else None
    return [joined and joined.transpose((1, 0, 2, 3) if batch_first else (0, 2, 1, 3)), *finals]


@operator("RNN")
def rnn(
    node: Node,
    x: Value,
    weights: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
) -> list[Value | None]:
    def cell(direction: int) -> Cell:
        (function,), (first, second) = (
            _functions(node, ["tanh"], direction, 1),
            _biases(bias, weights, direction),
        )
        w, r = of_direction(weights, direction), of_direction(recurrence, direction)
        return lambda x, states: [function(dense(x, w, first + second) + dense(states[0], r))]

    return _run(node, x, recurrence.shape[2], lengths, [hidden], cell)


@operator("GRU")
def gru(
    node: Node,
    x: Value,
    weights: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
) -> list[Value | None]:
    size = recurrence.shape[2]

    def cell(direction: int) -> Cell:
        functions, (first, second) = (
            _functions(node, ["sigmoid", "tanh"], direction, 2),
            _biases(bias, weights, direction),
        )
        parts = (
            moves.split(one, 0, [2 * size, size]) for one in (of_direction(recurrence, direction), second)
        )
        recur = [partial(dense, weights=r, bias=b) for r, b in zip(*parts, strict=True)]
        w, reset_after = of_direction(weights, direction), node["linear_before_reset"]
        return lambda x, states: recurrent.gru_step(
            dense(x, w, first), states[0], recur, functions, reset_after
        )

    return _run(node, x, size, lengths, [hidden], cell)


@operator("LSTM")
def lstm(
    node: Node, x: Value, weights: Value, recurrence: Value, *optional: Value | None
) -> list[Value | None]:
    def sums(direction: int, row: Value, hidden: Value) -> Value:
        first, second = _biases(optional[0] if optional else None, weights, direction)
        return dense(row, of_direction(weights, direction), first + second) + dense(
            hidden, of_direction(recurrence, direction)
        )

    return run_lstm(node, x, recurrence.shape[2], sums, None, *optional[1:])


def run_lstm(
    node: Node,
    x: Value,
    size: int,
    sums: Callable[[int, Value, Value], Value],
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    memory: Value | None = None,
    peepholes: Value | None = None,
) -> list[Value | None]:
    """`sums` gives a direction's gates from a step's input and the hidden state."""

    def cell(direction: int) -> Cell:
        functions = _functions(node, ["sigmoid", "tanh", "tanh"], direction, 2)
        offsets = Value.__add__(*moves.chunks(of_direction(bias, direction), 0, 2)) if bias else 0
        peeps = moves.chunks(of_direction(peepholes, direction), 0, 3) if peepholes else []

        def step(row: Value, states: Values) -> Values:
            gates = sums(direction, row, states[0]) + offsets
            return recurrent.lstm_step(gates, states[1], functions, peeps, node.get("input_forget", 0))

        return step

    return _run(node, x, size, lengths, [hidden, memory], cell)
