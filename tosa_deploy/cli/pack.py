"""pack."""

import sys
from argparse import Namespace

from tosa_deploy.cli.common import input_options, model_from, target_from
from tosa_deploy.jobs.pack import pack as pack_model
from tosa_deploy.jobs.results import MismatchError, Result


def pack(options: Namespace) -> int:
    file = model_from(options)
    try:
        result: Result = pack_model(
            file,
            options.output,
            target_from(options, file, options.target, to_pack=True),
            emit=options.emit,
            shared_arena=options.shared_arena,
            expected=options.expected or None,
            optimize=options.optimize,
            vela_options=options.vela_option,
            source_check=options.source_check,
            dump_passes=options.dump_passes,
            **input_options(options),
        )
    except MismatchError as error:
        result = error.result
    sys.stdout.write(result.render())
    return result.exit_status
