"""The public functions."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from tosa_deploy import checker
from tosa_deploy.errors import CheckError
from tosa_deploy.files import PathLike, atomic_writer, write_file
from tosa_deploy.findings import Location, Report
from tosa_deploy.formats.flatbuffer import write_tosa
from tosa_deploy.graph import Graph
from tosa_deploy.graph.prepare import keep_entry, repair, require_graph, resolve_shapes
from tosa_deploy.model_file import open_model
from tosa_deploy.model_options import LaterOptions, Shapes
from tosa_deploy.spec.target import Target, backend_for

if TYPE_CHECKING:
    from tosa_deploy.device.base import Device


def load(
    path: PathLike,
    *,
    entry: str | None = None,
    shapes: Shapes | None = None,
    **options: Unpack[LaterOptions],
) -> Graph:
    """The graph in MLIR text, a .tosa, .tflite or ONNX file or a package, told apart by content.

    Raises ReadError, or CheckError for an ONNX model with operators that cannot be imported.

    `entry` names the function to run, and `shapes` gives dynamic inputs their shapes. `fix` makes inputs
    constants, and `state_pairs` makes a variable of an input and an output.
    """
    return open_model(path, entry=entry, shapes=shapes, **options).graph


def check(graph: Graph, target: Target | PathLike | None = None) -> Report:
    """Every finding in the graph as written. The default target is the module's own, or else `Target()`."""
    require_graph(graph)
    target = None if target is None else _as_target(graph, target)
    if target and target.has_budget:
        return audit(graph, target).report
    return checker.check(graph, target)


def save(graph: Graph, path: PathLike, target: Target | PathLike | None = None) -> None:
    """Write the entry function, as MLIR text if `path` ends in .mlir and otherwise as a TOSA flatbuffer.

    What has one meaning is repaired first, and for TOSA 1.0 a dynamic batch becomes 1.
    Raises CheckError, and writes nothing, if the result does not meet the target.
    """
    require_graph(graph)
    target = _as_target(graph, target)
    graph = keep_entry(graph) if graph.functions else graph
    if target.spec == "1.0" and graph.functions and not _is_static(graph):
        graph = resolve_shapes(graph)
    graph = repair(graph)
    if not (report := check(graph, target)).ok:
        raise CheckError(report)
    if Path(path).suffix.lower() == ".mlir":
        from tosa_deploy.formats.mlir import write_mlir

        write_file(path, write_mlir(graph))
    else:
        with atomic_writer(path) as file:
            write_tosa(graph, file)


def open_device(
    name: str,
    *,
    baud: int = 115200,
    timeout: float | None = None,
    reset: str = "none",
    backend: str | None = None,
    target: Target | PathLike | None = None,
    ram: str | Sequence[str] | None = None,
) -> "Device":
    """`sim`, `ref`, `host`, `qemu:BOARD`, `gdb://HOST:PORT`, or a pyserial port or URL. Raises DeviceError.

    `timeout` is the longest silence in seconds; a device that is computing is not silent. `reset` pulses
    "dtr" or "rts" first. `backend` chooses among the firmware's back ends. For `gdb://`, `target` names the
    core, and `ram` the regions that may be used, each as "0x20000000:192K".
    """
    from tosa_deploy.device import registry

    return registry.open_device(
        name, baud=baud, timeout=timeout, reset=reset, backend=backend, core=target, ram=ram
    )


def audit(graph: Graph, target: Target) -> checker.Audit:
    """The checker's audit, with the target's memory budgets, which only the compiled program can show."""
    result = checker.audit(graph, target)
    if not target.has_budget or result.smallest_target is None:
        return result
    from tosa_deploy.compiler import compile_graph
    from tosa_deploy.device.base import runnable
    from tosa_deploy.package import budget_findings

    try:
        program = compile_graph(runnable(graph), backend_for(target), "speed")
    except CheckError as error:
        return replace(result, report=Report([*result.report.findings, *error.report.findings]))
    needs = {"arena_bytes": program.arena_bytes, "program_bytes": len(program.data)}
    findings = [*result.report.findings, *budget_findings(target, Location(graph.source), **needs)]
    budgets = {"arena_bytes": target.arena_bytes, "program_bytes": target.program_bytes}
    room = [
        checker.Headroom(name, needs[name], limit, None)
        for name, limit in budgets.items()
        if limit is not None
    ]
    return replace(result, report=Report(findings), headroom=(*result.headroom, *room))


def _as_target(graph: Graph, target: Target | PathLike | None) -> Target:
    return target if isinstance(target, Target) else checker.resolve_target(graph, target)


def _is_static(graph: Graph) -> bool:
    results = (tensor for operator in graph.main.walk() for tensor in operator.outputs)
    return all(tensor.is_static for tensor in (*graph.inputs, *results))
