"""Proves that each byte that a call reads was written, and not overwritten since, on every path to the call.

It follows the calls through the arena's addresses. It uses neither the lifetimes nor the planner's reasons,
so it catches their mistakes too. It trusts only each kernel's account of how its operands may overlap.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

import numpy as np

from tosa_deploy.compiler.calls import Call, Listing, Piece
from tosa_deploy.compiler.ir import Part
from tosa_deploy.compiler.ir.nodes import whole
from tosa_deploy.compiler.memory.arena import Arena
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.graph import Tensor


class UnsoundError(Exception):
    """A program would read bytes that do not hold what it expects."""


class _Stretch(NamedTuple):
    """Addresses that hold part of a tensor. All of it would start at `origin`."""

    start: int
    end: int
    content: Tensor
    origin: int


class _Memory:
    """What the arena is known to hold: stretches that do not overlap, in order."""

    def __init__(self, stretches: Sequence[_Stretch] = ()) -> None:
        self.stretches = list(stretches)
        self._starts = [stretch.start for stretch in stretches]

    def holds(self, wanted: _Stretch) -> bool:
        index = bisect_right(self._starts, wanted.start) - 1
        return (
            index >= 0 and self.stretches[index][2:] == wanted[2:] and wanted.end <= self.stretches[index].end
        )

    def write(self, new: _Stretch, is_known: bool = True) -> None:
        start, end, content, origin = new
        first, last = max(bisect_left(self._starts, start) - 1, 0), bisect_right(self._starts, end)
        before, after = [], []
        for old in self.stretches[first:last]:
            if is_known and old.end >= new.start and old[2:] == new[2:]:
                start, end = min(start, old.start), max(end, old.end)
                continue
            if old.start < new.start:
                before.append(old if old.end <= new.start else old._replace(end=new.start))
            if old.end > new.end:
                after.append(old if old.start >= new.end else old._replace(start=new.end))
        kept = [*before, _Stretch(start, end, content, origin), *after] if is_known else before + after
        self.stretches[first:last], self._starts[first:last] = kept, [stretch.start for stretch in kept]

    def common(self, other: "_Memory | None") -> "_Memory":
        """What holds whichever of two paths was taken. None is no path."""
        if other is None:
            return _Memory(self.stretches)
        shared = []
        for ours in self.stretches:
            first = max(bisect_right(other._starts, ours.start) - 1, 0)
            for theirs in other.stretches[first : bisect_left(other._starts, ours.end)]:
                if theirs[2:] == ours[2:] and theirs.end > ours.start:
                    shared.append(
                        _Stretch(max(ours.start, theirs.start), min(ours.end, theirs.end), *ours[2:])
                    )
        return _Memory(shared)


def prove(listing: Listing, arena: Arena) -> None:
    """Raises UnsoundError."""
    proof = _Proof(listing, arena)
    while not proof.follow_calls():
        pass


class _Proof:
    def __init__(self, listing: Listing, arena: Arena) -> None:
        self.listing, self.arena = listing, arena
        self.arrivals: dict[int, _Memory] = {}
        """What holds at the calls that jumps go to. Each round can only take from it."""
        self.pieces: list[Piece] = []

    def follow_calls(self) -> bool:
        """One round. False if a loop lost something that its start was taken to have."""
        listing, is_settled = self.listing, True
        memory: _Memory | None = self._at_start()
        targets = set(listing.labels.values())
        for index in range(len(listing.calls) + 1):
            if index in targets:
                known = self.arrivals[index] = (
                    memory.common(self.arrivals.get(index)) if memory else self.arrivals[index]
                )
                memory = _Memory(known.stretches)
            assert memory
            if index == len(listing.calls):
                break
            call = listing.calls[index]
            self._run(index, call, memory)
            if call.target:
                target = listing.labels[call.target]
                before, self.arrivals[target] = (
                    self.arrivals.get(target),
                    memory.common(self.arrivals.get(target)),
                )
                if before and target <= index and before.stretches != self.arrivals[target].stretches:
                    is_settled = False
                memory = memory if call.inputs else None
        assert memory
        for tensor in (*listing.outputs, *listing.state):
            if not memory.holds(self._stretch(tensor)):
                raise UnsoundError(f"the arena does not hold '{tensor.name}' when the program ends")
        return is_settled

    def _at_start(self) -> _Memory:
        """A variable that has no value yet is guarded by its flag."""
        memory = _Memory()
        given = [self._stretch(tensor) for tensor in (*self.listing.inputs, *self.listing.state)]
        for stretch in given:
            memory.write(stretch)
        # The caller writes every input, in any order, whether or not a call reads it.
        for stretch in given:
            if stretch.start < 0 or stretch.end > self.arena.size or not memory.holds(stretch):
                raise UnsoundError(
                    f"'{stretch.content.name}' has no bytes of its own when the program starts"
                )
        return memory

    def _stretch(self, tensor: Tensor) -> _Stretch:
        if isinstance(tensor, Part):
            start = self.arena.homes[tensor.whole].offset + tensor.offset
            return _Stretch(start, start + byte_size(tensor), tensor.content, start - tensor.content_offset)
        start = self.arena.homes[tensor].offset
        return _Stretch(start, start + byte_size(tensor), tensor, start)

    def _run(self, index: int, call: Call, memory: _Memory) -> None:
        inputs, outputs = (call.moves[:1], call.moves[1:]) if call.moves else (call.inputs, call.outputs)
        reads = {
            position: self._stretch(item)
            for position, item in enumerate(inputs)
            if isinstance(item, Tensor) and whole(item).data is None
        }
        writes = [self._stretch(tensor) for tensor in outputs]
        for stretch in (*reads.values(), *writes[: call.updates]):
            if not memory.holds(stretch):
                raise _unsound(index, call, f"reads '{stretch.content.name}' from bytes that do not hold it")
        if call.places:
            workspace = self._stretch(self.arena.scratch[index])
            _check_places(index, call, [*reads.values(), *writes], workspace, self.arena.size)
            memory.write(workspace, is_known=False)
            reads = {}
        elif call.scratch:
            writes.append(self._stretch(self.arena.scratch[index]))
        _check_overlaps(index, call, reads, writes, self.arena.size)
        for spoiled in (reads.get(overlap.input) for overlap in call.overlaps if overlap.spoils_input):
            if spoiled and writes[0].start < spoiled.end and spoiled.start < writes[0].end:
                memory.write(spoiled, is_known=False)
        is_whole = self._completes(index, call)
        for position, stretch in enumerate(writes):
            memory.write(stretch, is_whole and position < len(outputs))

    def _completes(self, index: int, call: Call) -> bool:
        """Whether the output is whole after this call."""
        if call.piece is None:
            return True
        self.pieces.append(call.piece)
        if any(
            after.piece and after.outputs == call.outputs
            for after in self.listing.calls[index + 1 : index + 2]
        ):
            return False
        pieces, self.pieces = self.pieces, []
        return _cover(pieces, byte_size(call.outputs[0]))


def _unsound(index: int, call: Call, fault: str) -> UnsoundError:
    return UnsoundError(f"call {index} ({call.kernel.name}) {fault}")


def _check_places(index: int, call: Call, operands: list[_Stretch], workspace: _Stretch, size: int) -> None:
    if workspace.start < 0 or workspace.end > size:
        raise _unsound(index, call, "has its workspace outside the arena")
    for operand, offset in zip(operands, call.places, strict=True):
        if operand.start != workspace.start + offset:
            raise _unsound(index, call, f"does not have '{operand.content.name}' where its stream expects it")


def _check_overlaps(
    index: int, call: Call, reads: dict[int, _Stretch], writes: list[_Stretch], size: int
) -> None:
    for number, written in enumerate(writes):
        if written.start < 0 or written.end > size:
            raise _unsound(index, call, f"writes '{written.content.name}' outside the arena")
        for position, other in (*reads.items(), *((None, earlier) for earlier in writes[:number])):
            if written.start < other.end and other.start < written.end:
                leads = (overlap.lead for overlap in call.overlaps if overlap.input == position)
                if number or not any(written.start + lead <= other.start for lead in leads):
                    raise _unsound(
                        index, call, f"writes '{written.content.name}' over '{other.content.name}'"
                    )


def _cover(pieces: Sequence[Piece], size: int) -> bool:
    unit = gcd(size, *(number for piece in pieces for number in (piece.start, piece.run, *piece.strides)))
    marks = np.zeros(size // unit, np.bool_)
    for piece in pieces:
        shape, strides = (
            (*piece.extents, piece.run // unit),
            (*(stride // unit for stride in piece.strides), 1),
        )
        np.ndarray(shape, np.bool_, marks, piece.start // unit, strides).fill(True)
    return bool(marks.all())
