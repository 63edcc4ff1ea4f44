"""One or two models on one data set: the work, and what it found."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path

from tosa_deploy.comparator.vectors import Values, set_state
from tosa_deploy.device.base import Device, Model
from tosa_deploy.device.board_device import BoardDevice
from tosa_deploy.errors import Error, UsageError
from tosa_deploy.evaluation import changes
from tosa_deploy.evaluation.changes import Agreement, InterfaceChange
from tosa_deploy.evaluation.feeding import Feed, Reading, feed_models
from tosa_deploy.evaluation.layer_errors import LayerError, layer_errors
from tosa_deploy.evaluation.running import by_sample, run_samples
from tosa_deploy.evaluation.samples import Samples, read_samples
from tosa_deploy.evaluation.scores import Classification, Errors, Truth, find_truth, with_real_labels
from tosa_deploy.formats.tensors import Source
from tosa_deploy.link.client import Progress
from tosa_deploy.model_file import ModelFile
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.target import Target

log = logging.getLogger(__name__)


def require_share(min_accuracy: object) -> None:
    if min_accuracy is not None and not (isinstance(min_accuracy, Real) and 0 <= float(min_accuracy) <= 1):
        raise UsageError(f"the minimum accuracy must be from 0 to 1, such as 0.9, not {min_accuracy!r}")


@dataclass(frozen=True)
class DataSet:
    """As the user describes it."""

    inputs: Sequence[Source]
    labels: Source | None = None
    reading: Reading = field(default_factory=Reading)
    task: str | None = None
    classes: Sequence[str] = ()
    stream: bool | None = None
    """Whether the state lasts from sample to sample. By default it does, but for classes or sequences."""

    def bind(self, files: Sequence[ModelFile]) -> "Trial":
        """Reads it, so that bad data is refused before a device is opened."""
        graphs = [file.runnable for file in files]
        samples = read_samples(
            self.inputs, self.labels, {one.name for graph in graphs for one in graph.inputs}
        )
        if self.reading.raw_type and not any(one.raw for one in samples.arrays):
            raise UsageError(f"--raw-type is only for raw files, and {samples.source} has a type of its own")
        feeds = feed_models(samples, graphs, self.reading)
        truths = [
            find_truth(samples.labels, graph, feed.samples, feed.batch, self.task, self.classes)
            for graph, feed in zip(graphs, feeds, strict=True)
            if samples.labels
        ]
        truths = with_real_labels(truths, self.reading.quantize)
        task = truths[0].task if truths else self.task
        is_separate = task == "classification" or feeds[0].frames > 1
        stream = not is_separate if self.stream is None else self.stream
        trial = Trial(files, samples, feeds, truths, task, stream)
        if self.classes:
            trial.require_classes("--classes")
        return trial


@dataclass(frozen=True)
class Scored:
    """One model's part of an assessment."""

    file: ModelFile
    outputs: Values
    """As stored, with a leading axis for the samples."""
    truth: Truth | None
    score: Classification | Errors | None
    costs: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Assessment:
    trial: "Trial"
    device: str
    models: Sequence[Scored]
    agreements: Sequence[Agreement] = ()
    interface: Sequence[InterfaceChange] = ()
    layers: Sequence[LayerError] = ()
    cost_device: str | None = None
    """Where the instructions, cycles or nanoseconds were counted."""

    def reaches(self, min_accuracy: float | None) -> bool:
        """Of two models, the second is judged: the first is what it is compared with."""
        score = self.models[-1].score
        return min_accuracy is None or (isinstance(score, Classification) and score.accuracy >= min_accuracy)


@dataclass(frozen=True)
class Trial:
    files: Sequence[ModelFile]
    samples: Samples
    feeds: Sequence[Feed]
    truths: Sequence[Truth]
    """Empty without labels."""
    task: str | None
    stream: bool

    def require_classes(self, needed_by: str = "a minimum accuracy") -> None:
        if self.task != "classification" or not self.truths:
            found = "these labels are the values of a regression" if self.truths else "there are no labels"
            raise UsageError(f"{needed_by} needs classes, but {found}")

    def score(self, index: int, outputs: Values) -> Scored:
        truth = self.truths[index] if self.truths else None
        return Scored(
            self.files[index], outputs, truth, truth.score(outputs[truth.output.name]) if truth else None
        )

    def run(self, index: int, model: Model, progress: Progress | None = None) -> Scored:
        feed, label = self.feeds[index], f"samples through {Path(self.files[index].path).name}"
        outputs = run_samples(
            model, feed, self.stream, lambda done: progress and progress(label, done, feed.samples)
        )
        return self.score(index, outputs)

    def score_run(self, model: Model, consecutive: Sequence[Values]) -> Scored:
        """For one model that has just run every invocation in a row, which may be all that is needed."""
        if model.graph.variables and not self.stream:
            return self.run(0, model)
        feed = self.feeds[0]
        return self.score(0, by_sample(list(consecutive[feed.frames - 1 :: feed.frames]), feed))

    def measure(self, index: int, model: Model) -> dict[str, int]:
        set_state(model, {})
        profile = model.profile(next(self.feeds[index].invocations(0)))
        estimate = {"estimated_cycles": profile.estimated_cycles} if profile.estimated_cycles else {}
        return {profile.unit: profile.total, **estimate}

    def assess(
        self, device: Device, target: Target, optimize: Optimize | None, progress: Progress | None
    ) -> Assessment:
        models, is_pair = [], len(self.files) > 1
        # The time of an NPU's model says nothing about the NPU.
        has_cost = isinstance(device, BoardDevice) and not device.name.startswith("npu:")
        for index, file in enumerate(self.files):
            model = file.load_on(device, optimize)
            models.append(scored := self.run(index, model, progress))
            if is_pair:
                scored.costs.update(changes.footprint(file, target, file.optimize(optimize)))
            if is_pair and has_cost:
                scored.costs.update(self.measure(index, model))
        if not is_pair:
            return Assessment(self, device.name, models)
        graphs, outputs = [file.runnable for file in self.files], [one.outputs for one in models]
        return Assessment(
            self,
            device.name,
            models,
            list(changes.agreements(graphs, outputs, has_classes=self.task != "regression")),
            list(changes.interface_changes(*graphs)),
            self._layers(),
            device.name if has_cost else None,
        )

    def _layers(self) -> list[LayerError]:
        try:
            return layer_errors([file.runnable for file in self.files], self.feeds, self.stream)
        except Error as error:  # such as a CUSTOM operator, which only the device has
            log.warning("cannot follow the layers: %s", error)
            return []
