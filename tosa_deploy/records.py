"""Reads TOML and JSON into records, whose every complaint names the file, the place and the key."""

import json
import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar, cast

from tosa_deploy.errors import ReadError, UsageError
from tosa_deploy.files import PathLike, decode_text, read_bytes

Value = TypeVar("Value")

MAX_KEY_PARTS = 32
"""Of a dotted TOML key. tomllib's time and memory grow with the square of their number."""
_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""

_KIND_NAMES: dict[type, str] = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}
_LONGEST_VALUE_SHOWN = 60


@dataclass(frozen=True)
class Record:
    """A TOML table or a JSON object. A key that is null counts as absent."""

    content: Mapping[str, Any]
    place: str

    def fail(self, cause: str) -> NoReturn:
        raise ReadError(f"{self.place}: {cause}") from None

    def allow(self, keys: Collection[str], besides: Collection[str] = ()) -> None:
        for key in self.content:
            if key not in keys and key not in besides:
                self.fail(f"unknown key '{key}'; choose from {', '.join(keys)}")

    def check_version(self, key: str, known: int) -> None:
        """Ask this first: a later version's keys are not faults."""
        if (version := self.get(key, int)) is not None and version != known:
            advice = "; upgrade tosa-deploy" if version > known else ""
            self.fail(f"it has {key} {version}, and this release reads {key} {known}{advice}")

    def get(self, key: str, kind: type[Value]) -> Value | None:
        """A whole number will do for a float."""
        value = self.content.get(key)
        if value is not None and type(value) is not kind and not (kind is float and type(value) is int):
            self._refuse(f"`{key}`", _KIND_NAMES[kind], value)
        return cast("Value | None", value)

    def require(self, key: str, kind: type[Value]) -> Value:
        return self._present(key, self.get(key, kind))

    def get_amount(self, key: str, kind: type[Value]) -> Value | None:
        """A finite number that is not negative."""
        value = self.get(key, kind)
        if isinstance(value, int | float) and not 0 <= value < math.inf:
            self._refuse(f"`{key}`", "0 or more", value)
        return value

    def require_amount(self, key: str, kind: type[Value]) -> Value:
        return self._present(key, self.get_amount(key, kind))

    def strings(self, key: str) -> list[str]:
        """One string stands for a list of one, and an absent key for an empty list."""
        value = self.content.get(key)
        values = [] if value is None else value if isinstance(value, list) else [value]
        if not all(isinstance(one, str) for one in values):
            self._refuse(f"`{key}`", "a string or a list of strings", value)
        return values

    def get_record(self, key: str) -> "Record":
        """An empty one if the key is absent."""
        return Record(self.get(key, dict) or {}, f"{self.place}: {key}")

    def require_record(self, key: str) -> "Record":
        return Record(self.require(key, dict), f"{self.place}: {key}")

    def records(self, key: str, noun: str) -> list["Record"]:
        """Those of a list that must be there. Messages call them `noun` 1, `noun` 2 and so on."""
        named = {f"{noun} {number}": one for number, one in enumerate(self.require(key, list), start=1)}
        for name, content in named.items():
            if not isinstance(content, dict):
                self._refuse(name, "a table", content)
        return [Record(content, f"{self.place}: {name}") for name, content in named.items()]

    def parsed(self, parse: Callable[..., Value], *values: object, **named: object) -> Value:
        """Has `parse` judge values of this record, as it would a user's arguments."""
        try:
            return parse(*values, **named)
        except UsageError as error:
            self.fail(str(error))

    def _present(self, key: str, value: Value | None) -> Value:
        return self.fail(f"it has no `{key}`") if value is None else value

    def _refuse(self, what: str, wanted: str, value: object) -> NoReturn:
        shown = "a table" if isinstance(value, dict) else repr(value)
        cut = "..." if len(shown) > _LONGEST_VALUE_SHOWN else ""
        self.fail(f"{what} must be {wanted}, not {shown[:_LONGEST_VALUE_SHOWN]}{cut}")


def read_toml(path: PathLike, limit: int) -> Record:
    import tomllib  # here, since most commands read no TOML

    text = decode_text(read_bytes(path, limit), path)
    if key := re.search(f"(?:{_KEY_PART}){{{MAX_KEY_PARTS}}}", text):
        line = text.count("\n", 0, key.start()) + 1
        raise ReadError(f"{path}:{line}: a key has more parts than the limit of {MAX_KEY_PARTS}")
    return _parse(tomllib.loads, text, str(path))


def read_json(path: PathLike, limit: int) -> Record:
    return parse_json(read_bytes(path, limit), str(path))


def parse_json(content: bytes, source: str) -> Record:
    return _parse(json.loads, decode_text(content, source), source)


def _parse(loads: Callable[[str], object], text: str, source: str) -> Record:
    try:
        content = loads(text)
    except json.JSONDecodeError as error:
        raise ReadError(f"{source}:{error.lineno}: {error.msg}") from None
    except ValueError as error:
        raise ReadError(f"{source}: {error}") from None
    except RecursionError:
        raise ReadError(f"{source}: its lists or tables nest too deeply") from None
    if not isinstance(content, dict):
        raise ReadError(f"{source}: it must be one JSON object, in braces")
    return Record(content, source)
