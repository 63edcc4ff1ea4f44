"""Runs a suite: each model on each of its devices, the devices side by side."""

import logging
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from threading import Event
from typing import cast

from tosa_deploy.comparator.caveats import Caveat
from tosa_deploy.comparator.comparison import Comparison
from tosa_deploy.comparator.inputs import DEFAULT_RANDOM
from tosa_deploy.comparator.vectors import Vectors, set_state
from tosa_deploy.device.base import Device
from tosa_deploy.device.board_device import BoardDevice
from tosa_deploy.device.board_model import StoppedCounterError
from tosa_deploy.device.profile import Profile
from tosa_deploy.device.registry import canonical_name
from tosa_deploy.errors import DeviceError, Error, UsageError
from tosa_deploy.evaluation.assessment import Trial
from tosa_deploy.evaluation.scores import Classification, Errors
from tosa_deploy.files import PathLike
from tosa_deploy.formats.tensors import Arrays, Source
from tosa_deploy.model_file import ModelFile, open_model
from tosa_deploy.regression.costs import TIME, Baseline, Cost, judge_costs, read_baseline
from tosa_deploy.regression.failures import Explanation, explain, failure_folder
from tosa_deploy.regression.pool import BoardPool, Opener
from tosa_deploy.regression.stimulus import Stimulus
from tosa_deploy.regression.suite import Entry, Suite

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """Of one model on one device."""

    model: str
    device: str
    comparison: Comparison | None = None
    explanation: Explanation = field(default_factory=Explanation)
    profile: Profile | None = None
    costs: Sequence[Cost] = ()
    error: Error | None = None
    seconds: float = 0
    cost_caveats: Sequence[Caveat] = ()
    score: Classification | Errors | None = None
    min_accuracy: float | None = None

    @property
    def accuracy(self) -> float | None:
        return self.score.accuracy if isinstance(self.score, Classification) else None

    @property
    def is_inaccurate(self) -> bool:
        return self.accuracy is not None and self.accuracy < (self.min_accuracy or 0)

    @property
    def caveats(self) -> list[Caveat]:
        return [*(self.comparison.caveats if self.comparison else ()), *self.cost_caveats]

    @property
    def measured(self) -> dict[str, float]:
        return {cost.name: cost.value for cost in self.costs if cost.value is not None}

    @property
    def proven(self) -> bool:
        return not self.exit_status and all(caveat.effect == "note" for caveat in self.caveats)

    @property
    def exit_status(self) -> int:
        if self.error:
            return self.error.exit_status
        wrong = self.comparison is not None and not self.comparison.agrees
        is_empty = any(caveat.effect == "failure" for caveat in self.caveats)
        return int(wrong or is_empty or self.is_inaccurate or any(cost.problem for cost in self.costs))


@dataclass(frozen=True)
class Job:
    """An entry with its files read, ready for any device."""

    entry: Entry
    file: ModelFile
    vectors: Vectors
    trial: Trial | None = None

    @classmethod
    def read(cls, entry: Entry) -> "Job":
        file = open_model(entry.path, **entry.options)
        if entry.data is None:
            return cls(entry, file, entry.stimulus.gather(file, DEFAULT_RANDOM))
        trial = entry.data.bind([file])
        if entry.min_accuracy is not None:
            trial.require_classes()
        samples = Arrays(trial.samples.source, dict(trial.feeds[0].consecutive().items()))
        stimulus = replace(cast(Stimulus[Source], entry.stimulus), inputs=[samples])
        return cls(entry, file, stimulus.gather(file, DEFAULT_RANDOM), trial)


class SuiteRunner:
    def __init__(
        self,
        suite: Suite,
        failures: PathLike | None,
        devices: Sequence[str | Device] = (),
        starts_baseline: bool = False,
    ) -> None:
        """`devices` take the place of the suite's own. A run that saves a baseline may be the first in it."""
        self._suite = suite
        self._failures = failures
        self._baseline = read_baseline(suite.baseline) if suite.baseline else {}
        self._stop = Event()
        self._borrowed = {device.name: device for device in devices if isinstance(device, Device)}
        if any(isinstance(one, Device) and self._borrowed[one.name] is not one for one in devices):
            raise UsageError("two open devices have the same name, so their cases could not be told apart")
        names = [one.name if isinstance(one, Device) else canonical_name(os.fspath(one)) for one in devices]
        self._cases = [
            (entry, name) for entry in suite.entries for name in dict.fromkeys(names or entry.devices)
        ]
        self._baseline_applies = starts_baseline or any(self._saved_costs(*case) for case in self._cases)

    @property
    def device_names(self) -> list[str]:
        return list(dict.fromkeys(name for _, name in self._cases))

    def run_all(self, opener: Opener) -> list[Outcome]:
        """What goes wrong with one case stops no other."""
        cases = self._cases
        jobs = {entry.name: _job_or_error(entry) for entry in self._suite.entries}
        names = self.device_names

        def work(name: str) -> dict[str, Outcome]:
            with closing(BoardPool(opener, keep_open=True)) as pool:
                mine = (entry.name for entry, device in cases if device == name and not self._stop.is_set())
                return {model: self._outcome(model, jobs[model], pool, name) for model in mine}

        with ThreadPoolExecutor(len(names)) as threads:
            try:
                by_device = dict(zip(names, threads.map(work, names), strict=True))
            finally:
                self._stop.set()
        return [by_device[name][entry.name] for entry, name in cases]

    def run_on_pool(self, job: Job, pool: BoardPool, devices: Sequence[str]) -> Outcome:
        """On whichever device is free. If that one dies meanwhile, another takes over."""
        others = list(devices)
        while True:
            device = None
            try:
                with pool.lease(others) as device:
                    return self._run(job, device)
            except DeviceError as error:
                remaining = [name for name in others if device and canonical_name(name) != device.name]
                if not 0 < len(remaining) < len(others):
                    raise
                log.warning("%s; trying another device", error)
                others = remaining

    def _outcome(self, model: str, job: Job | Error, pool: BoardPool, device: str) -> Outcome:
        start = time.monotonic()
        try:
            if isinstance(job, Error):
                outcome = Outcome(model, device, error=job)
            elif device in self._borrowed:  # The pool would lock and close it.
                outcome = self._run(job, self._borrowed[device])
            else:
                outcome = self.run_on_pool(job, pool, [device])
        except Error as error:
            outcome = Outcome(model, device, error=error)
        verdict = "failed" if outcome.exit_status else "passed" if outcome.proven else "unproven"
        log.info("%s on %s: %s", model, device, verdict)
        return replace(outcome, seconds=time.monotonic() - start)

    def _run(self, job: Job, device: Device) -> Outcome:
        entry, vectors = job.entry, job.vectors
        model = job.file.load_on(device, entry.optimize)
        comparison = job.file.compare(
            model, device.name, vectors, entry.tolerance, entry.optimize, entry.against_source
        )
        profile, explanation = None, Explanation()
        if isinstance(device, BoardDevice):
            set_state(model, vectors.initial_state)
            try:
                profile = model.profile(vectors.inputs[0]).under(entry.conditions)
            except StoppedCounterError as error:
                held = [*entry.budget(device.name), *self._saved_costs(entry, device.name)]
                if "cycles" in held or TIME in held:
                    raise
                log.warning("%s: %s", device.name, error)
                profile = error.profile
        if not comparison.agrees:
            folder = failure_folder(self._failures, entry.name, device.name)
            explanation = explain(comparison, device, model, job.file.optimize(entry.optimize), folder)
        baseline = self._saved_costs(entry, device.name)
        costs = judge_costs(profile, entry.budget(device.name), baseline, self._suite.max_growth_percent)
        outcome = Outcome(entry.name, device.name, comparison, explanation, profile, costs)
        if job.trial:
            score = job.trial.score_run(model, comparison.results.outputs).score
            outcome = replace(outcome, score=score, min_accuracy=entry.min_accuracy)
        return replace(outcome, cost_caveats=list(self._cost_caveats(entry.name, device.name, costs)))

    def _saved_costs(self, entry: Entry, device: str) -> dict[str, int]:
        return self._baseline.get(entry.name, {}).get(device, {})

    def _cost_caveats(self, model: str, device: str, costs: Sequence[Cost]) -> Iterator[Caveat]:
        for cost in costs:
            if cost.value is None:
                yield Caveat(
                    "not-measured", f"{device} does not measure {cost.name}, so that budget was not checked"
                )
        path = self._suite.baseline
        # No baseline can hold a device that measures nothing, such as the simulator.
        is_measured = any(cost.value is not None for cost in costs)
        if path and not self._baseline_applies and (is_measured or model not in self._baseline):
            yield Caveat(
                "no-baseline", f"its costs were not checked: {path} has no case of this run", "failure"
            )
        elif path and all(cost.value is None or cost.baseline is None for cost in costs):
            yield Caveat("no-baseline", f"its costs were not checked: {path} lacks this case", "unproven")


def _job_or_error(entry: Entry) -> Job | Error:
    try:
        return Job.read(entry)
    except Error as error:
        return error


def as_baseline(outcomes: Sequence[Outcome], previous: Baseline) -> Baseline:
    """Costs on devices that were not run this time stay as they were."""
    baseline = {model: dict(devices) for model, devices in previous.items()}
    for outcome in outcomes:
        if counts := {name: int(value) for name, value in outcome.measured.items() if name != TIME}:
            baseline.setdefault(outcome.model, {})[outcome.device] = counts
    return baseline
