"""test and conformance."""

import logging
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

from tosa_deploy.cli import console
from tosa_deploy.cli.common import device_from
from tosa_deploy.cli.output import Output
from tosa_deploy.regression.conformance import find_tests, run_tests
from tosa_deploy.regression.costs import read_baseline, write_baseline
from tosa_deploy.regression.runner import SuiteRunner, as_baseline, record_goldens
from tosa_deploy.regression.suite import read_suite
from tosa_deploy.report.conformance import conformance_document
from tosa_deploy.report.suite import suite_document

log = logging.getLogger(__name__)


def test(options: Namespace) -> int:
    output, suite = Output(options), read_suite(options.suite)
    saving = options.save_baseline and Path(options.save_baseline)
    previous = read_baseline(saving) if saving and saving.exists() else {}
    # Saving a baseline accepts today's costs, so the suite's own does not judge them.
    suite = replace(suite, baseline=options.baseline or (None if saving else suite.baseline))
    runner = SuiteRunner(suite, options.failures, options.device or (), starts_baseline=bool(saving))
    if options.record:
        record_goldens(suite)
    outcomes = runner.run_all(partial(device_from, options))
    for cause in dict.fromkeys(str(outcome.error) for outcome in outcomes if outcome.error):
        log.error("%s", cause)
    output.show(suite_document(options.suite, outcomes))
    status = max(outcome.exit_status for outcome in outcomes)
    if saving and status:
        log.warning("%s is left as it was, since the suite did not pass", saving)
    elif saving:
        write_baseline(saving, as_baseline(outcomes, previous))
    return status


def conformance(options: Namespace) -> int:
    output, tests = Output(options), find_tests(options.folder)
    results = run_tests(tests, options.device, partial(device_from, options), console.Progress())
    output.show(conformance_document(options.folder, options.device, results))
    return max(result.exit_status for result in results)
