"""Float recurrent cells, and running one along a sequence."""

from collections.abc import Callable, Sequence

from tosa_deploy.importers.lowerings.arrays.arithmetic import cast, where
from tosa_deploy.importers.lowerings.arrays.dtypes import INT32
from tosa_deploy.importers.lowerings.arrays.indexing import take
from tosa_deploy.importers.lowerings.arrays.loops import Values, scan
from tosa_deploy.importers.lowerings.arrays.moves import chunks, split
from tosa_deploy.importers.lowerings.arrays.value import Value

Function = Callable[[Value], Value]
Cell = Callable[[Value, Values], Values]
"""From a step's input [batch, features] and the states to the next states. The first is its result."""


def lstm_step(
    sums: Value, cell: Value, functions: Sequence[Function], peepholes: Values = (), coupled: bool = False
) -> Values:
    """`sums` holds the input, output and forget gates and the candidate, in this order, as do `peepholes`."""
    gate, squash, shape_output = functions
    size = cell.shape[-1]
    gates, candidate = split(sums, -1, [3 * size, size])
    if peepholes:
        entry, leave, keep = chunks(gates, -1, 3)
        entry, keep = gate(entry + peepholes[0] * cell), gate(keep + peepholes[2] * cell)
    else:
        entry, leave, keep = chunks(gate(gates), -1, 3)
    cell = (1 - entry if coupled else keep) * cell + entry * squash(candidate)
    return [(gate(leave + peepholes[1] * cell) if peepholes else leave) * shape_output(cell), cell]


def gru_step(
    inputs: Value, hidden: Value, recur: Sequence[Function], functions: Sequence[Function], reset_after: bool
) -> Values:
    """`inputs` holds the update and reset gates and the candidate. `recur` are the two recurrent products."""
    gate, squash = functions
    size = hidden.shape[-1]
    gates, candidate = split(inputs, -1, [2 * size, size])
    update, reset = chunks(gate(gates + recur[0](hidden)), -1, 2)
    candidate = squash(candidate + (reset * recur[1](hidden) if reset_after else recur[1](reset * hidden)))
    return [candidate + update * (hidden - candidate)]


def run_cell(
    cell: Cell, x: Value, states: Values, backwards: bool, lengths: Value | None, collect: bool
) -> tuple[Values, Value | None]:
    """The last states, and every step's result if `collect`. `x` is [steps, batch, features].

    Past its length, a sequence keeps its states and gives zeros.
    """
    x = x.like(x.tensor())  # transposed once, if at all, and not in every step

    def step(number: Value, before: Values) -> tuple[Values, Values]:
        after = cell(take(x, number, 0), before)
        result = after[0]
        if lengths is not None:
            is_running = (cast(lengths, INT32) > number).reshape((-1, 1))
            after = [where(is_running, new, old) for new, old in zip(after, before, strict=True)]
            result = where(is_running, result, 0)
        return after, [result] if collect else []

    last, results = scan(x, x.shape[0], states, step, backwards)
    return last, results[0] if collect else None
