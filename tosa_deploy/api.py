"""The public functions."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from tosa_deploy import checker
from tosa_deploy.errors import CheckError
from tosa_deploy.files import PathLike, atomic_writer, write_file
from tosa_deploy.findings import Report
from tosa_deploy.formats.flatbuffer import write_tosa
from tosa_deploy.graph import Graph
from tosa_deploy.graph.npu_operator import is_npu_operator
from tosa_deploy.graph.prepare import keep_entry, repair, require_graph, resolve_shapes
from tosa_deploy.model_file import open_model
from tosa_deploy.model_options import LaterOptions, Shapes
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.target import Target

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
    if target and _needs_compiling(graph, target):
        return audit(graph, target).report
    return checker.check(graph, target)


def save(graph: Graph, path: PathLike, target: Target | PathLike | None = None) -> None:
    """Write the entry function, as MLIR text if `path` ends in .mlir and otherwise as a TOSA flatbuffer.

    Nonstandard forms are first rewritten as standard TOSA, and for TOSA 1.0 a dynamic batch becomes 1.
    Raises CheckError, and writes nothing, if the result does not meet the target.
    """
    require_graph(graph)
    target = _as_target(graph, target)
    graph = keep_entry(graph) if graph.functions else graph
    if target.spec == "1.0" and graph.functions and not _is_static(graph):
        graph = resolve_shapes(graph)
    graph = repair(graph)
    # The file is for other tools, so it must suit an NPU as it is written.
    if not (report := check(graph, replace(target, npu=None))).ok:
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

    registry.require_gdb([name], target=target, ram=ram)
    return registry.open_device(
        name, baud=baud, timeout=timeout, reset=reset, backend=backend, core=target, ram=ram
    )


def audit(
    graph: Graph, target: Target, optimize: Optimize = "speed", vela_options: Sequence[str] = ()
) -> checker.Audit:
    """The checker's audit, with what only compiling shows: memory budgets, and what an NPU can run."""
    if not _needs_compiling(graph, target):
        return checker.audit(graph, target)
    from tosa_deploy.package.fitting import audit_compiled

    return audit_compiled(graph, target, optimize, vela_options)


def _needs_compiling(graph: Graph, target: Target) -> bool:
    operators = (one for function in graph.functions for one in function.walk())
    return bool(target.has_budget or target.npu or (target.core and any(map(is_npu_operator, operators))))


def _as_target(graph: Graph, target: Target | PathLike | None) -> Target:
    return target if isinstance(target, Target) else checker.resolve_target(graph, target)


def _is_static(graph: Graph) -> bool:
    results = (tensor for operator in graph.main.walk() for tensor in operator.outputs)
    return all(tensor.is_static for tensor in (*graph.inputs, *results))
