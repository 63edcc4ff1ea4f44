"""Refuses, with a CheckError, a graph or program that does not fit a device."""

from dataclasses import replace

from tosa_deploy.checker import check_runnable, obstacles_to_running
from tosa_deploy.compiler import Program
from tosa_deploy.errors import CheckError, DeviceError, UsageError, refuse
from tosa_deploy.findings import Finding, Location, Report
from tosa_deploy.graph import Graph, Operator
from tosa_deploy.graph.npu_operator import is_npu_operator, stream_of
from tosa_deploy.link.description import Backend, Description
from tosa_deploy.link.protocol import Region
from tosa_deploy.spec.features import EXTENSIONS, PROFILES
from tosa_deploy.spec.npus import npu_of_payload
from tosa_deploy.spec.target import Target
from tosa_deploy.wording import listed

_ALIGNMENT = 16


def require_features(graph: Graph, backend: Backend) -> None:
    """Version, level, profiles, extensions and operators."""

    findings = [
        replace(finding, kind="target", message=f"on this device, {finding.message}", fix=None)
        for finding in obstacles_to_running(check_runnable(graph, _target(backend))).findings
    ]
    missing: dict[str, Operator] = {}
    for operator in graph.main.walk():
        if name := _missing_operator(operator, backend):
            missing.setdefault(name, operator)
    refuse(findings + [_operator_finding(name, operator, backend) for name, operator in missing.items()])


def require_npu(graph: Graph, backend: Backend) -> None:
    """The NPU that each command stream was compiled for, with enough fast memory."""
    for operator in filter(is_npu_operator, graph.main.walk()):
        stream = stream_of(operator)
        wanted = npu_of_payload(stream.payload)
        if wanted and wanted.name != backend.npu:
            message = f"a command stream is for {wanted.name}, and the device has {backend.npu or 'no NPU'}"
            fix = f"compile the model for {backend.npu}" if backend.npu else f"use a board with {wanted.name}"
            fix += f", or use --device npu:{wanted.name}"
            refuse([Finding("device-npu", "target", message, operator.location, fix=fix)])
        needed, available = stream.fast_bytes, backend.npu_fast_bytes
        if needed > available:
            message = f"a command stream needs {needed:,} bytes of fast memory, and the NPU has {available:,}"
            fix = "give ethosu_init that much, or compile the model for the memory mode shared-sram"
            refuse([Finding("device-npu", "target", message, operator.location, needed, available, fix)])


def require_no_streams(graph: Graph, runner: str) -> None:
    """For what runs a graph as it is written."""
    for operator in filter(is_npu_operator, graph.main.walk()):
        payload = operator.inputs[0].data if operator.inputs else None
        npu = None if payload is None else npu_of_payload(payload.tobytes())
        name = npu.name if npu else "an NPU"
        message = f"Vela has made this a command stream for {name}, which {runner} cannot run"
        fix = f"use --device npu:{name}; compare also needs --against with the file that Vela was given"
        refuse([Finding("device-npu", "target", message, operator.location, fix=fix)])


def require_kernels(program: Program, backend: Backend) -> None:
    held = backend.kernel_mask.bit_count()
    fix = "build the firmware with every operator, or for this model and the same --optimize"
    findings = []
    for kernel, operator in program.kernels.items():
        if not backend.has_kernel(kernel.id):
            message = f"{operator.name} needs the kernel '{kernel.name}', not among this firmware's {held}"
            findings.append(Finding("device-operator", "target", message, operator.location, fix=fix))
    refuse(findings)


def require_arena(needed: int, available: int, location: Location) -> None:
    if needed > available:
        message = f"the arena needs {needed:,} bytes, and the device has {available:,}"
        fix = "try --optimize memory, or give the firmware more RAM"
        refuse([Finding("device-arena", "target", message, location, needed, available, fix)])


def no_kernel(backend: Backend, location: Location) -> CheckError:
    """For what a back end finds out only when it loads the graph."""
    message = f"the back end '{backend.name}' has no kernel for a type or shape in this graph"
    return CheckError(Report([Finding("device-operator", "target", message, location)]))


def arena_room(description: Description) -> int:
    return description.ram_bytes if description.arena_bytes is None else description.arena_bytes


def store_for(description: Description, size: int, arena_bytes: int) -> Region | None:
    """Where a payload should be written, if it fits anywhere."""
    if size <= _ram_room(description, arena_bytes):
        return Region.RAM
    return Region.FLASH if size <= description.flash_bytes else None


def no_room(description: Description, size: int, arena_bytes: int, location: Location) -> CheckError:
    ram, flash = _ram_room(description, arena_bytes), description.flash_bytes
    message = f"the program needs {size:,} bytes, and the device has {ram:,} of RAM beside the arena"
    message += f" and {flash:,} of flash" if flash else " and no flash for programs"
    fix = "link the program into the firmware, or give the port flash hooks"
    finding = Finding("device-program", "target", message, location, size, max(ram, flash), fix)
    return CheckError(Report([finding]))


def _ram_room(description: Description, arena_bytes: int) -> int:
    shared = arena_bytes if description.arena_bytes is None else 0
    return max(description.ram_bytes - shared, 0) // _ALIGNMENT * _ALIGNMENT


def _target(backend: Backend) -> Target:
    def known(names: tuple[str, ...] | None, valid: tuple[str, ...]) -> list[str]:
        # Newer firmware may have more than this release has heard of.
        return [name for name in valid if names is None or name in names]

    try:
        return Target(
            spec=backend.spec or "1.0",
            level=backend.level or "none",
            profiles=known(backend.profiles, PROFILES),
            extensions=known(backend.extensions, EXTENSIONS),
            validate_function_signature=False,
        )
    except UsageError as error:
        raise DeviceError(f"the back end '{backend.name}' describes itself wrongly: {error}") from error


def _missing_operator(operator: Operator, backend: Backend) -> str | None:
    if operator.name == "CUSTOM" and backend.payload == "program":
        if is_npu_operator(operator):
            return None
        key = (operator.attrs["domain_name"], operator.attrs["operator_name"])
        return None if key in backend.custom_operators else f"CUSTOM '{key[1]}' of the domain '{key[0]}'"
    if backend.operators is None or operator.is_constant or operator.name in backend.operators:
        return None
    return operator.name


def _operator_finding(name: str, operator: Operator, backend: Backend) -> Finding:
    if backend.payload == "program":
        available = [f"'{custom}' of '{domain}'" for domain, custom in backend.custom_operators]
        fix = "add its kernel to the port's custom_kernels"
    else:
        available, fix = list(backend.operators or ()), None
    message = f"the back end '{backend.name}' lacks {name}; it has: {listed(available)}"
    return Finding("device-operator", "target", message, operator.location, fix=fix)
