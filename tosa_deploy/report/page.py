"""A document as one HTML file, which needs no script and no other file."""

from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from tosa_deploy.report.document import (
    Bar,
    Cell,
    Details,
    Document,
    Facts,
    Heading,
    Link,
    Mark,
    Note,
    PageOnly,
    Part,
    Picture,
    Section,
    Table,
    TextOnly,
    cell_text,
)
from tosa_deploy.report.markup import node
from tosa_deploy.version import __version__

_LONGEST_UNBROKEN = 26
_MOST_ROOMY_COLUMNS = 9


def render_html(document: Document) -> str:
    head = node(
        "head",
        node("meta", charset="utf-8"),
        node("meta", name="viewport", content="width=device-width, initial-scale=1"),
        node("title", document.title),
        node("style", files(__package__).joinpath("page.css").read_text()),
    )
    body = node(
        "body",
        node("header", node("h1", document.title), _part(document.verdict) if document.verdict else None),
        node("main", map(_part, document.parts)),
        node("footer", f"tosa-deploy {__version__}"),
    )
    return f"<!DOCTYPE html>\n{tostring(node('html', head, body, lang='en'), 'unicode', method='html')}\n"


def _part(part: Part) -> Element | None:
    match part:
        case PageOnly(inner):
            return _part(inner)
        case TextOnly():
            return None
        case Heading(text):
            return node("h2", text)
        case Note(text, mark):
            first, *others = text.split("\n")
            lines = (
                node("span", line.strip(), class_="under" if line[:1] == " " else "line") for line in others
            )
            return node("p", _cell(mark) if mark else None, " " if mark else None, first, lines)
        case Facts(pairs):
            return node("dl", *([node("dt", name), node("dd", _cell(value))] for name, value in pairs))
        case Table():
            return _table(part) if part.rows else None
        case Picture(caption, svg):
            return node("figure", svg, node("figcaption", caption))
        case Details(summary, parts, unfolded):
            return node("details", node("summary", summary), map(_part, parts), open="" if unfolded else None)
        case Section(title, anchor, parts, is_quiet):
            # A browser unfolds what a link leads into.
            content = node("div", map(_part, parts), id=anchor)
            return node("details", node("summary", title), content, open=None if is_quiet else "")


def _table(table: Table) -> Element:
    kinds = ["number" if table.is_numeric(column) else None for column in range(len(table.columns))]
    columns = list(zip(table.columns, kinds, strict=True))
    is_matrix = any(isinstance(cell, Link) for cell in table.rows[0])

    def field(cell: Cell, name: str, kind: str | None) -> Element:
        return node("td", _cell(cell), class_=kind or _kind(cell), data_column=name if is_matrix else None)

    head = node("tr", (node("th", name, class_=kind) for name, kind in columns))
    rows = (
        node("tr", (field(cell, *column) for cell, column in zip(row, columns, strict=True)))
        for row in table.rows
    )
    style = "matrix" if is_matrix else "dense" if len(columns) > _MOST_ROOMY_COLUMNS else None
    content = node("table", node("thead", head), node("tbody", rows), class_=style)
    return node("div", content, class_="scroll")


def _kind(cell: Cell) -> str | None:
    return "long" if isinstance(cell, str) and len(cell) > _LONGEST_UNBROKEN else None


def _cell(cell: Cell) -> Element | str:
    if isinstance(cell, Mark):
        return node("span", cell.text, class_=f"mark {cell.tone}")
    if isinstance(cell, Link):
        lines = (node("span", line, class_="line") for line in cell.lines)
        return node("a", _cell(cell.mark), lines, href=f"#{cell.anchor}")
    if isinstance(cell, Bar):
        return node("span", cell.text, class_="bar", style=f"--share:{min(max(cell.share, 0), 1):.1%}")
    return cell_text(cell)
