"""Where each tensor lies in the arena, and when."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from tosa_deploy.compiler.program import Buffer
from tosa_deploy.device.profile import Profile
from tosa_deploy.report.charts import Box, Peak, chart
from tosa_deploy.report.document import Cell, Details, Part, Picture, Table, short_name

_GOLDEN_ANGLE = 137


def peak_step(profile: Profile) -> int | None:
    """The step in which the tensors take the most bytes."""
    changes = [0] * (len(profile.steps) + 1)
    for buffer in profile.buffers if profile.steps else ():
        changes[buffer.first_step] += buffer.size
        changes[buffer.last_step + 1] -= buffer.size
    # Tensors may overlap, so their sum is only a bound, which spares most steps the exact count.
    bounds, best, most = list(accumulate(changes)), None, 0
    for step in sorted(range(len(profile.steps)), key=lambda step: -bounds[step]):
        if bounds[step] <= most:
            break
        if (used := _bytes_used(profile.buffers, step)) > most:
            best, most = step, used
    return best


def _bytes_used(buffers: Sequence[Buffer], step: int) -> int:
    used = end = 0
    for start, size in sorted((one.offset, one.size) for one in buffers if _is_live(one, step)):
        used += max(start + size - max(start, end), 0)
        end = max(end, start + size)
    return used


def _is_live(buffer: Buffer, step: int) -> bool:
    return buffer.first_step <= step <= buffer.last_step


def arena_parts(profile: Profile, peak: int | None) -> Iterator[Part]:
    if peak is None:
        return
    buffers = sorted(profile.buffers, key=lambda one: (one.first_step, one.offset))
    boxes = [
        Box(
            one.first_step,
            one.last_step,
            one.offset,
            one.offset + one.size,
            f"#{number}, {one.name}: {one.size:,} bytes at offset {one.offset:,}",
            hue=number * _GOLDEN_ANGLE % 360,
            lines=(f"#{number}", f"({one.size:,} B)", short_name(one.name)),
        )
        for number, one in enumerate(buffers, 1)
    ]
    used = _bytes_used(buffers, peak)
    mark = Peak(peak, profile.arena_bytes, f"peak: {used:,} bytes in step {peak}")
    caption = (
        f"The arena of {profile.arena_bytes:,} bytes. Each box is a tensor, numbered as in the tables below. "
        "Where boxes overlap, an output overwrites input that has been used."
    )
    yield Picture(caption, chart("The arena over time", boxes, len(profile.steps), "bytes", peak=mark))
    rows: list[list[Cell]] = [
        [f"#{number}", one.size, one.offset, f"{one.first_step} to {one.last_step}", short_name(one.name)]
        for number, one in enumerate(buffers, 1)
    ]
    columns = ("", "bytes", "offset", "steps", "tensor")
    at_peak = [row for row, one in zip(rows, buffers, strict=True) if _is_live(one, peak)]
    yield Details(
        f"Tensors at the peak, in step {peak}", [Table(columns, at_peak)], unfolded=len(at_peak) < 9
    )
    yield Details("Every tensor in the arena", [Table(columns, rows)])
