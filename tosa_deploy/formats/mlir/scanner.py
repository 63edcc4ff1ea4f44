"""Tokens of MLIR text, and errors that point into it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from tosa_deploy.errors import ReadError
from tosa_deploy.formats.escapes import unescape
from tosa_deploy.formats.limits import MAX_ALIAS_EXPANSION, MAX_NESTING

T = TypeVar("T")

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
LOOSE_STRING = STRING + "?"
"""It may lack its closing quote, so that a search never goes over the same line twice."""
COMMENT = r"//[^\n]*+"
NAME = r"[A-Za-z0-9_$.\-]++"
"""What follows the `%`, `^`, `#` or `!` of a name."""
USE = rf"%{NAME}(?:#\d++)?"

_SPACE = re.compile(rf"(?:\s++|{COMMENT})++")
_WORD = r"[A-Za-z_][A-Za-z0-9_$.]*+"
_BRACKET = rf"{LOOSE_STRING}|{COMMENT}|->|>=|<=|[<>()\[\]{{}}]"
_CLOSING = {"<": ">", "(": ")", "[": "]", "{": "}"}
_FOUND = r"[\w$.%@#!^\-]{1,40}|."
_EXCERPT_RADIUS = 60
_SPARE_EXPANSION = 1 << 20
_MAX_DEPTH = MAX_NESTING + 16
"""The deepest regions still lie in a module and a function, and hold attributes and types."""


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """On first use: compiling every pattern would take as long as reading a model."""
    return re.compile(pattern)


class Alias(NamedTuple, Generic[T]):
    value: T
    length: int
    """Of the text that defines it."""


class Scanner:
    """A position in a text. It always rests on a token: spaces and comments are passed at once."""

    def __init__(self, text: str, source: str) -> None:
        self.text = text
        self.source = source
        self.position = 0
        self.token_end = 0
        """Where the last token ended, before the spaces that follow it."""
        self._depth = 0
        self._expansion_left = MAX_ALIAS_EXPANSION * len(text) + _SPARE_EXPANSION
        self._counted = 0
        self._line = 1
        self._line_start = 0
        self.move_to(1 if text.startswith("\ufeff") else 0)

    def move_to(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        self.token_end = position
        self.position = space.end() if space else position

    @property
    def at_end(self) -> bool:
        return self.position >= len(self.text)

    def sees(self, token: str | tuple[str, ...]) -> bool:
        return self.text.startswith(token, self.position)

    def accept(self, token: str) -> bool:
        found = self.text.startswith(token, self.position)
        if found:
            self.move_to(self.position + len(token))
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(f"'{token}'")

    def peek(self, pattern: str) -> re.Match[str] | None:
        return _compiled(pattern).match(self.text, self.position)

    def match(self, pattern: str) -> re.Match[str] | None:
        found = _compiled(pattern).match(self.text, self.position)
        if found:
            self.move_to(found.end())
        return found

    def require(self, pattern: str, what: str) -> re.Match[str]:
        found = self.match(pattern)
        if not found:
            raise self.unexpected(what)
        return found

    def remembering(self, plain: str, memo: dict[str, T], parse: Callable[[], T]) -> T:
        """Models repeat a few phrases thousands of times, so text that `plain` matches is parsed once."""
        found = _compiled(plain).match(self.text, self.position)
        if found and found[0] in memo:
            self.move_to(found.end())
            return memo[found[0]]
        parsed = parse()
        if found and found.end() == self.token_end:
            memo[found[0]] = parsed
        return parsed

    def word(self, what: str) -> str:
        return self.require(_WORD, what)[0]

    def peek_word(self) -> str:
        found = self.peek(_WORD)
        return found[0] if found else ""

    def accept_word(self, word: str) -> bool:
        return self.peek_word() == word and self.accept(word)

    def string(self) -> bytes:
        start = self.position
        quoted = self.require(STRING, "a string that ends on its line")[0]
        try:
            return unescape(quoted[1:-1])
        except ValueError as error:
            raise self.error(str(error), start) from None

    def name(self, what: str) -> str:
        """A bare or quoted name."""
        return as_text(self.string()) if self.sees('"') else self.word(what)

    def items(self, item: Callable[[], T], closing: str) -> list[T]:
        """A comma-separated list, from after its opening bracket."""
        found = []
        while not self.accept(closing):
            found.append(item())
            if not self.accept(",") and not self.sees(closing):
                raise self.unexpected(f"',' or '{closing}'")
        return found

    def skip_brackets(self) -> None:
        """Passes the bracket at this position, and all up to its match."""
        expected = [_CLOSING[self.text[self.position]]]
        for found in _compiled(_BRACKET).finditer(self.text, self.position + 1):
            token = found[0]
            if token in _CLOSING:
                expected.append(_CLOSING[token])
                if len(expected) > _MAX_DEPTH:
                    raise self.too_deep()
            elif token[0] == expected[-1]:
                expected.pop()
                if not expected:
                    self.move_to(found.start() + 1)
                    return
        raise self.error("this bracket is never closed")

    @contextmanager
    def nested(self) -> Iterator[None]:
        if self._depth >= _MAX_DEPTH:
            raise self.too_deep()
        self._depth += 1
        yield
        self._depth -= 1

    def expand(self, alias: Alias[T]) -> T:
        """Each use is charged the alias's text, or a small file could ask for endless work."""
        self._expansion_left -= alias.length
        if self._expansion_left < 0:
            raise self.error(f"aliases expand past the limit of {MAX_ALIAS_EXPANSION} times the file's size")
        return alias.value

    def line_and_column(self, position: int) -> tuple[int, int]:
        """Counts from the place of the last call, so that a walk through the text takes linear time."""
        if lines := self.text.count("\n", *sorted((self._counted, position))):
            self._line += lines if position > self._counted else -lines
            self._line_start = self.text.rfind("\n", 0, position) + 1
        self._counted = position
        return self._line, position - self._line_start + 1

    def too_deep(self, position: int | None = None) -> ReadError:
        return self.error(f"the text nests deeper than the limit of {MAX_NESTING}", position)

    def unexpected(self, wanted: str) -> ReadError:
        found = self.peek(_FOUND)
        if found:
            return self.error(f"expected {wanted}, found {found[0]!r}")
        return self.error(f"expected {wanted}, but the file ends", self.token_end)

    def error(self, cause: str, position: int | None = None) -> ReadError:
        """The place and the cause, then the source line with a mark under the place."""
        position = self.position if position is None else position
        line, column = self.line_and_column(position)
        before = self.text[position - min(column - 1, _EXCERPT_RADIUS) : position].lstrip()
        after = self.text[position : position + _EXCERPT_RADIUS].partition("\n")[0]
        excerpt = "".join(letter if letter.isprintable() else " " for letter in before + after)
        return ReadError(f"{self.source}:{line}:{column}: {cause}\n  {excerpt}\n  {' ' * len(before)}^")


def as_text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
