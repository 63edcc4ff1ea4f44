"""The U85's NPU_OP_ELEMENTWISE."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tosa_deploy.npu.model.commands import Registers, mode, numbered
from tosa_deploy.npu.model.faults import Fault
from tosa_deploy.npu.model.feature_maps import broadcast_shape, output_shape
from tosa_deploy.npu.model.memory import Integers, Memory
from tosa_deploy.npu.model.scaling import Rounding, leading_zeros, scaled
from tosa_deploy.npu.model.steps import Step
from tosa_deploy.npu.model.u85.operands import Operand, operand, scale_of
from tosa_deploy.npu.model.u85.output import kernel_step

Function = Callable[..., Integers]

_KINDS = {
    **numbered(0, "", "MUL ADD SUB MIN MAX LRELU ABS CLZ SHR SHL LSR DIV"),
    **numbered(16, "CMP_", "EQ NE GE GT"),
    **numbered(33, "", "AND OR XOR NOT - - - - - AND_NOT"),
}
_UNARY = ("LRELU", "ABS", "CLZ", "NOT")
_UNSCALED_INPUTS = ("MUL", "DIV", "LRELU")
_UNSCALED_OUTPUTS = ("SHR", "SHL", "LSR", "DIV")


def _quotient(a: Integers, b: Integers) -> Integers:
    if not b.all():
        raise Fault("it divides by zero")
    return np.asarray(np.sign(a) * np.sign(b) * (np.abs(a) // np.abs(b)))


def _comparison(holds: np.ufunc) -> Function:
    """True is all ones."""
    return lambda a, b: -np.asarray(holds(a, b), np.int64)


_FUNCTIONS: dict[str, Function] = {
    "MUL": np.multiply,
    "ADD": np.add,
    "SUB": np.subtract,
    "MIN": np.minimum,
    "MAX": np.maximum,
    "ABS": np.abs,
    "CLZ": leading_zeros,
    "DIV": _quotient,
    "CMP_EQ": _comparison(np.equal),
    "CMP_NE": _comparison(np.not_equal),
    "CMP_GE": _comparison(np.greater_equal),
    "CMP_GT": _comparison(np.greater),
    "AND": np.bitwise_and,
    "OR": np.bitwise_or,
    "XOR": np.bitwise_xor,
    "NOT": np.invert,
    "AND_NOT": lambda a, b: a & ~b,
}


def elementwise(registers: Registers, parameter: int) -> Step:
    kind = mode("element-wise operation", parameter, _KINDS)
    mode("for an element-wise operation, IFM_UPSCALE", registers["IFM_UPSCALE"], {0: None})
    names = ("IFM",) if kind in _UNARY else ("IFM", "IFM2")
    operands = [_operand(registers, name, kind) for name in names]
    bits, rescale = 8 * operands[0].dtype.itemsize, scale_of(registers, "OFM")
    function = _function(registers, kind, bits, rescale.rounding)
    if kind in _UNSCALED_OUTPUTS:
        rescale = replace(rescale, scale=1, shift=0)
    elif kind == "MUL" and bits == 32:
        rescale = replace(rescale, scale=1)

    def compute(memory: Memory) -> Integers:
        return rescale(function(*(one.read(memory) for one in operands)))

    return kernel_step(registers, operands, [], compute, pointwise=True)


def _operand(registers: Registers, name: str, kind: str) -> Operand:
    flags = mode(f"{name}_BROADCAST", registers[f"{name}_BROADCAST"], dict(enumerate(range(9))))
    plain = operand(registers, name, broadcast_shape(output_shape(registers), flags))
    if plain.dtype.itemsize > 4:
        raise Fault(f"an element-wise operation takes at most 32 bits, and the {name} has 64")
    if kind in _UNSCALED_INPUTS or plain.dtype.itemsize == 4:
        return plain
    scale = scale_of(registers, name)
    return replace(plain, read=lambda memory: scale(plain.read(memory)))


def _function(registers: Registers, kind: str, bits: int, rounding: Rounding) -> Function:
    if kind == "LRELU":
        above, below = scale_of(registers, "IFM"), scale_of(registers, "IFM2")
        return lambda a: np.where(a < 0, below(a), above(a))
    if kind == "SHR":
        return lambda a, b: scaled(a, 1, b & 63, rounding)
    if kind == "LSR":
        return lambda a, b: ((a & (1 << bits) - 1) >> (b & 63)).astype(f"i{bits // 8}").astype(np.int64)
    if kind == "SHL":
        return lambda a, b: (a << (b & 63)).astype(np.int32).astype(np.int64)
    return _FUNCTIONS[kind]
