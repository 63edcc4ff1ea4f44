"""check, convert and inspect."""

import logging
from argparse import Namespace
from pathlib import Path

from tosa_deploy import api
from tosa_deploy.cli.common import model_from, target_from
from tosa_deploy.errors import Error, UsageError

log = logging.getLogger(__name__)


# Reports are imported where they are used: `convert` has none, and build systems call it often.
def check(options: Namespace) -> int:
    from tosa_deploy.cli.output import Output
    from tosa_deploy.report.audit import ModelAudit, audit_document

    output, sources = Output(options), options.target or [None]
    for source in sources:
        target_from(options, None, source)  # a mistyped target is no model's fault, so it fails first
    rows = []
    for path in options.model:
        try:
            file = model_from(options, path)
            rows.append(
                ModelAudit(path, [api.audit(file.graph, target_from(options, file, one)) for one in sources])
            )
        except Error as error:
            if len(options.model) == 1 and options.format == "text" and not options.report:
                raise
            log.error("%s", error)
            rows.append(ModelAudit(path, unreadable=str(error)))
    output.show(audit_document(rows))
    return Error.exit_status if any(row.unreadable for row in rows) else int(not all(row.ok for row in rows))


def convert(options: Namespace) -> int:
    if (suffix := Path(options.output).suffix.lower()) not in (".tosa", ".mlir", ""):
        raise UsageError(f"{options.output}: convert writes .tosa or .mlir, not {suffix}")
    file = model_from(options)
    api.save(file.graph, options.output, target_from(options, file, options.target))
    return 0


def inspect(options: Namespace) -> int:
    from tosa_deploy.cli.output import Output
    from tosa_deploy.report.contents import contents_document

    output, file = Output(options), model_from(options)
    output.show(contents_document(file.graph, file.package.manifest if file.package else None))
    return 0
