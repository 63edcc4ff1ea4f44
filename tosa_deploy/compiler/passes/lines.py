"""Makes an int8 sum clip((a * p + b * q + offset) >> shift), where such a line gives all 65,536 results."""

from dataclasses import dataclass, replace

import numpy as np

from tosa_deploy.compiler.ir import Binary, Body, LinearAdd, Node, Scale, Widening
from tosa_deploy.compiler.ir.elementwise import EVERY_INT8
from tosa_deploy.compiler.passes.rewriting import Options, rewrite_each
from tosa_deploy.spec.elements import Array, Element

_LEAST_SIZE = 256
"""Smaller tensors do not repay the search for a line."""
_RADIUS = 8
"""How far from the real slopes to look, in units of the last place."""


@dataclass(frozen=True)
class Line:
    slopes: tuple[int, int]
    offset: int
    shift: int


def fit_lines(body: Body, options: Options) -> list[Node]:
    return rewrite_each(body.nodes, Binary, lambda binary: _as_line(binary) or binary)


def _as_line(binary: Binary) -> LinearAdd | None:
    output, epilogue = binary.output, binary.epilogue
    if (
        binary.operation not in ("ADD", "SUB")
        or output.element is not Element.INT8
        or output.size < _LEAST_SIZE
    ):
        return None
    sign = 1 if binary.operation == "ADD" else -1
    sums = binary.first.apply(EVERY_INT8)[:, None] + sign * binary.second.apply(EVERY_INT8)
    if np.abs(sums).max() >= 1 << 31:
        return None
    slopes = binary.first.slope * epilogue.scale.ratio, sign * binary.second.slope * epilogue.scale.ratio
    line = fit_line(epilogue.apply(sums), slopes, epilogue.minimum, epilogue.maximum)
    if line is None:
        return None
    first, second = (Widening(source, slope) for source, slope in zip(binary.reads, line.slopes, strict=True))
    shifted = replace(epilogue, scale=Scale(0, 31 + line.shift, False))
    linear = LinearAdd("ADD", first, second, output, shifted, binary.axes, operators=binary.operators)
    for choice in (linear, linear.swapped()):
        if choice.axes[0][1][0]:
            return replace(choice, first=replace(choice.first, offset=line.offset))
    return None


def fit_line(results: Array, slopes: tuple[float, float], minimum: int, maximum: int) -> Line | None:
    """`results[a + 128, b + 128]` is near a line of these slopes. No sum of the answer overflows 32 bits."""
    a, b = EVERY_INT8[:, None], EVERY_INT8
    has_floor, has_ceiling = results > minimum, results < maximum
    if not (has_floor.any() and has_ceiling.any()):
        return None
    ideal = a * slopes[0] + b * slopes[1]
    reach = np.abs(ideal + (results - ideal)[has_floor].max()).max() + 2
    shift = 31 - int(reach).bit_length()
    if shift < 0:
        return None
    centre = [round(slope * (1 << shift)) for slope in slopes]
    # A pair with a floor needs at least this offset. One with a ceiling needs less than one output more.
    least = (results << shift) - (a * centre[0] + b * centre[1])
    steps = np.arange(-_RADIUS, _RADIUS + 1)
    low = _greatest(least, has_floor, steps)
    high = (1 << shift) - _greatest(-least, has_ceiling, -steps)
    first, second = np.unravel_index(np.argmax(high - low), low.shape)
    line = Line(
        (centre[0] + int(steps[first]), centre[1] + int(steps[second])), int(low[first, second]), shift
    )
    sums = (a * line.slopes[0] + line.offset + b * line.slopes[1]).astype(np.int32)
    return line if np.array_equal(np.clip(sums >> shift, minimum, maximum), results) else None


def _greatest(values: Array, counted: Array, steps: Array) -> Array:
    """max(values[a, b] - a * i - b * j) for each pair of steps. Only values near the top can win."""
    rows, columns = np.nonzero(counted & (values >= values[counted].max() - 4 * 128 * _RADIUS))
    values, a, b = values[rows, columns], EVERY_INT8[rows], EVERY_INT8[columns]
    across = b * steps[:, None]
    return np.array([(values - a * step - across).max(axis=1) for step in steps])
