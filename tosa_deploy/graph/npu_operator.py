"""An Ethos-U command stream as a CUSTOM operator. The compiler turns it into a call of the NPU.

Its operands are the payload and the weights, as int8 constants, and then the tensors that the stream reads.
Its attributes are little-endian 32-bit words: the version, the bytes of the workspace and of the fast memory,
and the offset in the workspace of each input and then each output.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tosa_deploy.findings import Location
from tosa_deploy.graph.model import Graph, Operator, Tensor
from tosa_deploy.graph.rewrite import constant_operator
from tosa_deploy.spec.elements import Element

DOMAIN, NAME = "tosa-deploy", "ethos-u"

_VERSION = 1
_CONSTANTS = 2
_NOWHERE = Location()


@dataclass(frozen=True)
class Stream:
    """Region 0 holds the weights, region 1 is the workspace, and region 2 is the driver's fast memory."""

    payload: bytes = field(repr=False)
    """As `ethosu_invoke_v3` takes it."""
    weights: bytes = field(repr=False)
    workspace_bytes: int
    fast_bytes: int
    input_offsets: tuple[int, ...]
    output_offsets: tuple[int, ...]
    """The stream may overwrite all of the workspace, its inputs included."""


def npu_operators(
    stream: Stream, inputs: Sequence[Tensor], outputs: Sequence[Tensor], location: Location = _NOWHERE
) -> list[Operator]:
    """The two constants, and then the CUSTOM operator."""
    constants = [
        Tensor(f"{outputs[0].name}.{role}", (len(content),), Element.INT8, np.frombuffer(content, np.int8))
        for role, content in (("commands", stream.payload), ("weights", stream.weights or b"\0"))
    ]
    attrs = {"operator_name": NAME, "domain_name": DOMAIN, "implementation_attrs": stream_attributes(stream)}
    custom = Operator("CUSTOM", [*constants, *inputs], [*outputs], attrs, location=location)
    return [*(constant_operator(tensor, location) for tensor in constants), custom]


def stream_attributes(stream: Stream) -> bytes:
    words = _VERSION, stream.workspace_bytes, stream.fast_bytes, *stream.input_offsets, *stream.output_offsets
    return struct.pack(f"<{len(words)}I", *words)


def is_npu_operator(operator: Operator) -> bool:
    attrs = operator.attrs
    return operator.name == "CUSTOM" and (attrs["domain_name"], attrs["operator_name"]) == (DOMAIN, NAME)


def has_streams(graph: Graph) -> bool:
    return any(map(is_npu_operator, graph.main.walk()))


def stream_inputs(operator: Operator) -> list[Tensor]:
    return operator.inputs[_CONSTANTS:]


def stream_of(operator: Operator) -> Stream:
    """Raises ValueError, which says what is wrong with the operator."""
    constants = [tensor.data.tobytes() for tensor in operator.inputs[:_CONSTANTS] if tensor.data is not None]
    if len(constants) != _CONSTANTS:
        raise ValueError("a command stream or weights that are not constant")
    attributes, inputs = operator.attrs["implementation_attrs"], len(stream_inputs(operator))
    layout = struct.Struct(f"<{3 + inputs + len(operator.outputs)}I")
    if len(attributes) != layout.size or layout.unpack(attributes)[0] != _VERSION:
        raise ValueError(f"attributes other than version {_VERSION}'s, with an offset for each tensor")
    _, workspace_bytes, fast_bytes, *offsets = layout.unpack(attributes)
    payload, weights = constants
    return Stream(payload, weights, workspace_bytes, fast_bytes, (*offsets[:inputs],), (*offsets[inputs:],))
