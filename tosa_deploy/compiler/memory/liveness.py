"""When each tensor is needed. Passes ask it of a body's nodes, and the arena of a listing's calls."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from tosa_deploy.compiler.ir import Body, View
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.graph import Tensor


class Lifetime(NamedTuple):
    """The first and last time that need a tensor: -1 for an input, and one past the end for an output."""

    first: int
    last: int


def find_lifetimes(
    inputs: Iterable[Tensor],
    uses: Sequence[Iterable[Tensor]],
    outputs: Iterable[Tensor],
    loops: Iterable[range] = (),
) -> dict[Tensor, Lifetime]:
    """`uses` has the tensors that are read or written at each time. Constants have no lifetime."""
    firsts = dict.fromkeys(inputs, -1)
    lasts = dict(firsts)
    loop_ends = {loop.start: loop[-1] for loop in loops}
    open_loops: list[int] = []
    for time, tensors in enumerate(uses):
        if time in loop_ends:
            open_loops.append(time)
        for tensor in tensors:
            if tensor.data is None:
                # What was made before a loop and is used in it must last through every iteration.
                outermost = bisect_right(open_loops, firsts.setdefault(tensor, time))
                lasts[tensor] = loop_ends[open_loops[outermost]] if outermost < len(open_loops) else time
        if open_loops and loop_ends[open_loops[-1]] == time:
            open_loops.pop()
    lasts.update(dict.fromkeys(outputs, len(uses)))
    return {tensor: Lifetime(first, lasts[tensor]) for tensor, first in firsts.items()}


def bytes_in_use(lifetimes: dict[Tensor, Lifetime], times: int, on_entry: bool = False) -> list[int]:
    """At each time. With `on_entry`, less the tensors that are made at that time."""
    changes = [0] * (times + 2)
    for tensor, (first, last) in lifetimes.items():
        changes[max(first + on_entry, 0)] += (size := byte_size(tensor))
        changes[last + 1] -= size
    return list(accumulate(changes[:times]))


class Timeline:
    """The nodes of a body that do something, and the lifetimes of their tensors as positions among those."""

    def __init__(self, body: Body) -> None:
        self._roots = body.roots()
        self.nodes = [node for node in body.nodes if not isinstance(node, View)]
        uses = [map(self.root, (*node.reads, *node.writes)) for node in self.nodes]
        self.lifetimes = find_lifetimes(body.inputs, uses, map(self.root, body.outputs))

    def root(self, tensor: Tensor) -> Tensor:
        return self._roots.get(tensor, tensor)
