"""The model's inputs and outputs, and their types at the edge."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import onnx

from tosa_deploy.errors import UsageError
from tosa_deploy.findings import Finding, Location
from tosa_deploy.graph import Quantization, Tensor
from tosa_deploy.graph.names import positional_name
from tosa_deploy.graph.ports import fixed_value
from tosa_deploy.graph.values import keep_source_type
from tosa_deploy.importers.imported import ImportOptions
from tosa_deploy.importers.lowerings.arrays.dtypes import (
    DType,
    Unsupported,
    checked_shape,
    element_of,
    is_float,
    offset_of,
)
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.lowerings.quantization import from_unsigned, to_unsigned
from tosa_deploy.importers.onnx.input_shapes import input_shapes
from tosa_deploy.importers.onnx.model import dtype_of
from tosa_deploy.importers.onnx.refusals import Refusals
from tosa_deploy.importers.onnx.walker import UNKNOWN, Walker
from tosa_deploy.wording import quoted

_T = TypeVar("_T")


class Ports:
    def __init__(self, graph: onnx.GraphProto, walker: Walker) -> None:
        self.refusals: list[Finding] = []
        self._graph, self._walker, self._emitter = graph, walker, walker.emitter
        defaults = {one.name for one in graph.initializer} | {
            one.values.name for one in graph.sparse_initializer
        }
        self._ports = {port.name: port for port in graph.input if port.name not in defaults}
        self._tensors: dict[str, Tensor] = {}
        self._shifted: list[tuple[Tensor, Tensor]] = []

    def inputs(self, options: ImportOptions) -> dict[str, Any]:
        fixed = self._by_name(options.fixed)
        ports = self._ports | {port.name: port for port in self._graph.input if port.name in fixed}
        if unknown := fixed.keys() - ports.keys():
            raise UsageError(f"--fix: the model has no input '{min(unknown)}', only {quoted(self._ports)}")
        shapes = input_shapes(self._walker, ports, self._by_name(options.shapes), fixed)
        values = dict.fromkeys(ports, UNKNOWN)
        for name, port in ports.items():
            with self._port("input", name):
                if not port.type.HasField("tensor_type"):
                    raise Unsupported("a sequence, a map or an optional value is not supported here")
                dtype, shape = dtype_of(port.type.tensor_type.elem_type), checked_shape(shapes[name])
                if name in fixed and dtype.kind != "O":
                    values[name] = Value.of(self._emitter, fixed_value(name, fixed[name], shape, dtype))
                elif 0 in shape and element_of(dtype):
                    raise Unsupported("it is empty, and TOSA has no empty tensors; --fix removes it")
                else:
                    values[name] = self._input(name, shape, dtype)
        return values

    def outputs(self, values: Sequence[Any]) -> None:
        for port, value in zip(self._graph.output, values, strict=True):
            if port.name in self._tensors:
                self._emitter.output(self._tensors[port.name])
            elif value is not UNKNOWN:
                with self._port("output", port.name):
                    self._tensors[port.name] = self._emitter.output(self._output(port.name, value), port.name)
                    keep_source_type(self._tensors[port.name], value.dtype.name)
        for unsigned, signed in self._shifted:
            if signed.quantization:
                zero_point = signed.quantization.zero_point + offset_of(unsigned.dtype)
                unsigned.quantization = replace(signed.quantization, zero_point=zero_point)

    @contextmanager
    def _port(self, role: str, name: str) -> Iterator[None]:
        """A user's mistake in an option is not the model's fault."""
        mistake = None
        try:
            with self._walker.blamed(Location(self._walker.source, item=f"{role} '{name}'")):
                try:
                    yield
                except UsageError as error:
                    mistake = error
        except Refusals as refusals:
            self.refusals += refusals.findings
        if mistake:
            raise UsageError(f"{self._walker.source}: {mistake}")

    def _input(self, name: str, shape: Sequence[int], dtype: DType) -> Value:
        emitter, element = self._emitter, element_of(dtype)
        self._tensors[name] = tensor = emitter.input(name, shape, self._edge_type("input", name, dtype))
        keep_source_type(tensor, dtype.name)
        if offset_of(dtype):
            signed = from_unsigned(emitter, tensor)
            self._shifted.append((tensor, signed))
            tensor = signed
        elif tensor.element is not element:
            tensor = emitter.emit("CAST", tensor, result=element)
        return Value.of(emitter, tensor, dtype)

    def _output(self, name: str, value: Any) -> Tensor:
        if not isinstance(value, Value):
            raise Unsupported("a sequence or an optional value is not supported here")
        if not value.size:
            raise Unsupported("it is empty, and TOSA has no empty tensors")
        emitter, dtype, tensor = self._emitter, self._edge_type("output", name, value.dtype), value.tensor()
        tensor.quantization = self._quantization(tensor)
        if offset_of(dtype):
            unsigned = to_unsigned(emitter, tensor)
            self._shifted.append((unsigned, tensor))
            return unsigned
        if is_float(dtype) and dtype.itemsize == 2:
            return emitter.op("CAST", tensor, result=dtype)
        return tensor if tensor.data is None else emitter.op("IDENTITY", tensor)

    def _quantization(self, tensor: Tensor) -> Quantization | None:
        movers = ("RESHAPE", "TRANSPOSE", "SLICE", "MAX_POOL2D")
        while not tensor.quantization and (move := self._emitter.producer(tensor, *movers)):
            tensor = move.inputs[0]
        return tensor.quantization

    def _edge_type(self, role: str, name: str, dtype: DType) -> DType:
        element_of(dtype)
        if dtype == np.float64:
            self._walker.note(f"{role} '{name}' is float32, since TOSA has no float64")
            return np.dtype(np.float32)
        if dtype == np.int64:
            self._walker.note(f"{role} '{name}' is int32, since TOSA 1.0 has no int64")
            return np.dtype(np.int32)
        return dtype

    def _by_name(self, given: Mapping[str, _T]) -> dict[str, _T]:
        aliases = {positional_name("input", index): name for index, name in enumerate(self._ports)}
        return {key if key in self._ports else aliases.get(key, key): value for key, value in given.items()}
