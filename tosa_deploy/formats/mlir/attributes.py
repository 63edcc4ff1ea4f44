"""MLIR attributes and locations."""

import re
from typing import NamedTuple, TypeAlias

from tosa_deploy.formats.mlir import literals
from tosa_deploy.formats.mlir.scanner import COMMENT, NAME, STRING, Alias, Scanner, as_text
from tosa_deploy.formats.mlir.types import ElementType, Signature, Type, TypeParser
from tosa_deploy.spec.elements import Element


class Number(NamedTuple):
    """A number written with its type, as in `127 : i8`."""

    value: int | float
    of: ElementType


class Dense(NamedTuple):
    """A constant, not yet decoded: the span of its literal or, for a `dense_resource`, its key."""

    type: Type
    start: int
    end: int
    resource: str | None = None


class Place(NamedTuple):
    """A `loc(...)`, reduced to its layer names (bytes) and the aliases (str) that may hold more."""

    parts: tuple[bytes | str, ...]


Value: TypeAlias = (
    int | float | bytes | str | Number | Dense | Place | Type | Signature | list["Value"] | dict[str, "Value"]
)
"""Strings and symbols are bytes. Keywords, and dialect attributes that we do not read, are str."""
Attributes: TypeAlias = dict[str, Value]

_NUMBER = r"[-+]?(?:0x[0-9A-Fa-f]++|\d++(\.\d*+)?([eE][-+]?\d++)?)"
_SMALL_INTEGERS = r"-?\d{1,18}(?:, -?\d{1,18}){0,15}+(?=[>\]])"
_HASH_NAME = f"#{NAME}"
_ENUM = r"<\s*+(?:[a-z_]++\s++)?(\w++)\s*+>"
_PARAMETERS = r"<\s*+\w++\s*+="
_VERSION = r"\d+\.\d+\.(?:draft|DRAFT)|8[kK]"
_LITERAL = rf'(?:[^<>"/{{}}%]++|{STRING}|{COMMENT})*+'
_LINE_AND_COLUMN = r":\s*+\d++(?:\s*+:\s*+\d++)?(?:\s*+to\s*+\d*+\s*+:\s*+\d++)?"
_KEYWORD = r"[a-z_][a-z0-9_]*+\s*+[(<]"
# Plain text uses no alias, so it means the same wherever it stands.
_PLAIN_KEYWORD = r"\w++(?:\([^()#!]{1,300}+\)|<\w++>)"
_PLAIN_DICTIONARY = r"\{(?:[^{}#!]{1,300}+|#tosa\.){1,8}+\}"
_CONSTANTS = {"true": True, "false": False, "unit": True}


class AttributeParser:
    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self.types = TypeParser(scanner)
        self.aliases: dict[str, Alias[Value]] = {}
        self._dictionaries: dict[str, Attributes] = {}
        self._keywords: dict[str, tuple[str, Value]] = {}

    def dictionary(self) -> Attributes:
        """`{a = 1, b}`, or nothing."""
        if not self.scanner.sees("{"):
            return {}
        return self.scanner.remembering(_PLAIN_DICTIONARY, self._dictionaries, self._dictionary)

    def keywords(self) -> Attributes:
        """`stride([1, 1]) mode<NEAREST>`, or nothing."""
        found: Attributes = {}
        while self.scanner.peek(_KEYWORD):
            name, value = self.scanner.remembering(_PLAIN_KEYWORD, self._keywords, self._keyword)
            found[name] = value
        return found

    def value(self) -> Value:
        scanner = self.scanner
        if number := scanner.match(_NUMBER):
            return self._number(number)
        if scanner.sees('"'):
            text = scanner.string()
            self._skip_type()
            return text
        if scanner.sees("@"):
            return self.symbol().encode()
        if scanner.accept("["):
            return self._list("]")
        if scanner.sees("{"):
            return self.dictionary()
        if scanner.sees("#"):
            return self._dialect_attribute()
        if scanner.sees("("):
            return self.types.signature()
        if scanner.sees("<"):
            return scanner.require(_ENUM, "an attribute")[1]
        return self.types.type() if self.types.at_type() else self._keyword_attribute()

    def symbol(self) -> str:
        scanner = self.scanner
        scanner.expect("@")
        name = as_text(scanner.string()) if scanner.sees('"') else scanner.require(NAME, "a name")[0]
        while scanner.accept("::@"):
            name = scanner.name("a name")
        return name

    def place(self) -> Place | None:
        """A trailing `loc(...)`, if there is one."""
        if not self.scanner.sees("loc") or not self.scanner.accept_word("loc"):
            return None
        return self._place()

    def _dictionary(self) -> Attributes:
        self.scanner.expect("{")
        return self._entries("}")

    def _keyword(self) -> tuple[str, Value]:
        name = self.scanner.word("an attribute's name")
        bracketed = self.scanner.accept("(")
        value = self.value()
        if bracketed:
            self.scanner.expect(")")
        return name, value

    def _entries(self, closing: str) -> Attributes:
        entries: Attributes = {}

        def entry() -> None:
            start = self.scanner.position
            key = self.scanner.name("an attribute's name")
            if key in entries:
                raise self.scanner.error(f"the attribute {key!r} is given twice", start)
            if not self.scanner.accept("="):
                entries[key] = True
            elif version := self.scanner.match(_VERSION):
                entries[key] = version[0]
            else:
                entries[key] = self.value()

        with self.scanner.nested():
            self.scanner.items(entry, closing)
        return entries

    def _list(self, closing: str) -> list[Value]:
        if small := self.scanner.match(_SMALL_INTEGERS):
            self.scanner.expect(closing)
            return [int(token) for token in small[0].split(",")]
        with self.scanner.nested():
            return self.scanner.items(self.value, closing)

    def _number(self, token: re.Match[str]) -> Value:
        of = self.types.type().of if self.scanner.accept(":") else None
        try:
            if of is None or of.element is Element.FOREIGN:
                return float(token[0]) if token[1] or token[2] else literals.integer(token[0])
            value = literals.numbers([token[0]], of.element)[0]
        except ValueError as error:
            raise self.scanner.error(str(error), token.start()) from None
        if of.element.is_float:
            return Number(float(value), of)
        return Number(int(value) % (1 << of.element.bits) if of.unsigned else int(value), of)

    def _dialect_attribute(self) -> Value:
        scanner = self.scanner
        start = scanner.position
        name = scanner.require(_HASH_NAME, "an attribute")[0]
        if name in self.aliases:
            return scanner.expand(self.aliases[name])
        if name.partition(".")[0] == "#tosa":
            if choice := scanner.match(_ENUM):
                self._skip_type()
                return choice[1]
            if scanner.peek(_PARAMETERS):
                scanner.expect("<")
                return self._entries(">")
        if scanner.sees("<"):
            scanner.skip_brackets()
        elif "." not in name:
            raise scanner.error(f"the attribute alias {name} is not defined", start)
        self._skip_type()
        return name

    def _skip_type(self) -> None:
        """Any attribute may be followed by a type, which only numbers and constants need."""
        if self.scanner.accept(":"):
            self.types.type()

    def _keyword_attribute(self) -> Value:
        scanner = self.scanner
        word = scanner.word("an attribute")
        if word in _CONSTANTS:
            return _CONSTANTS[word]
        if word == "loc":
            return self._place()
        if word == "array":
            scanner.expect("<")
            self.types.type()
            scanner.accept(":")
            return self._list(">")
        if word in ("dense", "dense_resource"):
            return self._dense() if word == "dense" else self._resource()
        while scanner.sees(("<", "[")):
            scanner.skip_brackets()
        self._skip_type()
        return word

    def _dense(self) -> Dense:
        """`dense<literal> : type`, or `dense<type : literal>`."""
        scanner = self.scanner
        scanner.expect("<")
        leading = self.types.type() if self.types.at_type() else None
        if leading:
            scanner.expect(":")
        start, end = scanner.require(_LITERAL, "values").span()
        scanner.expect(">")
        if not leading:
            scanner.expect(":")
        return Dense(leading or self.types.type(), start, end)

    def _resource(self) -> Dense:
        scanner = self.scanner
        scanner.expect("<")
        start = scanner.position
        key = scanner.name("a resource's name")
        scanner.expect(">")
        scanner.expect(":")
        return Dense(self.types.type(), start, start, key)

    def _place(self) -> Place:
        self.scanner.expect("(")
        parts = self._place_parts()
        self.scanner.expect(")")
        return Place(tuple(parts))

    def _place_parts(self) -> list[bytes | str]:
        scanner = self.scanner
        if alias := scanner.match(_HASH_NAME):
            return [alias[0]]
        if scanner.sees('"'):
            name = scanner.string()
            if scanner.match(_LINE_AND_COLUMN):
                return []
            if scanner.sees("("):
                scanner.skip_brackets()
            return [name]
        if scanner.accept_word("unknown"):
            return []
        with scanner.nested():
            if scanner.accept_word("callsite"):
                scanner.expect("(")
                callee = self._place_parts()
                scanner.expect("at")
                caller = self._place_parts()
                scanner.expect(")")
                return callee or caller
            if not scanner.accept_word("fused"):
                raise scanner.unexpected("a location")
            if scanner.sees("<"):
                scanner.skip_brackets()
            scanner.expect("[")
            return [part for parts in scanner.items(self._place_parts, "]") for part in parts]
