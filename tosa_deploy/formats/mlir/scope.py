"""The `%values` of one function, and where each is visible."""

from dataclasses import dataclass

from tosa_deploy.formats.mlir.scanner import Scanner
from tosa_deploy.formats.mlir.syntax import Operation
from tosa_deploy.formats.mlir.types import Type, foreign_type
from tosa_deploy.graph import Tensor

_UNKNOWN = foreign_type("unknown")
"""The type of a result in another dialect's custom syntax, until a use spells it out."""
_MAX_UNTYPED_RESULTS = 64
_TYPE_FIELDS = ("shape", "element", "unsigned", "ranked", "quantization", "scaling", "foreign_type", "bare")


@dataclass(slots=True)
class _Definition:
    tensor: Tensor
    type: Type
    depth: int
    hides: "_Definition | None"
    """What the same name means outside this region."""


class Scope:
    def __init__(self, scanner: Scanner) -> None:
        self._error = scanner.error
        self._visible: dict[str, _Definition] = {}
        self._regions: list[list[str]] = []

    @property
    def depth(self) -> int:
        return len(self._regions)

    def enter_region(self) -> None:
        self._regions.append([])

    def leave_region(self) -> None:
        for value in self._regions.pop():
            if outer := self._visible.pop(value).hides:
                self._visible[value] = outer

    def define(self, value: str, tensor: Tensor, type_: Type, position: int) -> None:
        depth, outer = len(self._regions), self._visible.get(value)
        if outer and outer.depth == depth:
            raise self._error(f"{value} is defined twice", position)
        self._regions[-1].append(value)
        self._visible[value] = _Definition(tensor, type_, depth, outer)

    def operands(self, operation: Operation) -> list[Tensor]:
        if operation.signature is None:
            return [found.tensor for use in operation.operands if (found := self._find(use))]
        uses, types = operation.operands, operation.signature.inputs
        if operation.name == "tosa.cond_if" and len(uses) == 1 and not types:
            return [self._use(uses[0], None, operation)]
        if len(types) != len(uses):
            cause = f"{operation.name} has {len(uses)} operands, but types for {len(types)}"
            raise self._error(cause, operation.position)
        return [self._use(use, type_, operation) for use, type_ in zip(uses, types, strict=True)]

    def results(self, operation: Operation) -> list[tuple[str, Type]]:
        """The values that the operation is about to define."""
        values = operation.results
        count = sum(size for _, size in values)
        if operation.signature is None:
            types = [_UNKNOWN] * min(count, _MAX_UNTYPED_RESULTS)
        else:
            types = operation.signature.results
        if not values:
            values = [(f"%unused.{operation.position}", len(types))]
        elif count != len(types):
            cause = f"{operation.name} names {count} results, but has {len(types)}"
            raise self._error(cause, operation.position)
        names = [f"{name}#{index}" if index else name for name, size in values for index in range(size)]
        return list(zip(names, types, strict=True))

    def _find(self, use: str) -> _Definition | None:
        return self._visible.get(use.removesuffix("#0"))

    def _use(self, use: str, stated: Type | None, operation: Operation) -> Tensor:
        found = self._find(use)
        if found is None:
            raise self._error(f"{use} is not defined before this use", operation.position)
        if stated and found.type is _UNKNOWN:
            found.type = stated
            typed = stated.tensor(use, found.tensor.location)
            for field in _TYPE_FIELDS:
                setattr(found.tensor, field, getattr(typed, field))
        elif stated and not found.type.holds_same_bits(stated):
            raise self._error(f"{use} is {found.type}, but is used here as {stated}", operation.position)
        return found.tensor
