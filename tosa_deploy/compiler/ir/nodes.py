"""What every node is, and the nodes that give a function its structure.

A node never changes: a pass puts new ones in its place. Each tensor is written by one node, or is an input
of its body, or is a constant.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tosa_deploy.compiler.program import byte_size
from tosa_deploy.graph import Block, Operator, Tensor, Variable
from tosa_deploy.graph.npu_operator import Stream


@dataclass(frozen=True, eq=False)
class Node:
    operators: tuple[Operator, ...] = field(default=(), kw_only=True)
    """The graph's operators that it stands for, in the graph's order."""

    @property
    def reads(self) -> Sequence[Tensor]:
        return ()

    @property
    def writes(self) -> Sequence[Tensor]:
        return ()

    @property
    def bodies(self) -> Sequence["Body"]:
        return ()

    @property
    def has_effects(self) -> bool:
        """Whether it must run even if nothing reads what it writes."""
        return False

    def faults(self) -> Iterator[str]:
        """How its fields contradict each other. The verifier asks after each pass."""
        return iter(())

    def matching_reads(self, row: int) -> Sequence[Tensor]:
        """If each `row` values of the output come from just the same rows of some reads, those reads.

        It needs its other reads whole. Its kernels must be able to work in place.
        """
        return ()

    def on_parts(self, parts: Mapping[Tensor, Tensor]) -> "Node":
        """The node for the same rows of the output and of each of `matching_reads`."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Unary(Node):
    input: Tensor
    output: Tensor

    @property
    def reads(self) -> Sequence[Tensor]:
        return (self.input,)

    @property
    def writes(self) -> Sequence[Tensor]:
        return (self.output,)


def size_faults(**expected: tuple[int, int]) -> Iterator[str]:
    """Each argument is what a field holds, and what the other fields call for."""
    for name, (actual, wanted) in expected.items():
        if actual != wanted:
            yield f"its {name} has {actual} values, not {wanted}"


@dataclass(eq=False)
class Body:
    """The entry function, or a region of an If or a While. Nodes stand in the order in which they run."""

    block: Block
    nodes: list[Node]
    is_entry: bool = False

    @property
    def inputs(self) -> list[Tensor]:
        return self.block.inputs

    @property
    def outputs(self) -> list[Tensor]:
        return self.block.outputs

    def walk(self) -> list["Body"]:
        """This body and all that are nested in it."""
        bodies = [self]
        for body in bodies:
            bodies += (inner for node in body.nodes for inner in node.bodies)
        return bodies

    def roots(self) -> dict[Tensor, Tensor]:
        """For each tensor that is only another name, the one whose bytes it is or is among."""
        roots: dict[Tensor, Tensor] = {}
        for node in self.nodes:
            if isinstance(node, View):
                roots[node.output] = roots.get(node.input, node.input)
        return roots


@dataclass(eq=False, slots=True, kw_only=True)
class Part(Tensor):
    """The bytes of `whole` from `offset` on. They hold those of `content` from `content_offset` on."""

    whole: Tensor
    offset: int
    content: Tensor
    content_offset: int


def part_of(tensor: Tensor, offset: int, like: Tensor) -> Part:
    """The bytes of a tensor or a part, from `offset` on."""
    outer = tensor if isinstance(tensor, Part) else None
    return Part(
        like.name,
        like.shape,
        like.element,
        whole=whole(tensor),
        offset=offset + (outer.offset if outer else 0),
        content=outer.content if outer else tensor,
        content_offset=offset + (outer.content_offset if outer else 0),
    )


def whole(tensor: Tensor) -> Tensor:
    return tensor.whole if isinstance(tensor, Part) else tensor


@dataclass(frozen=True, eq=False)
class Generic(Node):
    """One operator as the graph has it, for its own portable kernel."""

    @property
    def operator(self) -> Operator:
        return self.operators[0]

    @property
    def reads(self) -> Sequence[Tensor]:
        return self.operators[0].inputs

    @property
    def writes(self) -> Sequence[Tensor]:
        return self.operators[0].outputs

    @property
    def has_effects(self) -> bool:
        return self.operator.name == "CUSTOM"


@dataclass(frozen=True, eq=False)
class Npu(Node):
    """A command stream, which an Ethos-U runs."""

    stream: Stream
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]

    @property
    def reads(self) -> Sequence[Tensor]:
        return self.inputs

    @property
    def writes(self) -> Sequence[Tensor]:
        return self.outputs


class View(Unary):
    """The output is the same bytes as the input. Nothing runs."""

    def faults(self) -> Iterator[str]:
        return size_faults(output=(self.output.size, self.input.size))


class Constant(View):
    """An operator's result that was worked out. The input holds its values."""


@dataclass(frozen=True, eq=False)
class Excerpt(View):
    """The output is the input's bytes from `offset` on."""

    offset: int

    def faults(self) -> Iterator[str]:
        if self.offset + byte_size(self.output) > byte_size(self.input):
            yield f"it reaches outside '{self.input.name}'"


@dataclass(frozen=True, eq=False)
class Read(Node):
    variable: Variable
    output: Tensor
    in_place: bool = False
    """Whether the output is the variable's own storage."""

    @property
    def writes(self) -> Sequence[Tensor]:
        return (self.output,)


@dataclass(frozen=True, eq=False)
class Write(Node):
    variable: Variable
    input: Tensor
    in_place: bool = False
    """Whether the input is made in the variable's own storage."""

    @property
    def reads(self) -> Sequence[Tensor]:
        return (self.input,)

    @property
    def has_effects(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Shift(Node):
    """The only use of a variable. The output is its newest values and then `parts`, in each of its `lines`.

    The output lies in the variable's storage, and its end is the variable's next value.
    """

    variable: Variable
    parts: Sequence[Tensor]
    output: Tensor
    lines: int

    @property
    def reads(self) -> Sequence[Tensor]:
        return self.parts

    @property
    def writes(self) -> Sequence[Tensor]:
        return (self.output,)

    @property
    def has_effects(self) -> bool:
        return True

    @property
    def spare(self) -> int:
        """The bytes of the output that come before the variable."""
        return byte_size(self.output) - byte_size(self.variable.as_tensor())

    def faults(self) -> Iterator[str]:
        if not 0 <= self.spare <= sum(map(byte_size, self.parts)) * (self.lines == 1):
            yield f"its output cannot lie over the variable '{self.variable.name}'"


@dataclass(frozen=True, eq=False)
class Control(Node):
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    regions: tuple[Body, Body]

    @property
    def reads(self) -> Sequence[Tensor]:
        return self.inputs

    @property
    def writes(self) -> Sequence[Tensor]:
        return self.outputs

    @property
    def bodies(self) -> Sequence[Body]:
        return self.regions

    @property
    def has_effects(self) -> bool:
        return True


class If(Control):
    """The first input chooses the first region if it is true. That region gets the other inputs."""


class While(Control):
    """The regions are the condition and the loop's body."""


@dataclass(frozen=True, eq=False)
class Group(Unary):
    """Nodes that run as one step. Nothing else sees the tensors between them."""

    nodes: Sequence[Node]


@dataclass(frozen=True, eq=False)
class Strips(Group):
    """Layers that take turns on parts of their tensors, with buffers of a few rows between them."""

    buffers: Sequence[Tensor]
    other_inputs: Sequence[Tensor]

    @property
    def reads(self) -> Sequence[Tensor]:
        return self.input, *self.other_inputs


def accesses(node: Node) -> list[Read | Write]:
    """The reads and writes of variables that a node makes, however deep in it."""
    if isinstance(node, Read | Write):
        return [node]
    nested = (inner for region in node.bodies for body in region.walk() for inner in body.nodes)
    return [inner for inner in nested if isinstance(inner, Read | Write)]
