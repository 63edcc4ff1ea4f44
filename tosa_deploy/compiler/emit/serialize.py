"""Writes schema/program.fbs."""

import struct

import flatbuffers

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.calls import Listing, Storage
from tosa_deploy.compiler.ir import Part
from tosa_deploy.compiler.limits import MAX_BYTES, too_large
from tosa_deploy.compiler.memory.arena import Arena, alignment
from tosa_deploy.compiler.program import PROGRAM_VERSION, byte_size, encode_array
from tosa_deploy.errors import CheckError
from tosa_deploy.findings import Location, Report
from tosa_deploy.graph import Tensor
from tosa_deploy.spec.cores import BACKENDS, BackendName

_IDENTIFIER = b"TDPG"
_DATA_ALIGNMENT = 16
_OPERAND = struct.Struct("<2I")
_CALL_HEAD = struct.Struct("<4BI")


class _Operands:
    """Encodes operands, and keeps one copy of each constant."""

    def __init__(self, arena: Arena) -> None:
        self.arena = arena
        self.data: list[bytes] = []
        self._size = 0
        self._offsets: dict[tuple[bytes, int], int] = {}
        self._encoded: dict[Tensor, bytes] = {}

    def constant(self, blob: bytes, alignment: int = 4) -> bytes:
        if (blob, alignment) not in self._offsets:
            padding = bytes(-self._size % alignment)
            self._offsets[blob, alignment] = self._size + len(padding)
            self.data += padding, blob
            self._size += len(padding) + len(blob)
            _require_room(self._size)
        return _OPERAND.pack(1 + self._offsets[blob, alignment], len(blob))

    def encode(self, operand: Tensor | bytes) -> bytes:
        if not isinstance(operand, Tensor):
            return self.constant(operand)
        if isinstance(operand, Part):
            place, _ = _OPERAND.unpack(self.encode(operand.whole))
            return _OPERAND.pack(place + operand.offset, byte_size(operand))
        if operand.data is None:
            return _OPERAND.pack(self.arena.homes[operand].offset, byte_size(operand))
        if operand not in self._encoded:
            self._encoded[operand] = self.constant(encode_array(operand.data), alignment(operand))
        return self._encoded[operand]

    def variable(self, storage: Storage) -> bytes:
        initial, absent = storage.variable.initial, bytes(_OPERAND.size)
        head = struct.pack("<I", storage.variable.uid & 0xFFFFFFFF) + self.encode(storage.value)
        if initial is None:
            assert storage.written
            return head + absent + self.encode(storage.written)
        blob = encode_array(initial)
        first = blob[: initial.itemsize]
        return head + self.constant(first if blob == first * initial.size else blob) + absent


def _require_room(size: int) -> None:
    if size > MAX_BYTES:
        raise CheckError(Report([too_large("the program", size, Location())]))


def serialize(listing: Listing, arena: Arena, backend: BackendName) -> bytes:
    table = _Operands(arena)
    step_starts = {step.calls.start for step in listing.steps}
    calls: list[bytes] = []
    operands: list[bytes] = []
    for index, call in enumerate(listing.calls):
        outputs = [*call.outputs, arena.scratch[index]] if call.scratch else call.outputs
        head = (call.kernel.id, index in step_starts, len(call.inputs), len(outputs), len(operands))
        params = abi.JUMP.pack(target=listing.labels[call.target]) if call.target else call.params
        calls.append(_CALL_HEAD.pack(*head) + table.constant(params))
        operands += (
            table.constant(one, _DATA_ALIGNMENT)
            if call.places and isinstance(one, bytes)
            else table.encode(one)
            for one in (*call.inputs, *outputs)
        )
    vectors = (
        [table.encode(tensor) for tensor in listing.inputs],
        [table.encode(tensor) for tensor in listing.outputs],
        [table.variable(storage) for storage in listing.variables.values()],
        calls,
        operands,
    )
    return _flatbuffer(
        (PROGRAM_VERSION, abi.KERNEL_ABI, BACKENDS.index(backend), arena.size), vectors, table.data
    )


def _flatbuffer(scalars: tuple[int, ...], vectors: tuple[list[bytes], ...], data: list[bytes]) -> bytes:
    """The data comes last. The builder sees only its length, so that the weights are copied just once."""
    data_size = sum(map(len, data))
    builder = flatbuffers.Builder()
    builder.Prep(_DATA_ALIGNMENT, 0)
    data_offset = _vector(builder, b"", data_size)
    offsets = [*(_vector(builder, b"".join(structs), len(structs)) for structs in vectors), data_offset]
    builder.StartObject(len(scalars) + len(offsets))
    for slot, value in enumerate(scalars):
        builder.PrependUint32Slot(slot, value, 0)
    for slot, offset in enumerate(offsets, len(scalars)):
        builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
    builder.Finish(builder.EndObject(), _IDENTIFIER)
    head = builder.Output()
    _require_room(len(head) + data_size)
    return b"".join([head, *data])


def _vector(builder: flatbuffers.Builder, content: bytes, length: int) -> int:
    """Items that are packed already go in as bytes, at once."""
    offset: int = builder.CreateByteVector(content)
    struct.pack_into("<I", builder.Bytes, builder.Head(), length)
    return offset
