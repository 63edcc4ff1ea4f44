"""Records a suite's expected values from the simulator."""

import logging
from dataclasses import replace
from pathlib import Path

from tosa_deploy.comparator.vectors import execute
from tosa_deploy.device.simulator import SimulatorModel
from tosa_deploy.errors import UsageError
from tosa_deploy.files import PathLike, same_file
from tosa_deploy.formats.tensors import Invocations, split_argument, write_state, write_tensors
from tosa_deploy.regression.runner import Job
from tosa_deploy.regression.suite import Entry, Suite

log = logging.getLogger(__name__)


def record_goldens(suite: Suite) -> None:
    """Writes each entry's `expected` and `expected_state` from the simulator, and `inputs` if missing."""
    entries = [entry for entry in suite.entries if entry.stimulus.expected or entry.stimulus.expected_state]
    if not entries:
        raise UsageError(f"{suite.path}: no model names an `expected` or `expected_state` file to record")
    for entry in entries:
        _require_recordable(suite, entry)
    for entry in entries:
        named = entry.stimulus
        missing = [file for file in named.inputs[:1] if isinstance(file, Path) and not file.exists()]
        fresh = replace(named, inputs=() if missing else named.inputs, expected=(), expected_state=None)
        job = Job.read(replace(entry, stimulus=fresh))
        graph, stacked = job.file.runnable, job.vectors.stacked
        results = execute(SimulatorModel(graph, job.file.optimize(entry.optimize)), job.vectors)
        for file in missing:
            write_tensors(file, graph.inputs, Invocations(job.vectors.inputs, stacked))
        for path in named.expected:
            write_tensors(path, graph.outputs, Invocations(results.outputs, stacked))
        if named.expected_state:
            write_state(named.expected_state, graph.variables, Invocations(results.states[1:]))
        log.info("recorded the goldens of %s", entry.name)


def _require_recordable(suite: Suite, entry: Entry) -> None:
    """Goldens may feed a later model, but must not take the place of anything else that the suite reads."""
    named, place = entry.stimulus, f"{suite.path}: {entry.name}"
    if not all(isinstance(file, Path) for file in named.expected) or len(named.expected) > 1:
        raise UsageError(f"{place}: to record it, `expected` must be one file")
    kept: list[tuple[str, PathLike | None]] = [("the suite", suite.path), ("the baseline", suite.baseline)]
    kept += [(f"the model {other.name}", other.path) for other in suite.entries]
    for other in suite.entries[: suite.entries.index(entry) + 1]:
        kept += [(f"the inputs of {other.name}", split_argument(file)[1]) for file in other.stimulus.inputs]
        labels = other.data and other.data.labels
        if isinstance(labels, str | Path):
            kept.append((f"the labels of {other.name}", split_argument(labels)[1]))
        kept.append((f"the state that {other.name} starts from", other.stimulus.state))
    written = {"expected": next(iter(named.expected), None), "expected_state": named.expected_state}
    for key, path in written.items():
        for what, file in kept:
            if path and file and same_file(path, file):
                raise UsageError(
                    f"{place}: recording `{key}` in {path} would overwrite {what}; give it a file of its own"
                )
        kept.append((f"`{key}`", path))
