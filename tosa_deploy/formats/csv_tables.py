"""Tables of numbers in text files, as programs and spreadsheets save them."""

import csv
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from tosa_deploy.errors import ReadError
from tosa_deploy.files import PathLike, decode_text, read_bytes
from tosa_deploy.formats.limits import MAX_CSV_BYTES
from tosa_deploy.spec.elements import Array

log = logging.getLogger(__name__)

CSV_SUFFIXES = (".csv", ".tsv", ".txt")

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_ROW_NUMBERS = ("", "unnamed: 0", "index", "id")
_MOST_TITLE_ROWS = 20


@dataclass(frozen=True)
class CsvTable:
    source: str
    header: Sequence[str]
    """Empty if the file has none."""
    rows: Sequence[Sequence[str]]
    lines: Sequence[int]
    """Where each row is in the file."""
    ids: Sequence[str] = ()
    """A first column titled `id`, which is left out of the rows."""

    @property
    def columns(self) -> range:
        return range(len(self.rows[0]))

    def find(self, names: Collection[str]) -> int | None:
        """The last column with one of these titles, in any letter case."""
        found = [index for index, title in enumerate(self.header) if title.lower() in names]
        return found[-1] if found else None

    def texts(self, column: int) -> list[str]:
        for line, row in zip(self.lines, self.rows, strict=True):
            if not row[column]:
                raise ReadError(f"{self.source}:{line}: a value is missing, in column {column + 1}")
        return [row[column] for row in self.rows]

    def is_text(self, column: int) -> bool:
        return not all(map(is_number, self.texts(column)))

    def numbers(self, columns: Sequence[int]) -> Array:
        """A row of float64 for each row."""
        values, commas = np.empty((len(self.rows), len(columns))), []
        for index, (line, row) in enumerate(zip(self.lines, self.rows, strict=True)):
            cells = [row[column] for column in columns]
            for column, cell in zip(columns, cells, strict=True):
                if not is_number(cell):
                    what = f"{cell[:40]!r} is not a number" if cell else "a value is missing"
                    raise ReadError(f"{self.source}:{line}: {what}, in column {column + 1}")
            commas += [(line, cell) for cell in cells if "," in cell]
            values[index] = [float(cell.replace(",", ".")) for cell in cells]
        if commas and all(_THOUSANDS.fullmatch(cell) for _, cell in commas):
            raise ReadError(
                f"{self.source}:{commas[0][0]}: the comma in {commas[0][1]} may mark decimals or thousands;"
                " save the numbers with a decimal point, and no separator of thousands"
            )
        return values


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def read_csv(path: PathLike, titles: Collection[str] = ()) -> CsvTable:
    """A row that holds one of `titles` is the header, even where the rows below it are text too."""
    numbered = _split_rows(decode_text(read_bytes(path, MAX_CSV_BYTES), path), str(path))
    start, header = _find_header([row for _, row in numbered], titles, str(path))
    if not (body := numbered[start:]):
        raise ReadError(f"{path}: it has no rows of data")
    width = Counter(len(row) for _, row in body).most_common(1)[0][0]
    for line, row in body:
        if len(row) != width:
            raise ReadError(f"{path}:{line}: this row has {len(row):,} values, and the others {width:,}")
    if len(header) > width and header[-1].lower() in titles:
        raise ReadError(f"{path}:{body[0][0]}: a value is missing, in the column '{header[-1]}'")
    header = header if len(header) == width else []
    # pandas and spreadsheets number the rows in the first column, and loggers put the time there.
    title = header[0].lower() if len(header) > 1 else None
    first = int(title == "timestamp" or (title in _ROW_NUMBERS and is_number(body[0][1][0] or "0")))
    ids = [row[0] for _, row in body] if first and title == "id" else []
    return CsvTable(
        str(path), header[first:], [row[first:] for _, row in body], [line for line, _ in body], ids
    )


def _split_rows(text: str, source: str) -> list[tuple[int, list[str]]]:
    """Each row that is not empty, with its line's number and without empty cells at its end."""
    lines = unicodedata.normalize("NFC", text).replace("\N{MINUS SIGN}", "-").removesuffix("\x1a").split("\n")
    filled = [line for line in lines if line.strip(" \t,;|")]
    usual = re.sub(r'"[^"]*"', "", filled[len(filled) // 2].strip()) if filled else ""
    separator = next(
        (one for one in "\t;|," if one in usual), " " if re.search(r"[\d.] +[-+.\d]", usual) else ","
    )
    # numpy.savetxt writes its header as a comment.
    reader = csv.reader(
        (line.removeprefix("# ") for line in lines), delimiter=separator, skipinitialspace=True
    )
    rows = []
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append((reader.line_num, cells))
    except csv.Error as error:
        raise ReadError(f"{source}:{reader.line_num}: {error}") from None
    return rows


def _find_header(rows: Sequence[list[str]], titles: Collection[str], source: str) -> tuple[int, list[str]]:
    """The place of the first row of data, and the row above it."""
    top = rows[:_MOST_TITLE_ROWS]
    for index, row in enumerate(top):
        if any(cell.lower() in titles for cell in row) and len(row) >= len(rows[-1]):
            return index + 1, row
    start = next((index for index, row in enumerate(top) if _is_data(row, len(rows[-1]))), 0)
    if start + 1 < len(rows) and _counts_columns(rows[start]):
        log.warning("%s: the row 0, 1, 2 and so on is taken as the header that pandas writes", source)
        start += 1
    return start, rows[start - 1] if start else []


def _is_data(row: Sequence[str], width: int) -> bool:
    """A title may hold a number too, but it starts with words and is shorter."""
    return is_number(row[0]) or (len(row) >= width and any(map(is_number, row)))


def _counts_columns(row: Sequence[str]) -> bool:
    cells = row if row[0] else row[1:]
    return (len(cells) > 2 or not row[0]) and list(cells) == [*map(str, range(len(cells)))]
