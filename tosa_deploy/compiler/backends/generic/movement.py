"""Operators that move elements without looking at them: td_move.c."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends.generic.operands import Lowering, require_types, shape_values
from tosa_deploy.compiler.calls import Call, Overlap, Piece
from tosa_deploy.compiler.ir import Part
from tosa_deploy.compiler.ir.walks import Stride, merge_axes, row_major_strides
from tosa_deploy.compiler.program import byte_size, width
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Element

_SHORT_ROW = 8
"""An innermost axis below this, such as an image's colours, is walked outermost when it is transposed."""


class _Walk(NamedTuple):
    """A walk over a tensor's bytes."""

    tensor: Tensor
    strides: Sequence[int]
    start: int = 0


def _strides(tensor: Tensor) -> list[int]:
    return row_major_strides(tensor.shape, width(tensor))


def _window(tensor: Tensor, corner: Sequence[int] = (), shape: Sequence[int] | None = None) -> _Walk:
    strides = row_major_strides(tensor.shape if shape is None else shape, width(tensor))
    return _Walk(tensor, strides, sum(index * stride for index, stride in zip(corner, strides, strict=False)))


def _copy_params(starts: tuple[int, int], run: int, axes: Sequence[Stride] = ()) -> bytes:
    packed = [abi.COPY_AXIS.pack(extent=extent, strides=strides) for extent, strides in axes]
    return abi.COPY.pack(starts=starts, run=run, rank=len(axes), axes=packed)


def _strided_copy(
    shape: Sequence[int], source: _Walk, target: _Walk, overlaps: Sequence[Overlap] = ()
) -> Call:
    run = width(source.tensor)
    axes = merge_axes(shape, source.strides, target.strides)
    if axes and axes[0][1] == (run, run):
        run *= axes.pop(0)[0]
    params, piece = _copy_params((source.start, target.start), run, axes), None
    if prod(shape) != target.tensor.size:
        piece = Piece(target.start, run, tuple(extent for extent, _ in axes), tuple(s[1] for _, s in axes))
    return Call(KERNELS["copy"], [source.tensor], [target.tensor], params, overlaps=overlaps, piece=piece)


def copy(source: Tensor, target: Tensor, lead: int = 0) -> Call:
    """All of one tensor to another of its size, which may overlap it anywhere."""
    overlaps = [Overlap(0, lead)]
    if isinstance(source, Part) and isinstance(target, Part):
        # An operand must start at a word, and these need not.
        params = _copy_params((source.offset, target.offset), byte_size(source))
        operands = [source.whole], [target.whole]
        return Call(KERNELS["copy"], *operands, params, overlaps=overlaps, moves=(source, target))
    return Call(KERNELS["copy"], [source], [target], _copy_params((0, 0), byte_size(source)), 0, overlaps)


def crop(
    source: Tensor, target: Tensor, shape: Sequence[int], start: Sequence[int], size: Sequence[int]
) -> Call:
    """No byte moves to a higher offset, so it may work in place."""
    return _strided_copy(size, _window(source, start, shape), _window(target, (), size), [Overlap(0)])


def shift(window: Tensor, parts: Sequence[Tensor], lines: int) -> list[Call]:
    """One move of all the bytes drops the oldest from each line. The parts then fill the lines' ends."""
    size = byte_size(window)
    dropped = sum(map(byte_size, parts)) // lines
    params = _copy_params((dropped, 0), size - dropped)
    calls = [Call(KERNELS["copy"], [window], [window], params, overlaps=[Overlap(0)])]
    start = size // lines - dropped
    for part in parts:
        shape = (lines, part.size // lines)
        target = _Walk(window, (size // lines, width(window)), start)
        call = _strided_copy(shape, _window(part, (), shape), target)
        calls.append(replace(call, piece=None, updates=True))
        start += byte_size(part) // lines
    return calls


def transpose(source: Tensor, target: Tensor, shape: Sequence[int], perms: Sequence[int]) -> Call:
    strides, size = row_major_strides(shape, width(source)), [shape[axis] for axis in perms]
    reads, writes = [strides[axis] for axis in perms], row_major_strides(size, width(target))
    if size and size[-1] < _SHORT_ROW and perms[-1] != len(perms) - 1:
        size, reads, writes = (each[-1:] + each[:-1] for each in (size, reads, writes))
    return _strided_copy(size, _Walk(source, reads), _Walk(target, writes))


def _identity(operator: Operator) -> list[Call]:
    return [copy(operator.inputs[0], operator.outputs[0])]


def _slice(operator: Operator) -> list[Call]:
    (source, start, _), (output,) = operator.inputs, operator.outputs
    return [crop(source, output, source.shape, shape_values(start), output.shape)]


def _transpose(operator: Operator) -> list[Call]:
    (source,), (output,) = operator.inputs, operator.outputs
    return [transpose(source, output, source.shape, operator.attrs["perms"])]


def _reverse(operator: Operator) -> list[Call]:
    (source,), (output,) = operator.inputs, operator.outputs
    if not source.shape:
        return _identity(operator)
    strides, axis = _strides(source), operator.attrs["axis"]
    start = (source.shape[axis] - 1) * strides[axis]
    strides[axis] *= -1
    return [_strided_copy(output.shape, _Walk(source, strides, start), _window(output))]


def _tile(operator: Operator) -> list[Call]:
    """Each axis becomes two: the repeat, which reads the same bytes again, and the original."""
    (source, multiples), (output,) = operator.inputs, operator.outputs
    shape = [extent for pair in zip(shape_values(multiples), source.shape, strict=True) for extent in pair]
    repeating = _Walk(source, [step for stride in _strides(source) for step in (0, stride)])
    return [_strided_copy(shape, repeating, _Walk(output, row_major_strides(shape, width(output))))]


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
    filler = _Walk(value, [0] * len(output.shape))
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
    row_bytes = channels * width(values)
    params = abi.INDEXED.pack(batches=batches, rows=rows, indices=indices.shape[1], row_bytes=row_bytes)
    return Call(KERNELS[name], [source, indices], [output], params, updates=name == "scatter")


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
