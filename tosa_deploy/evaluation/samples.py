"""Reads a data set, for any model: tensor files, CSV, or a folder with a file for each sample."""

import logging
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tosa_deploy.errors import InputError, ReadError, UsageError
from tosa_deploy.evaluation.labels import LABEL_TITLES, Labels, label_column, read_labels
from tosa_deploy.formats.csv_tables import CSV_SUFFIXES, is_number, read_csv
from tosa_deploy.formats.limits import MAX_INVOCATIONS
from tosa_deploy.formats.tensors import Given, Source, read_arrays, split_argument
from tosa_deploy.graph.values import describe
from tosa_deploy.spec.elements import Array

log = logging.getLogger(__name__)

_SAMPLE_SUFFIXES = (".npy", ".npz", ".bin", ".raw", ".dat", ".csv", ".tsv")
_LABEL_FILES = ("y_labels.csv", "labels.csv")


@dataclass(frozen=True)
class Samples:
    arrays: Sequence[Given]
    """One for each input. The samples are along its first axis, unless it is one sample or a raw file."""
    labels: Labels | None = None
    files: Sequence[str] = ()
    """Each sample's, if they come from a folder."""

    @property
    def source(self) -> str:
        return ", ".join(dict.fromkeys(one.source for one in self.arrays))


def read_samples(sources: Sequence[Source], labels: Source | None, input_names: Collection[str]) -> Samples:
    """`labels` is a file, or the title of a column. Without it, any labels among the samples are used."""
    if not sources:
        raise UsageError("this needs inputs: a tensor file, a CSV file or a folder")
    column = labels if isinstance(labels, str) and _is_title(labels, sources) else None
    given = read_labels(labels) if labels is not None and column is None else None
    parts = [_read_source(source, given, column, input_names) for source in sources]
    return Samples(
        [array for part in parts for array in part.arrays],
        given or next((part.labels for part in parts if part.labels), None),
        next((part.files for part in parts if part.files), ()),
    )


def _is_title(labels: str, sources: Sequence[Source]) -> bool:
    has_table = any(str(source).lower().endswith(CSV_SUFFIXES) for source in sources)
    return has_table and not Path(labels).suffix and not os.path.lexists(labels)


def _read_source(
    source: Source, labels: Labels | None, column: str | None, inputs: Collection[str]
) -> Samples:
    name, path = split_argument(source) if isinstance(source, str | os.PathLike) else (None, "")
    if path and Path(path).is_dir():
        return _read_folder(Path(path), name, labels)
    if Path(path).suffix.lower() in CSV_SUFFIXES:
        return _read_table(path, name, column)
    arrays = read_arrays(source)
    titled = [one for one in arrays if one.key not in inputs and str(one.key).lower() in LABEL_TITLES]
    if not titled or len(arrays) == 1:
        return Samples(arrays)
    found = Labels(titled[0].source, np.atleast_1d(titled[0].array))
    return Samples([one for one in arrays if one is not titled[0]], found)


def _read_table(path: str, name: str | None, title: str | None) -> Samples:
    """A row for each sample."""
    titles = [title.lower()] if title else LABEL_TITLES
    table = read_csv(path, titles)
    # Beside `x`, `y` is an axis of a sensor.
    column = table.find([one for one in titles if title or one != "y" or table.find(["x"]) is None])
    if title and column is None:
        raise ReadError(f"{path}: it has no column '{title}', and there is no file of that name")
    values = _narrowed(table.numbers([one for one in table.columns if one != column]))
    return Samples(
        [Given(path, name, values)], None if column is None else Labels(path, label_column(table, column))
    )


def _narrowed(values: Array) -> Array:
    """Text has no types, so whole numbers are taken for integers."""
    is_whole = (values == np.rint(values)).all() and np.abs(values).max(initial=0) < 2**53
    return values.astype(np.int64) if is_whole else values


def _read_folder(folder: Path, name: str | None, labels: Labels | None) -> Samples:
    entries = _listing(folder)
    if labels is None and (listed := [one for one in entries if one.name.lower() in _LABEL_FILES]):
        labels = read_labels(listed[0])
    files = [
        one
        for one in entries
        if _is_sample(one) and not (labels and Path(labels.source).resolve() == one.resolve())
    ]
    if labels and not labels.files:
        labels = _with_files(labels, files)
    if labels and labels.files:
        unlisted = {one.name for one in files} - set(labels.files)
        files = [folder / one.replace("\\", "/").replace("\0", "") for one in labels.files]
        if unlisted:
            log.warning(
                "%s leaves out %d of the files in %s, such as %s",
                labels.source,
                len(unlisted),
                folder,
                min(unlisted),
            )
    elif not files:
        files = [one for inner in entries if inner.is_dir() for one in _listing(inner) if _is_sample(one)]
        classes = [one.parent.name for one in files]
        labels = labels or Labels(
            str(folder), np.array(classes, float if all(map(str.isdecimal, classes)) else str)
        )
    if not 0 < len(files) <= MAX_INVOCATIONS:
        raise ReadError(
            f"{folder}: it must have 1 to {MAX_INVOCATIONS:,} samples, each a file of the type"
            f" {', '.join(_SAMPLE_SUFFIXES)}; save images and sound as the arrays that the model takes"
        )
    arrays = [replace(one, key=name or one.key) for one in _stacked(folder, files)]
    return Samples(arrays, labels, [os.path.relpath(one, folder) for one in files])


def _with_files(labels: Labels, files: Sequence[Path]) -> Labels:
    """Ids that differ from each other may be the files' names without their suffixes."""
    ids, by_stem = list(labels.ids), {one.stem: one.name for one in files}
    unknown = [one for one in ids if one not in by_stem]
    if len(set(ids)) < len(ids) or len(unknown) == len(ids):
        return labels
    if not unknown:
        return replace(labels, files=[by_stem[one] for one in ids])
    # The rows may count from 1 and the files from 0, or the other way round.
    if any(ids == [str(start + row) for row in range(len(files))] for start in (0, 1)):
        return labels
    raise InputError(f"{labels.source}: it names '{unknown[0]}', but {files[0].parent} has no such sample")


def _counting_order(name: str) -> list[str]:
    """As people count: 2 comes before 10."""
    return [part.zfill(30) if is_number(part) else part for part in re.split(r"(\d+)", name)]


def _listing(folder: Path) -> list[Path]:
    try:
        shown = [one for one in folder.iterdir() if not one.name.startswith((".", "__"))]
    except OSError as error:
        raise ReadError(f"{folder}: {error.strerror}") from error
    return sorted(shown, key=lambda one: _counting_order(one.name))


def _is_sample(path: Path) -> bool:
    return (
        path.suffix.lower() in _SAMPLE_SUFFIXES and path.name.lower() not in _LABEL_FILES and path.is_file()
    )


def _stacked(folder: Path, files: Sequence[Path]) -> list[Given]:
    def layout(sample: Sequence[Given]) -> str:
        shown = (
            f"{one.array.size:,} bytes" if one.raw else describe(one.array.dtype, one.array.shape)
            for one in sample
        )
        return ", ".join(
            f"'{one.key}' {text}" if one.key else text for one, text in zip(sample, shown, strict=True)
        )

    samples: list[list[Given]] = []
    for file in files:
        samples.append(sample := _read_sample(file))
        if layout(sample) != layout(samples[0]):
            raise InputError(
                f"{file}: it holds {layout(sample)}, but {files[0].name} holds {layout(samples[0])}"
            )
    is_text = files[0].suffix.lower() in CSV_SUFFIXES
    stacks = [np.stack([sample[index].array for sample in samples]) for index in range(len(samples[0]))]
    return [
        replace(first, source=str(folder), array=_narrowed(stack) if is_text else stack)
        for first, stack in zip(samples[0], stacks, strict=True)
    ]


def _read_sample(file: Path) -> list[Given]:
    if file.suffix.lower() in CSV_SUFFIXES:
        table = read_csv(file)
        return [Given(str(file), None, table.numbers(table.columns))]
    # Copied, since a large file is mapped, and a process may keep only so many open.
    return sorted(
        (replace(one, array=one.array.copy()) for one in read_arrays(file)), key=lambda one: str(one.key)
    )
