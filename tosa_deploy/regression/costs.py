"""A model's costs on a device, held against budgets and a saved baseline."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from tosa_deploy.device.profile import Profile
from tosa_deploy.files import PathLike, write_file
from tosa_deploy.records import Record, read_json

COSTS = (
    "instructions",
    "cycles",
    "estimated_cycles",
    "estimated_ms",
    "arena_bytes",
    "program_bytes",
    "stack_bytes",
)
TIME = "estimated_ms"
"""The one cost that is no whole number. Baselines leave it out, since it follows from the cycles."""
BASELINE_VERSION = 1
MAX_BASELINE_BYTES = 1 << 24

Baseline = dict[str, dict[str, dict[str, int]]]
"""By model, device and cost."""


@dataclass(frozen=True)
class Cost:
    name: str
    value: float | None
    """None if it has a budget, but this device does not measure it."""
    budget: float | None
    baseline: int | None
    problem: str | None


def judge_costs(
    profile: Profile | None,
    budget: Mapping[str, float],
    baseline: Mapping[str, int],
    max_growth_percent: float,
) -> list[Cost]:
    measured: dict[str, float | None] = {}
    if profile:
        measured = {"arena_bytes": profile.arena_bytes, "program_bytes": profile.program_bytes}
        measured |= {"stack_bytes": profile.stack_bytes, profile.unit: profile.total}
        measured |= {"estimated_cycles": profile.estimated_cycles, TIME: profile.estimated_ms}
        if profile.unit == "cycles" and profile.steps and not profile.total:
            del measured["cycles"]  # the counter is stopped
    costs = []
    for name in COSTS:
        value, limit, before, problem = measured.get(name), budget.get(name), baseline.get(name), None
        if value is not None and limit is not None and value > limit:
            problem = f"{name} is {value:,}, over its budget of {limit:,}"
        elif value is not None and before is not None and value > before * (1 + max_growth_percent / 100):
            problem = (
                f"{name} grew from {before:,} to {value:,}, more than the {max_growth_percent:g}% allowed"
            )
        if value is not None or limit is not None:
            costs.append(Cost(name, value, limit, before, problem))
    return costs


def read_baseline(path: PathLike) -> Baseline:
    top = read_json(path, MAX_BASELINE_BYTES)
    top.check_version("version", BASELINE_VERSION)
    if top.get("version", int) is None:
        top.fail("it has no `version`, so it is not a baseline that --save-baseline wrote")
    models, baseline = top.require_record("costs"), Baseline()
    for model in models.content:
        devices = models.require_record(model)
        baseline[model] = {device: _read_costs(devices.require_record(device)) for device in devices.content}
    return baseline


def _read_costs(record: Record) -> dict[str, int]:
    return {name: int(record.require_amount(name, float)) for name in record.content}


def write_baseline(path: PathLike, baseline: Baseline) -> None:
    write_file(
        path, json.dumps({"version": BASELINE_VERSION, "costs": baseline}, indent=2, sort_keys=True) + "\n"
    )
