"""What one invocation costs on a device."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from tosa_deploy.device.base import Profile, StepCost
from tosa_deploy.graph import Operator
from tosa_deploy.report.charts import Box, chart
from tosa_deploy.report.document import Bar, Cell, Details, Document, Facts, Json, Part, Picture, Table

_UNITS = {
    "instructions": "instructions under emulation, not cycles",
    "cycles": "cycles",
    "nanoseconds": "nanoseconds by the device's clock",
}
_GOLDEN_ANGLE = 137
_NAMES_SHOWN = 4
_LONGEST_PLACE = 48


def profile_document(model: str, device: str, profile: Profile) -> Document:
    data: Json = {"model": model, "device": device, **profile_data(profile)}
    return Document(f"Profile of {model} on {device}", profile_parts(profile), data)


def profile_data(profile: Profile) -> Json:
    """Of `instructions`, `cycles` and `nanoseconds`, those that the device does not count are null."""
    steps = [
        {
            "kernel": step.kernel,
            "operators": [operator.name for operator in step.operators],
            "location": str(step.operators[0].location) if step.operators else None,
            profile.unit: step.count,
            "estimated_cycles": step.estimated_cycles,
            "estimated_ms": step.estimated_ms,
            "macs": step.macs,
        }
        for step in profile.steps
    ]
    return {
        "unit": profile.unit,
        **{unit: profile.total if unit == profile.unit else None for unit in _UNITS},
        "estimated_cycles": profile.estimated_cycles,
        "estimated_ms": profile.estimated_ms,
        **asdict(profile.conditions),
        "calibration": profile.trace and profile.trace.calibration,
        "macs": sum(step.macs for step in profile.steps),
        "arena_bytes": profile.arena_bytes,
        "program_bytes": profile.program_bytes,
        "stack_bytes": profile.stack_bytes,
        "core": profile.core,
        "compiler": profile.compiler,
        "operators": steps,
        "buffers": [asdict(buffer) for buffer in profile.buffers],
    }


def profile_parts(profile: Profile) -> list[Part]:
    facts: list[tuple[str, Cell]] = [
        ("cost", f"{profile.total:,} {_UNITS[profile.unit]}"),
        *_estimates(profile),
        ("MACs", sum(step.macs for step in profile.steps)),
        ("arena bytes", profile.arena_bytes),
        ("program bytes", profile.program_bytes),
        ("stack bytes", "not measured" if profile.stack_bytes is None else profile.stack_bytes),
        ("firmware", f"{profile.core}, built with {profile.compiler}"),
    ]
    rows = [_row(index, step, profile) for index, step in enumerate(profile.steps)]
    return [
        Facts(facts),
        _cost_picture(profile),
        _arena_picture(profile),
        Table(("step", "operators", "kernel", *_cost_columns(profile), "MACs", "source"), rows),
        Details("Cost by kernel", [_kernel_table(profile)]),
    ]


def _estimates(profile: Profile) -> Iterator[tuple[str, Cell]]:
    if profile.trace:
        waits = profile.conditions.flash_wait_states or 0
        yield (
            "estimated cycles",
            f"{profile.estimated_cycles:,}, with {waits} flash wait state{'s' * (waits != 1)}",
        )
    if profile.conditions.clock_hz and profile.estimated_ms is not None:
        yield "estimated time", f"{profile.estimated_ms:,.3f} ms at {profile.conditions.clock_hz / 1e6:g} MHz"
    if profile.trace:
        yield "estimate", f"from the core's manual, not measured: {profile.trace.calibration}"


def _cost_columns(profile: Profile) -> list[str]:
    return [profile.unit, *["estimated cycles"] * bool(profile.trace), "share"]


def _cost_cells(steps: Sequence[StepCost], profile: Profile) -> list[Cell]:
    """The share is of the estimated cycles, where there are any."""
    count = sum(step.count for step in steps)
    if profile.estimated_cycles is None:
        return [count, _share(count, profile.total)]
    cycles = sum(step.estimated_cycles or 0 for step in steps)
    return [count, cycles, _share(cycles, profile.estimated_cycles)]


def operator_names(operators: Sequence[Operator]) -> str:
    names = [operator.name for operator in operators]
    if len(names) > _NAMES_SHOWN:
        return f"{names[0]} and {len(names) - 1} more"
    return " + ".join(names)


def short_place(operators: Sequence[Operator]) -> str:
    """The layer's name in the source model, or else where the operator stands."""
    if not operators:
        return ""
    location = operators[0].location
    # TFLite joins the names of the layers that it fused with semicolons.
    text = (location.origin or "").partition(";")[0] or (
        f"line {location.line}" if location.line else location.item or ""
    )
    return text if len(text) <= _LONGEST_PLACE else f"...{text[3 - _LONGEST_PLACE :]}"


def _share(count: int, total: int) -> Bar:
    share = count / max(total, 1)
    return Bar(f"{share:.1%}", share)


def _row(index: int, step: StepCost, profile: Profile) -> list[Cell]:
    names, place = operator_names(step.operators), short_place(step.operators)
    return [index, names, step.kernel, *_cost_cells([step], profile), step.macs or "", place]


def _kernel_table(profile: Profile) -> Table:
    by_kernel: dict[str, list[StepCost]] = defaultdict(list)
    for step in profile.steps:
        by_kernel[step.kernel].append(step)
    ranked = sorted(
        by_kernel.items(), key=lambda item: -sum(one.estimated_cycles or one.count for one in item[1])
    )
    rows: list[list[Cell]] = [[kernel, *_cost_cells(steps, profile)] for kernel, steps in ranked]
    return Table(("kernel", *_cost_columns(profile)), rows)


def _cost_picture(profile: Profile) -> Picture:
    boxes = [
        Box(index, index, 0, step.count, f"step {index}, {operator_names(step.operators)}: {step.count:,}")
        for index, step in enumerate(profile.steps)
    ]
    return Picture(f"Cost of each step, in {profile.unit}.", chart("Cost of each step", boxes, len(boxes)))


def _arena_picture(profile: Profile) -> Picture:
    last = max(len(profile.steps) - 1, 0)
    boxes = [
        Box(
            min(max(buffer.first_step, 0), last),
            min(max(buffer.last_step, 0), last),
            buffer.offset,
            buffer.offset + buffer.size,
            f"{buffer.name}: {buffer.size:,} bytes at offset {buffer.offset:,}",
            hue=index * _GOLDEN_ANGLE % 360,
        )
        for index, buffer in enumerate(profile.buffers)
    ]
    caption = (
        "The arena, in bytes, step by step. Where boxes overlap, an output overwrites input already used."
    )
    return Picture(caption, chart("The arena over time", boxes, len(profile.steps)))
