"""Builds XML and HTML as trees, so that users' text can only ever be text."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

from tosa_deploy.files import printable

Child = Element | str | None


def node(tag: str, /, *children: Child | Iterable[Child], **attributes: object) -> Element:
    """An element. In attribute names `_` stands for `-`, and a trailing one is dropped (`class_`)."""
    element = Element(
        tag,
        {
            name.rstrip("_").replace("_", "-"): printable(str(value))
            for name, value in attributes.items()
            if value is not None
        },
    )
    for group in children:
        for child in [group] if group is None or isinstance(group, Element | str) else group:
            if isinstance(child, Element):
                element.append(child)
            elif child and len(element):
                element[-1].tail = (element[-1].tail or "") + printable(child)
            elif child:
                element.text = (element.text or "") + printable(child)
    return element
