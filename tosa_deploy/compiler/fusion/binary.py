"""Fuses ADD, SUB, MUL, MAXIMUM or MINIMUM with the rescales around it."""

from dataclasses import dataclass, replace

import numpy as np

from tosa_deploy.compiler.fusion import helium
from tosa_deploy.compiler.fusion.dataflow import Dataflow
from tosa_deploy.compiler.fusion.lines import fit_line
from tosa_deploy.compiler.fusion.rescales import (
    PORTABLE_SHIFT,
    Narrowing,
    Scale,
    Widening,
    find_narrowing,
    find_widening,
    private_makers,
)
from tosa_deploy.compiler.fusion.tables import EVERY_INT8, exclusive, uniform
from tosa_deploy.compiler.lowering.params import Axis, merge_axes, row_major_strides, width, words
from tosa_deploy.compiler.steps import Call, Core, Kernel, Overlap, Step
from tosa_deploy.graph import Operator
from tosa_deploy.spec.elements import Element

_OPERATORS = ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM")
_OPERATIONS = (*_OPERATORS, "SQUARED_DIFFERENCE")
"""In the order of their codes."""

BINARY = Kernel(160, "fused_binary", (*_OPERATORS, "RESCALE", "CLAMP"))
LINEAR_ADD = Kernel(161, "fused_linear_add", ("ADD", "SUB", "RESCALE", "CLAMP"))

_RANK = 4
_LEAST_LINEAR_SIZE = 256
"""Smaller tensors do not repay the compiler's search for a line."""


@dataclass(frozen=True)
class _Binary:
    operation: str
    first: Widening
    second: Widening
    output: Narrowing
    axes: list[Axis]

    def raised(self, least_shift: int) -> "_Binary":
        first, second = self.first.raised(least_shift), self.second.raised(least_shift)
        return replace(self, first=first, second=second, output=self.output.raised(least_shift))

    def swapped(self) -> "_Binary":
        axes: list[Axis] = [(extent, strides[::-1]) for extent, strides in self.axes]
        return replace(self, first=self.second, second=self.first, axes=axes)


def match_binary(flow: Dataflow, last: Operator, core: Core) -> Step | None:
    output = find_narrowing(flow, last)
    if output is None:
        return None
    if output.source.element is output.result.element is Element.INT16:
        source = Widening(output.source)
        alone = _Binary("ADD", source, replace(source, factor=0), output, [(output.source.size, (1, 1))])
        return Step(output.operators, [_lower(alone, core)])
    makers = private_makers(flow, output.source)
    if not makers or makers[0].name not in _OPERATORS or output.source.element is not Element.INT32:
        return None
    operation, operands = makers[0].name, makers[0].inputs
    if operation == "MUL" and uniform(flow, operands[2]) != 0:
        return None
    squared = private_makers(flow, operands[0]) if operation == "MUL" and operands[0] is operands[1] else []
    if squared and squared[0].name == "SUB":
        operation, makers = "SQUARED_DIFFERENCE", squared + makers
    binary = _read_binary(flow, operation, makers[0], output)
    if binary is None:
        return None
    operators = [*binary.first.operators, *binary.second.operators, *makers, *output.operators]
    return Step(exclusive(flow, operators), [_lower(binary, core)])


def _read_binary(flow: Dataflow, operation: str, operator: Operator, output: Narrowing) -> _Binary | None:
    first, second = (find_widening(flow, tensor, output.result.element) for tensor in operator.inputs[:2])
    if first is None or second is None:
        return None
    strides = [
        _strides(tensor.shape if widening.factor else (1,) * len(tensor.shape))
        for tensor, widening in zip(operator.inputs, (first, second), strict=False)
    ]
    axes = merge_axes(operator.outputs[0].shape, *strides) or [(1, (1, 1))]
    return _Binary(operation, first, second, output, axes) if len(axes) <= _RANK else None


def _strides(shape: tuple[int, ...]) -> list[int]:
    return [
        stride if extent > 1 else 0 for extent, stride in zip(shape, row_major_strides(shape), strict=True)
    ]


def _lower(binary: _Binary, core: Core) -> Call:
    if line := _as_line(binary):
        return _call(helium.LINEAR_ADD if core == "helium" else LINEAR_ADD, line)
    if core == "helium" and (vectors := _for_helium(binary)):
        return _call(helium.BINARY, vectors)
    if binary.operation == "ADD" and not binary.first.scale:
        binary = binary.swapped()  # the kernel has a quicker loop for a scale on the first input alone
    return _call(BINARY, binary.raised(PORTABLE_SHIFT))


def _call(kernel: Kernel, binary: _Binary) -> Call:
    result, inputs = binary.output.result, (binary.first, binary.second)
    axes = [*binary.axes, *[(1, (0, 0))] * (_RANK - len(binary.axes))]
    parts = [
        *(words(extent, *strides) for extent, strides in axes),
        words(width(result), _OPERATIONS.index(binary.operation)),
        *(part.pack() for part in (binary.first, binary.second, binary.output)),
    ]
    overlaps = [Overlap(side) for side, part in enumerate(inputs) if part.source.size == result.size]
    return Call(kernel, [part.source for part in inputs], [result], b"".join(parts), overlaps=overlaps)


def _for_helium(binary: _Binary) -> _Binary | None:
    """Its loops round every large shift alike, and scale both inputs unless they multiply unscaled ones."""
    scales = [scale for scale in (binary.first.scale, binary.second.scale, binary.output.scale) if scale]
    roundings = {scale.double_round for scale in scales if scale.shift > 31}
    if len(roundings) > 1 or max(binary.first.reach, binary.second.reach) >= 1 << 31:
        return None
    binary = binary.raised(31 if True in roundings else 32)
    if binary.operation == "MUL" and len(scales) == 1:
        return binary
    return replace(binary, first=_with_a_scale(binary.first), second=_with_a_scale(binary.second))


def _with_a_scale(widening: Widening) -> Widening:
    """A multiplier cannot stand for 1, but it can for -1."""
    if widening.scale:
        return widening
    return replace(
        widening, factor=-widening.factor, offset=-widening.offset, scale=Scale(-1 << 31, 31, False)
    )


def _as_line(binary: _Binary) -> _Binary | None:
    """An int8 sum as one multiply-add and a shift, where some line gives all 65,536 results."""
    result = binary.output.result
    if binary.operation not in ("ADD", "SUB") or width(result) != 1 or result.size < _LEAST_LINEAR_SIZE:
        return None
    sign = 1 if binary.operation == "ADD" else -1
    sums = binary.first.apply(EVERY_INT8)[:, None] + sign * binary.second.apply(EVERY_INT8)
    if np.abs(sums).max() >= 1 << 31:
        return None
    gain = binary.output.scale.ratio
    slopes = binary.first.slope * gain, sign * binary.second.slope * gain
    line = fit_line(binary.output.apply(sums), slopes, binary.output.minimum, binary.output.maximum)
    if line is None:
        return None
    first, second = (
        Widening(binary.first.source, line.slopes[0]),
        Widening(binary.second.source, line.slopes[1]),
    )
    output = replace(binary.output, scale=Scale(0, 31 + line.shift, False))
    linear = _Binary("ADD", first, second, output, binary.axes)
    # The kernel broadcasts only its second input along the innermost axis.
    for choice in (linear, linear.swapped()):
        if choice.axes[0][1][0]:
            return replace(choice, first=replace(choice.first, offset=line.offset))
    return None
