"""What every lowering shares: reading operands, choosing a kernel, and refusing."""

from collections.abc import Callable, Sequence

from tosa_deploy.compiler.abi import KERNELS, Kernel
from tosa_deploy.compiler.calls import Call, Overlap
from tosa_deploy.compiler.limits import FLOATS, INTEGERS, UnsupportedError
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Element

Lowering = Callable[[Operator], list[Call]]


def type_code(tensor: Tensor) -> int:
    return Element.INT8.code if tensor.element is Element.INT4 else tensor.element.code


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
    return KERNELS[name]


def shape_values(tensor: Tensor) -> list[int]:
    if tensor.data is None:
        raise UnsupportedError("a shape that is not constant")
    return [int(value) for value in tensor.data.ravel()]


def in_order_overlaps(inputs: Sequence[Tensor], output: Tensor) -> list[Overlap]:
    """For kernels that write element i straight after reading it: a wider output must start earlier."""
    return [
        Overlap(index, max(0, byte_size(output) - byte_size(tensor)))
        for index, tensor in enumerate(inputs)
        if tensor.size == output.size
    ]
