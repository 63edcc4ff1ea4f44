"""Reads the right answers: classes, or the values of a regression."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tosa_deploy.errors import InputError, ReadError
from tosa_deploy.formats.csv_tables import CSV_SUFFIXES, CsvTable, is_number, read_csv
from tosa_deploy.formats.tensors import Source, read_arrays, split_argument
from tosa_deploy.spec.elements import Array
from tosa_deploy.wording import quoted

LABEL_TITLES = ("label", "labels", "class", "classes", "target", "targets", "y", "y_test", "y_true")
"""What a column or an array of labels may be called."""
_FILE_NAME = re.compile(r".+\.[a-z]{3,4}", re.IGNORECASE)


@dataclass(frozen=True)
class Labels:
    source: str
    values: Array
    """Numbers or names of classes, with a leading axis for the samples."""
    output: str | None = None
    """The output that they are for, if the user says."""
    files: Sequence[str] = ()
    """Each sample's file, where the labels name it."""
    ids: Sequence[str] = ()
    """Else a first column beside the labels, which may be the files' names without their suffixes."""


def read_labels(given: Source) -> Labels:
    output, path = split_argument(given) if isinstance(given, str | os.PathLike) else (None, "")
    if Path(path).suffix.lower() in CSV_SUFFIXES:
        values, files, ids = _from_table(read_csv(path, LABEL_TITLES))
        return Labels(path, values, output, files, ids)
    arrays = read_arrays(given)
    titled = [one for one in arrays if str(one.key).lower() in LABEL_TITLES]
    if len(titled or arrays) != 1:
        keys = quoted(str(one.key) for one in arrays)
        raise InputError(f"{given}: the labels must be one array, or one named 'labels', but it has: {keys}")
    (found,) = titled or arrays
    if found.raw:
        raise ReadError(f"{found.source}: raw labels have no type; save them as .npy or CSV")
    return Labels(found.source, np.atleast_1d(found.array), found.key)


def label_column(table: CsvTable, column: int) -> Array:
    return np.array(table.texts(column)) if table.is_text(column) else table.numbers([column])[:, 0]


def _from_table(table: CsvTable) -> tuple[Array, Sequence[str], Sequence[str]]:
    """The labels, their files and their ids."""
    titled, first = table.find(LABEL_TITLES), table.rows[0]
    others = [one for one in table.columns if one != titled and len(first) > 1]
    named = next((one for one in others if _FILE_NAME.fullmatch(first[one])), None)
    files, ids = [] if named is None else table.texts(named), table.ids
    if named is None and others and (titled is not None or (len(table.rows) > 1 and not is_number(first[0]))):
        named = others[0]
        ids = ids or [row[named] for row in table.rows]
    columns = [one for one in table.columns if one != named] if titled is None else [titled]
    if len(columns) == 1:
        return label_column(table, columns[0]), files, ids
    values = table.numbers(columns)
    # MLPerf Tiny's rows are a file, the number of classes, the class and, for some tasks, two more numbers.
    if files and (values[:, 0] == values[0, 0]).all() and values[0, 0] > max(values[:, 1].max(), 1):
        return values[:, 1], files, ids
    # numpy.savetxt writes a row of labels on one line.
    return values[0] if len(values) == 1 and named is None else values, files, ids
