"""The custom operator `ethos-u`, into which Vela turns the layers that it has compiled.

Its operands are the driver's payload, the weights, the scratch tensor, the fast scratch tensor, and then the
tensors that it reads. The stream does not get their addresses: it expects each one where the file's offline
memory plan puts it, inside the scratch tensor. Variables are changed there in place.
"""

import re
from collections.abc import Iterator

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.graph.npu_operator import DOMAIN, NAME, Stream, stream_attributes
from tosa_deploy.importers.lowerings.arrays.dtypes import Unsupported, checked_shape, element_of
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.lowerings.quantization import from_unsigned, to_unsigned
from tosa_deploy.importers.tflite.model import SourceTensor, Subgraph
from tosa_deploy.importers.tflite.site import Handle, Site, dtype_of
from tosa_deploy.importers.tflite.variables import Key
from tosa_deploy.spec.npus import npu_of_payload

CUSTOM_CODE = "ethos-u"

_PLAN = "OfflineMemoryAllocation"
_PLAN_HEADER_WORDS = 3
_RESOURCE_NAME = re.compile(r"(\d{1,4}):(.*)")
"""The length of the container's name, then that name and the variable's."""
_PAYLOAD, _WEIGHTS, _SCRATCH, _FAST, _FIRST_INPUT = range(5)


def command_stream(site: Site) -> list[Value]:
    if site.scope.translation.is_resized:
        raise Unsupported("Vela has fixed the shapes; resize the .tflite file that this one was made from")
    payload, weights = _payload(site), _bytes(site.source(_WEIGHTS))
    plan, variables = _Plan(site), site.scope.translation.variables
    operands = [site.source(index) for index in range(_FIRST_INPUT, len(site.operator.inputs))]
    results = site.operator.outputs
    keys = {one: key for one in (*operands, *results) if (key := plan.variable_key(one))}
    state = {key: one for one, key in keys.items()}
    # Vela leaves operands that it has no use for, such as a shape, out of its plan.
    given = {one: site.scope.value(one) for one in operands if plan.has(one) and one not in keys}
    given |= {one: variables.read(key, one) for key, one in state.items()}
    # A concatenation's result can be filled by several streams, which must keep each other's parts.
    given |= {one: site.scope.value(one) for one in results if one in site.scope.known and one not in keys}
    taken = [*dict.fromkeys(one for one in results if one not in keys), *state.values()]

    stream = Stream(
        payload,
        weights,
        plan.scratch_bytes,
        _fast_bytes(site, payload),
        tuple(map(plan.offset, given)),
        tuple(map(plan.offset, taken)),
    )
    constants = [site.builder.constant(np.frombuffer(data or b"\0", np.int8)) for data in (payload, weights)]
    inputs = [*constants, *(_as_stored(site, *pair) for pair in given.items())]
    types = [(_stored_shape(one), element_of(dtype_of(one))) for one in taken]
    outputs = site.builder.custom(NAME, inputs, types, DOMAIN, stream_attributes(stream))
    values = {one: _as_held(site, one, output) for one, output in zip(taken, outputs, strict=True)}
    for key, one in state.items():
        variables.write(key, one, values[one])
    return [values[state[keys[one]] if one in keys else one].reshape(one.shape) for one in results]


def has_streams(subgraph: Subgraph) -> bool:
    return any(one.custom_code == CUSTOM_CODE for one in subgraph.operators)


class _Plan:
    """Where the file puts the tensors of one operator's subgraph, counted from its scratch tensor."""

    def __init__(self, site: Site) -> None:
        model, self._subgraph = site.scope.translation.model, site.scope.subgraph
        self._never_written = site.builder.once(
            _PLAN, lambda: {name for one in model.subgraphs for name in _never_written(one)}
        )
        data = model.metadata[_PLAN].tobytes() if _PLAN in model.metadata else b""
        counts = [len(one.tensors) for one in model.subgraphs]
        if len(data) != 4 * (_PLAN_HEADER_WORDS + sum(counts)):
            raise Unsupported(
                f"the metadata {_PLAN}, which says where the NPU expects each tensor, is missing or is for "
                "other tensors; if the original model has that metadata, remove it and run Vela again"
            )
        first = _PLAN_HEADER_WORDS + sum(counts[: self._subgraph.index])
        self._places: list[int] = np.frombuffer(data, "<i4")[first:].tolist()
        scratch = site.source(_SCRATCH)
        self._origin, self.scratch_bytes = max(self._places[scratch.index], 0), scratch.size

    def has(self, tensor: SourceTensor) -> bool:
        return self._places[tensor.index] >= 0

    def offset(self, tensor: SourceTensor) -> int:
        offset = self._places[tensor.index] - self._origin
        if not 0 <= offset <= self.scratch_bytes - _byte_count(tensor):
            raise Unsupported(f"the memory plan does not put '{tensor.name}' inside the NPU's scratch tensor")
        return offset

    def variable_key(self, tensor: SourceTensor) -> Key | None:
        """Vela lists a variable anew for each time that a stream writes it."""
        if tensor.is_variable:
            place = self._places[tensor.index]
            return next(
                one for one in self._subgraph.tensors if one.is_variable and self._places[one.index] == place
            )
        # On a U85 it also takes over resource variables, and only their names show that they are state.
        if tensor.name in self._never_written and (match := _RESOURCE_NAME.fullmatch(tensor.name)):
            return Handle(match[2][: int(match[1])], match[2][int(match[1]) :])
        return None


def _never_written(subgraph: Subgraph) -> Iterator[str]:
    """The names of the tensors that a stream reads, and that are no input and no operator's result."""
    written = {*subgraph.inputs, *(one for operator in subgraph.operators for one in operator.outputs)}
    for operator in subgraph.operators:
        if operator.custom_code == CUSTOM_CODE:
            yield from (one.name for one in operator.inputs[_FIRST_INPUT:] if one and one not in written)


def _bytes(tensor: SourceTensor) -> bytes:
    if tensor.data is None and tensor.size:
        raise Unsupported(f"'{tensor.name}' must be a constant")
    return b"" if tensor.data is None else tensor.data.tobytes()


def _payload(site: Site) -> bytes:
    payload = _bytes(site.source(_PAYLOAD))
    if payload.startswith(b"COP2"):
        raise Unsupported("its payload is COP2, and the driver takes COP1; run Vela without --cop-format")
    if npu_of_payload(payload) is None:
        raise Unsupported("its payload is not a command stream for a known Ethos-U")
    return payload


def _fast_bytes(site: Site, payload: bytes) -> int:
    """Where one SRAM holds everything, as on any U55, Vela lists a fast scratch but does not use it."""
    npu, fast = npu_of_payload(payload), site.source(_FAST)
    return 0 if fast is site.source(_SCRATCH) or (npu and npu.family == "ethos-u55") else fast.size


def _byte_count(tensor: SourceTensor) -> int:
    return tensor.size * dtype_of(tensor).itemsize


def _stored_shape(tensor: SourceTensor) -> tuple[int, ...]:
    """The graph holds int64 as int32, and the NPU stores both halves."""
    return checked_shape((tensor.size, 2) if tensor.type == "int64" else tensor.shape)


def _as_stored(site: Site, tensor: SourceTensor, value: Value) -> Tensor:
    builder, held = site.builder, value.tensor()
    if tensor.type == "int64":
        low = builder.reshape(held, (tensor.size, 1))
        high = builder.op(
            "ARITHMETIC_RIGHT_SHIFT", low, builder.literal(np.full((1, 1), 31, np.int32)), round=False
        )
        return builder.op("CONCAT", low, high, axis=1)
    if tensor.type == "uint8":
        held = to_unsigned(builder, held)
        held.unsigned = False
    return held


def _as_held(site: Site, tensor: SourceTensor, stored: Tensor) -> Value:
    builder = site.builder
    if tensor.type == "int64":
        stored = builder.reshape(builder.op("SLICE", stored, (0, 0), (tensor.size, 1)), tensor.shape)
    elif tensor.type == "uint8":
        stored = from_unsigned(builder, stored)
    return Value.of(builder, stored, dtype_of(tensor))
