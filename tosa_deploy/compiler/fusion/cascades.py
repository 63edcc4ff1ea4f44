"""Chooses the chains of steps that run in strips: as few as will bring the arena's peak down."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from tosa_deploy.compiler.fusion.layers import Layer
from tosa_deploy.compiler.fusion.strips import Stage, Strips, as_stage
from tosa_deploy.compiler.fusion.tables import is_table
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.compiler.simplify import simplify
from tosa_deploy.compiler.steps import Alias, Item, Optimize, Schedule, Step, reads_and_writes
from tosa_deploy.graph import Block, Tensor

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
class Cascade:
    steps: Sequence[Step]
    """Those that it takes the place of."""
    strips: Strips


@dataclass(frozen=True)
class _Option:
    """A way to run the steps from `first` to the one that it is listed for."""

    first: int
    peak: int
    cascade: Cascade | None = None


class _Timeline:
    """A block's steps and the memory that they need, estimated with no scratch and with every overlap."""

    def __init__(self, block: Block, schedule: Schedule) -> None:
        self.steps: list[Item] = []
        self._roots: dict[Tensor, Tensor] = {}
        self._made = dict.fromkeys(block.inputs, -1)
        self._last_read: dict[Tensor, int] = {}
        for item in simplify(schedule, block.outputs, {}):
            self._add(item)
        self._note_reads(block.outputs)
        changes = [0] * (len(self.steps) + 2)
        for tensor, time in self._made.items():
            changes[time + 1] += byte_size(tensor)
            changes[self._last_read.get(tensor, time) + 1] -= byte_size(tensor)
        self.held = list(accumulate(changes))
        """The bytes in use before each step."""
        self.peaks = [max(self.held[time : time + 2]) for time in range(len(self.steps))]

    def _add(self, item: Item) -> None:
        reads, writes = reads_and_writes(item)
        if isinstance(item, Alias):
            self._roots[item.tensor] = self._roots.get(item.source, item.source)
        elif not writes or writes[0].data is None:
            self._note_reads(reads)
            self._made.update(dict.fromkeys(writes, len(self.steps)))
            self.steps.append(item)

    def _note_reads(self, tensors: Sequence[Tensor]) -> None:
        self._last_read.update({self._roots.get(tensor, tensor): len(self.steps) for tensor in tensors})

    def continues(self, time: int) -> bool:
        """Whether a step's first input comes from the step before it, and nothing else needs that."""
        source = reads_and_writes(self.steps[time])[0][0]
        source = self._roots.get(source, source)
        return self._made.get(source) == time - 1 and self._last_read[source] == time


def choose_cascades(
    block: Block, schedule: Schedule, layers: Mapping[Step, Layer], optimize: Optimize
) -> list[Cascade]:
    """`layers` has the schedule's steps that are one layer and nothing more."""
    stages = {step: stage for step, layer in layers.items() if (stage := as_stage(layer))}
    if len(stages) < 2:
        return []
    policy, timeline = _POLICIES[optimize], _Timeline(block, schedule)
    options = [[_Option(time, peak)] for time, peak in enumerate(timeline.peaks)]
    for first in range(len(options)):
        for steps, chain in _chains_from(first, timeline, stages):
            end, held = first + len(steps), timeline.held[first]
            if held + byte_size(chain[-1].layer.output) < max(timeline.peaks[first:end]):
                options[end - 1] += (
                    _Option(first, held + strips.new_bytes, Cascade(steps, strips))
                    for strips in _divisions(chain, policy)
                )
    least = [0]
    for ways in options:
        least.append(min(max(least[way.first], way.peak) for way in ways))
    plain = max(timeline.peaks, default=0)
    worthwhile = min(plain * (1 - policy.least_gain), plain - policy.least_bytes)
    if least[-1] > worthwhile:
        return []
    return _fewest_pieces(options, min(least[-1] * (1 + policy.slack), worthwhile))


def _chains_from(
    first: int, timeline: _Timeline, stages: Mapping[Step, Stage]
) -> Iterator[tuple[list[Step], list[Stage]]]:
    steps: list[Step] = []
    chain: list[Stage] = []
    for time in range(first, len(timeline.steps)):
        step = timeline.steps[time]
        if not isinstance(step, Step) or (chain and not timeline.continues(time)):
            return
        if step in stages and len(chain) < _MOST_LAYERS and (not chain or chain[-1].can_feed(stages[step])):
            chain = [*chain, stages[step]]
        elif chain and not chain[-1].table and is_table(step):
            chain = [*chain[:-1], chain[-1].with_table(step.calls[0])]
        else:
            return
        steps = [*steps, step]
        if len(chain) > 1:
            yield steps, chain


def _divisions(chain: Sequence[Stage], policy: _Policy) -> list[Strips]:
    window = chain[-1].layer.window
    most = min(window.rows.out, window.pixels // policy.least_pixels)
    return [Strips(chain, count) for count in policy.counts if count <= most]


def _fewest_pieces(options: Sequence[Sequence[_Option]], ceiling: float) -> list[Cascade]:
    best: dict[int, tuple[int, list[Cascade]]] = {0: (0, [])}
    for end, ways in enumerate(options, 1):
        for way in ways:
            if way.peak > ceiling or way.first not in best:
                continue
            pieces, cascades = best[way.first]
            if way.cascade:
                pieces, cascades = pieces + len(way.cascade.strips.pieces), [*cascades, way.cascade]
            if end not in best or pieces < best[end][0]:
                best[end] = pieces, cascades
    return best[len(options)][1]
