"""Operators whose outputs each gather a window of the input: td_fold.c, td_resize.c and td_fft.c."""

from collections.abc import Sequence
from math import prod

import numpy as np

from tosa_deploy.compiler.kernels import PORTABLE
from tosa_deploy.compiler.lowering.params import (
    FLOATS,
    INTEGERS,
    Lowering,
    choose_kernel,
    ignores_nan,
    require_types,
    shape_values,
    type_code,
    width,
    words,
)
from tosa_deploy.compiler.program import encode_array
from tosa_deploy.compiler.steps import Call, Overlap
from tosa_deploy.graph import Operator
from tosa_deploy.spec.elements import Element

# Each operator's integer kernel and float kernel.
_FOLDS = {
    "MAX_POOL2D": ("fold_max_int", "fold_max_float"),
    "AVG_POOL2D": ("average_int", "average_float"),
    "ARGMAX": ("argmax_int", "argmax_float"),
    "REDUCE_MAX": ("fold_max_int", "fold_max_float"),
    "REDUCE_MIN": ("fold_min_int", "fold_min_float"),
    "REDUCE_SUM": ("fold_sum_int", "fold_sum_float"),
    "REDUCE_ANY": ("fold_max_int", None),
    "REDUCE_ALL": ("fold_min_int", None),
    "REDUCE_PRODUCT": (None, "fold_product"),
}


def _fold(operator: Operator, geometry: Sequence[int], overlaps: Sequence[Overlap]) -> list[Call]:
    source, (output,) = operator.inputs[0], operator.outputs
    kernel = choose_kernel(_FOLDS[operator.name], source)
    require_types(FLOATS if source.element.is_float and operator.name != "ARGMAX" else INTEGERS, output)
    inputs = [source] if source.element.is_float else operator.inputs
    params = bytes([type_code(source), type_code(output), ignores_nan(operator), 0]) + words(*geometry)
    return [Call(kernel, inputs, [output], params, overlaps=overlaps)]


def _pool(operator: Operator) -> list[Call]:
    source, (output,), attrs = operator.inputs[0], operator.outputs, operator.attrs
    geometry = [source.shape[0], source.shape[3]]
    for axis in range(2):
        extents = source.shape[1 + axis], output.shape[1 + axis]
        geometry += [*extents, attrs["kernel"][axis], attrs["stride"][axis], attrs["pad"][2 * axis]]
    # Without padding, no window starts before its own output.
    in_place = not any(attrs["pad"]) and source.element is output.element
    return _fold(operator, geometry, [Overlap(0)] if in_place else [])


def _reduce(operator: Operator) -> list[Call]:
    source, axis = operator.inputs[0], operator.attrs["axis"]
    shape = source.shape or (1,)
    one_row, whole_axis = (1, 1, 1, 1, 0), (shape[axis], 1, shape[axis], 1, 0)
    geometry = [prod(shape[:axis]), prod(shape[axis + 1 :]), *one_row, *whole_axis]
    return _fold(operator, geometry, [Overlap(0)] if source.element is operator.outputs[0].element else [])


def _resize(operator: Operator) -> list[Call]:
    source, (output,) = operator.inputs[0], operator.outputs
    scale, offset = shape_values(operator.inputs[1]), shape_values(operator.inputs[2])
    if operator.attrs["mode"] == "NEAREST":
        require_types((INTEGERS | FLOATS) & {source.element}, output)
        kernel, channels = PORTABLE["resize_nearest"], source.shape[3] * width(source)
    else:
        require_types(FLOATS if source.element.is_float else INTEGERS | {Element.INT48}, output)
        kernel = choose_kernel(("resize_bilinear_int", "resize_bilinear_float"), source)
        channels = source.shape[3]
    params = bytes([type_code(source), type_code(output), 0, 0]) + words(source.shape[0], channels)
    for axis in range(2):
        extents = source.shape[1 + axis], output.shape[1 + axis]
        params += words(*extents, *scale[2 * axis : 2 * axis + 2], offset[axis])
    return [Call(kernel, [source], [output], params)]


def _fft(operator: Operator) -> list[Call]:
    require_types(frozenset({Element.FP32}), *operator.inputs, *operator.outputs)
    batches, rows, columns = operator.inputs[0].shape
    period = max(rows, columns, 4)
    cosines = np.cos(np.arange(period) * (2 * np.pi / period)).astype(np.float32)
    cosines[period // 4 :: period // 2] = 0  # exactly, although pi is rounded
    params = words(batches, rows, columns, period, bool(operator.attrs.get("inverse")))
    scratch = 2 * rows * columns * 4 if operator.name == "RFFT2D" else 0
    return [
        Call(PORTABLE["fft"], [encode_array(cosines), *operator.inputs], operator.outputs, params, scratch)
    ]


LOWERINGS: dict[str, Lowering] = {
    **{name: _pool if name.endswith("POOL2D") else _reduce for name in _FOLDS},
    "RESIZE": _resize,
    "FFT2D": _fft,
    "RFFT2D": _fft,
}
