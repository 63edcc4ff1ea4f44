"""Holds an imported graph to its source's own runtime on a package's goldens, and says how that went."""

import hashlib
import logging
from contextlib import closing
from dataclasses import replace

from tosa_deploy.comparator.against_source import compare_with
from tosa_deploy.comparator.comparison import Comparison
from tosa_deploy.comparator.source_operators import first_difference
from tosa_deploy.comparator.tolerance import Tolerance
from tosa_deploy.comparator.vectors import Values, Vectors
from tosa_deploy.device.simulator import SimulatorDevice, SimulatorModel
from tosa_deploy.device.source.model import SourceModel
from tosa_deploy.device.source.process import NoRuntimeError
from tosa_deploy.errors import DeviceError
from tosa_deploy.graph import Graph
from tosa_deploy.importers.source_link import SourceLink
from tosa_deploy.package.container import Manifest
from tosa_deploy.package.goldens import WrongGoldensError
from tosa_deploy.sim.custom import can_simulate

log = logging.getLogger(__name__)


def check_import(graph: Graph, inputs: list[Values], is_wanted: bool) -> Manifest:
    """The manifest's `source`. Raises WrongGoldensError for a difference that no note explains."""
    assert isinstance(graph.origin, SourceLink)
    imported = graph.origin.imported
    record: Manifest = {
        "format": imported.format,
        "sha256": hashlib.sha256(imported.content).hexdigest(),
        "notes": list(imported.notes),
        "checked": False,
    }
    if not is_wanted:
        return record | {"reason": "the check was turned off"}
    if not inputs or not can_simulate(graph):
        return record | {"reason": "the simulator could not make goldens"}
    try:
        with closing(SourceModel(graph)) as source:
            simulator = SimulatorModel(graph)
            comparison = compare_with(
                source, simulator, SimulatorDevice.name, Vectors(inputs), Tolerance(), "speed"
            )
            refused = _unexplained(source, comparison)
    except (NoRuntimeError, DeviceError) as cause:
        return record | {"reason": str(cause).removeprefix(f"{graph.source}: ")}
    if refused:
        log.warning(
            "--no-source-check packs %s although it differs from %s", graph.source, source.runtime.title
        )
        raise WrongGoldensError(refused)
    checks = [one for one in comparison.checks if one.against == source.runtime.title]
    error = max((one.largest_error for one in checks), default=0.0)
    if differs := not comparison.agrees or comparison.source_difference is not None:
        place = f", first at {comparison.source_difference.operator}" if comparison.source_difference else ""
        log.warning("%s differs from %s%s", graph.source, source.runtime.title, place)
    return record | {
        "checked": True,
        "runtime": source.runtime.title,
        "runtime_version": source.runtime.version,
        "invocations": len(inputs),
        "result": "differs" if differs else "rounding" if error else "equal",
        "max_error": error,
    }


def _unexplained(source: SourceModel, comparison: Comparison) -> Comparison | None:
    """None if the outputs agree, or if the only operators that differ are those that a note warns of."""
    if comparison.agrees:
        return None
    excused, first = source.link.imported.inexact_operators, comparison.source_difference
    if first is None or first.operator not in excused:
        return comparison
    inputs = comparison.vectors.inputs
    other = first_difference(source, Vectors(inputs), range(len(inputs)), excused)
    return replace(comparison, source_difference=other) if other else None
