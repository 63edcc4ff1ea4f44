"""Chooses the chains of layers that run in strips: as few as will bring the arena's peak down."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tosa_deploy.compiler.ir import Body, Node, Table, View
from tosa_deploy.compiler.memory.liveness import Timeline, bytes_in_use
from tosa_deploy.compiler.passes.rewriting import Options
from tosa_deploy.compiler.passes.strip_rows import Division, Stage, as_stage
from tosa_deploy.compiler.program import byte_size

_MOST_LAYERS = 6


@dataclass(frozen=True)
class _Policy:
    counts: tuple[int, ...]
    """Of strips. Each costs some time, and some bytes of program for each layer."""
    least_pixels: int
    """In a strip of the last layer."""
    slack: float
    """How far above the least possible peak to stop."""
    least_gain: float
    least_bytes: int
    """The share of the peak, and the bytes, that strips must save to be used at all."""


_POLICIES = {
    "speed": _Policy((2, 3, 4, 6, 8, 12), 16, 0.1, 0.2, 2048),
    "memory": _Policy((2, 3, 4, 6, 8, 12, 16, 24), 1, 0.0, 0.1, 512),
}


@dataclass(frozen=True)
class _Cascade:
    nodes: Sequence[Node]
    """Those that it takes the place of."""
    division: Division


@dataclass(frozen=True)
class _Option:
    """A way to run the nodes from `first` to the one that it is listed for."""

    first: int
    peak: int
    cascade: _Cascade | None = None


def run_in_strips(body: Body, options: Options) -> list[Node]:
    stages = {node: stage for node in body.nodes if (stage := as_stage(node))}
    if len(stages) < 2:
        return body.nodes
    replaced: dict[Node, Node | None] = {}
    for cascade in _choose(Timeline(body), stages, _POLICIES[options.optimize]):
        replaced.update(dict.fromkeys(cascade.nodes))
        operators = tuple(operator for node in cascade.nodes for operator in node.operators)
        replaced[cascade.nodes[-1]] = cascade.division.node(operators)
    return _without_stray_views(body, [new for node in body.nodes if (new := replaced.get(node, node))])


def _without_stray_views(body: Body, nodes: list[Node]) -> list[Node]:
    """A view of a tensor that never exists whole goes with that tensor."""
    gone = {tensor for node in body.nodes for tensor in node.writes}
    gone.difference_update(tensor for node in nodes for tensor in node.writes)
    roots = body.roots()
    return [node for node in nodes if not (isinstance(node, View) and roots[node.output] in gone)]


def _choose(timeline: Timeline, stages: Mapping[Node, Stage], policy: _Policy) -> list[_Cascade]:
    """A node's peak is estimated with no scratch memory, and with its output over its input."""
    held = bytes_in_use(timeline.lifetimes, len(timeline.nodes) + 1, on_entry=True)
    peaks = [max(pair) for pair in pairwise(held)]
    plain = max(peaks)
    worthwhile = min(plain * (1 - policy.least_gain), plain - policy.least_bytes)
    if worthwhile <= 0:
        return []
    options = [[_Option(time, peak)] for time, peak in enumerate(peaks)]
    for first in range(len(options)):
        for nodes, chain in _chains_from(first, timeline, stages):
            end = first + len(nodes)
            if held[first] + byte_size(chain[-1].output) < max(peaks[first:end]):
                options[end - 1] += (
                    _Option(first, held[first] + division.new_bytes, _Cascade(nodes, division))
                    for division in _divisions(chain, policy)
                )
    least = [0]
    for ways in options:
        least.append(min(max(least[way.first], way.peak) for way in ways))
    if least[-1] > worthwhile:
        return []
    return _fewest_pieces(options, min(least[-1] * (1 + policy.slack), worthwhile))


def _chains_from(
    first: int, timeline: Timeline, stages: Mapping[Node, Stage]
) -> Iterator[tuple[list[Node], list[Stage]]]:
    chain: list[Stage] = []
    for time in range(first, len(timeline.nodes)):
        node = timeline.nodes[time]
        if node in stages and len(chain) < _MOST_LAYERS and (not chain or chain[-1].can_feed(stages[node])):
            chain = [*chain, stages[node]]
        elif chain and not chain[-1].table and isinstance(node, Table):
            chain = [*chain[:-1], Stage(chain[-1].layer, node)]
        else:
            return
        # Its input must come from the node before it, and be needed by nothing else.
        if time > first and timeline.lifetimes.get(timeline.root(node.reads[0])) != (time - 1, time):
            return
        if len(chain) > 1:
            yield timeline.nodes[first : time + 1], chain


def _divisions(chain: Sequence[Stage], policy: _Policy) -> list[Division]:
    window = chain[-1].layer.window
    most = min(window.rows.out, window.pixels // policy.least_pixels)
    return [Division(chain, count) for count in policy.counts if count <= most]


def _fewest_pieces(options: Sequence[Sequence[_Option]], ceiling: float) -> list[_Cascade]:
    best: dict[int, tuple[int, list[_Cascade]]] = {0: (0, [])}
    for end, ways in enumerate(options, 1):
        for way in ways:
            if way.peak > ceiling or way.first not in best:
                continue
            pieces, cascades = best[way.first]
            if way.cascade:
                pieces, cascades = pieces + len(way.cascade.division.pieces), [*cascades, way.cascade]
            if end not in best or pieces < best[end][0]:
                best[end] = pieces, cascades
    return best[len(options)][1]
