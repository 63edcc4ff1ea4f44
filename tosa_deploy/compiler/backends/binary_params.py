"""The parameters of kernels/fused/td_binary.h."""

from typing import get_args

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.calls import Call, Overlap
from tosa_deploy.compiler.ir import Binary, Narrowing, Scale, Widening
from tosa_deploy.compiler.ir.elementwise import Operation
from tosa_deploy.compiler.program import width

_WORD = 0xFFFFFFFF
"""The kernels compute modulo 2^32."""
_RANK = 4


def _pack_scale(scale: Scale) -> bytes:
    rounding = (1 << (scale.shift - 1)) + (scale.rounds_twice << 30)
    return abi.SCALE.pack(
        multiplier=scale.multiplier,
        right=scale.shift - 31,
        doubled=scale.rounds_twice,
        rounding=(rounding & _WORD, rounding >> 32),
    )


def pack_widening(widening: Widening) -> bytes:
    return abi.WIDENING.pack(
        factor=widening.factor & _WORD,
        offset=widening.offset & _WORD,
        scaled=widening.scale is not None,
        scale=_pack_scale(widening.scale or Scale(0, 31, False)),
    )


def pack_narrowing(narrowing: Narrowing) -> bytes:
    return abi.NARROWING.pack(
        left=narrowing.left,
        scale=_pack_scale(narrowing.scale),
        zero_point=narrowing.zero_point,
        minimum=narrowing.minimum,
        maximum=narrowing.maximum,
    )


def binary_call(kernel: str, binary: Binary) -> Call:
    axes = [*binary.axes, *[(1, (0, 0))] * (_RANK - len(binary.axes))]
    params = abi.BINARY.pack(
        axes=[abi.BINARY_AXIS.pack(extent=extent, strides=strides) for extent, strides in axes],
        width=width(binary.output),
        operation=get_args(Operation).index(binary.operation),
        inputs=[pack_widening(binary.first), pack_widening(binary.second)],
        output=pack_narrowing(binary.epilogue),
    )
    overlaps = [
        Overlap(side) for side, source in enumerate(binary.reads) if source.size == binary.output.size
    ]
    return Call(abi.KERNELS[kernel], binary.reads, [binary.output], params, overlaps=overlaps)
