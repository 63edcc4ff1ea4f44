"""A tensor as a source model sees it, held in whatever order of axes came cheapest.

Transposing a value costs nothing: it only changes `order`. A TRANSPOSE is added when an operator needs
another order than the one that is held, so a chain of NHWC operators on an NCHW model has none inside.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, TypeAlias

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.importers.lowerings.arrays.dtypes import (
    BOOL,
    DType,
    Unsupported,
    checked_shape,
    element_of,
    is_float,
    offset_of,
    stored,
)
from tosa_deploy.importers.lowerings.arrays.emitter import Emitter
from tosa_deploy.spec.elements import Array, Element

Axes: TypeAlias = tuple[int, ...]
Operand: TypeAlias = "Value | float | Array"

_ON_CONSTANTS: dict[str, Any] = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "EQUAL": np.equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
}
_COMPARISONS = ("EQUAL", "GREATER", "GREATER_EQUAL")


@dataclass(frozen=True, eq=False)
class Value:
    emitter: Emitter
    dtype: DType
    """The source's. `dtypes.element_of` gives TOSA's."""
    held: Tensor | Array
    """A constant's own values, or the tensor that has them at run time. An empty value is a constant."""
    order: Axes
    """Which of the value's axes each axis of `held` is."""
    merged_from: "Value | None" = None
    """The value whose reshaping to this one took a TRANSPOSE, which a product can do without."""

    __array_ufunc__ = None  # so that `array * value` is ours to compute

    @staticmethod
    def of(
        emitter: Emitter, held: Tensor | Array, dtype: DType | None = None, order: Sequence[int] | None = None
    ) -> "Value":
        dtype = held.dtype if dtype is None else dtype
        order = tuple(range(len(held.shape)) if order is None else order)
        if isinstance(held, Tensor):
            if held.data is None:
                return Value(emitter, dtype, held, order)
            held = held.data.astype(np.int32) + offset_of(dtype) if offset_of(dtype) else held.data
        checked_shape(held.shape)
        if held.flags.owndata:
            emitter.count(held)
        narrow_float = is_float(dtype) and dtype.itemsize < 4
        values = np.asarray(held, np.float32 if narrow_float else dtype).transpose(np.argsort(order))
        return Value(emitter, dtype, values, tuple(range(len(order))))

    def like(self, held: Tensor | Array, order: Sequence[int] | None = None) -> "Value":
        return Value.of(self.emitter, held, self.dtype, order)

    def constant(self, values: Any, dtype: DType | None = None) -> "Value":
        """Of this value's type, unless another is given."""
        if isinstance(values, Value):
            return values
        return Value.of(self.emitter, np.asarray(values), self.dtype if dtype is None else dtype)

    def full(self, shape: Sequence[int], filler: float = 0) -> "Value":
        return self.like(np.broadcast_to(self.constant(filler).array, checked_shape(shape)))

    @property
    def data(self) -> Array | None:
        return None if isinstance(self.held, Tensor) else self.held

    @property
    def array(self) -> Array:
        """Of a value that is known to be a constant."""
        assert not isinstance(self.held, Tensor)
        return self.held

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.held.shape[self.order.index(axis)] for axis in range(self.rank))

    @property
    def rank(self) -> int:
        return len(self.order)

    @property
    def size(self) -> int:
        return prod(self.held.shape)

    @property
    def is_float(self) -> bool:
        return is_float(self.dtype)

    def axis(self, axis: int) -> int:
        """Counted from the front."""
        if not -self.rank <= axis < self.rank:
            raise ValueError(f"a tensor of rank {self.rank} has no axis {axis}")
        return int(axis) % self.rank

    def tensor(self, order: Sequence[int] | None = None) -> Tensor:
        """With its axes in that order, or else in the source's own."""
        order = range(self.rank) if order is None else order
        if isinstance(self.held, Tensor):
            return self.emitter.transpose(self.held, [self.order.index(axis) for axis in order])
        if not self.size:
            raise Unsupported(f"a tensor of shape {list(self.shape)} is empty, and TOSA has no empty tensors")
        return self.emitter.literal(stored(self.held.transpose(tuple(order)), self.dtype))

    def transpose(self, perm: Sequence[int]) -> "Value":
        perm = [self.axis(axis) for axis in perm]
        if sorted(perm) != list(range(self.rank)):
            raise ValueError(f"{perm} is not an order of {self.rank} axes")
        if self.data is not None:
            return self.like(self.data.transpose(perm))
        return self.like(self.held, [perm.index(axis) for axis in self.order])

    def move_axis(self, source: int, destination: int) -> "Value":
        perm = [axis for axis in range(self.rank) if axis != self.axis(source)]
        perm.insert(self.axis(destination), self.axis(source))
        return self.transpose(perm)

    def reshape(self, shape: Sequence[int]) -> "Value":
        """One dimension may be -1."""
        shape = np.broadcast_to(False, self.shape).reshape(tuple(shape)).shape
        if shape == self.shape:
            return self
        if not isinstance(self.held, Tensor):
            return self.like(self.held.reshape(shape))
        groups = sorted(_groups(self.shape, shape), key=lambda group: self.order.index(group[0][-1]))
        source = self.tensor(_with_units([axis for old, _ in groups for axis in old], self.rank))
        order = _with_units([axis for _, new in groups for axis in new], len(shape))
        result = self.like(self.emitter.reshape(source, [shape[axis] for axis in order]), order)
        is_view = self.emitter.unreshaped(source) is self.emitter.unreshaped(self.held)
        return result if is_view else replace(result, merged_from=self)

    def with_rank(self, rank: int) -> "Value":
        return self.reshape((1,) * (rank - self.rank) + self.shape)

    def unsqueeze(self, axis: int) -> "Value":
        axis %= self.rank + 1
        return self.reshape((*self.shape[:axis], 1, *self.shape[axis:]))

    def squeeze(self, *axes: int) -> "Value":
        dropped = set(map(self.axis, axes))
        return self.reshape([extent for axis, extent in enumerate(self.shape) if axis not in dropped])

    def apply(self, name: str, **attributes: Any) -> "Value":
        """An element-wise operator. It goes before any RESHAPE, where a layer can take it in."""
        if not self.size:
            return self
        tensor = self.tensor(self.order)
        result = self.emitter.emit(name, self.emitter.unreshaped(tensor), **attributes)
        return self.like(self.emitter.reshape(result, tensor.shape), self.order)

    def __add__(self, other: Operand) -> "Value":
        return binary("ADD", self, other)

    def __sub__(self, other: Operand) -> "Value":
        return binary("SUB", self, other)

    def __rsub__(self, other: float) -> "Value":
        return binary("SUB", self.constant(other), self)

    def __mul__(self, other: Operand) -> "Value":
        return binary("MUL", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Value":
        return self.apply("NEGATE") if self.is_float else 0 - self

    def __gt__(self, other: Operand) -> "Value":
        return binary("GREATER", self, other)

    def __ge__(self, other: Operand) -> "Value":
        return binary("GREATER_EQUAL", self, other)

    def __lt__(self, other: Operand) -> "Value":
        return binary("GREATER", self.constant(other), self)

    def __le__(self, other: Operand) -> "Value":
        return binary("GREATER_EQUAL", self.constant(other), self)

    def __and__(self, other: "Value") -> "Value":
        return binary("LOGICAL_AND" if self.dtype == BOOL else "BITWISE_AND", self, other)

    def __or__(self, other: "Value") -> "Value":
        return binary("LOGICAL_OR" if self.dtype == BOOL else "BITWISE_OR", self, other)

    def __xor__(self, other: "Value") -> "Value":
        return binary("LOGICAL_XOR" if self.dtype == BOOL else "BITWISE_XOR", self, other)

    def __invert__(self) -> "Value":
        return self.apply("LOGICAL_NOT" if self.dtype == BOOL else "BITWISE_NOT")


def common_order(values: Sequence[Value]) -> Axes:
    """The order that the largest has. Of equals, one that a layer chose wins over the source's own."""
    return max(
        values, key=lambda one: (one.data is None, one.size, list(one.order) != sorted(one.order))
    ).order


def aligned(*values: Value) -> tuple[list[Tensor], Axes]:
    """The operands of an operator that broadcasts, and the order of its result."""
    ranked = [value.with_rank(max(value.rank for value in values)) for value in values]
    order = common_order(ranked)
    return [value.tensor(order) for value in ranked], order


def binary(name: str, first: Value, other: Operand, **attributes: Any) -> Value:
    """A TOSA operator on two values of one type. Narrow integers are widened for it, and wrap."""
    second, emitter = first.constant(other), first.emitter
    dtype = BOOL if name in _COMPARISONS else first.dtype
    shape = checked_shape(np.broadcast_shapes(first.shape, second.shape))
    if 0 in shape:
        return first.constant(np.zeros(shape), dtype)
    if first.data is not None and second.data is not None and name in _ON_CONSTANTS:
        return first.constant(_ON_CONSTANTS[name](first.data, second.data), dtype)
    if _is_neutral(name, second) and shape == first.shape:
        return first
    tensors, order = aligned(first, second)
    if name.startswith("LOGICAL") and first.dtype == BOOL:
        return first.like(emitter.emit(name, *tensors), order)
    if name == "MUL" and dtype == np.int64:
        return first.like(_checked_product(emitter, *tensors), order)
    result = emitter.emit(name, *(widened(emitter, tensor, first.dtype) for tensor in tensors), **attributes)
    return Value.of(
        emitter, result if name in _COMPARISONS else narrowed(emitter, result, dtype), dtype, order
    )


def _checked_product(emitter: Emitter, first: Tensor, second: Tensor) -> Tensor:
    """A plain MUL wraps in silence. The sum of the product's halves is unpredictable unless it fits int32."""
    half, odd = emitter.emit("MUL", first, second, 1), emitter.emit("BITWISE_AND", first, second)
    return emitter.emit("ADD", half, emitter.emit("SUB", half, emitter.emit("BITWISE_AND", odd, 1)))


def widened(emitter: Emitter, tensor: Tensor, dtype: DType) -> Tensor:
    """The values themselves, as int32 or fp32."""
    if tensor.element in (Element.INT32, Element.FP32):
        return tensor
    tensor = emitter.emit("CAST", tensor, result=Element.INT32)
    return emitter.emit("ADD", tensor, offset_of(dtype)) if offset_of(dtype) else tensor


def narrowed(emitter: Emitter, tensor: Tensor, dtype: DType) -> Tensor:
    if offset_of(dtype):
        tensor = emitter.emit("BITWISE_XOR", tensor, offset_of(dtype))
    element = element_of(dtype)
    return tensor if tensor.element is element else emitter.emit("CAST", tensor, result=element)


def _is_neutral(name: str, value: Value) -> bool:
    neutral = {"ADD": 0, "SUB": 0, "MUL": 1}.get(name)
    return neutral is not None and value.data is not None and bool((value.data == neutral).all())


def _groups(old: Sequence[int], new: Sequence[int]) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of axes that have as many elements before a reshape as after it."""
    left, right = ([axis for axis, extent in enumerate(shape) if extent > 1] for shape in (old, new))
    groups = []
    while left:
        before, after = [left.pop(0)], [right.pop(0)]
        while excess := prod(old[axis] for axis in before) - prod(new[axis] for axis in after):
            (after if excess > 0 else before).append((right if excess > 0 else left).pop(0))
        groups.append((before, after))
    return groups


def _with_units(order: list[int], rank: int) -> Axes:
    """Puts the missing axes, which have one element, in their own places."""
    for axis in range(rank):
        if axis not in order:
            order.insert(axis, axis)
    return tuple(order)
