"""Saves copies: a tensor can live in a variable for as long as nothing else is stored there."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tosa_deploy.compiler.ir import Body, Node, Read, Shift, Write
from tosa_deploy.compiler.ir.nodes import accesses
from tosa_deploy.compiler.memory.liveness import Timeline
from tosa_deploy.compiler.passes.rewriting import Options
from tosa_deploy.graph import Tensor, Variable


def use_variables_in_place(body: Body, options: Options) -> list[Node]:
    """A variable with no initial value keeps its copies, which set and test its flag."""
    if not any(isinstance(node, Read | Write) for node in body.nodes):
        return body.nodes
    chosen = _Residents(Timeline(body)).choose()
    return [chosen.get(node, node) for node in body.nodes]


def _any_between(times: Sequence[int], first: int, last: int) -> bool:
    return bisect_left(times, first) < bisect_right(times, last)


class _Residents:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.accesses: dict[Variable, list[int]] = defaultdict(list)
        self.writes: dict[Variable, list[int]] = defaultdict(list)
        self.busy_until: dict[Variable, int] = defaultdict(lambda: -1)
        self.movable: set[Tensor] = set()
        """What a kernel makes, and so could make anywhere."""
        for time, node in enumerate(timeline.nodes):
            if not (node.bodies or isinstance(node, Read | Shift)):
                self.movable.update(node.writes)
            for access in accesses(node):
                self.accesses[access.variable].append(time)
                if isinstance(access, Write):
                    self.writes[access.variable].append(time)

    def choose(self) -> dict[Node, Node]:
        chosen: dict[Node, Node] = {}
        for time, node in enumerate(self.timeline.nodes):
            if not isinstance(node, Read | Write) or node.variable.initial is None:
                continue
            if isinstance(node, Read):
                if self._claim(node.variable, node.output, time):
                    chosen[node] = replace(node, in_place=True)
                continue
            source = self.timeline.root(node.input)
            if self._is_free(node.variable, source, time) and self._claim(node.variable, source, time):
                self.movable.remove(source)
                chosen[node] = replace(node, input=source, in_place=True)
        return chosen

    def _is_free(self, variable: Variable, source: Tensor, time: int) -> bool:
        """Whether nothing needs the variable's old value once `source` is being made."""
        if source not in self.movable:
            return False
        made = self.timeline.lifetimes[source].first
        return made > self.busy_until[variable] and not _any_between(self.accesses[variable], made, time - 1)

    def _claim(self, variable: Variable, tensor: Tensor, time: int) -> bool:
        last = self.timeline.lifetimes[tensor].last
        if last == len(self.timeline.nodes) or _any_between(self.writes[variable], time + 1, last):
            return False
        self.busy_until[variable] = max(self.busy_until[variable], last)
        return True
