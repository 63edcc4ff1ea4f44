"""What one invocation costs on a device."""

from collections.abc import Iterator
from dataclasses import asdict

from tosa_deploy.compiler.program import LayerNote
from tosa_deploy.device.profile import Profile
from tosa_deploy.report.arena import arena_parts, peak_step
from tosa_deploy.report.charts import Box, chart
from tosa_deploy.report.document import (
    Cell,
    Details,
    Document,
    Facts,
    Heading,
    Json,
    Note,
    PageOnly,
    Part,
    Picture,
    counted,
)
from tosa_deploy.report.slow_steps import slow_parts, slowdown_data, steps_text
from tosa_deploy.report.steps import cost_per_mac, kernel_table, operator_names, step_table

_UNITS = {
    "instructions": "instructions under emulation, not cycles",
    "cycles": "cycles",
    "nanoseconds": "nanoseconds by the device's clock",
}
_MODELLED = "nanoseconds of this machine's time, which says nothing of the NPU's speed"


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
            "npu_cycles": step.npu_cycles,
            "macs": step.macs,
            "cost_per_mac": cost_per_mac(step),
            "layers": list(map(_layer_data, step.layers)),
            "slow": list(map(slowdown_data, step.slowdowns)),
        }
        for step in profile.steps
    ]
    return {
        "unit": profile.unit,
        **{unit: profile.total if unit == profile.unit else None for unit in _UNITS},
        "estimated_cycles": profile.estimated_cycles,
        "estimated_ms": profile.estimated_ms,
        "npu_cycles": _npu_cycles(profile),
        **asdict(profile.conditions),
        "calibration": profile.trace and profile.trace.calibration,
        "macs": sum(step.macs for step in profile.steps),
        "arena_bytes": profile.arena_bytes,
        "peak_step": peak_step(profile),
        "program_bytes": profile.program_bytes,
        "stack_bytes": profile.stack_bytes,
        "core": profile.core,
        "compiler": profile.compiler,
        "operators": steps,
        "buffers": [asdict(buffer) for buffer in profile.buffers],
    }


def profile_parts(profile: Profile) -> list[Part]:
    peak = peak_step(profile)
    unit = _MODELLED if profile.npu_is_modelled else _UNITS[profile.unit]
    facts: list[tuple[str, Cell]] = [
        ("cost", f"{profile.total:,} {unit}"),
        *_npu_facts(profile),
        *_estimates(profile),
        ("MACs", sum(step.macs for step in profile.steps)),
        ("arena bytes", f"{profile.arena_bytes:,}" + ("" if peak is None else f", fullest in step {peak}")),
        ("program bytes", profile.program_bytes),
        ("stack bytes", "not measured" if profile.stack_bytes is None else profile.stack_bytes),
        ("firmware", f"{profile.core}, built with {profile.compiler}"),
    ]
    return [
        Facts(facts),
        *slow_parts(profile),
        PageOnly(Heading("Cost")),
        _cost_picture(profile),
        step_table(profile),
        *_table_notes(profile),
        Details("Cost by kernel", [kernel_table(profile)]),
        *([PageOnly(Heading("Memory")), *arena_parts(profile, peak)] if peak is not None else ()),
    ]


def _estimates(profile: Profile) -> Iterator[tuple[str, Cell]]:
    if profile.trace:
        waits = profile.conditions.flash_wait_states or 0
        yield "estimated cycles", f"{profile.estimated_cycles:,}, with {counted(waits, 'flash wait state')}"
    if profile.conditions.clock_hz and profile.estimated_ms is not None:
        yield "estimated time", f"{profile.estimated_ms:,.3f} ms at {profile.conditions.clock_hz / 1e6:g} MHz"
    if profile.trace:
        yield "estimate", f"from the core's manual, not measured: {profile.trace.calibration}"


def _table_notes(profile: Profile) -> Iterator[Note]:
    if any(layer.share for step in profile.steps for layer in step.layers):
        yield Note("Layers in strips are timed as one step, so a figure after ~ is worked out.")
    if pruned := [index for index, step in enumerate(profile.steps) if step.is_pruned]:
        yield Note(f"MACs that change nothing are left out, so a MAC looks cheap in {steps_text(pruned)}.")


def _npu_facts(profile: Profile) -> Iterator[tuple[str, Cell]]:
    if (cycles := _npu_cycles(profile)) is not None:
        yield "NPU cycles", f"{cycles:,}, by Vela's estimate, without the CPU's steps"


def _npu_cycles(profile: Profile) -> int | None:
    parts = [step.npu_cycles for step in profile.steps if step.npu_cycles is not None]
    return sum(parts) if parts else None


def _layer_data(layer: LayerNote) -> Json:
    return {
        "kernel": layer.kernel,
        "operators": [operator.name for operator in layer.operators],
        "input_shapes": [list(tensor.shape) for tensor in layer.inputs],
        "output_shapes": [list(tensor.shape) for tensor in layer.outputs],
        "weight_bytes": layer.weight_bytes,
        "macs": layer.macs,
        "share_of_step": layer.share and round(layer.share, 3),
    }


def _cost_picture(profile: Profile) -> Picture:
    unit: str = "estimated cycles" if profile.trace else profile.unit
    costs = [step.cost for step in profile.steps]
    if profile.npu_is_modelled and _npu_cycles(profile):
        unit, costs = "NPU cycles", [step.npu_cycles or 0 for step in profile.steps]
    boxes = [
        Box(index, index, 0, cost, f"step {index}, {operator_names(step.operators)}: {cost:,}")
        for index, (step, cost) in enumerate(zip(profile.steps, costs, strict=True))
    ]
    return Picture(f"Cost of each step, in {unit}.", chart("Cost of each step", boxes, len(boxes), unit))
