"""Lowers subgraphs one operator at a time, and goes on past those that it must refuse."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np

from tosa_deploy.errors import RunError, UsageError
from tosa_deploy.findings import Finding, Location
from tosa_deploy.graph import Tensor
from tosa_deploy.importers.lowerings.arrays.dtypes import Unsupported, checked_shape, element_of
from tosa_deploy.importers.lowerings.arrays.emitter import Emitter
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.tflite.model import SourceModel, SourceOperator, SourceTensor, Subgraph
from tosa_deploy.importers.tflite.operators import OPERATORS
from tosa_deploy.importers.tflite.site import Handle, Site, dtype_of, quantization_of
from tosa_deploy.importers.tflite.variables import Variables

Bound = Value | Handle

_REFUSALS = Unsupported, UsageError, RunError, ValueError, IndexError, ArithmeticError
"""The last three are how NumPy and Python say that a file's shapes and numbers do not fit together."""


class _AlreadyRefusedError(Exception):
    """An operand comes from a refused operator, and nothing can stand in for it."""


class Translation:
    """What all of a model's subgraphs share."""

    def __init__(self, model: SourceModel, source: str, approximate: Collection[str]) -> None:
        self.model = model
        self.source = source
        self.approximate = approximate
        self.emitter = Emitter()
        self.variables = Variables(self.emitter)
        self.notes: dict[str, None] = {}
        self.inexact_operators: set[str] = set()
        self.entry_operator = ""
        """The operator of the entry subgraph that is being lowered, or whose call is."""
        self.misread_by: dict[str, str] = {}
        self.refusals: dict[Finding, None] = {}
        self.depth = 0
        """How many calls lie between the entry and the subgraph that is being lowered."""
        self.is_resized = False
        """Whether an input has another shape than the file gives it, so that no stored shape holds."""

    def refuse(self, message: str, location: Location) -> None:
        self.refusals[Finding("foreign-operator", "error", message, location)] = None

    def call(self, index: int, arguments: Sequence[Bound]) -> list[Bound]:
        subgraph = self.model.subgraphs[index]
        if len(arguments) != len(subgraph.inputs):
            raise Unsupported(
                f"it gives {len(arguments)} values to a subgraph that takes {len(subgraph.inputs)}"
            )
        scope = Scope(self, subgraph, dict(zip(subgraph.inputs, arguments, strict=True)))
        for tensor, argument in zip(subgraph.inputs, arguments, strict=True):
            _require_type(tensor, argument)
        self.depth += 1
        try:
            scope.run()
        finally:
            self.depth -= 1
        return [scope.bound(tensor) for tensor in subgraph.outputs]


class Scope:
    """One run of a subgraph."""

    def __init__(
        self, translation: Translation, subgraph: Subgraph, known: dict[SourceTensor, Bound]
    ) -> None:
        self.translation = translation
        self.subgraph = subgraph
        self.known = known
        self.lost: set[SourceTensor] = set()

    def is_unwritten(self, tensor: SourceTensor) -> bool:
        return tensor not in self.known and tensor not in self.lost and tensor.data is None

    def bound(self, tensor: SourceTensor) -> Bound:
        if tensor in self.lost:
            raise _AlreadyRefusedError
        if tensor in self.known:
            return self.known[tensor]
        if tensor.unreadable:
            raise Unsupported(f"'{tensor.name}' {tensor.unreadable}")
        if tensor.is_variable:
            return self.translation.variables.read(tensor, tensor)
        if tensor.data is None and tensor.size:
            raise Unsupported(f"'{tensor.name}' is read, but nothing has written it")
        values = np.zeros(tensor.shape) if tensor.data is None else tensor.data
        return Value.of(self.translation.emitter, values, dtype_of(tensor))

    def value(self, tensor: SourceTensor) -> Value:
        if isinstance(bound := self.bound(tensor), Handle):
            raise Unsupported(f"'{tensor.name}' is a variable's handle, not a tensor")
        return bound

    def run(self) -> None:
        translation = self.translation
        for operator in self.subgraph.operators:
            location = self._location(operator)
            if not translation.depth:
                translation.entry_operator = str(operator)
            with translation.emitter.located(location), np.errstate(all="ignore"):
                try:
                    self._lower(operator)
                except _AlreadyRefusedError:
                    self._stand_in(operator)
                except _REFUSALS as error:
                    translation.refuse(str(error).removeprefix(f"{location}: "), location)
                    if translation.emitter.is_full:
                        self.lost.update(self.subgraph.tensors)
                        return
                    self._stand_in(operator)

    def _location(self, operator: SourceOperator) -> Location:
        place = f"subgraph {self.subgraph.index}: " if self.subgraph.index else ""
        origin = operator.outputs[0].name if operator.outputs else None
        return Location(self.translation.source, item=f"{place}{operator}", origin=origin or None)

    def _lower(self, operator: SourceOperator) -> None:
        entry, site = OPERATORS.get(operator.name), Site(self, operator)
        if entry is None:
            raise Unsupported(f"{operator.name} is not among the operators that can be imported")
        if entry.types and (given := site.source(entry.operand).type) not in entry.types:
            raise Unsupported(
                f"{operator.name} can be imported for {', '.join(entry.types)}, but not {given}"
            )
        for tensor in operator.outputs:
            if tensor.unreadable:
                raise Unsupported(f"'{tensor.name}' {tensor.unreadable}")
        lowered = entry.lower(site)
        results = lowered if isinstance(lowered, Sequence) else [lowered]
        if len(results) != len(operator.outputs):
            raise Unsupported(f"it gives {len(results)} results, but the file lists {len(operator.outputs)}")
        for tensor, result in zip(operator.outputs, results, strict=True):
            _require_type(tensor, result)
            self.bind(tensor, self._as_declared(tensor, result) if isinstance(result, Value) else result)

    def bind(self, tensor: SourceTensor, bound: Bound) -> None:
        """A variable tensor keeps its value for the next run, unless it is an input and so is given anew."""
        if tensor.is_variable and tensor not in self.known and isinstance(bound, Value):
            self.translation.variables.write(tensor, tensor, bound)
        else:
            self.known[tensor] = bound

    def _as_declared(self, tensor: SourceTensor, value: Value) -> Value:
        """TFLite Micro goes by the stored shapes. Those that the file leaves open are only examples."""
        if value.shape != tensor.shape and not self.translation.is_resized:
            if value.size == tensor.size:
                value = value.reshape(tensor.shape)
            elif tensor.shape and not tensor.signature:
                raise Unsupported(f"it gives {list(value.shape)}, but the file says {list(tensor.shape)}")
        if isinstance(value.held, Tensor) and value.held.quantization is None and tensor.scales:
            with suppress(Unsupported):
                value.held.quantization = quantization_of(tensor)
        return value

    def _stand_in(self, operator: SourceOperator) -> None:
        """Gives a refused operator's results their types, so that the operators after it can be judged."""
        emitter = self.translation.emitter
        for tensor in operator.outputs:
            try:
                dtype, shape = dtype_of(tensor), checked_shape(tensor.shape)
                if 0 in shape:
                    raise Unsupported
                (result,) = emitter.custom(operator.name, [], [(shape, element_of(dtype))], "refused")
                self.known[tensor] = Value.of(emitter, result, dtype)
            except Unsupported:
                self.lost.add(tensor)


def _require_type(tensor: SourceTensor, bound: Bound) -> None:
    if isinstance(bound, Handle) != (tensor.type == "resource"):
        raise Unsupported(f"'{tensor.name}' is {tensor.type}, and is mixed up with a variable's handle")
    if isinstance(bound, Value) and bound.dtype != dtype_of(tensor):
        raise Unsupported(f"'{tensor.name}' would be {bound.dtype}, but the file says {tensor.type}")
