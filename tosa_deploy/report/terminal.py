"""A document as plain text."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from tosa_deploy.files import printable
from tosa_deploy.report.document import (
    Cell,
    Document,
    Facts,
    Heading,
    Link,
    Mark,
    Note,
    Part,
    Section,
    Table,
    TextOnly,
    cell_text,
)

_COLORS = {"good": "32", "bad": "1;31", "warning": "33", "muted": "2"}


def render_text(document: Document, color: bool = False) -> str:
    lines: list[str] = []
    previous: Part | None = None
    for part in (*_flattened(document.parts), document.verdict):
        if part and (shown := list(_lines(part, color))):
            both_notes = (
                isinstance(previous, Note) and isinstance(part, Note) and part is not document.verdict
            )
            follows_closely = both_notes or isinstance(previous, Heading)
            lines += shown if previous is None or follows_closely else ["", *shown]
            previous = part
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _flattened(parts: Iterable[Part]) -> Iterator[Part]:
    for part in parts:
        if isinstance(part, TextOnly):
            yield part.part
        elif not isinstance(part, Section):
            yield part
        elif not part.is_quiet:
            yield from (Heading(part.title), *_flattened(part.parts))


def _lines(part: Part, color: bool) -> Iterator[str]:
    match part:
        case Heading(text):
            yield _painted(_one_line(text), "1", color)
        case Note(text, mark):
            yield (f"{_cell(mark, 0, color)} " if mark else "") + printable(text)
        case Facts(pairs):
            width = max((len(name) for name, _ in pairs), default=0)
            yield from (f"  {name:{width}}  {_cell(value, 0, color)}" for name, value in pairs)
        case Table() if part.rows:
            yield from _table(part, color)


def _table(table: Table, color: bool) -> Iterator[str]:
    rows = [
        [Mark(name, "muted") for name in table.columns],
        *(line for row in table.rows for line in _unstacked(row)),
    ]
    widths = [
        max(len(_one_line(cell_text(row[column]))) for row in rows) * (-1 if table.is_numeric(column) else 1)
        for column in range(len(table.columns))
    ]
    for row in rows:
        yield "  " + "  ".join(_cell(cell, width, color) for cell, width in zip(row, widths, strict=True))


def _unstacked(row: Sequence[Cell]) -> Iterator[Sequence[Cell]]:
    stacks: list[list[Cell]] = [
        [cell.mark, *cell.lines] if isinstance(cell, Link) else [cell] for cell in row
    ]
    return zip_longest(*stacks, fillvalue="")


def _cell(cell: Cell, width: int, color: bool) -> str:
    """A negative width aligns to the right."""
    text = _one_line(cell_text(cell))
    padding = " " * (abs(width) - len(text))
    if isinstance(cell, Mark):
        text = _painted(text, _COLORS[cell.tone], color)
    return padding + text if width < 0 else text + padding


def _one_line(text: str) -> str:
    """A name may hold anything, and must not break its row."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def _painted(text: str, code: str, color: bool) -> str:
    return f"\x1b[{code}m{text}\x1b[0m" if color else text
