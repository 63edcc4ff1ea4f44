"""Reads a suite: models, the devices to run them on, and what to hold them to."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar, cast

from tosa_deploy.comparator.tolerance import Tolerance
from tosa_deploy.device.base import Optimize, optimize_mode
from tosa_deploy.device.registry import canonical_name
from tosa_deploy.errors import ReadError, UsageError
from tosa_deploy.files import PathLike, file_name, read_toml
from tosa_deploy.model_file import model_name
from tosa_deploy.regression.costs import COSTS
from tosa_deploy.regression.stimulus import Stimulus

SUITE_FORMAT = 1
MAX_SUITE_BYTES = 1 << 20

Value = TypeVar("Value")

_SUITE_KEYS = ("format", "devices", "baseline", "max_growth_percent", "model")
_MODEL_KEYS = (
    "path",
    "name",
    "entry",
    "shape",
    "optimize",
    "devices",
    "inputs",
    "random",
    "seed",
    "quantize",
    "state",
    "expected",
    "expected_state",
    "atol",
    "rtol",
    "budget",
)
_KIND_NAMES: dict[type, str] = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}


@dataclass(frozen=True)
class Entry:
    """One model with one set of inputs."""

    name: str
    path: Path
    function: str | None
    shapes: Mapping[str, Sequence[int]]
    optimize: Optimize | None
    devices: Sequence[str]
    stimulus: Stimulus
    tolerance: Tolerance
    budgets: Mapping[str | None, Mapping[str, int]]
    """By device; those under None hold for all."""

    def budget(self, device: str) -> dict[str, int]:
        return {**self.budgets.get(None, {}), **self.budgets.get(device, {})}


@dataclass(frozen=True)
class Suite:
    path: Path
    entries: Sequence[Entry]
    baseline: Path | None
    max_growth_percent: float


def read_suite(path: PathLike) -> Suite:
    top = _Table(read_toml(path, MAX_SUITE_BYTES), str(path), Path(path).parent)
    if (number := top.get("format", int)) not in (None, SUITE_FORMAT):
        top.fail(f"it is a suite of format {number}, and this release reads format {SUITE_FORMAT}")
    top.allow(_SUITE_KEYS)
    devices = top.devices() or ["host"]
    entries: dict[str, Entry] = {}
    for position, content in enumerate(top.get("model", list) or top.fail("it has no [[model]]"), start=1):
        table = top.nested(content, f"model {position}")
        entry = _read_entry(table, devices)
        # Names become folders, perhaps on a disk that ignores case.
        if entries.setdefault(file_name(entry.name).lower(), entry) is not entry:
            table.fail(f"another model is named '{entry.name}'; give each its own `name`")
    growth = top.get("max_growth_percent", float)
    return Suite(Path(path), list(entries.values()), top.path("baseline"), 1.0 if growth is None else growth)


def _read_entry(table: "_Table", devices: Sequence[str]) -> Entry:
    table.allow(_MODEL_KEYS)
    path = table.path("path") or table.fail("it has no `path`")
    stimulus = Stimulus(
        table.tensor_files("inputs"),
        table.get("random", int),
        table.get("seed", int) or 0,
        table.get("quantize", bool) or False,
        table.path("state"),
        table.tensor_files("expected"),
        table.path("expected_state"),
    )
    if stimulus.random == 0 or (stimulus.random and stimulus.inputs):
        table.fail("give either `inputs`, or `random` of 1 or more")
    optimize = table.parsed(optimize_mode, mode) if (mode := table.get("optimize", str)) else None
    shapes = table.get("shape", dict) or {}
    if not all(
        isinstance(shape, list) and all(type(extent) is int for extent in shape) for shape in shapes.values()
    ):
        table.fail("`shape` must be like { input = [1, 49, 10] }")
    return Entry(
        table.get("name", str) or model_name(path),
        path,
        table.get("entry", str),
        shapes,
        optimize,
        table.devices() or devices,
        stimulus,
        Tolerance(table.get("atol", float), table.get("rtol", float)),
        _read_budgets(table.nested(table.get("budget", dict) or {}, "budget")),
    )


def _read_budgets(table: "_Table") -> dict[str | None, dict[str, int]]:
    by_device = {device: content for device, content in table.content.items() if isinstance(content, dict)}
    tables: dict[str | None, _Table] = {
        table.parsed(canonical_name, device): table.nested(content, device)
        for device, content in by_device.items()
    }
    table.allow(COSTS, besides=list(by_device))
    for one in tables.values():
        one.allow(COSTS)
    return {
        device: {cost: limit for cost in COSTS if (limit := one.get(cost, int)) is not None}
        for device, one in {**tables, None: table}.items()
    }


@dataclass(frozen=True)
class _Table:
    """A TOML table that knows where it stands, for errors, and the folder that its paths start from."""

    content: Mapping[str, Any]
    place: str
    folder: Path

    def fail(self, cause: str) -> NoReturn:
        raise ReadError(f"{self.place}: {cause}") from None

    def allow(self, keys: Sequence[str], besides: Sequence[str] = ()) -> None:
        for key in self.content:
            if key not in keys and key not in besides:
                self.fail(f"unknown key '{key}'; choose from {', '.join(keys)}")

    def nested(self, content: object, name: str) -> "_Table":
        if not isinstance(content, dict):
            self.fail(f"{name} must be a table")
        return _Table(content, f"{self.place}: {name}", self.folder)

    def get(self, key: str, kind: type[Value]) -> Value | None:
        value = self.content.get(key)
        if value is not None and type(value) is not kind and not (kind is float and type(value) is int):
            self.fail(f"`{key}` must be {_KIND_NAMES[kind]}, not {value!r}")
        if isinstance(value, int | float) and not 0 <= value < math.inf:
            self.fail(f"`{key}` must be 0 or more, not {value!r}")
        return cast("Value | None", value)

    def parsed(self, parse: Callable[[str], Value], text: str) -> Value:
        try:
            return parse(text)
        except UsageError as error:
            self.fail(str(error))

    def devices(self) -> list[str]:
        return [self.parsed(canonical_name, name) for name in self.strings("devices")]

    def strings(self, key: str) -> list[str]:
        value = self.content.get(key, [])
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(one, str) for one in values):
            self.fail(f"`{key}` must be a string or a list of strings, not {value!r}")
        return values

    def path(self, key: str) -> Path | None:
        return self._resolved(text) if (text := self.get(key, str)) else None

    def tensor_files(self, key: str) -> list[PathLike]:
        """A file, a list of files, or a table of files by tensor name."""
        if not isinstance(self.content.get(key), dict):
            return [self._resolved(text) for text in self.strings(key)]
        named = self.nested(self.content[key], key)
        return [f"{name}={named.path(name)}" for name in named.content]

    def _resolved(self, text: str) -> Path:
        if "\0" in text:
            self.fail(f"{text!r} is not a path")
        # Suites written on Windows run in Linux CI.
        return self.folder / text.replace("\\", "/")
