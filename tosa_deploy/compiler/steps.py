"""The form between a graph and a program: calls of kernels, on tensors that have no address yet."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tosa_deploy.graph import Operator, Tensor

Core = Literal["portable", "dsp", "helium"]
"""The instruction set that weights are laid out for. Any firmware runs a portable program."""

CORES: tuple[Core, ...] = ("portable", "dsp", "helium")
"""In the order of their codes."""

Optimize = Literal["speed", "memory", "none"]


@dataclass(frozen=True)
class Kernel:
    """The C object `td_kernel_<name>`. Ids: 1-127 one operator, 128-191 fused, 192-255 Helium only."""

    id: int
    name: str
    operators: tuple[str, ...]
    """The TOSA operators that it serves."""
    cores: tuple[Core, ...] = CORES
    """The builds that can hold it."""


@dataclass(frozen=True)
class Overlap:
    """The first output may overlap an input that nothing reads later.

    It must then start at least `lead` bytes before that input. 0 allows work in place, and minus the
    input's size allows any place.
    """

    input: int
    lead: int = 0


@dataclass(frozen=True, eq=False)
class Call:
    """One run of a kernel. Equal constants and equal parameters are stored once."""

    kernel: Kernel
    inputs: Sequence[Tensor | bytes]
    """A tensor with `data`, or bytes, is stored in the program; other tensors are in the arena."""
    outputs: Sequence[Tensor]
    params: bytes = b""
    scratch: int = 0
    """Bytes of working memory. If not 0, the kernel gets them as one more output."""
    overlaps: Sequence[Overlap] = ()
    parts: tuple[range, range] | None = None
    """The bytes of the first input and of the first output that the kernel is given, if not all."""


@dataclass(frozen=True, eq=False)
class Step:
    """The calls that stand for some of the graph's operators. Traces and profiles go step by step."""

    operators: tuple[Operator, ...]
    """The graph's own objects, in the graph's order."""
    calls: Sequence[Call]
    macs: int = 0


@dataclass(frozen=True, eq=False)
class Alias:
    """`tensor` is the same bytes as `source`, which may be a constant. Nothing runs."""

    operators: tuple[Operator, ...]
    tensor: Tensor
    source: Tensor


Item = Operator | Step | Alias

Schedule = list[Item]
"""A block's work in order. An operator stands for its portable kernel."""


def reads_and_writes(item: Item) -> tuple[list[Tensor], list[Tensor]]:
    if isinstance(item, Operator):
        return item.inputs, item.outputs
    if isinstance(item, Alias):
        return [item.source], [item.tensor]
    reads = [tensor for call in item.calls for tensor in call.inputs if isinstance(tensor, Tensor)]
    return reads, [tensor for call in item.calls for tensor in call.outputs]
