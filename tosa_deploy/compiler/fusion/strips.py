"""Runs a chain of layers a strip of rows at a time, so that the tensors between them never exist whole.

Each of those becomes a buffer of a few rows. Rows that the next strip needs again are moved to its top, so
nothing is computed twice.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from tosa_deploy.compiler.fusion.geometry import upright
from tosa_deploy.compiler.fusion.layers import Axis, Convolution, Depthwise, Layer, Matmul, Pool
from tosa_deploy.compiler.fusion.params import width
from tosa_deploy.compiler.lowering.movement import copy_bytes
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.compiler.steps import Call
from tosa_deploy.graph import Tensor

_ALIGNMENT = 4
"""Of every operand."""


@dataclass(frozen=True)
class Stage:
    layer: Convolution | Depthwise | Pool
    table: Call | None = None
    """An activation function, which is applied in place to the rows that the layer makes."""

    @property
    def in_row_bytes(self) -> int:
        return self.layer.window.columns.size * self.layer.window.channels * width(self.layer)

    @property
    def out_row_bytes(self) -> int:
        return byte_size(self.layer.output) // self.layer.window.rows.out

    def with_table(self, table: Call) -> "Stage":
        return Stage(replace(self.layer, output=table.outputs[0]), table)

    def can_feed(self, reader: "Stage") -> bool:
        """Whether the two divide the tensor between them into the same rows."""
        return self.layer.window.rows.out == reader.layer.window.rows.size


def as_stage(layer: Layer) -> Stage | None:
    if isinstance(layer, Matmul) or layer.window.batch != 1:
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
class Strips:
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
        return sum(map(byte_size, (*self._buffers.values(), self.stages[-1].layer.output)))

    @property
    def own_bytes(self) -> int:
        return byte_size(self.stages[0].layer.input) + self.new_bytes

    def calls(self, lower: Callable[[Layer], list[Call]]) -> list[Call]:
        held = dict.fromkeys(self._buffers, range(0))
        calls: list[Call] = []
        for index, piece in enumerate(self.pieces):
            stage, fills_buffer = self.stages[piece.position], piece.position + 1 in held
            for reader in self.pieces[index : index + 1 + fills_buffer]:
                calls += self._scroll(reader, held)
            source = self._buffers.get(piece.position, stage.layer.input)
            target = self._buffers.get(piece.position + 1, stage.layer.output)
            read = _bytes(piece.reads, held.get(piece.position, range(0)).start, stage.in_row_bytes)
            written = _bytes(piece.writes, held.get(piece.position + 1, range(0)).start, stage.out_row_bytes)
            (call,) = lower(_strip(stage.layer, piece))
            calls.append(_redirected(call, source, target, (read, written)))
            if stage.table:
                calls.append(_redirected(stage.table, target, target, (written, written)))
        return calls

    def _scroll(self, reader: _Piece, held: dict[int, range]) -> list[Call]:
        """Makes a buffer start with the rows that a piece reads, as far as they exist."""
        position, rows = reader.position, reader.reads
        if position not in held:
            return []
        stage, buffer = self.stages[position], self._buffers[position]
        before, held[position] = held[position], rows
        if position == 0:
            return [copy_bytes(stage.layer.input, _bytes(rows, 0, stage.in_row_bytes), buffer)]
        kept = range(rows.start, before.stop)
        if not kept or rows.start == before.start:
            return []
        return [copy_bytes(buffer, _bytes(kept, before.start, stage.in_row_bytes), buffer)]


def _rows_read(axis: Axis, rows: range) -> range:
    first, last = (row * axis.stride - axis.pad for row in (rows[0], rows[-1]))
    return range(max(first, 0), min(last + axis.span, axis.size))


def _bytes(rows: range, top: int, row_bytes: int) -> range:
    """Where the rows are in a tensor that starts with the row `top`."""
    return range((rows.start - top) * row_bytes, (rows.stop - top) * row_bytes)


def _strip(layer: Convolution | Depthwise | Pool, piece: _Piece) -> Layer:
    rows = layer.window.rows
    pad = piece.reads.start - (piece.writes.start * rows.stride - rows.pad)
    rows = replace(rows, size=len(piece.reads), out=len(piece.writes), pad=pad)
    return replace(layer, window=replace(layer.window, rows=rows))


def _redirected(call: Call, source: Tensor, target: Tensor, parts: tuple[range, range]) -> Call:
    return replace(call, inputs=[source, *call.inputs[1:]], outputs=[target], overlaps=(), parts=parts)
