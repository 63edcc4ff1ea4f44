"""Operators that compute each element from the elements at the same place: td_map.h and td_quantize.c."""

from collections.abc import Sequence

import numpy as np

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.abi import KERNELS, Kernel
from tosa_deploy.compiler.backends.generic.operands import (
    Lowering,
    choose_kernel,
    in_order_overlaps,
    require_types,
    type_code,
)
from tosa_deploy.compiler.calls import Call
from tosa_deploy.compiler.ir.floats import ignores_nan
from tosa_deploy.compiler.ir.walks import broadcast_strides, merge_axes
from tosa_deploy.compiler.limits import FLOATS, INTEGERS, UnsupportedError
from tosa_deploy.compiler.program import width
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Element

_MAP_INPUTS = 3
_COMPARISONS = ("EQUAL", "GREATER", "GREATER_EQUAL")

# Each operator's integer kernel and float kernel.
_INT_AND_FLOAT: dict[str, tuple[str | None, str | None]] = {
    **{
        name: (f"{name.lower()}_int", f"{name.lower()}_float")
        for name in ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "CLAMP", "ABS", "NEGATE", *_COMPARISONS)
    },
    **{
        f"{kind}_{name}": (name.lower(), None)
        for kind in ("BITWISE", "LOGICAL")
        for name in ("AND", "OR", "XOR")
    },
    **{
        name: (name.lower(), None)
        for name in (
            "INTDIV",
            "BITWISE_NOT",
            "LOGICAL_NOT",
            "CLZ",
            "LOGICAL_RIGHT_SHIFT",
            "ARITHMETIC_RIGHT_SHIFT",
        )
    },
    "LOGICAL_LEFT_SHIFT": ("left_shift", None),
    **{name: (None, name.lower()) for name in ("POW", "CEIL", "FLOOR", "RECIPROCAL", "RSQRT", "EXP", "LOG")},
    **{name: (None, name.lower()) for name in ("SIN", "COS", "ERF", "SIGMOID", "TANH")},
}


def _broadcast_strides(tensor: Tensor, output: Tensor) -> list[int]:
    return [0] * len(output.shape) if tensor.size == 1 else broadcast_strides(tensor.shape)


def _bits_code(tensor: Tensor) -> int:
    """The integer type that is as wide as the tensor's, for kernels that only move values."""
    by_width = {1: Element.INT8, 2: Element.INT16, 4: Element.INT32}
    return by_width[width(tensor)].code


def _without_repeats(tensor: Tensor) -> Tensor:
    """A constant that is one value over and over is stored once, and broadcast."""
    if tensor.data is None or tensor.size == 1:
        return tensor
    bits = tensor.data.view(f"u{tensor.data.itemsize}")
    if any(bits.strides) and bits.min() != bits.max():
        return tensor
    return Tensor(tensor.name, (1,), tensor.element, tensor.data.flat[:1])


def map_calls(
    kernel: Kernel, inputs: Sequence[Tensor], output: Tensor, option: int = 0, as_bits: bool = False
) -> list[Call]:
    require_types(INTEGERS | FLOATS, *inputs, output)
    inputs = [_without_repeats(tensor) for tensor in inputs]
    absent = _MAP_INPUTS - len(inputs)
    strides = [_broadcast_strides(tensor, output) for tensor in inputs] + [[0] * len(output.shape)] * absent
    (row_length, steps), *outer = merge_axes(output.shape, *strides) or [(1, (0,) * _MAP_INPUTS)]
    code = _bits_code if as_bits else type_code
    params = abi.MAP.pack(
        input_types=[*map(code, inputs), *[0] * absent],
        output_type=code(output),
        steps=steps,
        option=option,
        rows=output.size // row_length,
        row_length=row_length,
        rank=len(outer),
        axes=[abi.MAP_AXIS.pack(extent=extent, strides=strides) for extent, strides in outer],
    )
    return [Call(kernel, inputs, [output], params, overlaps=in_order_overlaps(inputs, output))]


def _bound(like: Tensor, value: float) -> Tensor:
    """One of CLAMP's bounds, rounded to the tensor's type and then held as a lane."""
    lane = Element.FP32 if like.element.is_float else Element.INT32
    return Tensor("bound", (), lane, np.array(value).astype(like.element.dtype).astype(lane.dtype))


def _arithmetic(operator: Operator) -> list[Call]:
    inputs = list(operator.inputs)
    if operator.name == "CLAMP":
        inputs += [_bound(inputs[0], operator.attrs[name]) for name in ("min_val", "max_val")]
    elif inputs[0].element.is_float and operator.name in ("MUL", "NEGATE"):
        # The shift and the zero points of floats can only be 0.
        del inputs[2 if operator.name == "MUL" else 1 :]
    kernel = choose_kernel(_INT_AND_FLOAT[operator.name], *inputs)
    return map_calls(
        kernel, inputs, operator.outputs[0], operator.attrs.get("round") or ignores_nan(operator)
    )


def _select(operator: Operator) -> list[Call]:
    return map_calls(KERNELS["select"], operator.inputs, operator.outputs[0], as_bits=True)


def _cast(operator: Operator) -> list[Call]:
    if operator.attrs.get("input_unsigned"):
        raise UnsupportedError("an unsigned input")
    (source,), (output,) = operator.inputs, operator.outputs
    names = (("cast_int", "cast_to_float"), ("cast_to_int", "cast_float"))
    return map_calls(KERNELS[names[source.element.is_float][output.element.is_float]], [source], output)


def _rescale(operator: Operator) -> list[Call]:
    """INEXACT_ROUND rounds once, which the specification allows."""
    source, multiplier = operator.inputs[:2]
    (output,), attrs = operator.outputs, operator.attrs
    require_types(INTEGERS | {Element.INT48}, source)
    require_types(INTEGERS, multiplier, output)
    params = abi.RESCALE.pack(
        input_type=type_code(source),
        output_type=type_code(output),
        multiplier_type=type_code(multiplier),
        double_round=attrs["rounding_mode"] == "DOUBLE_ROUND",
        input_unsigned=bool(attrs["input_unsigned"]),
        output_unsigned=bool(attrs["output_unsigned"]),
        unused=(0, 0),
        count=source.size,
        channels=multiplier.size,
    )
    overlaps = in_order_overlaps([source], output)
    return [Call(KERNELS["rescale"], operator.inputs, [output], params, overlaps=overlaps)]


def _table(operator: Operator) -> list[Call]:
    (source, table), (output,) = operator.inputs, operator.outputs
    kinds = {
        (Element.INT8, Element.INT8, 256, Element.INT8): "table_int8",
        (Element.INT16, Element.INT16, 513, Element.INT32): "table_int16",
    }
    name = kinds.get((source.element, table.element, table.size, output.element))
    if name is None:
        raise UnsupportedError(f"a table of {table.type_text} for {source.type_text}")
    return [Call(KERNELS[name], operator.inputs, [output], overlaps=in_order_overlaps([source], output))]


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(_INT_AND_FLOAT, _arithmetic),
    "SELECT": _select,
    "CAST": _cast,
    "RESCALE": _rescale,
    "TABLE": _table,
}
