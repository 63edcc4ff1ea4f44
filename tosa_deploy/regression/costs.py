"""A model's costs on a device, held against budgets and a saved baseline."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from tosa_deploy.device.base import Profile
from tosa_deploy.errors import ReadError
from tosa_deploy.files import PathLike, decode_text, read_bytes, write_file

COSTS = ("instructions", "cycles", "arena_bytes", "program_bytes", "stack_bytes")
BASELINE_VERSION = 1
MAX_BASELINE_BYTES = 1 << 24

Baseline = dict[str, dict[str, dict[str, int]]]
"""By model, device and cost."""


@dataclass(frozen=True)
class Cost:
    name: str
    value: int | None
    """None if it has a budget, but this device does not measure it."""
    budget: int | None
    baseline: int | None
    problem: str | None


def judge_costs(
    profile: Profile | None, budget: Mapping[str, int], baseline: Mapping[str, int], max_growth_percent: float
) -> list[Cost]:
    measured: dict[str, int | None] = {}
    if profile:
        measured = {"arena_bytes": profile.arena_bytes, "program_bytes": profile.program_bytes}
        measured |= {"stack_bytes": profile.stack_bytes, profile.unit: profile.total}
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
    try:
        content = json.loads(decode_text(read_bytes(path, MAX_BASELINE_BYTES), path))
        if content["version"] != BASELINE_VERSION:
            raise ReadError(
                f"{path}: its version is {content['version']}, and this release reads {BASELINE_VERSION}"
            )
        return {
            model: {
                device: {name: int(value) for name, value in costs.items()}
                for device, costs in devices.items()
            }
            for model, devices in content["costs"].items()
        }
    except json.JSONDecodeError as error:
        raise ReadError(f"{path}:{error.lineno}: {error.msg}") from error
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise ReadError(f"{path}: this is not a baseline that --save-baseline wrote") from error


def write_baseline(path: PathLike, baseline: Baseline) -> None:
    write_file(
        path, json.dumps({"version": BASELINE_VERSION, "costs": baseline}, indent=2, sort_keys=True) + "\n"
    )
