"""Layers that are dot products: convolution, fully connected and matmul."""

import numpy as np

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends.helium import blocks
from tosa_deploy.compiler.backends.helium.blocks import BLOCK, SUMS, divide_up
from tosa_deploy.compiler.backends.layer_params import folded_bias
from tosa_deploy.compiler.calls import Call, Overlap
from tosa_deploy.compiler.ir import Convolution, Matmul, Window
from tosa_deploy.compiler.program import width
from tosa_deploy.spec.elements import Array

_VECTOR = 16
_GROUP = 4
_MAX_MATMUL_COLUMNS = 0xFFFF // 7


def lower_convolution(layer: Convolution, spare_bytes: int) -> Call | None:
    if not blocks.can_run(layer):
        return None
    window = blocks.along_rows(layer.window)
    in_place, is_wide = _reads_in_place(window), not blocks.sums_fit(layer)
    if window.pixels == 1 and in_place and not is_wide and window.rows.pad == window.columns.pad == 0:
        return _dense(layer)
    size = width(layer.input)
    patch = divide_up(window.taps * window.channels * size, 4) * 4
    line = window.columns.out if in_place else window.pixels
    # Each pixel of a chunk costs lead or scratch. Half of the room is left for the window's own lead.
    chunk = _chunk(line, spare_bytes // 2 // (layer.out_channels * size if in_place else patch))
    starts, ends = blocks.pieces(window.pixels, line, chunk)
    rescale, scales = blocks.pack_rescale(layer.epilogue, size)
    if is_wide:
        constants = _wide_constants(layer)
    else:
        constants = _blocks(blocks.channel_weights(layer), folded_bias(layer), size), scales
    geometry = blocks.pack_window(window, layer.out_channels, layer.input_zero_point)
    return Call(
        KERNELS["helium_convolve_wide" if is_wide else "helium_convolve"],
        [layer.input, *constants],
        [layer.output],
        abi.MVE_CONVOLUTION.pack(window=geometry, rescale=rescale, chunk=chunk),
        scratch=0 if in_place else chunk * patch,
        overlaps=blocks.overlap(
            window, window.channels * size, layer.out_channels * size, ends, starts if in_place else ends
        ),
    )


def lower_matmul(layer: Matmul) -> Call | None:
    if layer.columns > _MAX_MATMUL_COLUMNS or not blocks.can_rescale(layer):
        return None
    rescale, scales = blocks.pack_rescale(layer.epilogue, 1)
    params = abi.MVE_MATMUL.pack(
        rescale=rescale,
        batch=layer.batch,
        rows=layer.rows,
        depth=layer.depth,
        columns=layer.columns,
        a_zero_point=layer.left_zero_point,
        b_zero_point=layer.right_zero_point,
    )
    return Call(
        KERNELS["helium_matmul"],
        [layer.left, layer.right, scales],
        [layer.output],
        params,
        scratch=4 * layer.rows + BLOCK * (4 + divide_up(layer.depth, _VECTOR) * _VECTOR),
    )


def _reads_in_place(window: Window) -> bool:
    rows, columns = window.rows, window.columns
    inside = all(axis.pad <= 0 and axis.starts()[-1] + axis.kernel <= axis.size for axis in (rows, columns))
    return rows.kernel == 1 and columns.dilation == 1 and inside


def _chunk(line: int, affordable: int) -> int:
    """How many pixels of a line to compute together: an even number, and about as many each time."""
    most = min(max(affordable & ~1, 2), SUMS)
    evenly = divide_up(line, divide_up(line, most))
    return min(evenly + evenly % 2, line)


def _blocks(weights: Array, bias: Array, size: int) -> bytes:
    """[channel, weight] in the layout of td_mve_dot.h."""
    lanes = _VECTOR // size
    vectors = blocks.pad_axis(weights, 1, lanes).reshape(len(bias), -1, lanes)
    groups = 2 * divide_up(len(bias), BLOCK)
    return blocks.interleave(
        groups, (blocks.in_blocks(bias), "<i4"), (blocks.in_blocks(vectors).swapaxes(2, 3), "i1")
    )


def _wide_constants(layer: Convolution) -> tuple[bytes, bytes]:
    """The weights and the endings of td_mve_convolve_wide.c."""
    weights = blocks.pad_axis(blocks.pad_axis(blocks.channel_weights(layer), 0, _GROUP), 1, _VECTOR // 2)
    groups = weights.reshape(len(weights) // _GROUP, _GROUP, -1, _VECTOR // 2).swapaxes(1, 2)
    multipliers, shifts = layer.epilogue.multipliers, layer.epilogue.shifts
    offsets = layer.bias * multipliers + (1 << (shifts - 1))
    endings = blocks.interleave(len(shifts), (offsets, "<i8"), (multipliers, "<i4"), (shifts, "<i4"))
    return groups.astype(np.int8).tobytes(), endings


def _dense(layer: Convolution) -> Call:
    size, weights, bias = width(layer.input), blocks.channel_weights(layer), folded_bias(layer)
    rest = len(bias) % BLOCK
    whole = len(bias) - rest
    packed = _blocks(weights[:whole], bias[:whole], size) if whole else b""
    if rest:
        rows = blocks.pad_axis(weights[whole:], 1, _VECTOR // size)
        packed += blocks.interleave(rest, (bias[whole:], "<i4"), (rows, "i1"))
    rescale, scales = blocks.pack_rescale(layer.epilogue, size)
    # The kernel has written this many channels when it reads the input for the last time.
    written = whole if rest else (whole - 1) // (SUMS * BLOCK) * SUMS * BLOCK
    return Call(
        KERNELS["helium_dense"],
        [layer.input, packed, scales],
        [layer.output],
        abi.MVE_DENSE.pack(rescale=rescale, depth=weights.shape[1], channels=len(bias), width=size),
        overlaps=[Overlap(0, written * size)],
    )
