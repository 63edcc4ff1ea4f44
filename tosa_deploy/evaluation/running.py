"""Runs samples on a loaded model."""

from collections.abc import Callable

import numpy as np

from tosa_deploy.comparator.vectors import Values, set_state
from tosa_deploy.device.base import Model
from tosa_deploy.device.simulator import SimulatorModel
from tosa_deploy.errors import UnpredictableError
from tosa_deploy.evaluation.feeding import Feed

_RUNS_AT_ONCE = 64
"""On the simulator, which is quicker on many."""


def run_samples(model: Model, feed: Feed, stream: bool, progress: Callable[[int], None]) -> Values:
    """Each sample's outputs after its last frame. Unless they `stream`, the state is reset for each."""
    has_state, outputs = bool(model.graph.variables), []
    step = _RUNS_AT_ONCE if isinstance(model, SimulatorModel) and not has_state else 1
    for first in range(0, feed.runs, step):
        progress(first * feed.batch)
        if not (stream and first):
            set_state(model, {})
        runs = range(first, min(first + step, feed.runs))
        try:
            results = model.run_many([inputs for run in runs for inputs in feed.invocations(run)])
        except UnpredictableError as error:
            last = min(runs.stop * feed.batch, feed.samples) - 1
            raise UnpredictableError(f"in samples {first * feed.batch} to {last}: {error}") from error
        outputs += results[feed.frames - 1 :: feed.frames]
    progress(feed.samples)
    return by_sample(outputs, feed)


def by_sample(outputs: list[Values], feed: Feed) -> Values:
    """From the outputs of each run."""
    join = np.stack if feed.batch == 1 else np.concatenate
    return {name: join([one[name] for one in outputs])[: feed.samples] for name in outputs[0]}
