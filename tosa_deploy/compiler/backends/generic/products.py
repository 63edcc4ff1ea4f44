"""The convolutions and MATMUL: td_convolve.c."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends.generic.operands import Lowering, require_types, type_code
from tosa_deploy.compiler.calls import Call
from tosa_deploy.compiler.limits import FLOATS, UnsupportedError
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Element

_INTEGER_TYPES = {
    (Element.INT8, Element.INT4, Element.INT32),
    (Element.INT8, Element.INT8, Element.INT32),
    (Element.INT16, Element.INT8, Element.INT48),
    (Element.INT16, Element.INT16, Element.INT48),
}


class _Axis(NamedTuple):
    input: int = 1
    output: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0
    spread: int = 1


class _Weights(NamedTuple):
    depth: int
    group_size: int
    batch_stride: int
    channel_stride: int
    tap_stride: int
    depth_stride: int


def _convolve(
    inputs: Sequence[Tensor],
    output: Tensor,
    layout: _Weights,
    axes: Sequence[_Axis],
    sizes: tuple[int, int, int] | None = None,
) -> list[Call]:
    """`sizes` are the batch and both numbers of channels, where the tensors' shapes do not give them."""
    source, weights, bias = inputs[:3]
    batches, input_channels, output_channels = sizes or (source.shape[0], source.shape[-1], output.shape[-1])
    if source.element.is_float:
        require_types(FLOATS, source, weights, output)
        kernel, inputs = KERNELS["convolve_float"], inputs[:3]  # the zero points of floats can only be 0
    elif (source.element, weights.element, output.element) in _INTEGER_TYPES:
        kernel = KERNELS["convolve_int"]
    else:
        raise UnsupportedError(f"{source.element} by {weights.element} into {output.element}")
    require_types(frozenset({output.element}), bias)
    params = abi.CONVOLVE.pack(
        input_type=type_code(source),
        weight_type=type_code(weights),
        output_type=type_code(output),
        bias_step=bias.size > 1,
        batches=batches,
        input_channels=input_channels,
        output_channels=output_channels,
        **layout._asdict(),
        axes=[abi.CONVOLVE_AXIS.pack(**axis._asdict()) for axis in [*[_Axis()] * (3 - len(axes)), *axes]],
    )
    return [Call(kernel, inputs, [output], params)]


def _axes(operator: Operator, kernel: Sequence[int]) -> list[_Axis]:
    attrs = operator.attrs
    extents = zip(operator.inputs[0].shape[1:-1], operator.outputs[0].shape[1:-1], kernel, strict=True)
    if operator.name == "TRANSPOSE_CONV2D":
        return [
            _Axis(*sizes, dilation=-1, pad=attrs["out_pad"][2 * axis], spread=attrs["stride"][axis])
            for axis, sizes in enumerate(extents)
        ]
    return [
        _Axis(*sizes, attrs["stride"][axis], attrs["dilation"][axis], attrs["pad"][2 * axis])
        for axis, sizes in enumerate(extents)
    ]


def _dense_weights(weights: Tensor) -> _Weights:
    channels, *kernel, depth = weights.shape
    return _Weights(depth, channels, 0, prod(kernel) * depth, depth, 1)


def _depthwise_weights(weights: Tensor) -> _Weights:
    channels, multiplier = weights.shape[-2:]
    return _Weights(1, multiplier, 0, 1, channels * multiplier, channels * multiplier)


def _dense(operator: Operator) -> list[Call]:
    weights = operator.inputs[1]
    axes = _axes(operator, weights.shape[1:-1])
    return _convolve(operator.inputs, operator.outputs[0], _dense_weights(weights), axes)


def _depthwise(operator: Operator) -> list[Call]:
    weights = operator.inputs[1]
    axes = _axes(operator, weights.shape[:2])
    return _convolve(operator.inputs, operator.outputs[0], _depthwise_weights(weights), axes)


def _matmul(operator: Operator) -> list[Call]:
    """A pointwise convolution whose weights change with the batch."""
    (left, right, *zero_points), (output,) = operator.inputs, operator.outputs
    if not (len(left.shape) == len(right.shape) == 3 and left.shape[0] == right.shape[0]):
        raise UnsupportedError("batches that broadcast")
    (_, rows, depth), columns = left.shape, right.shape[2]
    no_bias = Tensor("bias", (1,), output.element, np.zeros(1, output.element.dtype))
    layout = _Weights(depth, columns, depth * columns, 1, 0, columns)
    return _convolve([left, right, no_bias, *zero_points], output, layout, [_Axis(rows, rows)])


LOWERINGS: dict[str, Lowering] = {
    "CONV2D": _dense,
    "CONV3D": _dense,
    "TRANSPOSE_CONV2D": _dense,
    "DEPTHWISE_CONV2D": _depthwise,
    "MATMUL": _matmul,
}
