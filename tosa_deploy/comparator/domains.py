"""The values that each input may take, as far as the operators that read it say."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tosa_deploy.graph import Graph, Operator, Tensor
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import OPERATORS

_MOVERS = ("IDENTITY", "RESHAPE", "TRANSPOSE", "REVERSE", "SLICE", "TILE", "PAD", "CAST")
_SHIFTS = ("ARITHMETIC_RIGHT_SHIFT", "LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT")


@dataclass(frozen=True)
class Domain:
    low: float = -math.inf
    high: float = math.inf
    nonzero: bool = False
    distinct: int = 0
    """The length of the runs in which no value may come twice."""

    def __and__(self, other: "Domain") -> "Domain":
        low, high = max(self.low, other.low), min(self.high, other.high)
        if low > high:
            return self
        return Domain(low, high, self.nonzero or other.nonzero, max(self.distinct, other.distinct))


def input_domains(graph: Graph) -> dict[Tensor, Domain]:
    """Of the inputs that reach such an operand with their values unchanged."""
    domains: dict[Tensor, Domain] = {}
    sources: dict[Tensor, list[Tensor]] = defaultdict(list)
    waiting: list[tuple[Tensor, Domain]] = []
    written: dict[str, list[Tensor]] = defaultdict(list)
    for operator in graph.main.walk():
        waiting += _demands(operator)
        for copy, source in _copies(operator):
            sources[copy].append(source)
        if operator.name == "VARIABLE_WRITE":
            written[operator.attrs["name"]] += operator.inputs
        elif operator.name == "VARIABLE_READ":
            sources[operator.outputs[0]] = written[operator.attrs["name"]]
    while waiting:
        tensor, demand = waiting.pop()
        if (domain := domains.get(tensor, Domain()) & demand) != domains.get(tensor):
            domains[tensor] = domain
            waiting += [(source, domain) for source in sources[tensor]]
    return {tensor: domains[tensor] for tensor in graph.inputs if tensor in domains}


def _copies(operator: Operator) -> Iterator[tuple[Tensor, Tensor]]:
    """Each tensor that has the values of another, with that other."""
    if operator.name in _MOVERS:
        yield operator.outputs[0], operator.inputs[0]
    elif operator.name == "CONCAT":
        yield from ((operator.outputs[0], one) for one in operator.inputs)
    for block in operator.blocks:
        yield from zip(block.inputs, operator.inputs[operator.name == "COND_IF" :], strict=False)


def _demands(operator: Operator) -> Iterator[tuple[Tensor, Domain]]:
    name, operands = operator.name, operator.inputs
    for operand, tensor in zip(OPERATORS[name].inputs, operands, strict=False):
        if operand.zero_point and tensor.element is not Element.INT8:
            yield tensor, Domain(0, 0)
    if name in ("LOG", "RSQRT", "POW"):
        yield operands[0], Domain(low=0, nonzero=True)
    elif name in ("RECIPROCAL", "INTDIV"):
        yield operands[-1], Domain(nonzero=True)
    elif name in _SHIFTS:
        yield operands[1], Domain(0, operands[0].element.bits - 1)
    elif name == "MUL":
        # Larger shifts are legal, but leave little of a product.
        yield operands[2], Domain(0, 7 if operands[0].element is Element.INT32 else 0)
    elif name == "RESCALE":
        # Scales just under 1: no value is too large for its shift, and few results are 0.
        bits = operands[1].element.bits
        yield operands[1], Domain(2 ** (bits - 2), 2 ** (bits - 1) - 1)
        yield operands[2], Domain(bits, bits + 3)
    elif name in ("GATHER", "SCATTER"):
        rows = Domain(0, operands[0].shape[1] - 1)
        yield operands[1], replace(rows, distinct=operands[1].shape[1]) if name == "SCATTER" else rows
    elif name in ("ROW_GATHER", "ROW_GATHER_BLOCK_SCALED"):
        count = operator.outputs[0].shape[1] // operands[-2].shape[1]
        yield operands[-2], Domain(0, operands[0].shape[1] - count)
        yield operands[-1], Domain(count, count)
