"""run, compare and profile."""

import sys
from argparse import Namespace
from typing import Any

from tosa_deploy.cli.common import device_options, input_options, model_from, target_flags, target_from
from tosa_deploy.cli.output import Output
from tosa_deploy.jobs import on_device
from tosa_deploy.report.outputs import outputs_text


def run(options: Namespace) -> int:
    result = on_device.run(
        **_arguments(options), **_judging(options), output=options.output, dequantize=options.dequantize
    )
    if not options.output:
        sys.stdout.write(outputs_text(result.graph.outputs, result.outputs, options.dequantize))
    if result.state_check is None:
        return 0
    sys.stdout.write(result.state_check.render())
    return result.state_check.exit_status


def compare(options: Namespace) -> int:
    output = Output(options)
    result = on_device.compare(
        **_arguments(options),
        **_judging(options),
        expected=options.expected or None,
        against=options.against,
        failures=options.failures,
        layers=output.has_page,
    )
    output.show(result.document())
    return result.exit_status


def profile(options: Namespace) -> int:
    output = Output(options)
    own = {name: getattr(options, name) for name in ("dump_passes", "clock", "flash_wait_states")}
    output.show(on_device.profile(**_arguments(options), **own).document())
    return 0


def _arguments(options: Namespace) -> dict[str, Any]:
    file, has_target = model_from(options), options.target or target_flags(options)
    return {
        "model": file,
        "device": options.device,
        "optimize": options.optimize,
        "target": target_from(options, file, options.target) if has_target else None,
        **input_options(options),
        **device_options(options),
    }


def _judging(options: Namespace) -> dict[str, Any]:
    return {
        name: getattr(options, name) for name in ("state", "expected_state", "save_state", "atol", "rtol")
    }
