"""Checking and converting model files. Build systems call these often, so they import little."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosa_deploy import api
from tosa_deploy.checker import resolve_target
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
) -> "list[ModelAudit]":
    """Each model against each target. With `keep_going`, one that cannot be read is a row, not an error."""
    from tosa_deploy.report.audit import ModelAudit

    for source in targets:
        resolve_target(None, source, **flags)  # a mistyped target is no model's fault, so it fails first
    rows = []
    for path in paths:
        try:
            file = _read_for_audit(read, path)
            rows.append(
                ModelAudit(path, [api.audit(file.graph, file.target(one, **flags)) for one in targets])
            )
        except Error as error:
            if not keep_going:
                raise
            log.error("%s", error)
            rows.append(ModelAudit(path, unreadable=str(error)))
    return rows


def _read_for_audit(read: Callable[[str], ModelFile], path: str) -> ModelFile:
    """What an importer refuses outright is a finding like any other."""
    try:
        return read(path)
    except CheckError as error:
        return ModelFile(path, Graph([Block("main")], source=path, defects=error.report.findings))


def require_graph_suffix(output: str) -> None:
    if (suffix := Path(output).suffix.lower()) not in (".tosa", ".mlir", ""):
        raise UsageError(f"{output}: convert writes .tosa or .mlir, not {suffix}")
