"""Builds XML and HTML as trees, so that users' text can only ever be text."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element

Child = Element | str | None

# XML 1.0 has no way to write these, escaped or not.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _writable(text: str) -> str:
    return _UNWRITABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def node(tag: str, /, *children: Child | Iterable[Child], **attributes: object) -> Element:
    """An element. In attribute names `_` stands for `-`, and a trailing one is dropped (`class_`)."""
    element = Element(
        tag,
        {
            name.rstrip("_").replace("_", "-"): _writable(str(value))
            for name, value in attributes.items()
            if value is not None
        },
    )
    for group in children:
        for child in [group] if group is None or isinstance(group, Element | str) else group:
            if isinstance(child, Element):
                element.append(child)
            elif child and len(element):
                element[-1].tail = (element[-1].tail or "") + _writable(child)
            elif child:
                element.text = (element.text or "") + _writable(child)
    return element
