"""A builder that folds constants, computes nothing twice, and drops what no result needs."""

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterable, Sequence
from hashlib import sha256
from typing import Any, TypeVar

import numpy as np

from tosa_deploy.findings import Location
from tosa_deploy.graph import Block, Graph, Operator, Tensor
from tosa_deploy.graph.builder import Builder, Region
from tosa_deploy.graph.macs import operator_macs
from tosa_deploy.graph.rewrite import without_dead_code
from tosa_deploy.importers.lowerings.arrays.dtypes import Unsupported, checked_shape
from tosa_deploy.sim import evaluate
from tosa_deploy.spec.elements import Array, Element

MAX_OPERATORS = 200_000
"""Unrolled loops and inlined functions can multiply a small model without end."""
MAX_COMPUTED_BYTES = 1 << 30
"""Of all the constants that are made on the way, unless the model's own size explains more."""
_MOST_FOLDED_MACS = 1 << 30

_T = TypeVar("_T")


class TooLarge(Unsupported):
    """Nothing more can be added, so the import ends."""


class Emitter(Builder):
    def __init__(self, port_names: Iterable[str] = (), model_bytes: int = 0) -> None:
        super().__init__()
        self.weight_elements: set[Element] = set()
        """INT8 or FP16, if the model has constants that narrow. Float layers then keep their weights so."""
        self._allowance = MAX_COMPUTED_BYTES + 256 * model_bytes
        self._reserved = set(port_names)
        self._producers: dict[Tensor, Operator] = {}
        self._made: ChainMap[Hashable, Any] = ChainMap()

    @property
    def is_full(self) -> bool:
        return len(self._producers) > MAX_OPERATORS or self._allowance < 0

    @property
    def location(self) -> Location:
        return self._location

    def count(self, values: Array) -> None:
        """Takes a new constant's bytes from the allowance."""
        self._allowance -= values.nbytes
        self._require_room()

    def once(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """What `make` gave before for this key, if that can be seen from the current region."""
        if key not in self._made:
            self._made[key] = make()
        made: _T = self._made[key]
        return made

    def producer(self, tensor: Tensor, *names: str) -> Operator | None:
        operator = self._producers.get(tensor)
        return operator if operator and operator.name in names else None

    def literal(self, values: Array, element: Element | None = None) -> Tensor:
        self.count(values)
        key = (values.dtype.name, element, values.shape, sha256(values.tobytes()).digest())
        return self.once(key, lambda: self.constant(values, element))

    def emit(self, name: str, /, *operands: Any, **named: Any) -> Tensor:
        """As `op`, for operands that are tensors, numbers or tuples."""
        return self.once(
            (name, operands, *named.items()), lambda: self._folded(self.op(name, *operands, **named))
        )

    def reshape(self, tensor: Tensor, shape: Sequence[int]) -> Tensor:
        tensor = tensor if tensor.shape == tuple(shape) else self.unreshaped(tensor)
        return tensor if tensor.shape == tuple(shape) else self.emit("RESHAPE", tensor, tuple(shape))

    def unreshaped(self, tensor: Tensor) -> Tensor:
        while view := self.producer(tensor, "RESHAPE"):
            tensor = view.inputs[0]
        return tensor

    def transpose(self, tensor: Tensor, perms: Sequence[int]) -> Tensor:
        shape = [tensor.shape[axis] for axis in perms]
        if earlier := self.producer(tensor, "TRANSPOSE"):
            return self.transpose(earlier.inputs[0], [earlier.attrs["perms"][axis] for axis in perms])
        moved = [axis for axis in perms if tensor.shape[axis] > 1]
        if moved == sorted(moved):
            return self.reshape(tensor, shape)
        if len(perms) <= 4:
            return self.emit("TRANSPOSE", tensor, perms=tuple(perms))
        # Axes that stay together count as one, for NPUs and for the level's limit on rank.
        kept = sorted(moved)
        runs: list[list[int]] = []
        for axis in moved:
            if runs and kept.index(axis) == kept.index(runs[-1][-1]) + 1:
                runs[-1].append(axis)
            else:
                runs.append([axis])
        merged = self.reshape(tensor, [int(np.prod([tensor.shape[a] for a in run])) for run in sorted(runs)])
        return self.reshape(self.emit("TRANSPOSE", merged, perms=tuple(map(sorted(runs).index, runs))), shape)

    def rename(self, tensor: Tensor, name: str) -> None:
        """Unless the name is taken, or the tensor is an input or an output."""
        if name not in self._names and name not in self._reserved and tensor not in self._interface:
            tensor.name = self._claim(name)

    def build(self) -> Graph:
        self._function = self._block = without_dead_code(self._function)
        return super().build()

    def _folded(self, result: Tensor) -> Tensor:
        operator = self._producers[result]
        values = [tensor.data for tensor in operator.inputs if tensor.data is not None]
        if len(values) < len(operator.inputs) or operator_macs(operator) > _MOST_FOLDED_MACS:
            return result
        return self.literal(np.asarray(evaluate(operator, values)[0]), result.element)

    def _require_room(self) -> None:
        if self.is_full:
            limits = f"{MAX_OPERATORS:,} operators or {MAX_COMPUTED_BYTES >> 30} GiB of computed constants"
            raise TooLarge(f"written out, the model passes the limit of {limits}")

    def _fresh(self, stem: str) -> str:
        name = super()._fresh(stem)
        if name not in self._reserved:
            return name
        self._names.remove(name)
        return self._fresh(stem + "_")

    def _append(self, operator: Operator) -> list[Tensor]:
        self._require_room()
        for tensor in operator.outputs:
            checked_shape(tensor.shape)
            self._producers[tensor] = operator
        return super()._append(operator)

    def _region(self, name: str, operands: Sequence[Tensor], fill: Region) -> Block:
        outer, self._made = self._made, self._made.new_child()
        try:
            return super()._region(name, operands, fill)
        finally:
            self._made = outer
