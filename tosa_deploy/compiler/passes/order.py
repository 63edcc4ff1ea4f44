"""Runs independent nodes in another order, where that brings the arena's peak down."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tosa_deploy.compiler.ir import Body, Node, Read, View, Write
from tosa_deploy.compiler.ir.nodes import accesses
from tosa_deploy.compiler.memory.footprint import Footprint
from tosa_deploy.compiler.memory.liveness import Timeline
from tosa_deploy.compiler.passes.rewriting import Options
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.graph import Tensor, Variable

_LEAST_GAIN = 0.03
_WORK = 30_000
"""Nodes looked at, over all the searches of one body: this bounds their time."""


def order_for_peak(body: Body, options: Options) -> list[Node]:
    footprint = Footprint(Timeline(body))
    search, best = _Search(footprint), None
    peak = max(footprint.peaks, default=0)
    while found := search.below(peak * (1 - _LEAST_GAIN)):
        best, peak = found
    return (
        body.nodes if best is None else _with_views(body, [footprint.timeline.nodes[time] for time in best])
    )


def _with_views(body: Body, nodes: Sequence[Node]) -> list[Node]:
    """Each view follows what makes its bytes."""
    makers, roots = {tensor: node for node in nodes for tensor in node.writes}, body.roots()
    views: dict[Node | None, list[Node]] = defaultdict(list)
    for view in body.nodes:
        if isinstance(view, View):
            views[makers.get(roots[view.output])].append(view)
    return [*views[None], *(one for node in nodes for one in (node, *views[node]))]


def _predecessors(timeline: Timeline) -> list[set[int]]:
    """Beside what makes a node's inputs: effects keep their order, and so does the use of each variable."""
    makers = {tensor: time for time, node in enumerate(timeline.nodes) for tensor in node.writes}
    before: list[set[int]] = []
    latest: dict[Variable | None, int] = {}
    readers: dict[Variable, list[int]] = defaultdict(list)
    for time, node in enumerate(timeline.nodes):
        sources = {makers[root] for root in map(timeline.root, node.reads) if root in makers}
        before.append(set(sources))
        is_ordered = node.has_effects and not isinstance(node, Write)
        for key in {access.variable for access in accesses(node)} | ({None} if is_ordered else set()):
            before[time].add(latest.get(key, -1))
            latest[key] = time
        if isinstance(node, Write):
            # Or else the old value could not be read in place, nor the new one be made there.
            for writer in (time, *sources):
                before[writer].update(reader for reader in readers[node.variable] if reader < writer)
        for source in sources:
            if isinstance(read := timeline.nodes[source], Read):
                readers[read.variable].append(time)
        before[time].discard(-1)
    return before


class _Search:
    """Depth first, and earlier nodes first, so that the order changes only where it has to."""

    def __init__(self, footprint: Footprint) -> None:
        timeline = footprint.timeline
        self.nodes, self.start, self.work = timeline.nodes, footprint.held[0], 0
        self.growth = footprint.growth
        self.sizes = {tensor: byte_size(tensor) for tensor in footprint.lifetimes}
        self.reads = [[*{*map(timeline.root, node.reads)} & self.sizes.keys()] for node in self.nodes]
        self.readers = Counter(tensor for reads in self.reads for tensor in reads)
        self.readers.update(one for one, span in footprint.lifetimes.items() if span.last == len(self.nodes))
        self.least = max(map(self._least_peak, range(len(self.nodes))), default=0)
        self.timeline = timeline

    def _least_peak(self, time: int) -> int:
        reads = self.reads[time]
        return sum(self.sizes[tensor] for tensor in reads) + self.growth(self.nodes[time], reads)

    def below(self, ceiling: float) -> tuple[list[int], int] | None:
        """An order whose peak is under the ceiling, and that peak."""
        if ceiling <= max(self.least, self.start) or len(self.nodes) > _WORK - self.work:
            return None
        before = _predecessors(self.timeline)
        after: list[list[int]] = [[] for _ in before]
        for time, earlier in enumerate(before):
            for one in earlier:
                after[one].append(time)
        waiting, unread = [*map(len, before)], self.readers.copy()
        ready = {time for time, count in enumerate(waiting) if not count}

        def run(time: int, sign: int) -> None:
            """Or with a sign of -1, undoes that."""
            ready.symmetric_difference_update([time])
            for tensor in self.reads[time]:
                unread[tensor] -= sign
            for later in after[time]:
                waiting[later] -= sign
                (ready.discard if waiting[later] else ready.add)(later)

        path: list[tuple[int, int]] = []
        done, seen = 0, set[int]()
        choices = [self._choices(ready, unread, self.start, ceiling)]
        while choices and self.work < _WORK:
            if (choice := next(choices[-1], None)) is None:
                choices.pop()
                if path:
                    done ^= 1 << path[-1][0]
                    run(path.pop()[0], -1)
            elif (state := done | 1 << choice[0]) not in seen:
                time, peak, held = choice
                seen.add(done := state)
                path.append((time, peak))
                if len(path) == len(self.nodes):
                    return [time for time, _ in path], max(peak for _, peak in path)
                run(time, 1)
                choices.append(self._choices(ready, unread, held, ceiling))
        return None

    def _choices(
        self, ready: set[int], unread: Counter[Tensor], held: int, ceiling: float
    ) -> Iterator[tuple[int, int, int]]:
        """Nodes that can run next, each with the bytes in use during it and after it."""
        choices: list[tuple[int, int, int]] = []
        for time in sorted(ready):
            self.work += 1
            node, ending = self.nodes[time], [tensor for tensor in self.reads[time] if unread[tensor] == 1]
            made = sum(self.sizes.get(tensor, 0) for tensor in node.writes if unread[tensor])
            peak, rest = (
                held + self.growth(node, ending),
                held + made - sum(map(self.sizes.__getitem__, ending)),
            )
            if peak < ceiling:
                if rest <= held and not choices:
                    return iter([(time, peak, rest)])  # waiting with it could gain nothing
                choices.append((time, peak, rest))
        return iter(choices)
