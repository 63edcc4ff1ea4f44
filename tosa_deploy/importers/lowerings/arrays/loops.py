"""Branches and loops over values."""

from collections.abc import Callable, Sequence

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.importers.lowerings.arrays.dtypes import INT32, Unsupported
from tosa_deploy.importers.lowerings.arrays.moves import stack
from tosa_deploy.importers.lowerings.arrays.value import Value

Values = Sequence[Value]
Step = Callable[[Value, Values], tuple[Values, Values]]
"""From a step's number and the states, to the next states and the step's results."""

LONGEST_UNROLLED = 4


def branch(condition: Value, then: Callable[[], Values], otherwise: Callable[[], Values]) -> list[Value]:
    sides: list[Values] = []

    def region(side: Callable[[], Values]) -> list[Tensor]:
        sides.append(side())
        _require_alike(sides[0], sides[-1], "the branches give")
        return [value.tensor(first.order) for value, first in zip(sides[-1], sides[0], strict=True)]

    test = condition.reshape(()).tensor()
    results = condition.emitter.cond_if(test, [], lambda: region(then), lambda: region(otherwise))
    return _like(sides[0], results)


def repeat_while(states: Values, test: Callable[[Values], Value], body: Callable[[Values], Values]) -> Values:
    def next_states(*tensors: Tensor) -> list[Tensor]:
        results = body(_like(states, tensors))
        _require_alike(states, results, "from one step to the next, a state is")
        return [result.tensor(state.order) for result, state in zip(results, states, strict=True)]

    results = states[0].emitter.while_loop(
        [state.tensor(state.order) for state in states],
        lambda *tensors: test(_like(states, tensors)).reshape(()).tensor(),
        next_states,
    )
    return _like(states, results)


def scan(
    like: Value, count: int, states: Values, step: Step, backwards: bool = False
) -> tuple[Values, Values]:
    """The last states, and each result of the steps along a new first axis, by the steps' numbers."""
    if count <= LONGEST_UNROLLED:
        rows = []
        for number in reversed(range(count)) if backwards else range(count):
            states, results = step(like.constant(number, INT32), states)
            rows.append(results)
        return states, [stack(column) for column in zip(*(rows[::-1] if backwards else rows), strict=True)]
    # A trial step, which nothing uses, gives the results' shapes.
    samples = step(like.constant(0, INT32), states)[1]
    tables = [sample.full((1, count, sample.size)) for sample in samples]

    def body(values: Values) -> Values:
        number = count - 1 - values[0] if backwards else values[0]
        after, results = step(number, values[1 : 1 + len(states)])
        filled = [_with_row(*pair, number) for pair in zip(values[1 + len(states) :], results, strict=True)]
        return [values[0] + 1, *after, *filled]

    first = [like.constant(0, INT32), *states, *tables]
    _, *last = repeat_while(first, lambda values: values[0] < count, body)
    stacked = zip(last[len(states) :], samples, strict=True)
    return last[: len(states)], [table.reshape((count, *sample.shape)) for table, sample in stacked]


def _with_row(table: Value, row: Value, number: Value) -> Value:
    if table.dtype == np.bool_:
        raise Unsupported("a loop cannot collect booleans")
    operands = table, number.reshape((1, 1)), row.reshape((1, 1, -1))
    return table.like(table.emitter.emit("SCATTER", *(operand.tensor() for operand in operands)))


def _like(models: Values, tensors: Sequence[Tensor]) -> list[Value]:
    return [model.like(tensor, model.order) for model, tensor in zip(models, tensors, strict=True)]


def _require_alike(first: Values, second: Values, subject: str) -> None:
    for one, other in zip(first, second, strict=True):
        if not isinstance(one, Value) or not isinstance(other, Value):
            raise Unsupported(f"{subject} a sequence or an optional value")
        if one.shape != other.shape or not one.size:
            raise Unsupported(
                f"{subject} {list(one.shape)} and {list(other.shape)}, but shapes must be static"
            )
