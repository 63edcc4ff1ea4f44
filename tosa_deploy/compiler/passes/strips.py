"""Chooses the runs of layers that go in strips: as few as will bring the arena's peak down."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tosa_deploy.compiler.ir import Axis, Body, Node, Windowed
from tosa_deploy.compiler.memory.footprint import Footprint
from tosa_deploy.compiler.memory.leads import shared_bytes
from tosa_deploy.compiler.memory.liveness import Timeline
from tosa_deploy.compiler.passes.rewriting import Options, with_replacements
from tosa_deploy.compiler.passes.strip_rows import Division, Stage, layer_stage
from tosa_deploy.graph import Tensor

_MOST_LAYERS = 6
_MOST_STAGES = 12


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
    can_copy: bool = True


_POLICIES = {
    "speed": _Policy((2, 3, 4, 6, 8, 12), 16, 0.1, 0.15, 2048),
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
    if not any(isinstance(node, Windowed) for node in body.nodes):
        return body.nodes
    replaced: dict[Node, Node | None] = {}
    policy = replace(_POLICIES[options.optimize], can_copy=options.can_copy)
    for cascade in _choose(Footprint(Timeline(body)), policy):
        replaced.update(dict.fromkeys(cascade.nodes))
        operators = tuple(operator for node in cascade.nodes for operator in node.operators)
        replaced[cascade.nodes[-1]] = cascade.division.node(operators)
    return with_replacements(body, replaced)


def _choose(footprint: Footprint, policy: _Policy) -> list[_Cascade]:
    plain = max(footprint.peaks)
    worthwhile = min(plain * (1 - policy.least_gain), plain - policy.least_bytes)
    if worthwhile <= 0:
        return []
    options: list[list[_Option]] = []
    runs = _runs_by_end(footprint.timeline)
    least = [0]
    floor = max(footprint.held[0], footprint.held[-1])
    for time, peak in enumerate(footprint.peaks):
        ways = [_Option(time, peak)]
        for first, stages in runs.get(time, ()):
            # Strips here gain nothing if something before needs more anyway.
            if max(footprint.peaks[first : time + 1]) > max(least[first], floor):
                ways += _options(footprint, first, stages, policy)
        options.append(ways)
        least.append(min(max(least[way.first], way.peak) for way in ways))
    if least[-1] > worthwhile:
        return []
    return _fewest_pieces(options, min(least[-1] * (1 + policy.slack), worthwhile))


def _runs_by_end(timeline: Timeline) -> dict[int, list[tuple[int, list[Stage]]]]:
    """Adjacent nodes that can go in strips, with where they start. Only the last result is needed later."""
    layers: dict[Node, Stage] = {
        node: layer_stage(node, timeline.root(node.input))
        for node in timeline.nodes
        if isinstance(node, Windowed) and node.window.batch == 1
    }
    runs: dict[int, list[tuple[int, list[Stage]]]] = {}
    for first in range(len(timeline.nodes)):
        stages: dict[Tensor, Stage] = {}
        needed_until = first
        for time, node in enumerate(timeline.nodes[first : first + _MOST_STAGES], first):
            stage = layers.get(node) or _elementwise_stage(node, stages, timeline)
            if not (stage and stage.is_divisible and _can_read(stage, stages, timeline)):
                break
            stages[stage.output] = stage
            if sum(isinstance(one.node, Windowed) for one in stages.values()) > _MOST_LAYERS:
                break
            if first < time >= needed_until:
                runs.setdefault(time, []).append((first, [*stages.values()]))
            needed_until = max(needed_until, timeline.lifetimes[stage.output].last, time + 1)
    return runs


def _elementwise_stage(node: Node, stages: Mapping[Tensor, Stage], timeline: Timeline) -> Stage | None:
    """It takes its rows from a stage that it reads."""
    maker = next(filter(None, (stages.get(timeline.root(tensor)) for tensor in node.reads)), None)
    if maker is None or len(node.writes) != 1 or node.writes[0].size != maker.output.size:
        return None
    height = maker.rows.out
    sources = {tensor: timeline.root(tensor) for tensor in node.matching_reads(maker.output.size // height)}
    return Stage(node, Axis(height, height), sources) if sources else None


def _can_read(stage: Stage, stages: Mapping[Tensor, Stage], timeline: Timeline) -> bool:
    """Whether it divides each tensor that the stages make into the same rows as they do."""
    return all(
        tensor in stage.sources and maker.rows.out == stage.rows.size
        for tensor in stage.node.reads
        if (maker := stages.get(timeline.root(tensor)))
    )


def _options(footprint: Footprint, first: int, stages: Sequence[Stage], policy: _Policy) -> Iterator[_Option]:
    end, output = first + len(stages), stages[-1].output
    plain, held = max(footprint.peaks[first:end]), footprint.held[first]
    if footprint.held[end] >= plain:
        return
    pixels = next(one.node.window.pixels for one in reversed(stages) if isinstance(one.node, Windowed))
    for count in policy.counts:
        if count <= min(stages[-1].rows.out, pixels // policy.least_pixels):
            division = Division(stages, count, keeps_rows=policy.can_copy)
            if not policy.can_copy and division.aligns_rows:
                return
            ending = footprint.ending(division.inputs, end - 1)
            shared = max((shared_bytes(one, output, division.lead(one)) for one in ending), default=0)
            if (peak := held + division.new_bytes - shared) < plain:
                yield _Option(first, peak, _Cascade(footprint.timeline.nodes[first:end], division))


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
