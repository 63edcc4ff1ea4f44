"""evaluate."""

from argparse import Namespace
from typing import Any

from tosa_deploy.cli.common import device_options
from tosa_deploy.cli.output import Output
from tosa_deploy.jobs.evaluate import evaluate as evaluate_models
from tosa_deploy.model_options import split_options


def evaluate(options: Namespace) -> int:
    output = Output(options)
    result = evaluate_models(
        options.model,
        options.other,
        top_k=options.top_k,
        min_accuracy=options.min_accuracy,
        quantize=options.quantize,
        **_arguments(options),
    )
    output.show(result.document())
    return result.exit_status


def _arguments(options: Namespace) -> dict[str, Any]:
    names = ("inputs", "labels", "task", "classes", "stream", "raw_type", "device", "optimize", "target")
    chosen = {name: getattr(options, name) for name in names}
    return {**chosen, **split_options(vars(options))[0], **device_options(options)}
