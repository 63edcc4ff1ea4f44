"""What a kernel is, and what it knows of the operator that it serves.

A kernel has two stages: `prepare(site, *parameters)` returns `compute(*data)`. The data are the operator's
leading operands; the parameters are the rest (weights, zero points, shapes). Where the parameters are
constant, the first stage runs once, at load.

Data and results have one extra leading axis, for samples, of extent 1 on a constant. Parameters have none.
No kernel changes an operand, so a result may be a view of one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.sim.numerics import Range, integer_range
from tosa_deploy.sim.requirements import error_if
from tosa_deploy.spec.elements import Array, Element

Compute = Callable[..., Array | Sequence[Array]]
"""Gives an array if the operator has exactly one result, and otherwise a sequence of them."""
Prepare = TypeVar("Prepare", bound=Callable[..., Compute])


class KernelSite:
    """An operator, with what is proved of the values of its operands."""

    def __init__(
        self,
        operator: Operator,
        proved: Callable[[Tensor], Range | None] = lambda _: None,
        known: Callable[[Tensor], Array | None] = lambda _: None,
    ) -> None:
        self.inputs = operator.inputs
        self.outputs = operator.outputs
        self.attrs = operator.attrs
        self.result_range: Range | None = None
        self._proved = proved
        self._known = known

    @property
    def input(self) -> Tensor:
        return self.inputs[0]

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def axis(self) -> int:
        """The `axis` attribute, counted past the samples."""
        return int(self.attrs["axis"]) + 1

    def range(self, position: int) -> Range:
        operand = self.inputs[position]
        return self._proved(operand) or integer_range(operand.element)

    def constant(self, position: int) -> Array | None:
        """One of the data, if it is a constant and there is room to keep a prepared copy."""
        return self._known(self.inputs[position])

    def proves(self, result: Range) -> bool:
        """Record bounds on the exact result. True if they fit its type, so that it cannot overflow."""
        fits = integer_range(self.output.element).holds(result)
        self.result_range = result if fits else None
        return fits


@dataclass(frozen=True)
class Kernel:
    prepare: Callable[..., Compute]
    parameters: int
    """How many of the last operands are parameters."""


KERNELS: dict[str, Kernel] = {}


def kernel(*names: str, parameters: int = 0) -> Callable[[Prepare], Prepare]:
    def register(prepare: Prepare) -> Prepare:
        KERNELS.update(dict.fromkeys(names, Kernel(prepare, parameters)))
        return prepare

    return register


def plain(name: str, compute: Compute) -> None:
    """Register an operator that has nothing to prepare."""
    KERNELS[name] = Kernel(lambda _: compute, 0)


def one_or_all(results: Sequence[Array]) -> Array | Sequence[Array]:
    """For the operators whose results are a list."""
    return results[0] if len(results) == 1 else results


def zero_point(value: Array, element: Element) -> int:
    given = value.item()
    error_if(element is not Element.INT8 and given != 0, f"a zero point of {element} must be 0, not {given}")
    return int(given)


def integers(shape: Array) -> tuple[int, ...]:
    return tuple(shape.tolist())
