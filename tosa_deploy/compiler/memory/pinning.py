"""Puts an NPU's operands where its command stream expects them, with as few copies as it can.

Every workspace starts at the bottom of the planned arena, and each operand has its offset from there. A
tensor is pinned to that place for all of its life, so that its producer writes it there and its consumers
read it there. Only one that would be overwritten meanwhile, or that already has a home, is copied.
"""

from dataclasses import replace

from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends.generic.movement import copy
from tosa_deploy.compiler.calls import Call, Listing
from tosa_deploy.compiler.memory.arena import call_lifetimes
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.graph import Tensor


def pin_operands(listing: Listing) -> Listing:
    if not any(call.places for call in listing.calls):
        return listing
    pinner = _Pinner(listing)
    calls: list[Call] = []
    starts = []
    for index, call in enumerate(listing.calls):
        starts.append(len(calls))
        calls += pinner.with_copies(index, call) if call.places else [call]
    starts.append(len(calls))
    kernels = dict(listing.kernels)
    if len(calls) > len(listing.calls):
        kernels.setdefault(KERNELS["copy"], kernels[KERNELS["npu"]])
    return replace(
        listing.with_calls(calls, starts.__getitem__), kernels=kernels, pins=pinner.pins | pinner.staged
    )


class _Pinner:
    def __init__(self, listing: Listing) -> None:
        self.pins: dict[Tensor, int] = {}
        self.staged: dict[Tensor, int] = {}
        """The copies, which live only beside their call."""
        self._lifetimes = call_lifetimes(listing, {})
        self._state = set(listing.state)
        self._workspaces = {index: call.scratch for index, call in enumerate(listing.calls) if call.places}

    def with_copies(self, index: int, call: Call) -> list[Call]:
        places, before, after = iter(call.places), [], []
        inputs: list[Tensor | bytes] = []
        for operand in call.inputs:
            inputs.append(operand)
            if isinstance(operand, Tensor):
                inputs[-1] = placed = self._place(operand, next(places), index, is_input=True)
                if placed is not operand:
                    before.append(copy(operand, placed, lead=-byte_size(operand)))
        outputs = [self._place(tensor, next(places), index, is_input=False) for tensor in call.outputs]
        for placed, tensor in zip(outputs, call.outputs, strict=True):
            if placed is not tensor:
                after.append(copy(placed, tensor, lead=-byte_size(tensor)))
        return [*before, replace(call, inputs=inputs, outputs=outputs), *after]

    def _place(self, tensor: Tensor, offset: int, index: int, is_input: bool) -> Tensor:
        if self._can_pin(tensor, offset, index, is_input):
            self.pins[tensor] = offset
            return tensor
        staged = Tensor(f"{tensor.name} (for the NPU)", tensor.shape, tensor.element)
        self.staged[staged] = offset
        return staged

    def _can_pin(self, tensor: Tensor, offset: int, index: int, is_input: bool) -> bool:
        if tensor.data is not None or tensor in self._state or tensor in self.pins:
            return False
        first, last = self._lifetimes[tensor]
        if (last if is_input else first) != index:
            return False
        if any(
            first <= at <= last and at != index and offset < size for at, size in self._workspaces.items()
        ):
            return False
        return not any(self._collides(tensor, offset, other, index) for other in self.pins)

    def _collides(self, tensor: Tensor, offset: int, other: Tensor, index: int) -> bool:
        """An output of the call may lie over an input of the same call."""
        ours, theirs, start = self._lifetimes[tensor], self._lifetimes[other], self.pins[other]
        together = max(ours.first, theirs.first), min(ours.last, theirs.last)
        if together[0] > together[1] or together == (index, index):
            return False
        return offset < start + byte_size(other) and start < offset + byte_size(tensor)
