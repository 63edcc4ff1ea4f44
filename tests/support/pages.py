"""Reads our own HTML reports without a browser."""

import re
from pathlib import Path
from xml.etree import ElementTree


def read_page(path):
    """The body, which is also well-formed XML."""
    body = re.search(r"<body>.*</body>", Path(path).read_text(encoding="utf-8"), re.DOTALL)[0]
    return ElementTree.fromstring(body)


def text_of(element):
    return " ".join(" ".join(element.itertext()).split())
