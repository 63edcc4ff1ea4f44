"""The one in-memory form that every format is read into and written from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from tosa_deploy.errors import UsageError
from tosa_deploy.findings import Finding, Location
from tosa_deploy.spec.elements import Array, Element
from tosa_deploy.spec.target import Target
from tosa_deploy.wording import listed

DYNAMIC = -1
"""A dimension that is not known until run time."""


@dataclass(frozen=True, slots=True)
class Quantization:
    """real = scale * (stored - zero_point), as the source model gave it."""

    scale: float
    zero_point: int


@dataclass(frozen=True, slots=True)
class ChannelQuantization:
    """The same with a scale and a zero point for each index along `axis`, as weights have."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int


@dataclass(frozen=True, slots=True)
class BlockScaling:
    """TOSA 1.1: each `size` values along the last axis share one scale."""

    size: int = 32
    scale_element: Element = Element.FP8UE8M0


@dataclass(eq=False, slots=True)
class Tensor:
    """A value, defined once and compared by identity. A `!tosa.shape<N>` has element SHAPE and shape (N,)."""

    name: str
    shape: tuple[int, ...]
    element: Element
    data: Array | None = field(default=None, repr=False)
    """A constant's values, of type `element.dtype`. Read-only: may be a mapped file or a broadcast splat."""
    unsigned: bool = False
    """Spelled `ui8` or the like. TOSA is signless, so this changes only how the bits are shown to users."""
    ranked: bool = True
    quantization: Quantization | None = None
    scaling: BlockScaling | None = None
    scale_data: Array | None = field(default=None, repr=False)
    """A block-scaled constant's scales."""
    foreign_type: str | None = None
    """The type's text, where the element is FOREIGN."""
    bare: bool = False
    """Whether that text is the whole type, such as `f32` or `memref<2xf32>`, which is no tensor at all."""
    location: Location = field(default=Location(), repr=False)
    channel_quantization: ChannelQuantization | None = field(default=None, repr=False)
    """A tensor has this or `quantization`, never both."""
    source_type: str | None = field(default=None, repr=False)
    """int64 or float64, where an importer narrowed an input or output. Arrays of that type are taken too."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of this tensor's arrays, as users give and get them."""
        return np.dtype(f"u{self.element.dtype.itemsize}") if self.unsigned else self.element.dtype

    @property
    def is_static(self) -> bool:
        return self.ranked and DYNAMIC not in self.shape

    @property
    def size(self) -> int:
        """The number of elements of a static tensor."""
        return prod(self.shape)

    @property
    def type_text(self) -> str:
        """The type for messages, in MLIR's spelling."""
        if self.bare:
            return str(self.foreign_type)
        if self.element is Element.SHAPE:
            return f"!tosa.shape<{self.size}>"
        dimensions = (
            ["?" if extent == DYNAMIC else str(extent) for extent in self.shape] if self.ranked else ["*"]
        )
        element = self.foreign_type or ("u" if self.unsigned else "") + self.element.mlir
        if self.scaling:
            scale = self.scaling.scale_element.mlir
            element = f"!tosa.block_scaled<BLOCK_SHAPE_{self.scaling.size}:{scale}:{element}>"
        return f"tensor<{'x'.join([*dimensions, element])}>"


@dataclass(eq=False, slots=True)
class Variable:
    """State that keeps its value between invocations. Operators refer to it by name, devices by uid."""

    name: str
    uid: int
    shape: tuple[int, ...]
    element: Element
    initial: Array | None = field(default=None, repr=False)
    location: Location = field(default=Location(), repr=False)
    source_type: str | None = field(default=None, repr=False)
    """That of the input that it was made from."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.dtype

    def as_tensor(self) -> Tensor:
        """A tensor of this variable's name and type."""
        return Tensor(
            self.name, self.shape, self.element, location=self.location, source_type=self.source_type
        )


@dataclass(eq=False, slots=True)
class Operator:
    """`name` is a key of `OPERATORS`; anything else, such as `tfl.lstm`, is kept for the checker to report.

    CONST and CONST_SHAPE hold their values in their result's `data`. VARIABLE never appears:
    declarations are in `Graph.variables`. Readers fill in attributes that have a default.
    """

    name: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    attrs: dict[str, Any] = field(default_factory=dict)
    blocks: list["Block"] = field(default_factory=list)
    location: Location = field(default=Location(), repr=False)

    @property
    def is_constant(self) -> bool:
        return self.name in ("CONST", "CONST_SHAPE")

    @property
    def is_variable_access(self) -> bool:
        return self.name in ("VARIABLE_READ", "VARIABLE_WRITE")


@dataclass(eq=False, slots=True)
class Block:
    """A function, or a region of COND_IF or WHILE_LOOP. Operators stand in the order in which they run."""

    name: str
    inputs: list[Tensor] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    location: Location = field(default=Location(), repr=False)
    end: Location | None = field(default=None, repr=False)
    """For a function that was read from text, where its last statement starts."""

    def walk(self) -> Iterator[Operator]:
        return walk(self.operators)


def walk(operators: Iterable[Operator]) -> Iterator[Operator]:
    """Every operator, those of nested blocks included."""
    for operator in operators:
        yield operator
        for block in operator.blocks:
            yield from walk(block.operators)


@dataclass(frozen=True, slots=True)
class TargetEnvironment:
    """A module's own `tosa.target_env`, as the file spells it."""

    spec: str | None
    level: str | None
    profiles: tuple[str, ...]
    extensions: tuple[str, ...]


class Origin:
    """The base of the importers' `SourceLink`, which this part carries but may not import."""


@dataclass(eq=False, slots=True)
class Graph:
    functions: list[Block]
    variables: list[Variable] = field(default_factory=list)
    entry: str | None = None
    """The function to run. None means `main`, or the only one."""
    target_env: TargetEnvironment | None = None
    source: str | None = None
    """The file that it was read from."""
    version: str | None = None
    """The version stamp of that file, if it has one. A graph is judged by its content, not by this."""
    defects: list[Finding] = field(default_factory=list)
    """What was found illegal while the graph was made, and that it cannot hold. The checker reports these."""
    nonstandard: list[Finding] = field(default_factory=list)
    """The forms that its reader rewrote into TOSA. The checker reports these for a strict target."""
    origin: Origin | None = field(default=None, repr=False)
    """For a graph that was imported: what its own runtime needs to run the same model."""
    needs: Target | None = field(default=None, init=False, repr=False)
    """The smallest target, once the graph has been made runnable with no finding. A copy does not have it."""

    @property
    def main(self) -> Block:
        if self.entry is None and len(self.functions) == 1:
            return self.functions[0]
        wanted = self.entry or "main"
        for function in self.functions:
            if function.name == wanted:
                return function
        names = listed(function.name for function in self.functions)
        raise UsageError(
            f"{self.source or 'the graph'} has no function '{wanted}'; choose with --entry from: {names}"
        )

    def with_entry(self, function: Block) -> "Graph":
        entry = self.main
        return replace(self, functions=[function if one is entry else one for one in self.functions])

    @property
    def inputs(self) -> list[Tensor]:
        return self.main.inputs

    @property
    def outputs(self) -> list[Tensor]:
        return self.main.outputs
