"""Single operators that no pattern has taken, as recurrent cells and 16x8 models leave them."""

from collections.abc import Callable

import numpy as np

from tosa_deploy.compiler import abi, ir
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends.binary_params import pack_narrowing, pack_widening
from tosa_deploy.compiler.backends.generic.elementwise import map_calls
from tosa_deploy.compiler.backends.generic.operands import in_order_overlaps
from tosa_deploy.compiler.backends.helium import blocks
from tosa_deploy.compiler.calls import Call, Overlap
from tosa_deploy.compiler.multiples import pad_axis
from tosa_deploy.compiler.program import width
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Array, Element

_LANES = 4
_SIGNED = {Element.INT8, Element.INT16, Element.INT32}
_OPERATIONS = (
    *("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "BITWISE_AND", "BITWISE_OR"),
    *("LOGICAL_LEFT_SHIFT", "ARITHMETIC_RIGHT_SHIFT"),
)
"""In the order of td_mve_map.c's codes, where the shift that rounds comes last."""


def lower_operator(node: ir.Generic) -> list[Call] | None:
    operator = node.operator
    tensors = [*operator.inputs, *operator.outputs]
    lowering = _LOWERINGS.get(operator.name)
    if lowering is None or any(tensor.element not in _SIGNED or tensor.scaling for tensor in tensors):
        return None
    return lowering(operator) if operator.outputs[0].size >= _LANES or lowering is _sum else None


def _constants(*tensors: Tensor) -> list[Array] | None:
    values = [tensor.data.astype(np.int64).ravel() for tensor in tensors if tensor.data is not None]
    return values if len(values) == len(tensors) else None


def _cast(operator: Operator) -> list[Call] | None:
    if operator.attrs.get("input_unsigned") or operator.inputs[0].data is not None:
        return None
    return map_calls(KERNELS["helium_map"], operator.inputs, operator.outputs[0])


def _binary(operator: Operator) -> list[Call] | None:
    """A shift must be known to be in range, since the kernel would not report one that is not."""
    (first, second, *rest), (output,) = operator.inputs, operator.outputs
    is_shift = operator.name.endswith("SHIFT")
    if not is_shift and operator.name != "SUB" and (first.data is not None or first.size < second.size):
        first, second = second, first
    shifts = _constants(*([second] if is_shift else rest))
    if shifts is None or any(one.min() < 0 or one.max() > (31 if is_shift else 0) for one in shifts):
        return None
    is_whole = first.data is None and first.size == output.size
    if not is_whole or any(tensor.element is not Element.INT32 for tensor in (first, second, output)):
        return None
    code = _OPERATIONS.index(operator.name) + bool(operator.attrs.get("round"))
    return map_calls(KERNELS["helium_map"], [first, second], output, code)


def _sum(operator: Operator) -> list[Call] | None:
    (source,), axis = operator.inputs, operator.attrs["axis"]
    if source.element is not Element.INT32 or source.size < 2 * _LANES:
        return None
    inner = int(np.prod(source.shape[axis + 1 :]))
    params = abi.SUM.pack(
        outer=operator.outputs[0].size // inner,
        count=source.shape[axis],
        inner=inner,
        width=width(source),
        input=pack_widening(ir.Widening(source)),
        output=pack_narrowing(ir.Narrowing(ir.Scale(0, 32, False), 0, 0, 0)),
    )
    return [Call(KERNELS["helium_sum"], [source], operator.outputs, params, overlaps=[Overlap(0)])]


def _rescale(operator: Operator) -> list[Call] | None:
    """With 32-bit multipliers a value must fit its shift, so a left shift can make up for a small one."""
    (source, *operands), (output,), attrs = operator.inputs, operator.outputs, operator.attrs
    constants = _constants(*operands)
    if constants is None or not attrs["scale32"] or attrs["input_unsigned"] or attrs["output_unsigned"]:
        return None
    multipliers, shifts, input_zero_point, output_zero_point = constants
    if multipliers.min() < 0 or shifts.min() < 2 or shifts.max() > 62:
        return None
    per_channel, double_round = len(shifts) > 1, attrs["rounding_mode"] == "DOUBLE_ROUND"
    length = len(shifts) if per_channel else source.size
    right = np.minimum(31 - shifts, 0 if double_round else -1)
    multipliers, left, right = (
        pad_axis(values, 0, _LANES) if per_channel else values.repeat(_LANES)
        for values in (multipliers, 31 - shifts - right, right)
    )
    scales = blocks.interleave(len(left) // _LANES, (multipliers, "<i4"), (left, "i1"), (right, "i1"))
    params = abi.MVE_LONE_RESCALE.pack(
        rows=source.size // length,
        length=length,
        per_channel=per_channel,
        double_round=double_round,
        input_width=width(source),
        output_width=width(output),
        input_zero_point=input_zero_point[0],
        output_zero_point=output_zero_point[0],
    )
    overlaps = in_order_overlaps([source], output)
    return [Call(KERNELS["helium_rescale"], [source, scales], [output], params, overlaps=overlaps)]


_LOWERINGS: dict[str, Callable[[Operator], list[Call] | None]] = {
    **dict.fromkeys(_OPERATIONS, _binary),
    "CAST": _cast,
    "REDUCE_SUM": _sum,
    "RESCALE": _rescale,
}
