"""Checking and converting model files. Build systems call these often, so they import little."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosa_deploy import api
from tosa_deploy.checker import Audit, resolve_target
from tosa_deploy.errors import CheckError, Error, UsageError
from tosa_deploy.graph import Block, Graph
from tosa_deploy.model_file import ModelFile

if TYPE_CHECKING:
    from tosa_deploy.report.audit import ModelAudit

log = logging.getLogger(__name__)


def audit_models(
    paths: Sequence[str],
    read: Callable[[str], ModelFile],
    targets: Sequence[str | None],
    flags: Mapping[str, Any],
    keep_going: bool,
    clock_hz: float | None = None,
) -> "list[ModelAudit]":
    """Each model against each target. With `keep_going`, one that cannot be read is a row, not an error."""
    from tosa_deploy.report.audit import ModelAudit

    for source in targets:
        resolve_target(None, source, **flags)  # a mistyped target is no model's fault, so it fails first
    rows = []
    for path in paths:
        try:
            file = _read_for_audit(read, path)
            rows.append(ModelAudit(path, [_audit(file, one, flags, clock_hz) for one in targets]))
        except Error as error:
            if not keep_going:
                raise
            log.error("%s", error)
            rows.append(ModelAudit(path, unreadable=str(error)))
    audited = [audit.target for row in rows for audit in row.audits]
    if clock_hz and audited and not any(target.core or target.npu for target in audited):
        raise UsageError("--clock needs a target with a core or an NPU, such as --target cortex-m4")
    return rows


def _audit(file: ModelFile, source: str | None, flags: Mapping[str, Any], clock_hz: float | None) -> Audit:
    """Only a target that names a core, an NPU or a budget pays for compiling."""
    target = file.target(source, **flags)
    vela_options: Sequence[str] = ()
    if target.npu and source is None:
        from tosa_deploy.jobs.pack import stored_vela_options

        vela_options = stored_vela_options(file)
    audit = api.audit(file.graph, target, file.optimize(None), vela_options)
    if target.core and audit.report.ok and audit.demands is None:
        from tosa_deploy.package.demands import demands_on_core

        audit = replace(audit, demands=demands_on_core(file.graph, target, file.optimize(None)))
    if clock_hz and audit.demands:
        return replace(audit, demands=replace(audit.demands, clock_hz=clock_hz))
    return audit


def _read_for_audit(read: Callable[[str], ModelFile], path: str) -> ModelFile:
    """What an importer refuses outright is a finding like any other."""
    try:
        return read(path)
    except CheckError as error:
        return ModelFile(path, Graph([Block("main")], source=path, defects=error.report.findings))


def require_graph_suffix(output: str) -> None:
    if (suffix := Path(output).suffix.lower()) not in (".tosa", ".mlir", ""):
        raise UsageError(f"{output}: convert writes .tosa or .mlir, not {suffix}")
