"""evaluate and quantize."""

from argparse import Namespace
from typing import Any

from tosa_deploy.cli.common import device_options
from tosa_deploy.cli.output import Output
from tosa_deploy.jobs.evaluate import evaluate as evaluate_models
from tosa_deploy.jobs.results import MismatchError, Result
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


def quantize(options: Namespace) -> int:
    from tosa_deploy.jobs.quantize import quantize as quantize_model

    output = Output(options)
    try:
        result: Result = quantize_model(
            options.model,
            options.output,
            activations=options.activations,
            float_io=options.float_io,
            keep_float=options.keep_float,
            min_accuracy=options.min_accuracy,
            source_check=options.source_check,
            vela_options=options.vela_option,
            **_arguments(options),
        )
    except MismatchError as error:
        result = error.result
    output.show(result.document())
    return result.exit_status


def _arguments(options: Namespace) -> dict[str, Any]:
    names = ("inputs", "labels", "task", "classes", "stream", "raw_type", "device", "optimize", "target")
    chosen = {name: getattr(options, name) for name in names}
    return {**chosen, **split_options(vars(options))[0], **device_options(options)}
