"""Runs some layers a strip of rows at a time, so that the tensors between them never exist whole.

Each of those becomes a buffer of a few rows. Rows that the next strip needs again are moved to its top, so
nothing is computed twice, unless the device cannot copy.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from tosa_deploy.compiler.ir import Axis, Copy, Node, Part, Strips, Windowed
from tosa_deploy.compiler.ir.geometry import upright
from tosa_deploy.compiler.memory.leads import Access, least_lead
from tosa_deploy.compiler.program import OPERAND_ALIGNMENT, byte_size, width
from tosa_deploy.graph import Operator, Tensor


@dataclass(frozen=True, eq=False)
class Stage:
    """A layer, or an element-wise node."""

    node: Node
    rows: Axis
    sources: Mapping[Tensor, Tensor]
    """What the node reads by rows, each with the tensor that it is a view of."""

    @property
    def output(self) -> Tensor:
        return self.node.writes[0]

    @property
    def is_divisible(self) -> bool:
        return self.rows.touches_input and byte_size(self.output) // self.rows.out % OPERAND_ALIGNMENT == 0


def layer_stage(layer: Windowed, source: Tensor) -> Stage:
    layer = upright(layer)
    return Stage(layer, layer.window.rows, {layer.input: source})


@dataclass(frozen=True)
class _Piece:
    """One run of a stage, from some rows to some rows."""

    stage: Stage
    reads: range
    writes: range
    oldest: int
    """The first row of its output that anything will still read."""


@dataclass(frozen=True)
class Division:
    """Stages of which only the last has an output that others need, and how many strips they run in."""

    stages: Sequence[Stage]
    count: int
    """At most the rows of that output."""
    keeps_rows: bool = True
    """If not, the rows that two strips share are computed for each."""

    @property
    def output(self) -> Tensor:
        return self.stages[-1].output

    @cached_property
    def pieces(self) -> list[_Piece]:
        """In the order in which they run."""
        height = self.stages[-1].rows.out
        done = dict.fromkeys(self.stages, 0)
        pieces: list[_Piece] = []
        for top, bottom in pairwise(height * index // self.count for index in range(self.count + 1)):
            pieces += reversed([*self._pieces_for(top, bottom, done)])
        return pieces

    def _pieces_for(self, top: int, bottom: int, done: dict[Stage, int]) -> Iterator[_Piece]:
        """From the last stage back, the rows that are still missing."""
        oldest, stops = {self.output: top}, {self.output: bottom}
        for stage in reversed(self.stages):
            kept = done[stage] if self.keeps_rows else 0
            missing = range(max(oldest[stage.output], kept), stops.get(stage.output, 0))
            reads = _rows_read(stage.rows, missing)
            for source in stage.sources.values():
                oldest[source] = min(oldest.get(source, reads.start), reads.start)
                stops[source] = max(stops.get(source, 0), reads.stop if missing else 0)
            if missing:
                done[stage] = missing.stop
                yield _Piece(stage, reads, missing, oldest[stage.output])

    @cached_property
    def _hosts(self) -> dict[Tensor, Tensor]:
        """For each stage's output, the one in whose place it is made: element-wise stages work in place."""
        readers = Counter(source for stage in self.stages for source in set(stage.sources.values()))
        hosts = {stage.output: stage.output for stage in self.stages}
        for stage in reversed(self.stages):
            for source in () if isinstance(stage.node, Windowed) else stage.sources.values():
                if source in hosts and readers[source] == 1 and width(source) == width(stage.output):
                    hosts[source] = hosts[stage.output]
                    break
        return hosts

    @cached_property
    def _buffers(self) -> dict[Tensor | tuple[Stage, Tensor], Tensor]:
        """By the tensor whose rows they hold. Those that only align a stage's input are by both."""
        sizes: dict[Tensor | tuple[Stage, Tensor], int] = {}
        for piece in self.pieces:
            stage, made = piece.stage, piece.stage.output
            if self._hosts[made] is made is not self.output:
                size = (piece.writes.stop - piece.oldest) * made.size // stage.rows.out
                sizes[made] = max(sizes.get(made, 0), size)
            for source in stage.sources.values():
                if byte_size(source) // stage.rows.size % OPERAND_ALIGNMENT:
                    size = len(piece.reads) * source.size // stage.rows.size
                    sizes[stage, source] = max(sizes.get((stage, source), 0), size)
        contents = (key if isinstance(key, Tensor) else key[1] for key in sizes)
        return {
            key: Tensor(f"{content.name} (rows)", (size,), content.element)
            for (key, size), content in zip(sizes.items(), contents, strict=True)
        }

    @property
    def aligns_rows(self) -> bool:
        """Whether it copies an input's rows to where they can be an operand."""
        return not all(isinstance(key, Tensor) for key in self._buffers)

    @property
    def new_bytes(self) -> int:
        """Of the buffers and the output."""
        return sum(map(byte_size, (*self._buffers.values(), self.output)))

    @property
    def inputs(self) -> list[Tensor]:
        """What the stages read by rows, and none of them makes."""
        sources = (source for stage in self.stages for source in stage.sources.values())
        return [source for source in dict.fromkeys(sources) if source not in self._hosts]

    def lead(self, source: Tensor) -> int:
        """How far the output must start before that input, if they overlap."""

        def access(piece: _Piece) -> Access:
            stage = piece.stage
            start = piece.reads.start * byte_size(source) // stage.rows.size
            end = piece.writes.stop * byte_size(self.output) // stage.rows.out
            return Access(
                start if source in stage.sources.values() else None,
                end if self._hosts[stage.output] is self.output else None,
            )

        return least_lead([*map(access, self.pieces)])

    def node(self, operators: tuple[Operator, ...]) -> Strips:
        held: dict[Tensor, range] = {}
        nodes = [node for piece in self.pieces for node in self._nodes(piece, held)]
        undivided = (one for stage in self.stages for one in stage.node.reads if one not in stage.sources)
        first, *others = dict.fromkeys((*self.inputs, *undivided))
        return Strips(first, self.output, nodes, [*self._buffers.values()], others, operators=operators)

    @cached_property
    def _oldest(self) -> dict[tuple[Tensor, int], int]:
        """By an output and the end of the rows that a piece adds to it."""
        return {(piece.stage.output, piece.writes.stop): piece.oldest for piece in self.pieces}

    def _nodes(self, piece: _Piece, held: dict[Tensor, range]) -> Iterator[Node]:
        """`held` has the rows in each buffer."""
        stage, host = piece.stage, self._hosts[piece.stage.output]
        if host is not self.output and not self.keeps_rows:
            held[host] = piece.writes
        elif host is not self.output:
            rows = range(self._oldest[host, piece.writes.stop], piece.writes.stop)
            yield from self._scroll(host, stage.rows.out, held.get(host, range(0)), rows)
            held[host] = rows
        parts = {stage.output: self._rows(stage.output, stage.rows.out, piece.writes, held)}
        for read, source in stage.sources.items():
            parts[read] = self._rows(source, stage.rows.size, piece.reads, held)
            if buffer := self._buffers.get((stage, source)):
                unaligned, parts[read] = parts[read], replace(parts[read], whole=buffer, offset=0)
                yield Copy(unaligned, parts[read])
        node = stage.node
        if isinstance(node, Windowed):
            window = replace(node.window, rows=_strip(stage.rows, piece))
            yield replace(node, input=parts[node.input], output=parts[node.output], window=window)
        else:
            yield node.on_parts(parts)

    def _rows(self, content: Tensor, height: int, rows: range, held: Mapping[Tensor, range]) -> Part:
        host, row_bytes = self._hosts.get(content, content), byte_size(content) // height
        whole, top = (self._buffers[host], held[host].start) if host in held else (host, 0)
        return Part(
            whole.name,
            (len(rows), content.size // height),
            content.element,
            whole=whole,
            offset=(rows.start - top) * row_bytes,
            content=content,
            content_offset=rows.start * row_bytes,
        )

    def _scroll(self, content: Tensor, height: int, before: range, after: range) -> Iterator[Copy]:
        kept = range(after.start, before.stop)
        if kept and after.start != before.start:
            source, target = (self._rows(content, height, kept, {content: rows}) for rows in (before, after))
            yield Copy(source, target)


def _rows_read(axis: Axis, rows: range) -> range:
    """For no rows, it starts at the first that later ones read."""
    if rows.start >= axis.out:
        return range(axis.size, axis.size)
    first, last = (row * axis.stride - axis.pad for row in (rows.start, rows.stop - 1))
    return range(max(first, 0), min(last + axis.span, axis.size))


def _strip(rows: Axis, piece: _Piece) -> Axis:
    pad = piece.reads.start - (piece.writes.start * rows.stride - rows.pad)
    return replace(rows, size=len(piece.reads), out=len(piece.writes), pad=pad)
