"""The XML in which a GDB server lists the core's registers and the board's memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from xml.parsers import expat

from tosa_deploy.errors import DeviceError

_MOST_DOCUMENTS = 64


@dataclass(frozen=True)
class Register:
    number: int
    size: int
    """In bytes."""


@dataclass(frozen=True)
class MapEntry:
    kind: str
    """ram, rom or flash."""
    start: int
    size: int


def parse_registers(read: Callable[[str], bytes]) -> dict[str, Register]:
    """By lower-case name. A register with no number takes the one after the register before it."""
    registers: dict[str, Register] = {}
    number = 0
    for attributes in _register_elements(read, "target.xml", []):
        number = _number(attributes, "regnum") if "regnum" in attributes else number
        name, size = attributes.get("name", "").lower(), -(-_number(attributes, "bitsize") // 8)
        registers.setdefault(name, Register(number, size))
        number += 1
    return registers


def _register_elements(read: Callable[[str], bytes], name: str, seen: list[str]) -> Iterator[dict[str, str]]:
    seen.append(name)
    if len(seen) > _MOST_DOCUMENTS:
        raise DeviceError(f"the GDB server's target.xml includes over {_MOST_DOCUMENTS} files")
    for tag, attributes in _elements(read(name), name):
        if tag == "xi:include":
            yield from _register_elements(read, attributes.get("href", ""), seen)
        elif tag == "reg":
            yield attributes


def parse_memory_map(document: bytes) -> list[MapEntry]:
    return [
        MapEntry(attributes.get("type", ""), _number(attributes, "start"), _number(attributes, "length"))
        for tag, attributes in _elements(document, "memory map")
        if tag == "memory"
    ]


def _elements(document: bytes, name: str) -> list[tuple[str, dict[str, str]]]:
    """With expat itself, since QEMU leaves the prefix of xi:include undeclared."""
    elements: list[tuple[str, dict[str, str]]] = []
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda tag, attributes: elements.append((tag, attributes))
    try:
        parser.Parse(document.strip(b" \t\r\n\0"), True)
    except expat.ExpatError as error:
        raise DeviceError(f"the GDB server's {name} is not XML: {error}") from error
    return elements


def _number(attributes: dict[str, str], key: str) -> int:
    text = attributes.get(key, "").strip().lower()
    try:
        return int(text, 16 if text.startswith("0x") else 10)
    except ValueError:
        raise DeviceError(f"the GDB server's XML has {key}={text[:40]!r}, which is no number") from None
