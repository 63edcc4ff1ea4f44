"""Saves copies: a crop that keeps adjacent bytes is read where they lie, if the arena's peak allows it."""

from math import prod

from tosa_deploy.compiler.ir import Body, Crop, Excerpt, Node, Strips, Write
from tosa_deploy.compiler.ir.walks import row_major_strides
from tosa_deploy.compiler.memory.footprint import Footprint
from tosa_deploy.compiler.memory.liveness import Timeline
from tosa_deploy.compiler.passes.rewriting import Options
from tosa_deploy.compiler.program import OPERAND_ALIGNMENT, byte_size, width
from tosa_deploy.graph import Tensor


def make_excerpts(body: Body, options: Options) -> list[Node]:
    offsets = {
        node: offset
        for node in body.nodes
        if isinstance(node, Crop) and (offset := _adjacent_from(node)) is not None
    }
    if not offsets:
        return body.nodes
    timeline = Timeline(body)
    needed_alone = {*map(timeline.root, body.outputs)}
    for node in timeline.nodes:
        if node.bodies or isinstance(node, Write | Strips):
            needed_alone.update(map(timeline.root, node.reads))
    room = _Room(Footprint(timeline))
    chosen: dict[Node, Node] = {}
    for crop, offset in offsets.items():
        source = timeline.root(crop.input)
        if crop.output not in needed_alone and source.data is None and room.keep(source, crop.output):
            chosen[crop] = Excerpt(crop.input, crop.output, offset, operators=crop.operators)
    return [chosen.get(node, node) for node in body.nodes]


def _adjacent_from(crop: Crop) -> int | None:
    """The offset of the bytes that it keeps, if they are adjacent and can be an operand."""
    strides = row_major_strides(crop.shape)
    span = 1 + sum((extent - 1) * stride for extent, stride in zip(crop.size, strides, strict=True))
    offset = width(crop.input) * sum(index * step for index, step in zip(crop.start, strides, strict=True))
    return offset if span == prod(crop.size) and offset % OPERAND_ALIGNMENT == 0 else None


class _Room:
    def __init__(self, footprint: Footprint) -> None:
        self.peaks, self.peak = list(footprint.peaks), max(footprint.peaks)
        self.lifetimes = footprint.timeline.lifetimes
        self.lasts = {tensor: lifetime.last for tensor, lifetime in footprint.lifetimes.items()}
        self.sources: dict[Tensor, Tensor] = {}

    def keep(self, source: Tensor, excerpt: Tensor) -> bool:
        """Keeps the source for as long as the excerpt is needed, if there is room."""
        source, last = self.sources.get(source, source), self.lifetimes[excerpt].last
        if source in self.lasts:  # or else it is in a variable
            longer = range(self.lasts[source] + 1, last + 1)
            more = byte_size(source) - byte_size(excerpt)
            if any(self.peaks[time] + more > self.peak for time in longer):
                return False
            for time in longer:
                self.peaks[time] += more
            self.lasts[source] = max(self.lasts[source], last)
        self.sources[excerpt] = source
        return True
