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
    Mark,
    Note,
    Part,
    Picture,
    Table,
    cell_text,
)
from tosa_deploy.report.markup import node
from tosa_deploy.version import __version__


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
        case Heading(text):
            return node("h2", text)
        case Note(text, mark):
            return node("p", _cell(mark) if mark else None, " " if mark else None, text)
        case Facts(pairs):
            return node("dl", *([node("dt", name), node("dd", _cell(value))] for name, value in pairs))
        case Table():
            return _table(part) if part.rows else None
        case Picture(caption, svg):
            return node("figure", svg, node("figcaption", caption))
        case Details(summary, parts, unfolded):
            return node("details", node("summary", summary), map(_part, parts), open="" if unfolded else None)


def _table(table: Table) -> Element:
    kinds = ["number" if table.is_numeric(column) else None for column in range(len(table.columns))]
    head = node(
        "tr", (node("th", name, class_=kind) for name, kind in zip(table.columns, kinds, strict=True))
    )
    rows = (
        node("tr", (node("td", _cell(cell), class_=kind) for cell, kind in zip(row, kinds, strict=True)))
        for row in table.rows
    )
    return node("div", node("table", node("thead", head), node("tbody", rows)), class_="scroll")


def _cell(cell: Cell) -> Element | str:
    if isinstance(cell, Mark):
        return node("span", cell.text, class_=f"mark {cell.tone}")
    if isinstance(cell, Bar):
        return node("span", cell.text, class_="bar", style=f"--share:{min(max(cell.share, 0), 1):.1%}")
    return cell_text(cell)
