"""How a tensor that is written part by part may overlap one that is read so."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tosa_deploy.compiler.ir import Part
from tosa_deploy.compiler.ir.nodes import whole
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.graph import Tensor


class Access(NamedTuple):
    """What one node or call does, if anything."""

    reads_from: int | None
    """The offset in the source."""
    writes_to: int | None
    """The end, in the target."""


def access(reads: Iterable[Tensor], writes: Iterable[Tensor], source: Tensor, target: Tensor) -> Access:
    starts = (_offset(tensor) for tensor in reads if whole(tensor) is source)
    ends = (_offset(tensor) + byte_size(tensor) for tensor in writes if whole(tensor) is target)
    return Access(min(starts, default=None), max(ends, default=None))


def _offset(tensor: Tensor) -> int:
    return tensor.offset if isinstance(tensor, Part) else 0


def least_lead(accesses: Sequence[Access]) -> int:
    """How far the target must start before the source, so that no write reaches what is still to be read."""
    lead, needed = 0, None
    for start, end in reversed(accesses):
        if start is not None:
            needed = start if needed is None else min(needed, start)
        if end is not None and needed is not None:
            lead = max(lead, end - needed)
    return lead


def shared_bytes(source: Tensor, target: Tensor, lead: int) -> int:
    return max(min(byte_size(source), byte_size(target) - lead), 0)
