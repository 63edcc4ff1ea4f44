"""Makes what a device is sent for a graph."""

import logging
import struct
from dataclasses import dataclass, field

from flatbuffers.table import Table

from tosa_deploy.compiler import Program, compile_graph, dump_to
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.device.fit import require_features, require_kernels
from tosa_deploy.errors import DeviceError, UsageError
from tosa_deploy.files import PathLike
from tosa_deploy.formats.flatbuffer import tosa_bytes
from tosa_deploy.graph import Graph
from tosa_deploy.link.description import Backend, Description
from tosa_deploy.spec.cores import BACKENDS, Optimize

logger = logging.getLogger(__name__)

_CALLS_FIELD = 7
_CALL_BYTES = 16


@dataclass(frozen=True)
class Payload:
    backend: Backend
    data: bytes = field(repr=False)
    arena_bytes: int = 0
    """0 if only the back end can tell."""
    program: Program | None = None
    """Where `data` is a program whose steps are known."""


def choose_backend(description: Description, name: str | None) -> Backend:
    """The one of that name, or the first whose payload we can make."""
    backends = [each for each in description.backends if name is None or each.name.lower() == name.lower()]
    if name is not None and not backends:
        known = ", ".join(backend.name for backend in description.backends)
        raise UsageError(f"the device has no back end '{name}'; choose from: {known}")
    for backend in backends:
        if backend.is_usable:
            return backend
    wanted = ", ".join(_payload_text(backend) for backend in backends) or "nothing"
    raise DeviceError(
        f"the firmware takes {wanted}, which this tosa-deploy cannot make; rebuild the firmware"
    )


def compile_for(graph: Graph, backend: Backend, optimize: Optimize, dump: PathLike | None = None) -> Program:
    missing = {kernel for kernel in KERNELS.values() if not backend.has_kernel(kernel.id)}
    return compile_graph(graph, backend.kernel_core, optimize, missing, dump_to(dump))


def make_payload(graph: Graph, backend: Backend, optimize: Optimize, stored: bytes | None = None) -> Payload:
    """Raises CheckError if the back end cannot run the graph."""
    require_features(graph, backend)
    if backend.payload == "tosa":
        return Payload(backend, tosa_bytes(graph))
    program = compile_for(graph, backend, optimize)
    if stored is not None and stored != program.data:
        try:
            return Payload(backend, stored, _stored_arena_bytes(stored, backend))
        except _MismatchError as mismatch:
            logger.info("the stored program %s, so it was rebuilt from the graph", mismatch)
    require_kernels(program, backend)
    return Payload(backend, program.data, program.arena_bytes, program)


def _payload_text(backend: Backend) -> str:
    if backend.payload != "program":
        return f"'{backend.payload}' files"
    return "programs of version {} and kernel ABI {}".format(*backend.program_format)


class _MismatchError(Exception):
    pass


def _stored_arena_bytes(data: bytes, backend: Backend) -> int:
    """Reads the head of schema/program.fbs. The device verifies the rest."""
    try:
        table = Table(data, struct.unpack_from("<I", data)[0])
        fields = [table.Offset(4 + 2 * index) for index in range(_CALLS_FIELD + 1)]
        version, abi, code, arena_bytes = (
            int(struct.unpack_from("<I", data, table.Pos + offset)[0]) if offset else 0
            for offset in fields[:4]
        )
        if (version, abi) != backend.program_format:
            raise _MismatchError(f"has version {version} and kernel ABI {abi}, unlike the firmware")
        if BACKENDS[code] != backend.kernel_core:
            raise _MismatchError(
                f"is for {BACKENDS[code]} kernels and the device has {backend.kernel_core} ones"
            )
        calls = table.Vector(fields[_CALLS_FIELD])
        kernels = data[calls : calls + _CALL_BYTES * table.VectorLen(fields[_CALLS_FIELD]) : _CALL_BYTES]
    except (struct.error, IndexError, TypeError):
        raise _MismatchError("cannot be read") from None
    if not all(map(backend.has_kernel, kernels)):
        raise _MismatchError("needs a kernel that the firmware lacks")
    return arena_bytes
