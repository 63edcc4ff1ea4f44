"""What every lowering shares: packing parameters, choosing a kernel, and refusing."""

import struct
from collections.abc import Callable, Sequence

from tosa_deploy.compiler.kernels import PORTABLE
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.compiler.steps import Call, Kernel, Overlap
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Element

Lowering = Callable[[Operator], list[Call]]

INTEGERS = frozenset({Element.BOOL, Element.INT4, Element.INT8, Element.INT16, Element.INT32})
FLOATS = frozenset({Element.FP32, Element.FP16, Element.BF16, Element.FP8E4M3, Element.FP8E5M2})
STORED = INTEGERS | FLOATS | {Element.INT48}


class UnsupportedError(Exception):
    """The firmware cannot run an operator. The message says what of it is to blame."""


def words(*values: int) -> bytes:
    try:
        return struct.pack(f"<{len(values)}i", *values)
    except struct.error:
        raise UnsupportedError("a size, stride or offset beyond 32 bits") from None


def type_code(tensor: Tensor) -> int:
    return Element.INT8.code if tensor.element is Element.INT4 else tensor.element.code


def width(tensor: Tensor) -> int:
    return tensor.element.dtype.itemsize


def require_types(allowed: frozenset[Element], *tensors: Tensor) -> None:
    for tensor in tensors:
        if tensor.element not in allowed or tensor.scaling:
            raise UnsupportedError(f"{tensor.type_text} here")


def choose_kernel(names: Sequence[str | None], *tensors: Tensor) -> Kernel:
    """Of an integer kernel and a float kernel, the one that takes all the tensors."""
    is_float = tensors[0].element.is_float
    name = names[is_float]
    require_types((FLOATS if is_float else INTEGERS) if name else frozenset(), *tensors)
    assert name is not None
    return PORTABLE[name]


def shape_values(tensor: Tensor) -> list[int]:
    if tensor.data is None:
        raise UnsupportedError("a shape that is not constant")
    return [int(value) for value in tensor.data.ravel()]


def ignores_nan(operator: Operator) -> bool:
    return bool(operator.attrs.get("nan_mode") == "IGNORE")


def in_order_overlaps(inputs: Sequence[Tensor], output: Tensor) -> list[Overlap]:
    """For kernels that write element i straight after reading it: a wider output must start earlier."""
    return [
        Overlap(index, max(0, byte_size(output) - byte_size(tensor)))
        for index, tensor in enumerate(inputs)
        if tensor.size == output.size
    ]


def row_major_strides(shape: Sequence[int], unit: int = 1) -> list[int]:
    strides = []
    for extent in reversed(shape):
        strides.append(unit)
        unit *= extent
    return strides[::-1]


Axis = tuple[int, tuple[int, ...]]
"""An extent, and each operand's stride along it."""


def merge_axes(shape: Sequence[int], *strides: Sequence[int]) -> list[Axis]:
    """The fewest axes that make the same walk, innermost first."""
    axes: list[Axis] = []
    for extent, *steps in reversed(list(zip(shape, *strides, strict=True))):
        if axes and steps == [step * axes[-1][0] for step in axes[-1][1]]:
            axes[-1] = (axes[-1][0] * extent, axes[-1][1])
        elif extent != 1:
            axes.append((extent, tuple(steps)))
    return axes


def pack_axes(axes: Sequence[Axis]) -> bytes:
    return words(len(axes), *(value for extent, strides in axes for value in (extent, *strides)))
