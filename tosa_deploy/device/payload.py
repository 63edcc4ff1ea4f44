"""Makes what a device is sent for a graph."""

import logging
from dataclasses import dataclass, field, replace

from tosa_deploy.compiler import Program, compile_graph, dump_to
from tosa_deploy.compiler.abi import KERNELS, Kernel
from tosa_deploy.compiler.emit.read_back import format_of, needs_of
from tosa_deploy.device.fit import require_features, require_kernels, require_npu
from tosa_deploy.errors import DeviceError, ReadError, UsageError
from tosa_deploy.files import PathLike
from tosa_deploy.formats.flatbuffer import tosa_bytes
from tosa_deploy.graph import Graph
from tosa_deploy.graph.npu_operator import has_streams
from tosa_deploy.link.description import Backend, Description
from tosa_deploy.npu.deployment import Deployment
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.npus import NPUS
from tosa_deploy.spec.target import load_target

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Payload:
    backend: Backend
    data: bytes = field(repr=False)
    arena_bytes: int = 0
    """0 if only the back end can tell."""
    program: Program | None = None
    """Where `data` is a program whose steps are known."""
    uses_npu: bool = False
    optimize: Optimize = "speed"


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


def deploy_for(graph: Graph, backend: Backend, optimize: Optimize) -> Deployment | None:
    """Has Vela compile what the device's NPU can run, unless the graph already has command streams."""
    if not backend.npu or has_streams(graph):
        return None
    from tosa_deploy.device.stream_judge import StreamJudge
    from tosa_deploy.npu.placement import plan_for_npu

    require_features(graph, backend)
    fast = backend.npu_fast_bytes if NPUS[backend.npu].family != "ethos-u55" else 0
    target = load_target(f"{backend.npu}:{'dedicated-sram' if fast else 'shared-sram'}")
    judge = StreamJudge(graph, [], backend.npu).fault
    plan = plan_for_npu(graph, replace(target, arena_bytes=fast or None), optimize, judge=judge)
    return plan.deployment if any(plan.compiled) else None


def missing_kernels(backend: Backend) -> set[Kernel]:
    return {kernel for kernel in KERNELS.values() if not backend.has_kernel(kernel.id)}


def compile_for(
    graph: Graph,
    backend: Backend,
    optimize: Optimize,
    dump: PathLike | None = None,
    deployment: Deployment | None = None,
    arena_budget: int | None = None,
) -> Program:
    missing = missing_kernels(backend)
    if deployment:
        return deployment.compile(backend.kernel_core, optimize, missing, dump_to(dump))
    return compile_graph(graph, backend.kernel_core, optimize, missing, dump_to(dump), arena_budget)


def make_payload(
    graph: Graph,
    backend: Backend,
    optimize: Optimize,
    stored: bytes | None = None,
    deployment: Deployment | None = None,
    arena_room: int | None = None,
) -> Payload:
    """Raises CheckError if the back end cannot run the graph."""
    require_features(graph, backend)
    if backend.payload == "tosa":
        return Payload(backend, tosa_bytes(graph))
    stored_arena = None if stored is None else _arena_if_usable(stored, backend)
    # A program that was packed to a budget comes out the same again, and so its steps are known.
    program = compile_for(graph, backend, optimize, None, deployment, stored_arena or arena_room)
    require_npu(deployment.graph if deployment else graph, backend)
    uses_npu = KERNELS["npu"] in program.kernels
    if stored is not None and stored_arena is not None and stored != program.data:
        return Payload(backend, stored, stored_arena, uses_npu=uses_npu)
    require_kernels(program, backend)
    return Payload(backend, program.data, program.arena_bytes, program, uses_npu, optimize)


def _payload_text(backend: Backend) -> str:
    if backend.payload != "program":
        return f"'{backend.payload}' files"
    return "programs of version {} and kernel ABI {}".format(*backend.program_format)


def _arena_if_usable(stored: bytes, backend: Backend) -> int | None:
    try:
        if (mismatch := _mismatch(stored, backend)) is None:
            return needs_of(stored).arena_bytes
    except ReadError:
        mismatch = "cannot be read by this release"
    log.info("the stored program %s, so it was rebuilt from the graph", mismatch)
    return None


def _mismatch(stored: bytes, backend: Backend) -> str | None:
    """Why the back end cannot run it. The device verifies the rest."""
    version, abi = format_of(stored)
    if (version, abi) != backend.program_format:
        return f"has version {version} and kernel ABI {abi}, unlike the firmware"
    needs = needs_of(stored)
    is_for_any_core = needs.backend == "portable" and KERNELS["npu"] in needs.kernels
    if needs.backend != backend.kernel_core and not is_for_any_core:
        return f"is for {needs.backend} kernels and the device has {backend.kernel_core} ones"
    if needs.kernels & missing_kernels(backend):
        return "needs a kernel that the firmware lacks"
    return None
