"""Moves tensors within the arena, where that lets a chain of overlapping layers fit in less of it.

An output that overlaps its input starts some bytes before it, and along a chain those leads add up. Moving
an input back to the top now and then costs a few percent of a layer's time, and ends the descent.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends.generic.movement import copy
from tosa_deploy.compiler.calls import Listing, Step
from tosa_deploy.compiler.memory.arena import Arena, lay_out, may_overlap
from tosa_deploy.compiler.memory.liveness import Lifetime, bytes_in_use
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.graph import Tensor
from tosa_deploy.spec.cores import Optimize

_SLACK = {"speed": 0.1, "memory": 0.0}
"""How far above the least possible size an arena may end, and so the least gain that is worth any move."""


@dataclass(frozen=True)
class _Link:
    """A call whose output may overlap `source`."""

    index: int
    source: Tensor
    result: Tensor
    lead: int
    others: int
    """The bytes of everything else that is in use."""

    @property
    def least_bytes(self) -> int:
        return self.others + max(byte_size(self.result), self.lead + byte_size(self.source))


def relocate(listing: Listing, arena: Arena, optimize: Optimize) -> tuple[Listing, Arena]:
    """The listing with moves and its arena, if they gain enough; otherwise the arguments."""
    if not listing.calls:
        return listing, arena
    lifetimes = {tensor: Lifetime(home.first, home.last) for tensor, home in arena.homes.items()}
    in_use = bytes_in_use(lifetimes, len(listing.calls))
    links = [link for index in range(len(in_use)) if (link := _link(listing, arena, index, in_use[index]))]
    for link in links:
        in_use[link.index] = link.least_bytes
    ceiling = int(max(in_use) * (1 + _SLACK[optimize]))
    moves = _choose_moves(links, ceiling) if arena.size > ceiling else []
    if moves:
        moved = _with_moves(listing, moves)
        if (smaller := lay_out(moved)).size * (1 + _SLACK[optimize]) < arena.size:
            return moved, smaller
    return listing, arena


def _link(listing: Listing, arena: Arena, index: int, in_use: int) -> _Link | None:
    call = listing.calls[index]
    for overlap in call.overlaps if may_overlap(call) else ():
        source, result = call.inputs[overlap.input], call.outputs[0]
        if not isinstance(source, Tensor) or source not in arena.homes or overlap.lead >= byte_size(result):
            continue
        if arena.homes[source].last == index == arena.homes[result].first:
            return _Link(index, source, result, overlap.lead, in_use - byte_size(source) - byte_size(result))
    return None


def _choose_moves(links: Sequence[_Link], ceiling: int) -> list[_Link]:
    """Follows the highest offset that each tensor can have, and moves one that has no room below it."""
    highest: dict[Tensor, int] = {}
    moves = []
    for link in links:
        room = ceiling - link.others
        top = room - byte_size(link.source)
        if top >= byte_size(link.result):
            continue
        start = min(highest.get(link.source, top), top)
        if start < link.lead:
            moves.append(link)
            start = top
        highest[link.result] = min(start - link.lead, room - byte_size(link.result))
    return moves


def _with_moves(listing: Listing, moves: Sequence[_Link]) -> Listing:
    """Each move joins the step that needs it."""
    sources = {link.index: link.source for link in moves}
    calls = []
    for index, call in enumerate(listing.calls):
        if source := sources.get(index):
            moved = Tensor(f"{source.name} (moved)", source.shape, source.element)
            calls.append(copy(source, moved, lead=-byte_size(source)))
            call = replace(call, inputs=[moved if operand is source else operand for operand in call.inputs])
        calls.append(call)
    indices = list(sources)

    def shifted(index: int) -> int:
        return index + bisect_left(indices, index)

    steps = [
        Step(step.operators, range(shifted(step.calls.start), shifted(step.calls.stop)))
        for step in listing.steps
    ]
    labels = {label: shifted(index) for label, index in listing.labels.items()}
    kernels = {KERNELS["copy"]: listing.kernels[listing.calls[indices[0]].kernel], **listing.kernels}
    return replace(listing, calls=calls, steps=steps, labels=labels, kernels=kernels)
