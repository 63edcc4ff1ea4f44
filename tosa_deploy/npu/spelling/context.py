"""What the spellers share."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal

from tosa_deploy.compiler.ir import Narrowing, Scale
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.importers.lowerings.scaling import clamp
from tosa_deploy.npu.spelling.patches import Patch
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.npus import Npu

Fill = Callable[[Builder], Tensor]
"""Adds a node's operators to a builder, and gives its result in any shape."""

UNIT = Scale(1 << 30, 30, False)


LARGEST_KERNEL, TALLEST_KERNEL = 4096, 64
"""In taps, that the NPU takes in one operation."""


@dataclass(frozen=True)
class Style:
    """Forms that give the layouts that Vela chooses for a .tflite file. Each may or may not pay."""

    widens_kernels: bool = False
    joins_rows: bool = False
    spells_relus: bool = False


PLAIN = Style()


@dataclass(frozen=True)
class Context:
    npu: Npu
    flow: Dataflow
    """Before any operators were fused."""
    unpatched: Collection[Operator]
    style: Style
    patches: list[Patch] = field(default_factory=list)

    @property
    def is_u85(self) -> bool:
        return self.npu.family == "ethos-u85"

    def marked(self, kind: Literal["sum", "leaky"], operator: Operator, scale: Scale) -> Scale:
        """The scale to give to Vela, for a new patch."""
        taken = {number for patch in self.patches for number in (patch.given, patch.true)}
        given = next(one for one in count(scale.multiplier | 1, -2) if one not in taken)
        self.patches.append(Patch(kind, operator, scale.shift, given, scale.multiplier))
        return replace(scale, multiplier=given)


def reshaped(builder: Builder, x: Tensor, shape: Sequence[int]) -> Tensor:
    return x if x.shape == tuple(shape) else builder.op("RESHAPE", x, builder.constant(shape, Element.SHAPE))


def rescaled(
    builder: Builder,
    x: Tensor,
    scale: Scale,
    result: Element,
    zero_point: int = 0,
    result_zero_point: int = 0,
) -> Tensor:
    return builder.op(
        "RESCALE",
        x,
        [scale.multiplier],
        [scale.shift],
        zero_point,
        result_zero_point,
        result=result,
        scale32=True,
        rounding_mode="DOUBLE_ROUND" if scale.double_round else "SINGLE_ROUND",
    )


def narrowed(builder: Builder, x: Tensor, epilogue: Narrowing, result: Element) -> Tensor:
    scaled = rescaled(builder, x, epilogue.scale, result, 0, epilogue.zero_point)
    return clamp(builder, scaled, epilogue.minimum, epilogue.maximum)


def maker_of(x: Tensor, producer: Callable[[Tensor], Operator | None]) -> Operator | None:
    """As Vela sees it, once it has removed the operators that move no data."""
    maker = producer(x)
    while maker and moves_nothing(maker):
        maker = producer(maker.inputs[0])
    return maker


def moves_nothing(operator: Operator) -> bool:
    if operator.name == "TRANSPOSE":
        order = [axis for axis in operator.attrs["perms"] if operator.inputs[0].shape[axis] > 1]
        return order == sorted(order)
    if operator.name == "RESCALE":
        is_plain = not (operator.attrs["input_unsigned"] or operator.attrs["output_unsigned"])
        has_offset = any(scalar(one) != 0 for one in operator.inputs[3:])
        keeps_type = operator.inputs[0].element is operator.outputs[0].element
        return is_plain and keeps_type and not has_offset and whole_factor(operator) == 1
    return operator.name in ("RESHAPE", "IDENTITY")


def scalar(tensor: Tensor) -> int | None:
    return int(tensor.data.item()) if tensor.data is not None and tensor.size == 1 else None


def whole_factor(rescale: Operator) -> int:
    """-1 if its scale is not one whole number."""
    multiplier, shift = map(scalar, rescale.inputs[1:3])
    return -1 if multiplier is None or shift is None or multiplier % (1 << shift) else multiplier >> shift
