"""Gives every tensor of a listing its place in the arena."""

from dataclasses import dataclass
from typing import NamedTuple

from tosa_deploy.compiler.calls import Call, Listing
from tosa_deploy.compiler.ir import Part
from tosa_deploy.compiler.ir.nodes import whole
from tosa_deploy.compiler.memory.liveness import Lifetime, find_lifetimes
from tosa_deploy.compiler.memory.planner import Request, plan
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.graph import Tensor
from tosa_deploy.spec.elements import Element


class Home(NamedTuple):
    """A tensor's offset, and its lifetime among the calls."""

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


def may_overlap(call: Call) -> bool:
    """A call on parts of tensors says nothing about where the whole ones may lie."""
    return bool(call.overlaps) and not call.moves and not isinstance(call.outputs[0], Part)


def lay_out(listing: Listing) -> Arena:
    """Variables come first, where nothing else ever goes. The planner packs the rest above them."""
    homes: dict[Tensor, Home] = {}
    top = 0
    for tensor in listing.state:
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


def _lifetimes(listing: Listing, scratch: dict[int, Tensor]) -> dict[Tensor, Lifetime]:
    uses = [
        [
            whole(item)
            for item in (*call.inputs, *call.outputs, scratch.get(index))
            if isinstance(item, Tensor)
        ]
        for index, call in enumerate(listing.calls)
    ]
    return find_lifetimes(listing.inputs, uses, listing.outputs, listing.loops)


def _requests(listing: Listing, lifetimes: dict[Tensor, Lifetime]) -> list[Request]:
    numbers = {tensor: number for number, tensor in enumerate(lifetimes)}
    requests = [
        Request(byte_size(tensor), first + 1, last + 1, alignment(tensor))
        for tensor, (first, last) in lifetimes.items()
    ]
    for index, call in enumerate(listing.calls):
        if may_overlap(call) and call.outputs[0] in lifetimes and lifetimes[call.outputs[0]].first == index:
            requests[numbers[call.outputs[0]]].leads = {
                numbers[tensor]: lead
                for tensor, lead in _leads(call).items()
                if tensor in lifetimes and lifetimes[tensor].last == index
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
