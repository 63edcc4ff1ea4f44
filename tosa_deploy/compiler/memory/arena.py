"""Gives every tensor of a listing its place in the arena."""

from dataclasses import dataclass
from typing import NamedTuple

from tosa_deploy.compiler.calls import Listing
from tosa_deploy.compiler.ir import Part
from tosa_deploy.compiler.ir.nodes import whole
from tosa_deploy.compiler.memory.handovers import find_handovers
from tosa_deploy.compiler.memory.liveness import Lifetime, find_lifetimes
from tosa_deploy.compiler.memory.planner import Request, plan
from tosa_deploy.compiler.multiples import round_up
from tosa_deploy.compiler.program import OPERAND_ALIGNMENT, byte_size
from tosa_deploy.graph import Tensor
from tosa_deploy.spec import npus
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

    def offset(self, tensor: Tensor) -> int:
        return self.homes[whole(tensor)].offset + (tensor.offset if isinstance(tensor, Part) else 0)


def alignment(tensor: Tensor) -> int:
    return max(OPERAND_ALIGNMENT, tensor.element.dtype.itemsize)


def lay_out(listing: Listing) -> Arena:
    """Variables come first, where nothing else ever goes. The planner packs the rest above them."""
    homes: dict[Tensor, Home] = {}
    top = 0
    for tensor in listing.state:
        top = round_up(top, alignment(tensor))
        homes[tensor] = Home(top, -1, len(listing.calls))
        top += byte_size(tensor)

    scratch = {
        index: Tensor(f"{call.kernel.name} (scratch)", (call.scratch,), Element.INT8)
        for index, call in enumerate(listing.calls)
        if call.scratch
    }
    lifetimes = {one: span for one, span in call_lifetimes(listing, scratch).items() if one not in homes}
    requests = _requests(listing, lifetimes)
    if listing.pins:
        _pin(listing, dict(zip(lifetimes, requests, strict=True)), scratch)
    top = round_up(top, max((request.alignment for request in requests), default=1))
    for (tensor, (first, last)), offset in zip(lifetimes.items(), plan(requests), strict=True):
        homes[tensor] = Home(top + offset, first, last)
    size = max((home.offset + byte_size(tensor) for tensor, home in homes.items()), default=0)
    return Arena(size, homes, scratch)


def _pin(listing: Listing, requests: dict[Tensor, Request], scratch: dict[int, Tensor]) -> None:
    """An NPU's workspace lies at the bottom, and holds the call's operands."""
    numbers = {tensor: number for number, tensor in enumerate(requests)}
    for tensor, offset in listing.pins.items():
        requests[tensor].offset = offset
    for index, call in enumerate(listing.calls):
        if call.places:
            workspace = requests[scratch[index]]
            workspace.offset, workspace.alignment = 0, npus.ALIGNMENT
            held = (one for one in (*call.inputs, *call.outputs) if isinstance(one, Tensor))
            workspace.leads = {numbers[tensor]: -byte_size(tensor) for tensor in held}


def call_lifetimes(listing: Listing, scratch: dict[int, Tensor]) -> dict[Tensor, Lifetime]:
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
    for handover in find_handovers(listing, lifetimes):
        requests[numbers[handover.result]].leads[numbers[handover.source]] = handover.lead
    return requests
