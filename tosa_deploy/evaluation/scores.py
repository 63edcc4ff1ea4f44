"""Holds a model's outputs against labels."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from tosa_deploy.errors import InputError, UsageError
from tosa_deploy.evaluation.labels import LABEL_TITLES, Labels
from tosa_deploy.formats.csv_tables import is_number
from tosa_deploy.formats.quantization import dequantize
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.values import fills, slot_keys, slots
from tosa_deploy.spec.elements import Array
from tosa_deploy.wording import listed, quoted

log = logging.getLogger(__name__)

Task = Literal["classification", "regression"]

MOST_CLASSES = 4096
"""For a confusion matrix."""
_Z_95 = 1.96
_CLASSES_SHOWN = 12


def real_values(tensor: Tensor, stored: Array) -> Array:
    is_quantized = tensor.quantization and tensor.element.is_integer
    return np.asarray(dequantize(tensor, stored) if is_quantized else stored, np.float64)


@dataclass(frozen=True)
class Errors:
    """Of real values against those that they should be. A figure is NaN if any value is."""

    rmse: float
    mean_error: float
    max_error: float
    snr_db: float
    """Infinite where they are equal."""

    @classmethod
    def between(cls, wanted: Array, actual: Array) -> "Errors":
        with np.errstate(all="ignore"):
            errors = np.where(actual == wanted, 0, np.abs(actual - wanted))
            noise, signal = np.mean(errors**2), np.mean(wanted**2)
            snr = math.inf if noise == 0 else float(10 * np.log10(signal / noise))
        return cls(float(np.sqrt(noise)), float(errors.mean()), float(errors.max()), snr)


@dataclass(frozen=True)
class Classification:
    classes: Sequence[str]
    labels: Array
    predictions: Array
    ranks: Array
    """How many classes come before the right one. Of equal scores, the lower class is first."""
    has_ranks: bool

    @property
    def correct(self) -> int:
        return int(np.count_nonzero(self.ranks == 0))

    @property
    def accuracy(self) -> float:
        return self.correct / self.labels.size

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%: how far the accuracy may be from that on endless data of this kind."""
        count, share, z = self.labels.size, self.accuracy, _Z_95
        spread = z * math.sqrt(share * (1 - share) / count + (z / count / 2) ** 2)
        low, high = ((share + z * z / count / 2 + sign * spread) / (1 + z * z / count) for sign in (-1, 1))
        return max(low, 0), min(high, 1)

    def top(self, k: int) -> float:
        return float(np.mean(self.ranks < k))

    @cached_property
    def confusion(self) -> Array | None:
        """A row for each label, and a column for each prediction."""
        if (count := len(self.classes)) > MOST_CLASSES:
            return None
        known = (self.predictions >= 0) & (self.predictions < count)
        pairs = (self.labels * count + self.predictions)[known]
        return np.bincount(pairs, minlength=count * count).reshape(count, count)


@dataclass(frozen=True)
class Truth:
    """Labels, as they apply to one output of one model."""

    output: Tensor
    task: Task
    values: Array
    classes: Sequence[str] = ()
    classes_first: bool = False
    """Whether the classes come before the places or steps that are each labelled, as in PyTorch."""

    def score(self, stored: Array) -> Classification | Errors:
        """`stored` has the output of each sample."""
        real = real_values(self.output, stored)
        if self.task == "regression":
            return Errors.between(self.values, real.reshape(self.values.shape))
        if self.classes_first:
            real = real.reshape(len(real), len(self.classes), -1).swapaxes(1, 2)
        labels, scores = self.values.ravel(), real.reshape(self.values.size, -1)
        has_nan = np.isnan(scores).any(axis=1)
        if scores.shape[1] == 1:
            predictions = np.where(has_nan, -1, _class_of(self.output, np.nan_to_num(scores[:, 0])))
            return Classification(self.classes, labels, predictions, 1 * (predictions != labels), False)
        right = np.take_along_axis(scores, labels[:, None], axis=1)
        is_ahead = (scores > right) | ((scores == right) & (np.arange(scores.shape[1]) < labels[:, None]))
        ranks = np.where(has_nan, scores.shape[1], is_ahead.sum(axis=1))
        return Classification(self.classes, labels, np.where(has_nan, -1, scores.argmax(axis=1)), ranks, True)


def _is_index(output: Tensor) -> bool:
    """Such as an ARGMAX gives."""
    return output.element.bits >= 32 and not output.element.is_float and not output.quantization


def _class_of(output: Tensor, values: Array) -> Array:
    """One value is a class, a probability, or else a logit."""
    if _is_index(output):
        return values.astype(np.int64)
    is_probability = values.min() >= 0 and values.max() <= 1
    return (values > (0.5 if is_probability else 0)).astype(np.int64)


def find_truth(
    labels: Labels, graph: Graph, samples: int, batch: int, task: str | None, classes: Sequence[str]
) -> Truth:
    """For the output that the labels name, or else the first that they fit."""
    if task not in (None, "classification", "regression"):
        raise UsageError(f"unknown task '{task}'; choose from classification, regression")
    values = labels.values[None] if samples == 1 and len(labels.values) != 1 else labels.values
    if len(values) != samples:
        raise InputError(f"{labels.source}: it has {len(values):,} labels, but there are {samples:,} samples")
    if values.dtype.kind == "S":
        values = np.char.decode(values, errors="replace")
    if values.dtype.kind not in "biufU" or (values.dtype.kind == "f" and not np.isfinite(values).all()):
        raise InputError(f"{labels.source}: each label must be a finite number or a name")
    outputs, known = slots(graph.outputs), slot_keys(graph.outputs, "output")
    if labels.output in known:
        outputs = [outputs[known[labels.output]]]
    elif labels.output and len(outputs) > 1 and labels.output.lower() not in LABEL_TITLES:
        names = quoted(one.name for one in outputs)
        raise InputError(f"{labels.source}: the model has no output '{labels.output}'; it has {names}")
    for output in outputs:
        shape = output.shape[1:] if batch > 1 else output.shape
        if truth := _truth(labels.source, values, output, shape, task, classes):
            if len(outputs) > 1:
                log.info("the labels are held against output '%s'; --labels NAME=FILE chooses", output.name)
            return truth
    _refuse_stray_word(labels.source, values)
    shapes = listed(f"'{one.name}' {list(one.shape)}" for one in outputs)
    raise InputError(
        f"{labels.source}: labels of the shape {list(values.shape[1:])} and the type {values.dtype.name}"
        f" fit no output{f' for {task}' if task else ''}; the outputs are: {shapes}"
    )


def _truth(
    source: str, values: Array, output: Tensor, shape: Sequence[int], task: str | None, names: Sequence[str]
) -> Truth | None:
    shape = [extent for extent in shape if extent != 1] or [1]
    is_text, is_alike = values.dtype.kind == "U", fills(values.shape[1:], shape)
    is_whole = is_text or bool((values == np.rint(values.astype(np.float64))).all())
    is_binary = not is_text and bool(np.isin(values, (0, 1)).all())
    count, classes_first = None, False
    if is_whole and shape[-1] > 1 and fills(values.shape[1:], shape[:-1]):
        count = shape[-1]
    elif is_whole and len(shape) > 1 and fills(values.shape[1:], shape[1:]):
        count, classes_first = shape[0], True
    elif is_alike and is_binary and shape[-1] > 1 and (values.reshape(-1, shape[-1]).sum(axis=1) == 1).all():
        count = shape[-1]
        values = values if task == "regression" else values.reshape(len(values), -1, count).argmax(axis=-1)
    elif is_alike and is_whole and _is_index(output):
        count = len(names) or (len(set(values.flat)) if is_text else min(int(values.max()) + 1, 1 << 20))
    elif is_alike and (is_binary or is_text or (is_whole and len(names) == 2)):
        count = 2
    if count is not None and task != "regression":
        return Truth(output, "classification", *_classes(source, values, max(count, 1), names), classes_first)
    if not is_alike or is_text or task == "classification":
        return None
    return Truth(output, "regression", values)


def with_real_labels(truths: Sequence[Truth], are_real: bool) -> list[Truth]:
    """Integers of a quantized output's own type stand for its real values, for the other model too."""
    stored = [
        one.output for one in truths if one.output.quantization and one.output.dtype == one.values.dtype
    ]

    def real(values: Array) -> Array:
        return real_values(stored[0], values) if stored and not are_real else values.astype(np.float64)

    return [replace(one, values=real(one.values)) if one.task == "regression" else one for one in truths]


def _refuse_stray_word(source: str, values: Array) -> None:
    """For labels that do not fit: a word among numbers is the likely cause."""
    texts = values.ravel().tolist() if values.dtype.kind == "U" else []
    words = [index for index, text in enumerate(texts) if not is_number(text)]
    if 0 < len(words) < len(texts):
        raise InputError(
            f"{source}: sample {words[0] * len(values) // len(texts)} has the label {texts[words[0]][:40]!r},"
            " and others have numbers; if all are names, give them in the model's order with --classes"
        )


def _are_named(values: Array, names: Sequence[str]) -> bool:
    """Whether the classes are named by the numbers that the labels have, as where those count from 1."""
    are_numbers = all(re.fullmatch(r"-?[0-9]{1,15}", name) for name in names)
    return bool(names) and are_numbers and bool(np.isin(values, [*map(int, names)]).all())


def _classes(source: str, values: Array, count: int, names: Sequence[str]) -> tuple[Array, Sequence[str]]:
    """Each label's number, and each number's name."""
    if names and len(set(names)) != count:
        raise UsageError(f"{len(set(names)):,} different classes are named, but the model has {count:,}")
    if values.dtype.kind != "U" and not _are_named(values, names):
        if (outside := (values < 0) | (values >= count)).any():
            raise InputError(
                f"{source}: sample {np.argwhere(outside)[0][0]} has the label {values[outside][0]:g},"
                f" but the model's classes are 0 to {count - 1}; if they are numbered in another way,"
                " give the numbers in the model's order with --classes"
            )
        return values.astype(np.int64), names or [*map(str, range(count))]
    found, places = np.unique(values, return_inverse=True)
    if values.dtype.kind != "U":
        numbered = {int(name): number for number, name in enumerate(names)}
        return np.array([numbered[int(one)] for one in found])[places].reshape(values.shape), names
    if not names:
        names = found.tolist()
        if len(names) != count:
            _refuse_stray_word(source, values)
            raise InputError(
                f"{source}: it names {len(names):,} classes ({listed(names, _CLASSES_SHOWN)}),"
                f" but the model has {count:,}; give them in the model's order with --classes"
            )
        log.info(
            "the classes are taken in the order %s; --classes gives another", listed(names, _CLASSES_SHOWN)
        )
    numbers = {name: number for number, name in enumerate(names)}
    if unknown := [name for name in found.tolist() if name not in numbers]:
        raise InputError(f"{source}: the label '{unknown[0]}' is not among the classes")
    return np.array([numbers[name] for name in found.tolist()])[places].reshape(values.shape), names
