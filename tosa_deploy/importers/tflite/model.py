"""A .tflite file as plain data. Every index in it has been checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any

from tosa_deploy.spec.elements import Array


@dataclass(frozen=True, eq=False, slots=True)
class SourceTensor:
    index: int
    name: str
    shape: tuple[int, ...]
    type: str
    """As NumPy spells it, or else the schema in lower case: `int8`, `float32`, `int4`, `resource`."""
    data: Array | None = field(default=None, repr=False)
    """A constant's values, read-only and in its shape. int4 is unpacked to int8."""
    scales: tuple[float, ...] = ()
    zero_points: tuple[int, ...] = ()
    """As many as the scales."""
    quantized_axis: int = 0
    is_variable: bool = False
    signature: tuple[int, ...] = ()
    """The shape with -1 where the model allows any extent; empty if it allows no other."""
    unreadable: str = ""
    """Why a constant has no `data`, or its quantization is not in `scales`: `is sparse`, for example."""

    @property
    def size(self) -> int:
        return prod(self.shape)


@dataclass(frozen=True, eq=False, slots=True)
class SourceOperator:
    index: int
    name: str
    """The builtin's, such as `CONV_2D`, or `CUSTOM`."""
    inputs: tuple[SourceTensor | None, ...]
    """None stands for an optional operand that is left out."""
    outputs: tuple[SourceTensor, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    """By the names in `schema.OPTIONS`, with defaults filled in. An enumeration's value is its name."""
    custom_code: str = ""
    custom_options: bytes = b""

    def __str__(self) -> str:
        return f"operator {self.index} ({self.custom_code if self.name == 'CUSTOM' else self.name})"


@dataclass(frozen=True, eq=False, slots=True)
class Subgraph:
    index: int
    name: str
    tensors: tuple[SourceTensor, ...]
    inputs: tuple[SourceTensor, ...]
    outputs: tuple[SourceTensor, ...]
    operators: tuple[SourceOperator, ...]


@dataclass(frozen=True, eq=False, slots=True)
class SourceModel:
    subgraphs: tuple[Subgraph, ...]
    """At least one. The first is the model's entry."""
    metadata: Mapping[str, Array] = field(default_factory=dict)
    """The bytes of each entry, such as `OfflineMemoryAllocation`."""
    signatures: Mapping[str, Subgraph] = field(default_factory=dict)
