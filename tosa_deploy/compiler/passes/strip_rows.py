"""Runs a chain of layers a strip of rows at a time, so that the tensors between them never exist whole.

Each of those becomes a buffer of a few rows. Rows that the next strip needs again are moved to its top, so
nothing is computed twice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from tosa_deploy.compiler.ir import Axis, Copy, Node, Part, Pool, Strips, Table, Weighted, Windowed
from tosa_deploy.compiler.ir.geometry import upright
from tosa_deploy.compiler.program import byte_size, width
from tosa_deploy.graph import Operator, Tensor

_ALIGNMENT = 4
"""Of every operand."""


@dataclass(frozen=True)
class Stage:
    layer: Windowed
    table: Table | None = None
    """An activation function, which is applied in place to the rows that the layer makes."""

    @property
    def in_row_bytes(self) -> int:
        return self.layer.window.columns.size * self.layer.window.channels * width(self.layer.input)

    @property
    def out_row_bytes(self) -> int:
        return byte_size(self.layer.output) // self.layer.window.rows.out

    @property
    def output(self) -> Tensor:
        return (self.table or self.layer).output

    def can_feed(self, reader: "Stage") -> bool:
        """Whether the two divide the tensor between them into the same rows."""
        return self.layer.window.rows.out == reader.layer.window.rows.size


def as_stage(layer: Node) -> Stage | None:
    if not isinstance(layer, Weighted | Pool) or layer.window.batch != 1:
        return None
    stage = Stage(upright(layer))
    return stage if stage.layer.window.rows.touches_input and stage.out_row_bytes % _ALIGNMENT == 0 else None


@dataclass(frozen=True)
class _Piece:
    """One run of the stage at `position`, from some rows to some rows."""

    position: int
    reads: range
    writes: range


@dataclass(frozen=True)
class Division:
    """A chain of stages, and how many strips it runs in."""

    stages: Sequence[Stage]
    count: int
    """At most the rows of the last stage's output."""

    @cached_property
    def pieces(self) -> list[_Piece]:
        """In the order in which they run: a piece that fills a buffer is followed by one that reads it."""
        height = self.stages[-1].layer.window.rows.out
        done = [0] * len(self.stages)
        pieces: list[_Piece] = []
        for top, bottom in pairwise(height * index // self.count for index in range(self.count + 1)):
            pieces += reversed([*self._pieces_for(range(top, bottom), done)])
        return pieces

    def _pieces_for(self, rows: range, done: list[int]) -> Iterator[_Piece]:
        """From the last stage back, the rows that are still missing."""
        for position in reversed(range(len(self.stages))):
            missing = range(max(rows.start, done[position]), rows.stop)
            if not missing:
                return
            done[position] = missing.stop
            rows = _rows_read(self.stages[position].layer.window.rows, missing)
            yield _Piece(position, rows, missing)

    @cached_property
    def _buffers(self) -> dict[int, Tensor]:
        """By the position of the stage that reads it. The first has one only to align its input's rows."""
        buffers = {}
        for position, stage in enumerate(self.stages):
            if position or stage.in_row_bytes % _ALIGNMENT:
                source, window = stage.layer.input, stage.layer.window
                rows = max(len(piece.reads) for piece in self.pieces if piece.position == position)
                shape = (rows, window.columns.size, window.channels)
                buffers[position] = Tensor(f"{source.name} (rows)", shape, source.element)
        return buffers

    @property
    def new_bytes(self) -> int:
        """Of the buffers and the output."""
        return sum(map(byte_size, (*self._buffers.values(), self.stages[-1].output)))

    def node(self, operators: tuple[Operator, ...]) -> Strips:
        held = dict.fromkeys(self._buffers, range(0))
        nodes: list[Node] = []
        for index, piece in enumerate(self.pieces):
            position, stage = piece.position, self.stages[piece.position]
            for reader in self.pieces[index : index + 1 + (position + 1 in held)]:
                nodes += self._scroll(reader, held)
            source = self._rows(position, piece.reads, held.get(position))
            target = self._rows(position + 1, piece.writes, held.get(position + 1))
            made = replace(target, content=stage.layer.output)
            window = replace(stage.layer.window, rows=_strip(stage.layer.window.rows, piece))
            nodes.append(replace(stage.layer, input=source, output=made, window=window, operators=()))
            if stage.table:
                nodes.append(Table(made, target, stage.table.values))
        ends = self.stages[0].layer.input, self.stages[-1].output
        return Strips(*ends, nodes, [*self._buffers.values()], operators=operators)

    def _rows(self, position: int, rows: range, held: range | None) -> Part:
        """Of the tensor before a position: in its buffer, which holds the rows `held`, or else in itself."""
        if position:
            maker = self.stages[position - 1]
            content, row_bytes, element = maker.output, maker.out_row_bytes, maker.layer.output.element
        else:
            content, row_bytes = self.stages[0].layer.input, self.stages[0].in_row_bytes
            element = content.element
        whole, top = (content, 0) if held is None else (self._buffers[position], held.start)
        return Part(
            whole.name,
            (len(rows), row_bytes // width(content)),
            element,
            whole=whole,
            offset=(rows.start - top) * row_bytes,
            content=content,
            content_offset=rows.start * row_bytes,
        )

    def _scroll(self, reader: _Piece, held: dict[int, range]) -> list[Copy]:
        """Makes a buffer start with the rows that a piece reads, as far as they exist."""
        position, rows = reader.position, reader.reads
        if position not in held:
            return []
        before, held[position] = held[position], rows
        if position == 0:
            return [Copy(self._rows(0, rows, None), self._rows(0, rows, rows))]
        kept = range(rows.start, before.stop)
        if not kept or rows.start == before.start:
            return []
        return [Copy(self._rows(position, kept, before), self._rows(position, kept, rows))]


def _rows_read(axis: Axis, rows: range) -> range:
    first, last = (row * axis.stride - axis.pad for row in (rows[0], rows[-1]))
    return range(max(first, 0), min(last + axis.span, axis.size))


def _strip(rows: Axis, piece: _Piece) -> Axis:
    pad = piece.reads.start - (piece.writes.start * rows.stride - rows.pad)
    return replace(rows, size=len(piece.reads), out=len(piece.writes), pad=pad)
