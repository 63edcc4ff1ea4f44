"""A node as its operator's function sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper

from tosa_deploy.importers.lowerings.arrays.dtypes import INT64, DType, Unsupported
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx.model import array_of
from tosa_deploy.importers.onnx.scales import Scales
from tosa_deploy.spec.elements import Array


@dataclass(frozen=True)
class Node:
    name: str
    """Its operator's key in the table."""
    proto: onnx.NodeProto
    opset: int
    schema: onnx.defs.OpSchema | None
    inputs: Sequence[Any]
    wanted: Sequence[bool]
    """For each output, whether anything uses it."""
    scales: Scales
    run: Callable[[onnx.GraphProto, Sequence[Any]], list[Any]]
    """Converts a subgraph on the given inputs."""

    def __getitem__(self, name: str) -> Any:
        if (value := self.get(name)) is None:
            raise ValueError(f"it has no attribute '{name}'")
        return value

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute, or else its default in the node's opset, or else `default`."""
        attribute = next((one for one in self.proto.attribute if one.name == name), None)
        if attribute is None and self.schema and name in self.schema.attributes:
            attribute = self.schema.attributes[name].default_value
        return _plain(helper.get_attribute_value(attribute)) if attribute and attribute.type else default

    def choice(self, name: str, *known: str) -> str:
        """The first is the default."""
        if (value := self.get(name, known[0])) not in known:
            raise Unsupported(f"its {name} '{value}' is not one of {', '.join(known)}")
        return str(value)

    def wants(self, output: int) -> bool:
        return output < len(self.wanted) and self.wanted[output]

    def known(self, value: Value) -> Array:
        """The values of an input that decides a shape."""
        if value.data is None:
            names = [name for name, one in zip(self.proto.input, self.inputs, strict=False) if one is value]
            subject = f"its input '{names[0]}'" if names else "an input"
            raise Unsupported(f"{subject} must be a constant; --fix turns an input of the model into one")
        return value.data

    def number(self, value: Value) -> Any:
        return self.known(value).item()

    def ints(self, value: Value | None, attribute: str = "", default: Sequence[int] = ()) -> list[int]:
        """What later opsets take as an input, and earlier ones as an attribute."""
        given = self.get(attribute, default) if value is None else self.known(value).ravel()
        return [int(one) for one in given]

    def constant(self, values: Any, dtype: DType | None = INT64) -> Value:
        return Value.of(self.scales.emitter, np.asarray(values), dtype)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(one) for one in value]
    if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
        return array_of(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
