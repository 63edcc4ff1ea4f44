"""A result as it is shown, apart from the format that shows it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal
from xml.etree.ElementTree import Element

Tone = Literal["good", "bad", "warning", "muted"]
Json = dict[str, object]
_LONGEST_NAME = 40


@dataclass(frozen=True)
class Mark:
    """Text that stands out, such as a verdict."""

    text: str
    tone: Tone


@dataclass(frozen=True)
class Bar:
    """A number, which a page also draws as a share of the available width."""

    text: str
    share: float


class Number(str):
    """Text that is aligned as numbers are."""


@dataclass(frozen=True)
class Link:
    """A verdict with more lines under it, which on a page leads to a section."""

    mark: Mark
    lines: Sequence[str]
    anchor: str

    @property
    def text(self) -> str:
        return self.mark.text


Cell = str | int | Mark | Bar | Link


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Note:
    """Lines of text, with an optional mark before them."""

    text: str
    mark: Mark | None = None


@dataclass(frozen=True)
class Facts:
    pairs: Sequence[tuple[str, Cell]]


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    right_from: int | None = None
    """From this column on, text stands for numbers and is aligned as they are."""

    def is_numeric(self, column: int) -> bool:
        if self.right_from is not None and column >= self.right_from:
            return True
        return any(isinstance(row[column], int | Bar | Number) for row in self.rows)


@dataclass(frozen=True)
class Picture:
    caption: str
    svg: Element


@dataclass(frozen=True)
class Details:
    """Parts that a page folds away and a terminal leaves out."""

    summary: str
    parts: Sequence["Part"]
    unfolded: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    anchor: str
    parts: Sequence["Part"]
    is_quiet: bool = False
    """Whether it has nothing to report, so that a terminal leaves it out and a page folds it."""


@dataclass(frozen=True)
class PageOnly:
    part: "Part"


@dataclass(frozen=True)
class TextOnly:
    part: "Part"


Part = PageOnly | TextOnly | Heading | Note | Facts | Table | Picture | Details | Section


@dataclass(frozen=True)
class Case:
    """One line of a CI system's list of tests."""

    group: str
    name: str
    outcome: Literal["passed", "failure", "error", "skipped"]
    message: str = ""
    seconds: float | None = None


@dataclass(frozen=True)
class Document:
    title: str
    parts: Sequence[Part]
    data: Json
    """What `--format json` prints. Its keys are public."""
    verdict: Note | None = None
    cases: Sequence[Case] = ()
    sarif: Json = field(default_factory=dict)


def cell_text(cell: Cell) -> str:
    if isinstance(cell, int):
        return f"{cell:,}"
    return cell if isinstance(cell, str) else cell.text


def short_name(name: str) -> str:
    """A layer's or a tensor's. TFLite joins the names of the layers that it fused with semicolons."""
    text = name.partition(";")[0]
    return text if len(text) <= _LONGEST_NAME else f"...{text[3 - _LONGEST_NAME :]}"


def verdict_mark(passed: bool, proven: bool = True) -> Mark:
    if passed and not proven:
        return Mark("UNPROVEN", "muted")
    return Mark("PASS", "good") if passed else Mark("FAIL", "bad")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
