"""A compiled graph: the bytes that a device runs, and what the host needs to know about them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tosa_deploy.compiler.abi import Kernel
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.graph.macs import operator_macs
from tosa_deploy.spec.cores import BackendName
from tosa_deploy.spec.elements import Array

PROGRAM_VERSION = 1
OPERAND_ALIGNMENT = 4


@dataclass(frozen=True)
class Placed:
    """Where a tensor is in the arena."""

    tensor: Tensor
    offset: int

    @property
    def size(self) -> int:
        return byte_size(self.tensor)


@dataclass(frozen=True, slots=True)
class Work:
    """What the time of one call of a kernel depends on."""

    kernel: Kernel
    operators: tuple[Operator, ...]
    products: int
    """Multiply-accumulates after pruning, or the taps of a pool."""
    elements: int
    """Written, or for a copy its bytes."""
    runs: int
    """A layer's pixels, the stretches of a copy, or else the elements read."""
    scratch: int
    cycles: float | None
    """On a Cortex-M4, where the back end has worked them out."""
    has_wide_weights: bool
    """Whether the weights, less their zero point, do not fit int8."""


@dataclass(frozen=True, slots=True)
class LayerNote:
    """Operators that run as one, as a report shows them."""

    kernel: str
    operators: tuple[Operator, ...]
    inputs: tuple[Tensor, ...]
    """Without the constants."""
    outputs: tuple[Tensor, ...]
    weight_bytes: int
    """The constants as the program stores them, with biases and scales."""
    filter_macs: int = 0
    """Of filters that the graph spells as products and sums, which no one operator accounts for."""
    share: float | None = None
    """In strips, roughly its part of the step's cost, where that can be worked out."""

    @property
    def macs(self) -> int:
        return sum(map(operator_macs, self.operators)) + self.filter_macs


@dataclass(frozen=True)
class ProgramStep:
    """What one `td_step` does. A loop or a branch is one step."""

    kernel: str
    operators: tuple[Operator, ...]
    macs: int
    results: tuple[Placed, ...]
    """The graph's tensors that can be read from the arena straight after this step."""
    npu_part: int | None = None
    """The number of the part, if an NPU runs it."""
    npu_cycles: int | None = None
    """Vela's estimate for that part."""
    layers: tuple[LayerNote, ...] = ()
    """One, or those that take turns in strips."""
    work: tuple[Work, ...] = ()


@dataclass(frozen=True)
class Buffer:
    """A stretch of the arena, in use from one step to another, both included."""

    name: str
    offset: int
    size: int
    first_step: int
    last_step: int


@dataclass(frozen=True)
class Program:
    data: bytes = field(repr=False)
    """The flatbuffer of schema/program.fbs."""
    backend: BackendName
    arena_bytes: int
    kernels: Mapping[Kernel, Operator]
    """Each kernel that the firmware must have, with the first operator that needs it."""
    inputs: tuple[Placed, ...]
    outputs: tuple[Placed, ...]
    variables: Mapping[int, Placed]
    """By uid."""
    steps: tuple[ProgramStep, ...] = field(repr=False)
    buffers: tuple[Buffer, ...] = field(repr=False)


def width(tensor: Tensor) -> int:
    """The bytes in an element."""
    return tensor.element.dtype.itemsize


def byte_size(tensor: Tensor) -> int:
    return tensor.size * tensor.element.dtype.itemsize


def encode_array(array: Array) -> bytes:
    """An array of its element's NumPy type, as a device holds it: little-endian and row-major."""
    width = array.dtype.itemsize
    return np.asarray(array).view(f"=u{width}").astype(f"<u{width}", copy=False).tobytes()


def decode_array(tensor: Tensor, data: bytes) -> Array:
    """The reverse of `encode_array`. The result has the type `tensor.element.dtype`."""
    width = tensor.element.dtype.itemsize
    bits = np.frombuffer(data, f"<u{width}").astype(f"=u{width}")
    return bits.view(tensor.element.dtype).reshape(tensor.shape)
