"""check, convert and inspect."""

from argparse import Namespace
from functools import partial

from tosa_deploy import api
from tosa_deploy.cli.common import model_from, target_flags, target_from
from tosa_deploy.jobs.model_files import audit_models, require_graph_suffix


# Reports are imported where they are used: `convert` has none, and build systems call it often.
def check(options: Namespace) -> int:
    from tosa_deploy.cli.output import Output
    from tosa_deploy.device.estimates import Conditions
    from tosa_deploy.report.audit import audit_document

    output, read = Output(options), partial(model_from, options)
    keep_going = len(options.model) > 1 or options.format != "text" or bool(options.report)
    targets, clock_hz = options.target or [None], Conditions.of(options.clock).clock_hz
    rows = audit_models(options.model, read, targets, target_flags(options), keep_going, clock_hz)
    output.show(audit_document(rows, options.details))
    return max(row.exit_status for row in rows)


def convert(options: Namespace) -> int:
    require_graph_suffix(options.output)
    file = model_from(options)
    api.save(file.graph, options.output, target_from(options, file, options.target))
    return 0


def inspect(options: Namespace) -> int:
    from tosa_deploy.cli.output import Output
    from tosa_deploy.report.contents import contents_document

    output, file = Output(options), model_from(options)
    output.show(contents_document(file.graph, file.package.manifest if file.package else None))
    return 0
