"""Fuses the operators with which converters quantize a float input and dequantize an output."""

import struct

import numpy as np

from tosa_deploy.compiler.fusion.dataflow import Dataflow
from tosa_deploy.compiler.lowering.params import width
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.compiler.steps import Call, Core, Kernel, Overlap, Step
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Element

QUANTIZE = Kernel(164, "fused_quantize", ("MUL", "CAST", "ADD"))
DEQUANTIZE = Kernel(165, "fused_dequantize", ("CAST", "SUB", "MUL"))

_NARROW = (Element.INT8, Element.INT16)


class _Walk:
    """Goes back from an operator's result, through tensors that nothing else needs."""

    def __init__(self, flow: Dataflow, last: Operator) -> None:
        self.flow = flow
        self.tensor = last.outputs[0]
        self.operators: list[Operator] = []

    def _maker(self, name: str) -> Operator | None:
        operator = self.flow.producer(self.tensor)
        is_ours = not self.operators or self.flow.is_private(self.tensor)
        return operator if operator and operator.name == name and is_ours else None

    def _take(self, operator: Operator, source: Tensor) -> None:
        self.operators.insert(0, operator)
        self.tensor = source

    def cast(self, *sources: Element) -> bool:
        operator = self._maker("CAST")
        if operator is None or operator.inputs[0].element not in sources:
            return False
        self._take(operator, operator.inputs[0])
        return True

    def scalar(self, name: str) -> float | None:
        """The operator's second operand, if that is one finite number."""
        operator = self._maker(name)
        values = self.flow.constant(operator.inputs[1]) if operator else None
        if operator is None or values is None or values.size != 1 or not np.isfinite(values).all():
            return None
        self._take(operator, operator.inputs[0])
        return float(values.item())

    def step(self, kernel: Kernel, params: bytes, lead: int) -> Step:
        call = Call(kernel, [self.tensor], self.operators[-1].outputs, params, overlaps=[Overlap(0, lead)])
        return Step(tuple(self.operators), [call])


def match_quantize(flow: Dataflow, last: Operator, core: Core) -> Step | None:
    """MUL and a CAST to a narrow type, or else to int32, with an ADD and a CAST after it."""
    if last.name != "CAST" or (result := last.outputs[0]).element not in _NARROW:
        return None
    walk = _Walk(flow, last)
    zero_point = walk.scalar("ADD") if walk.cast(Element.INT32) else None
    limits = np.iinfo(walk.tensor.element.dtype)
    if not walk.cast(Element.FP32) or (scale := walk.scalar("MUL")) is None:
        return None
    params = struct.pack("<Ifiii", width(result), scale, int(zero_point or 0), limits.min, limits.max)
    return walk.step(QUANTIZE, params, lead=0)


def match_dequantize(flow: Dataflow, last: Operator, core: Core) -> Step | None:
    """A CAST from a narrow type, perhaps a SUB, and a MUL."""
    if last.name != "MUL" or (result := last.outputs[0]).element is not Element.FP32:
        return None
    walk = _Walk(flow, last)
    if (scale := walk.scalar("MUL")) is None:
        return None
    zero_point = walk.scalar("SUB")
    if not walk.cast(*_NARROW):
        return None
    params = struct.pack("<Iff", width(walk.tensor), scale, 0.0 if zero_point is None else zero_point)
    return walk.step(DEQUANTIZE, params, lead=byte_size(result) - byte_size(walk.tensor))
