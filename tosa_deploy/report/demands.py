"""The RAM, flash and time that an audit shows for a model on a target."""

from dataclasses import asdict

from tosa_deploy.checker import Demands
from tosa_deploy.report.document import Cell, Json

LEGEND = (
    "RAM is the arena, and flash is the program and its weights. The kernels' code and the stack are extra.\n"
    "Times are rough estimates. On an NPU they leave out what the CPU does, and then say 'over'."
)


def demands_data(demands: Demands | None) -> Json | None:
    return {**asdict(demands), "estimated_ms": demands.estimated_ms} if demands else None


def demand_lines(demands: Demands | None) -> list[str]:
    """For a cell of the matrix."""
    if demands is None:
        return []
    if demands.arena_bytes is None or demands.program_bytes is None:
        return ["sizes not known"]
    ram, flash = _size(demands.arena_bytes + demands.fast_bytes), _size(demands.program_bytes)
    return [f"RAM {ram}", f"flash {flash}", _time(demands) or "time not estimated"]


def demand_facts(demands: Demands | None) -> list[tuple[str, Cell]]:
    if demands is None:
        return []
    if demands.arena_bytes is None:
        return [("sizes", f"not known: {demands.note}")]
    fast = f", and {demands.fast_bytes:,} of fast memory" if demands.fast_bytes else ""
    time = _time(demands)
    time = f"{time} ({demands.note})" if time else f"none: {demands.note}"
    return [
        ("RAM", f"{demands.arena_bytes:,} bytes of arena{fast}"),
        ("flash", f"{demands.program_bytes:,} bytes of program, without the kernels' code"),
        ("estimated time", time),
    ]


def _time(demands: Demands) -> str | None:
    if demands.estimated_ms is None or demands.clock_hz is None:
        return None
    # Two digits are all that an estimate has.
    rounded = float(f"{demands.estimated_ms:.2g}")
    amount = f"{rounded:,.0f}" if rounded >= 10 else f"{rounded:.6f}".rstrip("0").rstrip(".")
    return f"{'over' if demands.is_partial else 'about'} {amount} ms at {demands.clock_hz / 1e6:g} MHz"


def _size(count: int) -> str:
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if count >= unit:
            return f"{count / unit:.1f} {name}"
    return f"{count} B"
