"""Nodes that move elements without looking at them. A tensor's own shape does not matter to them."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from tosa_deploy.compiler.ir.nodes import Unary, size_faults
from tosa_deploy.spec.elements import Array


class Copy(Unary):
    def faults(self) -> Iterator[str]:
        return size_faults(output=(self.output.size, self.input.size))


@dataclass(frozen=True, eq=False)
class Transpose(Unary):
    shape: tuple[int, ...]
    """Of the input."""
    perms: tuple[int, ...]

    def faults(self) -> Iterator[str]:
        size = prod(self.shape)
        return size_faults(input=(self.input.size, size), output=(self.output.size, size))


@dataclass(frozen=True, eq=False)
class Crop(Unary):
    shape: tuple[int, ...]
    """Of the input."""
    start: tuple[int, ...]
    size: tuple[int, ...]

    def faults(self) -> Iterator[str]:
        return size_faults(
            input=(self.input.size, prod(self.shape)), output=(self.output.size, prod(self.size))
        )


@dataclass(frozen=True, eq=False)
class Spread(Unary):
    """Each pixel of the int8 output is `pixel`, with the input's channels at `places`."""

    places: Array
    pixel: Array

    def faults(self) -> Iterator[str]:
        return size_faults(input=(self.input.size, self.output.size // len(self.pixel) * len(self.places)))
