"""One or two models on labelled data."""

import os
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from tosa_deploy.comparator.vectors import Values
from tosa_deploy.device.base import Device
from tosa_deploy.device.registry import is_gdb
from tosa_deploy.errors import InputError, UsageError
from tosa_deploy.evaluation.assessment import Assessment, DataSet, Scored, Trial, require_share
from tosa_deploy.evaluation.feeding import Reading
from tosa_deploy.evaluation.scores import Classification, Errors, real_values
from tosa_deploy.formats.tensors import Arrays, Source
from tosa_deploy.graph.values import slots
from tosa_deploy.jobs.arguments import ModelLike, RunOptions, TargetLike, Tensors, as_model, sources, using
from tosa_deploy.jobs.results import PackResult, Result
from tosa_deploy.model_file import ModelFile, is_package
from tosa_deploy.model_options import ModelOptions, for_ports, split_options
from tosa_deploy.report.document import Document
from tosa_deploy.report.evaluation import evaluation_document
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.elements import Array
from tosa_deploy.spec.target import Target

LabelsLike = Tensors | Sequence[float] | Sequence[str]


class ModelScore:
    """One model's figures. Those of the task that the labels are not for are None."""

    def __init__(self, scored: Scored) -> None:
        classes = scored.score if isinstance(scored.score, Classification) else None
        errors = scored.score if isinstance(scored.score, Errors) else None
        self.model: str = scored.file.path
        self.accuracy: float | None = classes.accuracy if classes else None
        self.correct: int | None = classes.correct if classes else None
        self.predictions: Array | None = classes.predictions if classes else None
        self.confusion: Array | None = classes.confusion if classes else None
        self.rmse: float | None = errors.rmse if errors else None
        self.snr_db: float | None = errors.snr_db if errors else None
        self.costs: dict[str, int] = scored.costs
        self.outputs: Values = {
            one.name: real_values(one, scored.outputs[one.name])
            for one in slots(scored.file.runnable.outputs)
        }


class EvaluateResult(Result, ModelScore):
    formats = ("text", "json", "html")

    def __init__(self, assessment: Assessment, top_k: int | None, min_accuracy: float | None) -> None:
        first, *others = assessment.models
        ModelScore.__init__(self, first)
        self._settings = assessment, top_k, min_accuracy
        self.exit_status = int(not assessment.reaches(min_accuracy))
        self.device: str = assessment.device
        self.samples: int = assessment.trial.feeds[0].samples
        self.other: ModelScore | None = ModelScore(others[0]) if others else None

    def document(self) -> Document:
        return evaluation_document(*self._settings)


def evaluate(
    model: ModelLike,
    other: ModelLike | None = None,
    *,
    inputs: Tensors,
    labels: LabelsLike | None = None,
    device: str | Device = "sim",
    task: str | None = None,
    classes: Sequence[str] = (),
    top_k: int | None = None,
    min_accuracy: float | None = None,
    stream: bool | None = None,
    quantize: bool = False,
    raw_type: str | None = None,
    optimize: Optimize | None = None,
    target: TargetLike | None = None,
    **options: Unpack[RunOptions],
) -> EvaluateResult:
    """Score a model on labelled samples, or show how `other` differs from it.

    An accuracy below `min_accuracy` is a result, not an exception. Of two models, `other` must reach it.
    """
    for_model, for_device = split_options(options)
    if top_k is not None and not (isinstance(top_k, int | np.integer) and top_k >= 1):
        raise UsageError(f"`top_k` must be a whole number of 1 or more, not {top_k!r}")
    require_share(min_accuracy)
    data = data_set(inputs, labels, Reading(quantize, raw_type), task, classes, stream)
    files = _open([model] if other is None else [model, other], for_model)
    trial = data.bind(files)
    if min_accuracy is not None:
        trial.require_classes()
    if top_k is not None:
        trial.require_classes("--top-k")
    if target is not None and other is None and not (isinstance(device, str) and is_gdb(device)):
        raise UsageError("--target is for the sizes of two models, or the core of a gdb:// device")
    sized_for = next((file for file in reversed(files) if file.package), files[0]).target(
        target, to_pack=True
    )
    assessment = assess_on(trial, device, sized_for, optimize, for_device, core=target)
    return EvaluateResult(assessment, top_k, min_accuracy)


def assess_on(
    trial: Trial,
    device: str | Device,
    target: Target,
    optimize: Optimize | None,
    options: Any,
    core: TargetLike | None,
) -> Assessment:
    """The models are sized for `target`. `core` is for a gdb:// device."""
    # An open device takes no options, but the samples' progress is not the device's.
    own: Any = {
        key: one for key, one in options.items() if key != "progress" or not isinstance(device, Device)
    }
    with using(device, own, core) as opened:
        return trial.assess(opened, target, optimize, options.get("progress"))


def data_set(
    inputs: Tensors,
    labels: LabelsLike | None,
    reading: Reading,
    task: str | None = None,
    classes: Sequence[str] = (),
    stream: bool | None = None,
) -> DataSet:
    names = (
        [name.strip() for name in classes.split(",")] if isinstance(classes, str) else [*map(str, classes)]
    )
    return DataSet(sources(inputs, "inputs"), _label_source(labels), reading, task, names, stream)


def _label_source(labels: LabelsLike | None) -> Source | None:
    if isinstance(labels, Sequence) and not isinstance(labels, str):
        return Arrays("`labels`", {None: labels})
    found = sources(labels, "labels")
    if len(found) > 1:
        raise InputError("`labels` must be one file or one array")
    return next(iter(found), None)


def _open(models: Sequence[ModelLike], options: ModelOptions) -> list[ModelFile]:
    """A package of the other model has had the options applied, so it takes only those that still fit."""
    packed = [
        isinstance(one, PackResult) or (isinstance(one, str | os.PathLike) and is_package(one))
        for one in models
    ]
    files = []
    for model, is_packed in zip(models, packed, strict=True):
        if is_packed and not all(packed):
            file = as_model(model)
            files.append(file.choose(**for_ports(options, file.graph)))
        else:
            files.append(as_model(model, **options))
    return files
