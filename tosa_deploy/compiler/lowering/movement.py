"""Operators that move elements without looking at them: td_move.c."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tosa_deploy.compiler.kernels import PORTABLE
from tosa_deploy.compiler.lowering.params import (
    Lowering,
    merge_axes,
    pack_axes,
    require_types,
    row_major_strides,
    shape_values,
    width,
    words,
)
from tosa_deploy.compiler.steps import Call, Overlap
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Element


class _View(NamedTuple):
    """A walk over a tensor's bytes."""

    tensor: Tensor
    strides: Sequence[int]
    start: int = 0


def _strides(tensor: Tensor) -> list[int]:
    return row_major_strides(tensor.shape, width(tensor))


def _window(tensor: Tensor, corner: Sequence[int] = ()) -> _View:
    strides = _strides(tensor)
    return _View(tensor, strides, sum(index * stride for index, stride in zip(corner, strides, strict=False)))


def _strided_copy(shape: Sequence[int], source: _View, target: _View) -> Call:
    run = width(source.tensor)
    axes = merge_axes(shape, source.strides, target.strides)
    if axes and axes[0][1] == (run, run):
        run *= axes.pop(0)[0]
    params = words(source.start, target.start, run) + pack_axes(axes)
    return Call(PORTABLE["copy"], [source.tensor], [target.tensor], params)


def copy(source: Tensor, target: Tensor) -> Call:
    """All of one tensor to another of its size."""
    unit = [width(source)]
    call = _strided_copy([source.size], _View(source, unit), _View(target, unit))
    return replace(call, overlaps=[Overlap(0)])


def copy_bytes(source: Tensor, part: range, target: Tensor) -> Call:
    """Part of one tensor to the start of another, or of itself."""
    return Call(PORTABLE["copy"], [source], [target], words(part.start, 0, len(part)) + pack_axes([]))


def _identity(operator: Operator) -> list[Call]:
    return [copy(operator.inputs[0], operator.outputs[0])]


def _slice(operator: Operator) -> list[Call]:
    (source, start, _), (output,) = operator.inputs, operator.outputs
    call = _strided_copy(output.shape, _window(source, shape_values(start)), _window(output))
    return [replace(call, overlaps=[Overlap(0)])]  # no byte moves to a higher offset


def _transpose(operator: Operator) -> list[Call]:
    (source,), (output,) = operator.inputs, operator.outputs
    strides = _strides(source)
    permuted = _View(source, [strides[axis] for axis in operator.attrs["perms"]])
    return [_strided_copy(output.shape, permuted, _window(output))]


def _reverse(operator: Operator) -> list[Call]:
    (source,), (output,) = operator.inputs, operator.outputs
    if not source.shape:
        return _identity(operator)
    strides, axis = _strides(source), operator.attrs["axis"]
    start = (source.shape[axis] - 1) * strides[axis]
    strides[axis] *= -1
    return [_strided_copy(output.shape, _View(source, strides, start), _window(output))]


def _tile(operator: Operator) -> list[Call]:
    """Each axis becomes two: the repeat, which reads the same bytes again, and the original."""
    (source, multiples), (output,) = operator.inputs, operator.outputs
    shape = [extent for pair in zip(shape_values(multiples), source.shape, strict=True) for extent in pair]
    repeating = _View(source, [step for stride in _strides(source) for step in (0, stride)])
    return [_strided_copy(shape, repeating, _View(output, row_major_strides(shape, width(output))))]


def _concat(operator: Operator) -> list[Call]:
    (output,), axis = operator.outputs, operator.attrs["axis"]
    corner = [0] * len(output.shape)
    calls = []
    for part in operator.inputs:
        calls.append(_strided_copy(part.shape, _window(part), _window(output, corner)))
        corner[axis] += part.shape[axis]
    return calls


def _pad(operator: Operator) -> list[Call]:
    """Fills the margins of each axis, then copies the middle."""
    (source, padding, value), (output,) = operator.inputs, operator.outputs
    pads = shape_values(padding)
    filler = _View(value, [0] * len(output.shape))
    corner, shape = [0] * len(output.shape), list(output.shape)
    calls = []
    for axis, extent in enumerate(source.shape):
        before, after = pads[2 * axis : 2 * axis + 2]
        for corner[axis], shape[axis] in ((0, before), (before + extent, after)):
            if shape[axis]:
                calls.append(_strided_copy(shape, filler, _window(output, corner)))
        corner[axis], shape[axis] = before, extent
    return [*calls, _strided_copy(shape, _window(source), _window(output, corner))]


def _indexed(name: str, values: Tensor, source: Tensor, indices: Tensor, output: Tensor) -> Call:
    require_types(frozenset({Element.INT32}), indices)
    batches, rows, channels = values.shape
    params = words(batches, rows, indices.shape[1], channels * width(values))
    return Call(PORTABLE[name], [source, indices], [output], params)


def _gather(operator: Operator) -> list[Call]:
    values, indices = operator.inputs
    return [_indexed("gather", values, values, indices, operator.outputs[0])]


def _scatter(operator: Operator) -> list[Call]:
    (values, indices, updates), (output,) = operator.inputs, operator.outputs
    return [copy(values, output), _indexed("scatter", values, updates, indices, output)]


LOWERINGS: dict[str, Lowering] = {
    "IDENTITY": _identity,
    "RESHAPE": _identity,
    "SLICE": _slice,
    "TRANSPOSE": _transpose,
    "REVERSE": _reverse,
    "TILE": _tile,
    "CONCAT": _concat,
    "PAD": _pad,
    "GATHER": _gather,
    "SCATTER": _scatter,
}
