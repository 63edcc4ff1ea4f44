"""Operators whose outputs each gather a window of the input: td_fold.c, td_resize.c and td_fft.c."""

from collections.abc import Sequence
from math import prod

import numpy as np

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends.generic.operands import (
    Lowering,
    choose_kernel,
    require_types,
    shape_values,
    type_code,
)
from tosa_deploy.compiler.calls import Call, Overlap
from tosa_deploy.compiler.ir.floats import ignores_nan
from tosa_deploy.compiler.limits import FLOATS, INTEGERS
from tosa_deploy.compiler.program import encode_array, width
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


def _fold(
    operator: Operator, batches: int, channels: int, axes: Sequence[bytes], in_place: bool
) -> list[Call]:
    source, (output,) = operator.inputs[0], operator.outputs
    kernel = choose_kernel(_FOLDS[operator.name], source)
    require_types(FLOATS if source.element.is_float and operator.name != "ARGMAX" else INTEGERS, output)
    inputs = [source] if source.element.is_float else operator.inputs
    params = abi.FOLD.pack(
        input_type=type_code(source),
        output_type=type_code(output),
        ignore_nan=ignores_nan(operator),
        unused=0,
        batches=batches,
        channels=channels,
        y=axes[0],
        x=axes[1],
    )
    overlaps = [Overlap(0)] if in_place and source.element is output.element else []
    return [Call(kernel, inputs, [output], params, overlaps=overlaps)]


def _pool(operator: Operator) -> list[Call]:
    source, (output,), attrs = operator.inputs[0], operator.outputs, operator.attrs
    axes = [
        abi.FOLD_AXIS.pack(
            input=source.shape[1 + axis],
            output=output.shape[1 + axis],
            kernel=attrs["kernel"][axis],
            stride=attrs["stride"][axis],
            pad=attrs["pad"][2 * axis],
        )
        for axis in range(2)
    ]
    # Without padding, no window starts before its own output.
    return _fold(operator, source.shape[0], source.shape[3], axes, in_place=not any(attrs["pad"]))


def _reduce(operator: Operator) -> list[Call]:
    """One row, whose only window is the whole axis."""
    shape, axis = operator.inputs[0].shape or (1,), operator.attrs["axis"]
    axes = [
        abi.FOLD_AXIS.pack(input=size, output=1, kernel=size, stride=1, pad=0) for size in (1, shape[axis])
    ]
    return _fold(operator, prod(shape[:axis]), prod(shape[axis + 1 :]), axes, in_place=True)


def _resize(operator: Operator) -> list[Call]:
    source, (output,) = operator.inputs[0], operator.outputs
    scale, offset = shape_values(operator.inputs[1]), shape_values(operator.inputs[2])
    if operator.attrs["mode"] == "NEAREST":
        require_types((INTEGERS | FLOATS) & {source.element}, output)
        kernel, channels = KERNELS["resize_nearest"], source.shape[3] * width(source)
    else:
        require_types(FLOATS if source.element.is_float else INTEGERS | {Element.INT48}, output)
        kernel = choose_kernel(("resize_bilinear_int", "resize_bilinear_float"), source)
        channels = source.shape[3]
    y, x = (
        abi.RESIZE_AXIS.pack(
            input=source.shape[1 + axis],
            output=output.shape[1 + axis],
            numerator=scale[2 * axis],
            denominator=scale[2 * axis + 1],
            offset=offset[axis],
        )
        for axis in range(2)
    )
    params = abi.RESIZE.pack(
        input_type=type_code(source),
        output_type=type_code(output),
        unused=(0, 0),
        batches=source.shape[0],
        channels=channels,
        y=y,
        x=x,
    )
    return [Call(kernel, [source], [output], params)]


def fourier(operator: Operator, kernel: str = "fft") -> list[Call]:
    require_types(frozenset({Element.FP32}), *operator.inputs, *operator.outputs)
    batches, rows, columns = operator.inputs[0].shape
    period = max(rows, columns, 4)
    cosines = np.cos(np.arange(period) * (2 * np.pi / period)).astype(np.float32)
    cosines[period // 4 :: period // 2] = 0  # exactly, although pi is rounded
    inverse = bool(operator.attrs.get("inverse"))
    params = abi.FFT.pack(batches=batches, height=rows, width=columns, period=period, inverse=inverse)
    scratch = 2 * rows * columns * 4 if operator.name == "RFFT2D" else 0
    return [
        Call(KERNELS[kernel], [encode_array(cosines), *operator.inputs], operator.outputs, params, scratch)
    ]


LOWERINGS: dict[str, Lowering] = {
    **{name: _pool if name.endswith("POOL2D") else _reduce for name in _FOLDS},
    "RESIZE": _resize,
    "FFT2D": fourier,
    "RFFT2D": fourier,
}
