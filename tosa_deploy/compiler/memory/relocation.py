"""Moves tensors within the arena, where that lets a chain of overlapping layers fit in less of it.

An output that overlaps its input starts some bytes before it, and along a chain those leads add up. Moving
an input back to the top now and then costs a few percent of a layer's time, and ends the descent.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import merge

from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends.generic.movement import copy
from tosa_deploy.compiler.calls import Call, Listing
from tosa_deploy.compiler.ir import Part
from tosa_deploy.compiler.ir.nodes import whole
from tosa_deploy.compiler.memory.arena import Arena, lay_out
from tosa_deploy.compiler.memory.handovers import Handover, find_handovers
from tosa_deploy.compiler.memory.leads import shared_bytes
from tosa_deploy.compiler.memory.liveness import Lifetime, bytes_in_use
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.graph import Tensor
from tosa_deploy.spec.cores import Optimize

_SLACK = {"speed": 0.02, "memory": 0.0}
"""How far above the least possible size an arena may end, and so the least gain that is worth any move."""


@dataclass(frozen=True)
class _Link(Handover):
    others: int
    """The bytes of everything else that is in use."""


def relocate(listing: Listing, arena: Arena, optimize: Optimize) -> tuple[Listing, Arena]:
    """The listing with moves and its arena, if they gain enough; otherwise the arguments."""
    if not listing.calls:
        return listing, arena
    lifetimes = {tensor: Lifetime(home.first, home.last) for tensor, home in arena.homes.items()}
    in_use = bytes_in_use(lifetimes, len(listing.calls))
    links = [*_links(find_handovers(listing, lifetimes), in_use)]
    for link in links:
        for index in link.calls:
            in_use[index] -= shared_bytes(link.source, link.result, link.lead)
    ceiling = int(max(in_use) * (1 + _SLACK[optimize]))
    moves = _choose_moves(links, ceiling) if arena.size > ceiling else []
    if moves:
        moved = _with_moves(listing, moves)
        if (smaller := lay_out(moved)).size * (1 + _SLACK[optimize]) < arena.size:
            return moved, smaller
    return listing, arena


def _links(handovers: Iterator[Handover], in_use: Sequence[int]) -> Iterator[_Link]:
    """Of those that end in one call, the one that shares most."""
    best: dict[int, Handover] = {}
    for handover in sorted(handovers, key=lambda one: -shared_bytes(one.source, one.result, one.lead)):
        best.setdefault(handover.calls.stop, handover)
    for _, one in sorted(best.items()):
        others = max(in_use[one.calls.start : one.calls.stop]) - byte_size(one.source) - byte_size(one.result)
        yield _Link(one.source, one.result, one.lead, one.calls, others)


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
    changed = list(listing.calls)
    copies: list[tuple[int, Call]] = []
    for link in moves:
        source, first = link.source, _first_reader(listing.calls, link)
        moved = Tensor(f"{source.name} (moved)", source.shape, source.element)
        copies.append((first, copy(source, moved, lead=-byte_size(source))))
        for index in range(first, link.calls.stop):
            changed[index] = _renamed(changed[index], source, moved)
    copies.sort(key=lambda pair: pair[0])
    indices = [index for index, _ in copies]
    calls = [call for _, call in merge(copies, enumerate(changed), key=lambda pair: pair[0])]
    longer = listing.with_calls(calls, lambda index: index + bisect_left(indices, index))
    kernels = {KERNELS["copy"]: listing.kernels[listing.calls[indices[0]].kernel], **listing.kernels}
    return replace(longer, kernels=kernels)


def _first_reader(calls: Sequence[Call], link: _Link) -> int:
    """Strips read their input before they first write their output."""
    first = index = link.calls.start
    while index >= 0 and calls[index].writes and isinstance(calls[index].writes[0], Part):
        if whole(calls[index].writes[0]) is link.source:
            break
        if link.source in map(whole, calls[index].reads):
            first = index
        index -= 1
    return first


def _renamed(call: Call, old: Tensor, new: Tensor) -> Call:
    def part(one: Part) -> Part:
        return replace(
            one,
            whole=new if one.whole is old else one.whole,
            content=new if one.content is old else one.content,
        )

    def tensor(one: Tensor) -> Tensor:
        return part(one) if isinstance(one, Part) else new if one is old else one

    return replace(
        call,
        inputs=[item if isinstance(item, bytes) else tensor(item) for item in call.inputs],
        outputs=[*map(tensor, call.outputs)],
        moves=call.moves and (part(call.moves[0]), part(call.moves[1])),
    )
