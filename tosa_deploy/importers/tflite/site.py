"""What the lowering of one operator may ask about it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tosa_deploy.graph import Quantization, Tensor
from tosa_deploy.importers.lowerings.arrays.dtypes import (
    INT8,
    INT32,
    DType,
    Unsupported,
    element_of,
    offset_of,
)
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.tflite.model import SourceOperator, SourceTensor
from tosa_deploy.spec.elements import Array, Element

if TYPE_CHECKING:
    from tosa_deploy.importers.tflite.translation import Scope

MICRO, LITERT = "tflite-micro", "ai-edge-litert"

_HELD_AS = {"int4": INT8, "uint32": INT32}
_PLAIN_TYPES = ("bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32")


@dataclass(frozen=True)
class Handle:
    """The value of a resource tensor: which variable it means."""

    container: str
    name: str


def dtype_of(tensor: SourceTensor) -> DType:
    if tensor.type not in (*_PLAIN_TYPES, *_HELD_AS):
        raise Unsupported(f"'{tensor.name}' is {tensor.type}, which TOSA lacks")
    return _HELD_AS.get(tensor.type) or np.dtype(tensor.type)


def quantization_of(tensor: SourceTensor) -> Quantization:
    """As TOSA holds the tensor: uint8 has become int8, and its zero point is 128 less."""
    dtype = dtype_of(tensor)
    if len(tensor.scales) != 1:
        raise Unsupported(f"'{tensor.name}' needs one quantization scale, but has {len(tensor.scales)}")
    (scale,), (zero_point,) = tensor.scales, tensor.zero_points
    if dtype.kind not in "iu" or not np.iinfo(dtype).min <= zero_point <= np.iinfo(dtype).max:
        raise Unsupported(f"'{tensor.name}' is {tensor.type}, so it cannot have the zero point {zero_point}")
    if not 0 <= scale < np.inf:
        raise Unsupported(f"'{tensor.name}' has the scale {scale:g}")
    return Quantization(scale, zero_point - offset_of(dtype))


def stored_zero(tensor: SourceTensor) -> int:
    """What stands for the real value 0."""
    return tensor.zero_points[0] if tensor.zero_points and "int" in tensor.type else 0


class Site:
    """Operands go by their position in the source operator."""

    def __init__(self, scope: "Scope", operator: SourceOperator) -> None:
        self.scope = scope
        self.operator = operator
        self.options = operator.options
        self.builder = scope.translation.emitter

    def has(self, index: int) -> bool:
        return index < len(self.operator.inputs) and self.operator.inputs[index] is not None

    def source(self, index: int = 0) -> SourceTensor:
        tensor = self.operator.inputs[index] if self.has(index) else None
        if tensor is None:
            raise Unsupported(f"operand {index} is missing")
        return tensor

    @property
    def result(self) -> SourceTensor:
        if not self.operator.outputs:
            raise Unsupported("it has no result")
        return self.operator.outputs[0]

    @property
    def element(self) -> Element:
        """Of the result."""
        return element_of(dtype_of(self.result))

    def input(self, index: int = 0) -> Value:
        return self.scope.value(self.source(index))

    def alike(self, *indices: int) -> list[Value]:
        """Those operands, or else all, which must have one type."""
        indices = indices or tuple(range(len(self.operator.inputs)))
        if len(types := dict.fromkeys(self.source(index).type for index in indices)) > 1:
            raise Unsupported(f"it mixes {' and '.join(types)}")
        return [self.input(index) for index in indices]

    def require_result_like(self, index: int = 0) -> None:
        """The result must have that operand's type."""
        if self.source(index).type != self.result.type:
            raise Unsupported(f"it takes {self.source(index).type} and gives {self.result.type}")

    def array(self, index: int) -> Array:
        """An operand that must be known before the model runs."""
        values = self.input(index).data
        if values is None:
            name = self.source(index).name
            raise Unsupported(f"'{name}' must be a constant, or follow from constants and shapes")
        return values

    def integers(self, index: int) -> list[int]:
        values = self.array(index)
        if values.dtype.kind not in "iu":
            raise Unsupported(f"'{self.source(index).name}' must hold integers")
        return list(values.ravel().tolist())

    def integer(self, index: int) -> int:
        if len(values := self.integers(index)) != 1:
            raise Unsupported(f"'{self.source(index).name}' must be one number")
        return values[0]

    def quantization(self, index: int = 0) -> Quantization:
        return quantization_of(self.source(index))

    @property
    def to(self) -> Quantization:
        """The result's. Only an operand, such as a constant of zeros, can have a scale of 0."""
        if not (result := quantization_of(self.result)).scale:
            raise Unsupported(f"'{self.result.name}' has the scale 0")
        return result

    def produced(self, tensor: Tensor, order: Sequence[int] | None = None) -> Value:
        """A tensor as the operator's result."""
        return Value.of(self.builder, tensor, dtype_of(self.result), order)

    def mapped(self, function: Callable[[Tensor], Tensor]) -> Value:
        """A function of the first operand's tensor, in whatever order of axes that is held."""
        x = self.input()
        return self.produced(function(x.tensor(x.order)), x.order)

    def approximates(self, kind: str) -> bool:
        return kind in self.scope.translation.approximate

    def note(self, text: str) -> None:
        self.scope.translation.notes[text] = None

    def note_inexact(self, text: str) -> None:
        """For an operator that may differ from its source by more than a comparison allows."""
        self.note(text)
        self.scope.translation.inexact_operators.add(self.scope.translation.entry_operator)

    def misread_by(self, runtime: str, what: str) -> None:
        """That runtime computes `what` wrongly, or not as TFLite Micro does, so it cannot judge the model."""
        self.scope.translation.misread_by.setdefault(runtime, what)
