"""Gives every tensor of a listing its place in the arena."""

from bisect import bisect_right
from dataclasses import dataclass

from tosa_deploy.compiler.flatten import Listing
from tosa_deploy.compiler.planner import Request, plan
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.compiler.steps import Call
from tosa_deploy.graph import Tensor
from tosa_deploy.spec.elements import Element


@dataclass(frozen=True)
class Home:
    """A tensor's offset, and the first and last call that need it.

    Inputs are needed from -1, and outputs until one past the last call.
    """

    offset: int
    first: int
    last: int


@dataclass(frozen=True)
class Arena:
    size: int
    homes: dict[Tensor, Home]
    scratch: dict[int, Tensor]
    """By the index of the call."""


def alignment(tensor: Tensor) -> int:
    return max(4, tensor.element.dtype.itemsize)


def lay_out(listing: Listing) -> Arena:
    """Variables come first, where nothing else ever goes. The planner packs the rest above them."""
    homes: dict[Tensor, Home] = {}
    top = 0
    for storage in listing.variables.values():
        for tensor in filter(None, (storage.value, storage.written)):
            top += -top % alignment(tensor)
            homes[tensor] = Home(top, -1, len(listing.calls))
            top += byte_size(tensor)

    scratch = {
        index: Tensor(f"{call.kernel.name} (scratch)", (call.scratch,), Element.INT8)
        for index, call in enumerate(listing.calls)
        if call.scratch
    }
    lifetimes = {tensor: span for tensor, span in _lifetimes(listing, scratch).items() if tensor not in homes}
    requests = _requests(listing, lifetimes)
    top += -top % max((request.alignment for request in requests), default=1)
    for (tensor, (first, last)), offset in zip(lifetimes.items(), plan(requests), strict=True):
        homes[tensor] = Home(top + offset, first, last)
    size = max((home.offset + byte_size(tensor) for tensor, home in homes.items()), default=0)
    return Arena(size, homes, scratch)


def _lifetimes(listing: Listing, scratch: dict[int, Tensor]) -> dict[Tensor, tuple[int, int]]:
    firsts = dict.fromkeys(listing.inputs, -1)
    lasts = dict(firsts)
    loop_ends = {loop.start: loop[-1] for loop in listing.loops}
    open_loops: list[int] = []
    for index, call in enumerate(listing.calls):
        if index in loop_ends:
            open_loops.append(index)
        for tensor in (*call.inputs, *call.outputs, scratch.get(index)):
            if isinstance(tensor, Tensor) and tensor.data is None:
                # What was made before a loop and is used in it must last through every iteration.
                outermost = bisect_right(open_loops, firsts.setdefault(tensor, index))
                lasts[tensor] = loop_ends[open_loops[outermost]] if outermost < len(open_loops) else index
        if open_loops and loop_ends[open_loops[-1]] == index:
            open_loops.pop()
    lasts.update(dict.fromkeys(map(listing.root, listing.outputs), len(listing.calls)))
    return {tensor: (first, lasts[tensor]) for tensor, first in firsts.items()}


def _requests(listing: Listing, lifetimes: dict[Tensor, tuple[int, int]]) -> list[Request]:
    numbers = {tensor: number for number, tensor in enumerate(lifetimes)}
    requests = [
        Request(byte_size(tensor), first + 1, last + 1, alignment(tensor))
        for tensor, (first, last) in lifetimes.items()
    ]
    for index, call in enumerate(listing.calls):
        if call.overlaps and call.outputs[0] in lifetimes and lifetimes[call.outputs[0]][0] == index:
            requests[numbers[call.outputs[0]]].leads = {
                numbers[tensor]: lead
                for tensor, lead in _leads(call).items()
                if tensor in lifetimes and lifetimes[tensor][1] == index
            }
    return requests


def _leads(call: Call) -> dict[Tensor, int]:
    """A tensor that is given twice may be overlapped only as far as both operands allow."""
    allowed = {overlap.input: overlap.lead for overlap in call.overlaps}
    apart = byte_size(call.outputs[0])
    leads: dict[Tensor, int] = {}
    for index, tensor in enumerate(call.inputs):
        if isinstance(tensor, Tensor):
            lead = allowed.get(index, apart)
            leads[tensor] = max(leads.get(tensor, lead), lead)
    return {tensor: lead for tensor, lead in leads.items() if lead < apart}
