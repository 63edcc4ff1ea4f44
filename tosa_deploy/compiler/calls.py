"""The form between the IR and a program: calls of kernels, on tensors that have no address yet."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tosa_deploy.compiler.abi import Kernel
from tosa_deploy.compiler.ir import Node, Part
from tosa_deploy.compiler.ir.nodes import whole
from tosa_deploy.graph import Operator, Tensor, Variable


@dataclass(frozen=True)
class Overlap:
    """The first output may overlap an input that nothing reads later.

    It must then start at least `lead` bytes before that input. 0 allows work in place, and minus the
    input's size allows any place.
    """

    input: int
    lead: int = 0
    spoils_input: bool = False
    """Whether, if the two do overlap, even the input's other bytes are lost."""


@dataclass(frozen=True)
class Piece:
    """Some of a tensor's bytes: `run` adjacent ones at each point of a walk from `start`."""

    start: int
    run: int
    extents: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()


class Label:
    """A place among the calls. It becomes an index only when the program is written."""


@dataclass(eq=False, slots=True)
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
    piece: Piece | None = None
    """What it writes of an output that adjacent calls fill between them."""
    updates: bool = False
    """Whether it changes only some of an output that has been written before."""
    moves: tuple[Part, Part] | None = None
    """What a copy reads and writes, where its parameters pick those out of whole operands."""
    target: Label | None = None
    """Where a jump goes: always, or with an input only if that is false."""
    places: Sequence[int] = ()
    """For an NPU: where in the scratch memory each tensor among the inputs, and each output, must lie."""
    node: Node | None = None
    """What it was lowered from, for reports."""
    cycles: float | None = None
    """On a Cortex-M4, where the back end has worked them out."""

    @property
    def reads(self) -> list[Tensor]:
        return [self.moves[0]] if self.moves else [item for item in self.inputs if isinstance(item, Tensor)]

    @property
    def writes(self) -> Sequence[Tensor]:
        return self.moves[1:] if self.moves else self.outputs


Lowerings = Mapping[type[Node], Callable[[Any, int], list[Call] | None]]
"""For each kind of node, a function of the node and the scratch bytes that it may spend on speed."""


@dataclass(frozen=True)
class Storage:
    """Where a variable lives."""

    variable: Variable
    value: Tensor
    """A part, if a shift needs spare bytes before it."""
    written: Tensor | None
    """A flag, for a variable that has no initial value."""


@dataclass
class Step:
    """The calls of one node of the entry function. Traces and profiles go step by step."""

    operators: list[Operator]
    calls: range


@dataclass
class Listing:
    """A whole program as one list of calls, in which loops and branches are jumps."""

    inputs: list[Tensor]
    variables: dict[str, Storage]
    outputs: list[Tensor] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    labels: dict[Label, int] = field(default_factory=dict)
    """The index of the call that each stands before."""
    aliases: dict[Tensor, Tensor] = field(default_factory=dict)
    kernels: dict[Kernel, Operator] = field(default_factory=dict)
    """Each with the first operator that needs it."""
    pins: dict[Tensor, int] = field(default_factory=dict)
    """The tensors that must lie at an offset from the start of an NPU's workspace."""

    def root(self, tensor: Tensor) -> Tensor:
        """The tensor whose bytes one of the IR's tensors is. Calls and outputs name only such roots."""
        return self.aliases.get(tensor, tensor)

    def with_calls(self, calls: list[Call], new_index: Callable[[int], int]) -> "Listing":
        """With calls inserted. `new_index` says where a step or a label that stood at an index now starts."""
        steps = [
            Step(step.operators, range(new_index(step.calls.start), new_index(step.calls.stop)))
            for step in self.steps
        ]
        labels = {label: new_index(index) for label, index in self.labels.items()}
        return replace(self, calls=calls, steps=steps, labels=labels)

    @property
    def loops(self) -> list[range]:
        """The calls that each loop repeats."""
        jumps = ((self.labels[call.target], index) for index, call in enumerate(self.calls) if call.target)
        return [range(start, index + 1) for start, index in jumps if start <= index]

    @property
    def state(self) -> list[Tensor]:
        """What outlives an invocation."""
        tensors = (tensor for kept in self.variables.values() for tensor in (kept.value, kept.written))
        return [whole(tensor) for tensor in tensors if tensor]
