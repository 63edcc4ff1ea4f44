"""td_dsp_binary.c, for the sums, products and maxima whose ranges allow its short forms."""

from dataclasses import replace

import numpy as np

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.backends.binary_params import OPERATION_CODES, WORD, in_place_overlaps, pack_axes
from tosa_deploy.compiler.backends.dsp.common import LANES
from tosa_deploy.compiler.calls import Call
from tosa_deploy.compiler.ir import Binary, Scale, Widening
from tosa_deploy.compiler.program import width
from tosa_deploy.spec.elements import Array

_LEAST_SHIFT = 32
_HALF_RANGE = 1 << 30
_LONGEST_ROW = 1 << 20
"""The kernel polls only between rows."""
_FORMS = {"ADD": ((0, 0), (1, 0), (1, 1)), "MAXIMUM": ((0, 0), (1, 0)), "MUL": ((0, 0), (0, 1))}
"""Whether the input's scale, and the output's, round twice."""


def lower(node: Binary, spare_bytes: int) -> list[Call] | None:
    if node.operation == "SUB" and node.second.scale is None:
        negated = Widening(node.second.source, -node.second.factor, -node.second.offset)
        node = replace(node, operation="ADD", second=negated)
    if node.operation not in _FORMS or not LANES <= node.axes[0][0] * width(node.output) <= _LONGEST_ROW:
        return None
    for choice in (node, node.swapped()):
        if choice.axes[0][1][0] == 1 and choice.second.scale is None and (params := _params(choice)):
            return [
                Call(
                    abi.KERNELS["dsp_binary"],
                    choice.reads,
                    choice.writes,
                    params,
                    overlaps=in_place_overlaps(choice),
                )
            ]
    return None


def _ends(widening: Widening) -> Array:
    limits = np.iinfo(widening.source.element.dtype)
    return np.array([limits.min, limits.max], np.int64)


def _can_double(values: Array) -> bool:
    return bool(values.min() >= -_HALF_RANGE and values.max() < _HALF_RANGE)


def _params(node: Binary) -> bytes | None:
    first, second, epilogue = node.first, node.second, node.epilogue
    outcomes = first.apply(_ends(first)), second.apply(_ends(second))
    if node.operation == "MUL":
        if (
            first.scale
            or (first.factor, second.factor, epilogue.left) != (1, 1, 0)
            or epilogue.scale.shift < _LEAST_SHIFT
        ):
            return None
        # Twice the product saturates, which must change no output.
        products = np.outer(*outcomes)
        nearest = products.clip(-_HALF_RANGE, _HALF_RANGE - 1)
        if np.abs(products).max() >= 1 << 31 or (epilogue.apply(products) != epilogue.apply(nearest)).any():
            return None
        scale, inputs_doubled = Scale(0, _LEAST_SHIFT, False), [False]
    else:
        # With no scale, one that changes nothing serves in either kind of rounding.
        inputs_doubled = [first.scale.rounds_twice] if first.scale else [False, True]
        first = replace(first, scale=first.scale or Scale(1 << 30, 30, False)).raised(_LEAST_SHIFT)
        epilogue = epilogue.raised(_LEAST_SHIFT)
        results = (
            outcomes[0][:, None] + outcomes[1] if node.operation == "ADD" else np.maximum.outer(*outcomes)
        )
        if (
            np.abs(outcomes).max() >= 1 << 31
            or epilogue.left > 30
            or not _can_double(results << epilogue.left)
        ):
            return None
        if not _can_double(_ends(first).astype(object) * first.factor + first.offset):
            return None
        assert first.scale
        scale, first = first.scale, replace(first, factor=2 * first.factor, offset=2 * first.offset)
    output_doubled = epilogue.scale.rounds_twice
    doubled = next(
        (each for each in inputs_doubled if (each, output_doubled) in _FORMS[node.operation]), None
    )
    if doubled is None or abs(_offset(epilogue.scale, epilogue.zero_point)) > _HALF_RANGE:
        return None
    return abi.BINARY.pack(
        axes=pack_axes(node.axes),
        width=width(node.output),
        operation=OPERATION_CODES[node.operation],
        inputs=[
            abi.WIDENING.pack(
                factor=side.factor & WORD,
                offset=side.offset & WORD,
                scaled=0,
                scale=_pack_scale(scale, doubled),
            )
            for side in (first, second)
        ],
        output=abi.NARROWING.pack(
            left=epilogue.left + 1,
            scale=_pack_scale(epilogue.scale, output_doubled, epilogue.zero_point),
            zero_point=0,
            minimum=epilogue.minimum,
            maximum=epilogue.maximum,
        ),
    )


def _offset(scale: Scale, zero_point: int) -> int:
    return (2 * zero_point + 1) << (scale.shift - 32)


def _pack_scale(scale: Scale, doubled: bool, zero_point: int = 0) -> bytes:
    rounding = _offset(scale, zero_point) & WORD, 0
    return abi.SCALE.pack(
        multiplier=scale.multiplier, right=scale.shift - 31, doubled=doubled, rounding=rounding
    )
