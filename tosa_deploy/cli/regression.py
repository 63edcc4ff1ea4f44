"""test and conformance."""

from argparse import Namespace

from tosa_deploy.cli import console
from tosa_deploy.cli.common import device_options
from tosa_deploy.cli.output import Output
from tosa_deploy.device.registry import require_gdb
from tosa_deploy.jobs.arguments import opener
from tosa_deploy.jobs.suite import run_suite
from tosa_deploy.regression.conformance import find_tests, run_tests
from tosa_deploy.report.conformance import conformance_document


def test(options: Namespace) -> int:
    output = Output(options)
    result = run_suite(
        options.suite,
        options.device,
        record=options.record,
        baseline=options.baseline,
        save_baseline=options.save_baseline,
        failures=options.failures,
        target=options.target,
        **device_options(options),
    )
    output.show(result.document())
    return result.exit_status


def conformance(options: Namespace) -> int:
    require_gdb([options.device], target=options.target, ram=options.ram)
    output, tests = Output(options), find_tests(options.folder)
    results = run_tests(
        tests, options.device, opener(device_options(options), options.target), console.Progress()
    )
    output.show(conformance_document(options.folder, options.device, results))
    return max(result.exit_status for result in results)
