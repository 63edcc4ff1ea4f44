"""What every importer takes and gives."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tosa_deploy.graph import Graph
from tosa_deploy.spec.elements import Array

TABLE_ERROR = 32
"""An int16 TABLE draws lines between 513 values. An ONNX import uses one only within this many steps."""


@dataclass(frozen=True)
class ImportOptions:
    """Inputs are named as in the source model."""

    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    fixed: Mapping[str, Array] = field(default_factory=dict)
    """The inputs that become constants. A value is cast and broadcast to its input's type and shape."""
    entry: str | None = None
    approximate: Collection[str] = ()
    """The cheaper forms that the user chose, of `model_options.APPROXIMATIONS`."""


@dataclass(frozen=True)
class Counterpart:
    """A tensor of the entry function that holds what an operator of the source model computes."""

    name: str
    """Of the TOSA tensor."""
    operator: str
    """As the user should read it, for example `operator 3 (CONV_2D)`."""
    source: int | str
    """The source tensor's index in a .tflite file, or its name in an ONNX file."""
    axes: tuple[int, ...] | None = None
    """The TOSA tensor, transposed by these, has the source tensor's values in their order."""
    offset: int = 0
    """The source's value less ours: 128 where uint8 became int8."""


@dataclass(frozen=True)
class Imported:
    graph: Graph
    format: Literal["tflite", "onnx"]
    content: bytes
    """The model as its own runtime reads it."""
    counterparts: Sequence[Counterpart] = ()
    """In the order in which the source model runs."""
    notes: Sequence[str] = ()
    """Where the graph computes otherwise than its source, or in another type."""
    inexact_operators: Collection[str] = ()
    """Those that a note says may differ from the source by more than rounding, named as in `counterparts`."""
    misread_by: Mapping[str, str] = field(default_factory=dict)
    """The runtimes that cannot judge this model, by distribution, each with what it computes otherwise."""
