"""A model's state: resource variables, and the tensors in which recurrent operators keep theirs."""

from collections.abc import Sequence

import numpy as np

from tosa_deploy.graph import Variable
from tosa_deploy.graph.names import DistinctNames
from tosa_deploy.importers.lowerings.arrays.dtypes import Unsupported, checked_shape, element_of, stored
from tosa_deploy.importers.lowerings.arrays.emitter import Emitter
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.tflite.model import SourceTensor
from tosa_deploy.importers.tflite.site import Handle, dtype_of, stored_zero

Key = Handle | SourceTensor


def _first_value(key: Key, like: SourceTensor) -> int:
    """TFLite fills a variable tensor with its zero point only if it is int8."""
    return stored_zero(like) if isinstance(key, Handle) or like.type == "int8" else 0


class UsedTooEarlyError(Exception):
    """CALL_ONCE changes a variable that the model has already used, so it gives no initial value."""


class Variables:
    """Each is declared where it is first used, and starts at 0 unless CALL_ONCE sets it."""

    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self._names = DistinctNames()
        self._declared: dict[Key, Variable] = {}
        self._read: set[Key] = set()
        self._written: set[Key] = set()
        self.is_initializing = False
        """Whether the operators are those of CALL_ONCE, which run now and never on the device."""

    def read(self, key: Key, like: SourceTensor) -> Value:
        variable, dtype = self._variable(key, like, like.shape), dtype_of(like)
        assert variable.initial is not None
        if not self.is_initializing:
            self._read.add(key)
            return Value.of(self._emitter, self._emitter.read(variable), dtype)
        if key in self._written:
            raise UsedTooEarlyError
        return Value.of(self._emitter, self._emitter.literal(variable.initial), dtype)

    def write(self, key: Key, like: SourceTensor, value: Value) -> None:
        variable = self._variable(key, like, value.shape)
        if value.size != np.prod(variable.shape):
            raise Unsupported(f"it writes {list(value.shape)} to '{variable.name}' of {list(variable.shape)}")
        value = value.reshape(variable.shape)
        if not self.is_initializing:
            self._written.add(key)
            self._emitter.write(variable, value.tensor())
            return
        if value.data is None:
            raise Unsupported(f"the initial value of '{variable.name}' is not a constant")
        initial = stored(value.data, value.dtype)
        if key in self._written or (key in self._read and np.any(initial != variable.initial)):
            raise UsedTooEarlyError
        variable.initial = initial

    def _variable(self, key: Key, like: SourceTensor, shape: Sequence[int]) -> Variable:
        dtype = dtype_of(like)
        if key not in self._declared:
            name = self._names.take(key.name or f"state_{len(self._declared)}")
            zero = stored(np.array(_first_value(key, like)), dtype)
            self._declared[key] = self._emitter.variable(
                name, checked_shape(shape), element_of(dtype), initial=zero
            )
        variable = self._declared[key]
        if variable.element is not element_of(dtype):
            raise Unsupported(
                f"variable '{variable.name}' is used both as {variable.element} and as {like.type}"
            )
        return variable
