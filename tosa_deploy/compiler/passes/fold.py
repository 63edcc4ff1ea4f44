"""Works out the operators whose operands are all constants."""

from collections.abc import Callable

import numpy as np

from tosa_deploy.compiler.ir import Body, Constant, Node
from tosa_deploy.compiler.ir.evaluate import evaluate
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.compiler.passes.rewriting import Options
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Array, Element

_SMALL = 256
"""A result of up to this many elements is stored even if it is larger than its operands."""
_COMPRESSED = (Element.INT8, Element.INT16, Element.FP16)


def _slice(_: Operator, values: Array, start: Array, size: Array) -> Array:
    return values[tuple(slice(first, first + count) for first, count in zip(start, size, strict=True))]


def _pad(operator: Operator, values: Array, padding: Array, filler: Array) -> Array:
    padded = np.full(operator.outputs[0].shape, filler.reshape(()), values.dtype)
    _slice(operator, padded, padding[::2], np.array(values.shape))[...] = values
    return padded


_MOVES: dict[str, Callable[..., Array]] = {
    "IDENTITY": lambda _, values: values,
    "RESHAPE": lambda operator, values, _: values.reshape(operator.outputs[0].shape),
    "TRANSPOSE": lambda operator, values: values.transpose(operator.attrs["perms"]),
    "REVERSE": lambda operator, values: np.flip(values, operator.attrs["axis"]) if values.ndim else values,
    "TILE": lambda _, values, multiples: np.tile(values, multiples.tolist()),
    "CONCAT": lambda operator, *parts: np.concatenate(parts, operator.attrs["axis"]),
    "SLICE": _slice,
    "PAD": _pad,
}


def _dequantize(flow: Dataflow, operator: Operator, operands: list[Array]) -> Array | None:
    """The CAST, SUB and MUL that restore compressed weights. IEEE 754 fixes each of their finite results."""
    source = flow.folded_from(operator.inputs[0])
    with np.errstate(all="ignore"):
        if operator.name == "CAST" and operator.inputs[0].element in _COMPRESSED:
            values = operands[0].astype(np.float32)
        elif operator.name in ("SUB", "MUL") and source and source.name in ("CAST", "SUB"):
            values = (np.subtract if operator.name == "SUB" else np.multiply)(*operands[:2])
        else:
            return None
    return values if np.isfinite(values).all() else None


def _work_out(flow: Dataflow, operator: Operator, operands: list[Array]) -> Array | None:
    if move := _MOVES.get(operator.name):
        return move(operator, *operands)
    if operator.outputs[0].element is Element.FP32:
        return _dequantize(flow, operator, operands)
    return evaluate(operator, operands)


def fold_constants(body: Body, options: Options) -> list[Node]:
    flow = Dataflow(body)
    for operator in flow.free_operators:
        if constant := _fold(flow, operator):
            flow.replace(constant)
    return flow.nodes


def _fold(flow: Dataflow, operator: Operator) -> Constant | None:
    """Floats are only moved or dequantized. Whatever would make many more elements is left to the device."""
    operands = []
    for tensor in operator.inputs:
        if (known := flow.constant(tensor)) is None:
            return None
        operands.append(known)
    if not operands or len(operator.outputs) != 1:
        return None
    result = operator.outputs[0]
    if result.scaling or result.size > max(_SMALL, sum(values.size for values in operands)):
        return None
    values = _work_out(flow, operator, operands)
    if values is None:
        return None
    stored = Tensor(result.name, result.shape, result.element, np.asarray(values, result.element.dtype))
    return Constant(stored, result, operators=(operator,))
