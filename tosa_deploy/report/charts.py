"""Inline SVG pictures. Widths are percentages, so that text keeps its size on a narrow screen."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from tosa_deploy.report.markup import node

_TOP, _BOTTOM = 28, 40
_THINNEST = 1.5
_LINE = 14
_LETTER = 7
_SHORTEST_NAME = 10
_NARROW, _WIDE = 280, 900
"""The pixels across a chart on a phone, and from the width at which page.css shows the class `roomy`."""


@dataclass(frozen=True)
class Box:
    """From one step to another, both included, and from one value up to another."""

    first: int
    last: int
    low: float
    high: float
    label: str
    bad: bool = False
    hue: int | None = None
    lines: Sequence[str] = ()
    """Written in it, as far as they fit."""


@dataclass(frozen=True)
class Peak:
    step: int
    value: float
    label: str


def chart(
    title: str, boxes: Sequence[Box], steps: int, unit: str, across: str = "step", peak: Peak | None = None
) -> Element:
    """`unit` names the values, and `across` what is counted along the bottom."""
    top = max([*(box.high for box in boxes), peak.value if peak else 0]) or 1
    steps, floor = max(steps, 1), _TOP + (320 if peak else 180)

    def x(step: float) -> str:
        return f"{100 * step / steps:.3f}%"

    def y(value: float) -> float:
        return round(floor - (floor - _TOP) * value / top, 1)

    shapes = [
        node("text", unit, x=-64, y=12),
        node("text", across, x="50%", y=floor + 34, text_anchor="middle"),
    ]
    for value in _ticks(top):
        shapes.append(node("line", x1=0, x2="100%", y1=y(value), y2=y(value)))
        shapes.append(node("text", _tick_text(value), x=-8, y=y(value) + 4, text_anchor="end"))
    for step in range(0, steps, math.ceil(_tick_spacing(steps, 14 if steps <= 100 else 6))):
        shapes.append(node("text", str(step), x=x(step + 0.5), y=floor + 16, text_anchor="middle"))
    labels: list[Element] = []
    written: list[tuple[Box, int]] = []
    for box in boxes:
        height, span = max(y(box.low) - y(box.high), _THINNEST), box.last - box.first + 1
        rectangle = node(
            "rect",
            node("title", box.label),
            x=x(box.first),
            y=f"{y(box.low) - height:.1f}",
            width=x(span),
            height=f"{height:.1f}",
            class_="bad" if box.bad else "thin" if span * _NARROW < 4 * steps else None,
            style=None if box.hue is None else f"fill:hsl({box.hue} 55% 58% / 55%)",
        )
        shapes.append(rectangle)
        if box.lines and height >= _LINE and span * _WIDE >= 3 * _LETTER * steps:
            # Boxes may overlap, but their labels must not.
            used = [line for other, line in written if other.first <= box.last and box.first <= other.last]
            lines = range(round(y(box.high)), round(y(box.low)) - _LINE + 1, _LINE)
            free = [line for line in lines if all(abs(line - other) >= _LINE - 2 for other in used)]
            for line, label in _labels(box, x(box.first), free, span / steps):
                written.append((box, line))
                labels.append(label)
    if peak:
        level, is_left = y(peak.value), peak.step < steps / 2
        labels += [
            node("line", x1=0, x2="100%", y1=level, y2=level, class_="peak"),
            node("rect", x=x(peak.step), y=level - 6, width=x(1), height=floor - level + 6, class_="peak"),
            node(
                "text",
                peak.label,
                x=x(peak.step + (not is_left)),
                y=level - 12,
                text_anchor="start" if is_left else "end",
                class_="peak",
            ),
        ]
    return node("svg", shapes, labels, height=floor + _BOTTOM, role="img", aria_label=title)


def _labels(box: Box, left: str, tops: Sequence[int], share: float) -> Iterator[tuple[int, Element]]:
    """At the left, on the lines that are free. A long name keeps its end."""
    room, words = int((share * _WIDE - 4) // _LETTER), list(box.lines)
    for top in tops:
        line: list[str] = []
        while words and len(" ".join([*line, words[0]])) <= room:
            line.append(words.pop(0))
        space = room - len(" ".join([*line, ""]))
        if len(words) == 1 and space >= _SHORTEST_NAME and (top == tops[-1] or not line):
            line.append(f"…{words.pop()[1 - space :]}")
        if not line:
            return
        spans = []
        for count, word in enumerate(line, 1):
            fits_phone = len(" ".join(line[:count])) * _LETTER <= share * _NARROW
            spans.append(node("tspan", f"{word} ", class_=None if fits_phone else "roomy"))
        yield top, node("text", spans, x=left, dx=3, y=top + _LINE - 2, class_="label")


def _tick_text(value: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M")):
        if size <= value < 1e12:
            return f"{value / size:g}{letter}"
    return f"{value:,.0f}" if 1000 <= value < 1e6 else f"{value:.3g}"


def _tick_spacing(top: float, most: int) -> float:
    power = 10.0 ** math.floor(math.log10(top / most))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if top / (power * factor) <= most)


def _ticks(top: float) -> Iterator[float]:
    spacing = _tick_spacing(top, 6)
    return (index * spacing for index in range(int(top / spacing) + 1))
