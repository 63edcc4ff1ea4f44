"""Finds the tensors that may overlap, because one is written as the other is read for the last time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tosa_deploy.compiler.calls import Call, Listing
from tosa_deploy.compiler.ir import Part
from tosa_deploy.compiler.ir.nodes import whole
from tosa_deploy.compiler.memory.leads import access, least_lead
from tosa_deploy.compiler.memory.liveness import Lifetime
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.graph import Tensor


@dataclass(frozen=True)
class Handover:
    """`result` may overlap `source` if it starts at least `lead` bytes before it."""

    source: Tensor
    result: Tensor
    lead: int
    calls: range
    """Those during which both are in use."""


def find_handovers(listing: Listing, lifetimes: Mapping[Tensor, Lifetime]) -> Iterator[Handover]:
    """Among the tensors that have a lifetime, in the order of the calls."""
    for step in listing.steps:
        for index in step.calls:
            call = listing.calls[index]
            result = whole(call.writes[0]) if call.writes else None
            if result is None or result not in lifetimes or lifetimes[result].first != index:
                continue
            if isinstance(call.writes[0], Part):
                found = _by_parts(listing.calls, range(index, step.calls.stop), result, lifetimes)
            else:
                found = _in_one_call(call, index, lifetimes)
            yield from (handover for handover in found if handover.lead < byte_size(result))


def _in_one_call(call: Call, index: int, lifetimes: Mapping[Tensor, Lifetime]) -> Iterator[Handover]:
    """A tensor that is given twice may be overlapped only as far as both operands allow."""
    allowed = {overlap.input: overlap.lead for overlap in call.overlaps}
    apart = byte_size(call.outputs[0])
    leads: dict[Tensor, int] = {}
    for position, tensor in enumerate(call.inputs):
        if isinstance(tensor, Tensor):
            lead = apart if isinstance(tensor, Part) else allowed.get(position, apart)
            leads[whole(tensor)] = max(leads.get(whole(tensor), lead), lead)
    for source, lead in leads.items():
        if source in lifetimes and lifetimes[source].first < index == lifetimes[source].last:
            yield Handover(source, call.outputs[0], lead, range(index, index + 1))


def _by_parts(
    calls: Sequence[Call], rest: range, result: Tensor, lifetimes: Mapping[Tensor, Lifetime]
) -> Iterator[Handover]:
    """`rest` runs from the first call that writes the result to the end of its step."""
    run = []
    for index in rest:
        if not (calls[index].writes and isinstance(calls[index].writes[0], Part)):
            break
        run.append(calls[index])
    written = {whole(tensor) for call in run for tensor in call.writes}
    for source in dict.fromkeys(whole(tensor) for call in run for tensor in call.reads):
        if source in lifetimes and source not in written:
            count = lifetimes[source].last + 1 - rest.start
            if count <= len(run) and lifetimes[result].last >= lifetimes[source].last:
                lead = least_lead([access(call.reads, call.writes, source, result) for call in run[:count]])
                yield Handover(source, result, lead, range(rest.start, rest.start + count))
