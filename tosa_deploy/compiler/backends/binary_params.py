"""The parameters of kernels/fused/td_binary.h."""

from collections.abc import Sequence
from typing import get_args

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.calls import Call, Overlap
from tosa_deploy.compiler.ir import Binary, Narrowing, Node, Scale, Widening
from tosa_deploy.compiler.ir.elementwise import Operation
from tosa_deploy.compiler.ir.walks import BINARY_RANK, Stride
from tosa_deploy.compiler.program import width

WORD = 0xFFFFFFFF
"""The kernels compute modulo 2^32."""
OPERATION_CODES = {name: code for code, name in enumerate(get_args(Operation))}


def _pack_scale(scale: Scale) -> bytes:
    rounding = (1 << (scale.shift - 1)) + (scale.rounds_twice << 30)
    return abi.SCALE.pack(
        multiplier=scale.multiplier,
        right=scale.shift - 31,
        doubled=scale.rounds_twice,
        rounding=(rounding & WORD, rounding >> 32),
    )


def pack_widening(widening: Widening) -> bytes:
    return abi.WIDENING.pack(
        factor=widening.factor & WORD,
        offset=widening.offset & WORD,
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


def pack_axes(axes: Sequence[Stride]) -> list[bytes]:
    every = [*axes, *[(1, (0, 0))] * (BINARY_RANK - len(axes))]
    return [abi.BINARY_AXIS.pack(extent=extent, strides=strides) for extent, strides in every]


def in_place_overlaps(node: Node) -> list[Overlap]:
    return [Overlap(side) for side, source in enumerate(node.reads) if source.size == node.writes[0].size]


def binary_call(kernel: str, binary: Binary) -> Call:
    params = abi.BINARY.pack(
        axes=pack_axes(binary.axes),
        width=width(binary.output),
        operation=OPERATION_CODES[binary.operation],
        inputs=[pack_widening(binary.first), pack_widening(binary.second)],
        output=pack_narrowing(binary.epilogue),
    )
    return Call(abi.KERNELS[kernel], binary.reads, binary.writes, params, overlaps=in_place_overlaps(binary))
