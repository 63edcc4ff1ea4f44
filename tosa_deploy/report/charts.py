"""Inline SVG pictures, with the steps of a graph along the bottom."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from tosa_deploy.report.markup import node

_WIDTH, _HEIGHT = 1000, 260
_LEFT, _TOP, _BOTTOM = 80, 10, 24
_THINNEST = 1.5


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


def chart(title: str, boxes: Sequence[Box], steps: int) -> Element:
    top = max((box.high for box in boxes), default=0) or 1
    step_width = (_WIDTH - _LEFT) / max(steps, 1)

    def y(value: float) -> float:
        return round(_TOP + (_HEIGHT - _TOP - _BOTTOM) * (1 - value / top), 1)

    shapes = []
    for value in _ticks(top):
        label = f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
        shapes.append(node("line", x1=_LEFT, x2=_WIDTH, y1=y(value), y2=y(value)))
        shapes.append(node("text", label, x=_LEFT - 8, y=y(value) + 4, text_anchor="end"))
    for step in range(0, steps, math.ceil(_tick_spacing(max(steps, 1), 20))):
        shapes.append(
            node(
                "text",
                str(step),
                x=round(_LEFT + (step + 0.5) * step_width),
                y=_HEIGHT - 6,
                text_anchor="middle",
            )
        )
    for box in boxes:
        height = max(y(box.low) - y(box.high), _THINNEST)
        rectangle = node(
            "rect",
            node("title", box.label),
            x=f"{_LEFT + box.first * step_width:.2f}",
            y=f"{y(box.low) - height:.1f}",
            width=f"{(box.last - box.first + 1) * step_width:.2f}",
            height=f"{height:.1f}",
            class_="bad" if box.bad else None,
            style=None if box.hue is None else f"fill:hsl({box.hue} 55% 58% / 70%)",
        )
        shapes.append(rectangle)
    return node("svg", shapes, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title)


def _tick_spacing(top: float, most: int) -> float:
    power = 10.0 ** math.floor(math.log10(top / most))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if top / (power * factor) <= most)


def _ticks(top: float) -> Iterator[float]:
    spacing = _tick_spacing(top, 6)
    return (index * spacing for index in range(int(top / spacing) + 1))
