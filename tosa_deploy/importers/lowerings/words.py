"""int32 arithmetic with Python's operators, so that one formula serves both for a table and in a graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.spec.elements import Array

Operand: TypeAlias = "Words | int"

_KNOWN: dict[str, Callable[..., Any]] = {
    "ABS": np.abs,
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": lambda a, b, shift: a * b + (1 << shift >> 1) >> shift,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "BITWISE_AND": np.bitwise_and,
    "LOGICAL_LEFT_SHIFT": np.left_shift,
    "ARITHMETIC_RIGHT_SHIFT": lambda a, shift, round: a + round * (1 << shift >> 1) >> shift,
    "CLZ": lambda a: 32 - np.frexp(a & 0xFFFFFFFF)[1],
    "EQUAL": np.equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "SELECT": np.where,
}


@dataclass(frozen=True, eq=False)
class Words:
    """An int32 or bool tensor of a builder's graph, or else an array, which is worked on at once."""

    value: Tensor | Array
    builder: Builder | None = None

    @property
    def tensor(self) -> Tensor:
        assert isinstance(self.value, Tensor)
        return self.value

    @property
    def array(self) -> Array:
        """As int64."""
        return np.asarray(self.value, np.int64)

    def _apply(self, name: str, *operands: Operand, **attrs: Any) -> "Words":
        values = [one.value if isinstance(one, Words) else one for one in operands]
        if self.builder:
            return Words(self.builder.op(name, *values, **attrs), self.builder)
        result = _KNOWN[name](*(np.asarray(value, np.int64) for value in values), **attrs)
        return Words(np.asarray(result).astype(np.int32))

    def __add__(self, other: Operand) -> "Words":
        return self if other == 0 else self._apply("ADD", self, other)

    def __sub__(self, other: Operand) -> "Words":
        return self if other == 0 else self._apply("SUB", self, other)

    def __rsub__(self, other: int) -> "Words":
        return self._apply("SUB", other, self)

    def __neg__(self) -> "Words":
        return 0 - self

    def __abs__(self) -> "Words":
        return self._apply("ABS", self)

    def __mul__(self, other: Operand) -> "Words":
        return self.times(other, 0)

    def __and__(self, other: Operand) -> "Words":
        return self._apply("BITWISE_AND", self, other)

    def __lshift__(self, bits: Operand) -> "Words":
        return self if bits == 0 else self._apply("LOGICAL_LEFT_SHIFT", self, bits)

    def __rshift__(self, bits: Operand) -> "Words":
        return self._apply("ARITHMETIC_RIGHT_SHIFT", self, bits, round=False)

    def __gt__(self, other: Operand) -> "Words":
        return self._apply("GREATER", self, other)

    def __ge__(self, other: Operand) -> "Words":
        return self._apply("GREATER_EQUAL", self, other)

    def __lt__(self, other: Operand) -> "Words":
        return self._apply("GREATER", other, self)

    def equals(self, other: Operand) -> "Words":
        return self._apply("EQUAL", self, other)

    def choose(self, then: Operand, otherwise: Operand) -> "Words":
        return self._apply("SELECT", self, then, otherwise, **({"result": "int32"} if self.builder else {}))

    def times(self, other: Operand, shift: int = 31) -> "Words":
        """The 64-bit product without its low bits. Halves round up."""
        return self._apply("MUL", self, other, shift)

    def rounded(self, bits: Operand) -> "Words":
        """Without its low bits. Halves round up."""
        return self._apply("ARITHMETIC_RIGHT_SHIFT", self, bits, round=True)

    def at_least(self, other: Operand) -> "Words":
        return self._apply("MAXIMUM", self, other)

    def at_most(self, other: Operand) -> "Words":
        return self._apply("MINIMUM", self, other)

    def leading_zeros(self) -> "Words":
        return self._apply("CLZ", self)
