"""Fuses the operators with which converters quantize a float input and dequantize an output."""

import numpy as np

from tosa_deploy.compiler.ir import Dequantize, Quantize
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Element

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

    def clamp(self, least: int, most: int) -> tuple[int, int]:
        """Narrows the limits by a CLAMP to whole numbers, if NaN still ends as the one nearest to 0."""
        if operator := self._maker("CLAMP"):
            low, high = float(operator.attrs["min_val"]), float(operator.attrs["max_val"])
            keeps_nan = low >= 0 if operator.attrs["nan_mode"] == "IGNORE" else low <= 0 <= high
            if keeps_nan and least <= low <= high <= most and low % 1 == high % 1 == 0:
                self._take(operator, operator.inputs[0])
                return int(low), int(high)
        return least, most


def match_quantize(flow: Dataflow, last: Operator) -> Quantize | None:
    """MUL and a CAST to a narrow type, or else to int32, with an ADD and a CAST after it.

    A CLAMP may follow the MUL.
    """
    if last.name != "CAST" or (result := last.outputs[0]).element not in _NARROW:
        return None
    walk = _Walk(flow, last)
    zero_point = walk.scalar("ADD") if walk.cast(Element.INT32) else None
    limits = np.iinfo(walk.tensor.element.dtype)
    if not walk.cast(Element.FP32):
        return None
    least, most = walk.clamp(limits.min, limits.max)
    if (scale := walk.scalar("MUL")) is None:
        return None
    offset, operators = int(zero_point or 0), tuple(walk.operators)
    return Quantize(walk.tensor, result, scale, offset, least, most, operators=operators)


def match_dequantize(flow: Dataflow, last: Operator) -> Dequantize | None:
    """A CAST from a narrow type, perhaps a SUB, and a MUL."""
    if last.name != "MUL" or (result := last.outputs[0]).element is not Element.FP32:
        return None
    walk = _Walk(flow, last)
    if (scale := walk.scalar("MUL")) is None:
        return None
    zero_point = walk.scalar("SUB")
    if not walk.cast(*_NARROW):
        return None
    offset = 0.0 if zero_point is None else zero_point
    return Dequantize(walk.tensor, result, scale, offset, operators=tuple(walk.operators))
