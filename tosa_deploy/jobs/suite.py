"""A regression suite, with its goldens and its baseline."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from tosa_deploy.device.base import Device
from tosa_deploy.device.registry import require_gdb
from tosa_deploy.files import PathLike
from tosa_deploy.jobs.arguments import DeviceOptions, TargetLike, device_list, opener
from tosa_deploy.jobs.results import SuiteResult
from tosa_deploy.regression.costs import read_baseline, write_baseline
from tosa_deploy.regression.recording import record_goldens
from tosa_deploy.regression.runner import SuiteRunner, as_baseline
from tosa_deploy.regression.suite import read_suite

log = logging.getLogger(__name__)


def run_suite(
    suite: PathLike,
    devices: str | Device | Sequence[str | Device] | None = None,
    *,
    record: bool = False,
    baseline: PathLike | None = None,
    save_baseline: PathLike | None = None,
    failures: PathLike | None = None,
    target: TargetLike | None = None,
    **options: Unpack[DeviceOptions],
) -> SuiteResult:
    """Run a suite file's models on its devices, or on `devices`. A case's error is part of the result."""
    open_named, cases = opener(options, target), read_suite(suite)
    previous = read_baseline(save_baseline) if save_baseline and Path(save_baseline).exists() else {}
    # Saving a baseline accepts today's costs, so the suite's own does not judge them.
    cases = replace(cases, baseline=Path(baseline) if baseline else None if save_baseline else cases.baseline)
    chosen = device_list(devices)
    runner = SuiteRunner(cases, failures, chosen, starts_baseline=bool(save_baseline))
    require_gdb(runner.device_names, target=target, ram=options.get("ram"))
    if record:
        record_goldens(cases)
    outcomes = runner.run_all(open_named)
    for cause in dict.fromkeys(str(outcome.error) for outcome in outcomes if outcome.error):
        log.error("%s", cause)
    result = SuiteResult(os.fspath(suite), outcomes)
    if save_baseline and result.ok:
        write_baseline(save_baseline, as_baseline(outcomes, previous))
    elif save_baseline:
        log.warning("%s is left as it was, since the suite did not pass", save_baseline)
    return result
