"""Reads a suite: models, the devices to run them on, and what to hold them to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tosa_deploy.comparator.tolerance import Tolerance
from tosa_deploy.device.estimates import Conditions
from tosa_deploy.device.registry import canonical_name
from tosa_deploy.evaluation.assessment import DataSet, require_share
from tosa_deploy.evaluation.feeding import Reading
from tosa_deploy.files import PathLike, file_name
from tosa_deploy.model_file import model_name
from tosa_deploy.model_options import SUITE_KEYS, ModelOptions, read_options
from tosa_deploy.records import Record, read_toml
from tosa_deploy.regression.costs import COSTS, TIME
from tosa_deploy.regression.stimulus import Stimulus
from tosa_deploy.spec.cores import Optimize, optimize_mode

SUITE_FORMAT = 1
MAX_SUITE_BYTES = 1 << 20

_SUITE_KEYS = ("format", "devices", "baseline", "max_growth_percent", "clock", "flash_wait_states", "model")
_MODEL_KEYS = (
    "path",
    "name",
    *SUITE_KEYS,
    "optimize",
    "devices",
    "inputs",
    "random",
    "seed",
    "quantize",
    "state",
    "expected",
    "expected_state",
    "against",
    "labels",
    "classes",
    "raw_type",
    "stream",
    "min_accuracy",
    "atol",
    "rtol",
    "budget",
    "clock",
    "flash_wait_states",
)


@dataclass(frozen=True)
class Entry:
    """One model with one set of inputs."""

    name: str
    path: Path
    options: ModelOptions
    optimize: Optimize | None
    devices: Sequence[str]
    stimulus: Stimulus[PathLike]
    tolerance: Tolerance
    budgets: Mapping[str | None, Mapping[str, float]]
    """By device; those under None hold for all."""
    conditions: Conditions
    data: DataSet | None = None
    """How to read the inputs, if they are labelled."""
    min_accuracy: float | None = None
    against_source: bool = False

    def budget(self, device: str) -> dict[str, float]:
        return {**self.budgets.get(None, {}), **self.budgets.get(device, {})}


@dataclass(frozen=True)
class Suite:
    path: Path
    entries: Sequence[Entry]
    baseline: Path | None
    max_growth_percent: float


def read_suite(path: PathLike) -> Suite:
    top, folder = read_toml(path, MAX_SUITE_BYTES), Path(path).parent
    top.check_version("format", SUITE_FORMAT)
    top.allow(_SUITE_KEYS)
    if not top.get("model", list):
        top.fail("it has no [[model]]")
    devices = _devices(top) or ["host"]
    conditions = _conditions(top, Conditions())
    entries: dict[str, Entry] = {}
    for record in top.records("model", "model"):
        entry = _read_entry(record, folder, devices, conditions)
        # Names become folders, perhaps on a disk that ignores case.
        if entries.setdefault(file_name(entry.name).lower(), entry) is not entry:
            record.fail(f"another model is named '{entry.name}'; give each its own `name`")
    baseline, growth = _path(top, "baseline", folder), top.get_amount("max_growth_percent", float)
    return Suite(Path(path), list(entries.values()), baseline, 1.0 if growth is None else growth)


def _read_entry(record: Record, folder: Path, devices: Sequence[str], conditions: Conditions) -> Entry:
    record.allow(_MODEL_KEYS)
    path = _path(record, "path", folder) or record.fail("it has no `path`")
    stimulus = Stimulus(
        _tensor_files(record, "inputs", folder),
        record.get_amount("random", int),
        record.get_amount("seed", int) or 0,
        record.get("quantize", bool) or False,
        _path(record, "state", folder),
        _tensor_files(record, "expected", folder),
        _path(record, "expected_state", folder),
    )
    if stimulus.random == 0 or (stimulus.random and stimulus.inputs):
        record.fail("give either `inputs`, or `random` of 1 or more")
    optimize = record.parsed(optimize_mode, mode) if (mode := record.get("optimize", str)) else None
    budgets, conditions = _read_budgets(record.get_record("budget")), _conditions(record, conditions)
    if conditions.clock_hz is None and any(TIME in budget for budget in budgets.values()):
        record.fail(f'a budget for `{TIME}` needs a `clock`, such as clock = "80MHz"')
    return Entry(
        record.get("name", str) or model_name(path),
        path,
        read_options(record, lambda text: _resolved(record, text, folder)),
        optimize,
        _devices(record) or devices,
        stimulus,
        Tolerance(record.get_amount("atol", float), record.get_amount("rtol", float)),
        budgets,
        conditions,
        _read_data_set(record, folder, stimulus),
        record.get("min_accuracy", float),
        record.parsed(stimulus.is_against_source, record.get("against", str) or "sim"),
    )


def _read_data_set(record: Record, folder: Path, stimulus: Stimulus[PathLike]) -> DataSet | None:
    labels, least = _tensor_files(record, "labels", folder), record.get_amount("min_accuracy", float)
    if not labels and least is None:
        if lone := record.content.keys() & {"classes", "raw_type", "stream"}:
            record.fail(f"`{min(lone)}` needs `labels` or `min_accuracy`")
        return None
    record.parsed(require_share, least)
    if not stimulus.inputs or len(labels) > 1 or stimulus.state:
        record.fail("a labelled model needs `inputs`, at most one file of `labels`, and no `state`")
    reading = record.parsed(Reading, stimulus.quantize, record.get("raw_type", str))
    classes, stream = record.strings("classes"), record.get("stream", bool)
    return DataSet(stimulus.inputs, next(iter(labels), None), reading, None, classes, stream)


def _conditions(record: Record, inherited: Conditions) -> Conditions:
    clock = record.content.get("clock", inherited.clock_hz)
    return record.parsed(
        Conditions.of, clock, record.content.get("flash_wait_states", inherited.flash_wait_states)
    )


def _read_budgets(record: Record) -> dict[str | None, dict[str, float]]:
    devices = [key for key, content in record.content.items() if isinstance(content, dict)]
    by_device: dict[str | None, Record] = {
        record.parsed(canonical_name, device): record.get_record(device) for device in devices
    }
    record.allow(COSTS, besides=devices)
    for one in by_device.values():
        one.allow(COSTS)
    return {
        device: {cost: limit for cost in COSTS if (limit := _limit(one, cost)) is not None}
        for device, one in {**by_device, None: record}.items()
    }


def _limit(record: Record, cost: str) -> float | None:
    return record.get_amount(cost, float) if cost == TIME else record.get_amount(cost, int)


def _devices(record: Record) -> list[str]:
    return [record.parsed(canonical_name, name) for name in record.strings("devices")]


def _path(record: Record, key: str, folder: Path) -> Path | None:
    return _resolved(record, text, folder) if (text := record.get(key, str)) else None


def _tensor_files(record: Record, key: str, folder: Path) -> list[PathLike]:
    """A file, a list of files, or a table of files by tensor name."""
    if not isinstance(record.content.get(key), dict):
        return [_resolved(record, text, folder) for text in record.strings(key)]
    named = record.get_record(key)
    return [f"{name}={_resolved(named, named.require(name, str), folder)}" for name in named.content]


def _resolved(record: Record, text: str, folder: Path) -> Path:
    if "\0" in text:
        record.fail(f"{text!r} is not a path")
    # Suites written on Windows run in Linux CI.
    return folder / text.replace("\\", "/")
