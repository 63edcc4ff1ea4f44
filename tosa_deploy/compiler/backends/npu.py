"""The call of an NPU: td_npu.c."""

from itertools import pairwise

from tosa_deploy.compiler import abi, ir
from tosa_deploy.compiler.backends.generic.movement import copy
from tosa_deploy.compiler.calls import Call
from tosa_deploy.compiler.limits import UnsupportedError
from tosa_deploy.compiler.multiples import round_up
from tosa_deploy.compiler.program import byte_size, width
from tosa_deploy.graph import Tensor
from tosa_deploy.graph.npu_operator import Stream
from tosa_deploy.spec.npus import ALIGNMENT, npu_of_payload

_MAX_TENSORS = 253


def npu_calls(node: ir.Npu) -> list[Call]:
    """Outputs that the stream leaves in the same bytes are copied from the first of them."""
    stream = node.stream
    if npu_of_payload(stream.payload) is None:
        raise UnsupportedError("a command stream that is for no Ethos-U that it knows")
    if max(len(node.inputs), len(node.outputs)) > _MAX_TENSORS:
        raise UnsupportedError(f"more than {_MAX_TENSORS} inputs or outputs")
    firsts: dict[tuple[int, int], Tensor] = {}
    copies = []
    for tensor, offset in zip(node.outputs, stream.output_offsets, strict=True):
        if (first := firsts.setdefault((offset, byte_size(tensor)), tensor)) is not tensor:
            copies.append(copy(first, tensor))
    outputs = [(offset, tensor) for (offset, _), tensor in firsts.items()]
    for placed in (list(zip(stream.input_offsets, node.inputs, strict=True)), outputs):
        _check_places(placed, stream.workspace_bytes)
    offsets = (*stream.input_offsets, *(offset for offset, _ in outputs))
    call = Call(
        abi.KERNELS["npu"],
        [stream.payload, stream.weights, *node.inputs],
        list(firsts.values()),
        npu_parameters(stream),
        scratch=max(ALIGNMENT, round_up(stream.workspace_bytes, ALIGNMENT)),
        places=offsets,
    )
    return [call, *copies]


def npu_parameters(stream: Stream) -> bytes:
    offsets = (*stream.input_offsets, *dict.fromkeys(stream.output_offsets))
    return abi.NPU.pack(fast_bytes=stream.fast_bytes, tensor_offsets=offsets)


def _check_places(placed: list[tuple[int, Tensor]], workspace_bytes: int) -> None:
    if any(offset % max(4, width(tensor)) for offset, tensor in placed):
        raise UnsupportedError("a tensor that is not aligned in the NPU's workspace")
    spans = sorted((offset, offset + byte_size(tensor)) for offset, tensor in placed)
    if any(end > start for (_, end), (start, _) in pairwise([*spans, (workspace_bytes, 0)])):
        raise UnsupportedError("tensors that overlap, or lie outside the NPU's workspace")
