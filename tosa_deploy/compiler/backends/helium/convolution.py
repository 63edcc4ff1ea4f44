"""Layers that are dot products: convolution, fully connected and matmul."""

import numpy as np

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends.helium import blocks
from tosa_deploy.compiler.backends.helium.blocks import BLOCK, SUMS
from tosa_deploy.compiler.backends.layer_params import folded_bias
from tosa_deploy.compiler.calls import Call, Overlap
from tosa_deploy.compiler.ir import Convolution, Matmul, Products, Window
from tosa_deploy.compiler.multiples import divide_up, pad_axis, round_up
from tosa_deploy.compiler.program import width
from tosa_deploy.spec.elements import Array, Element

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
    patch = round_up(window.taps * window.channels * size, 4)
    line = window.columns.out if in_place else window.pixels
    # Each pixel of a chunk costs lead or scratch. Half of the room is left for the window's own lead.
    chunk = _chunk(line, spare_bytes // 2 // (layer.out_channels * size if in_place else patch))
    starts, ends = blocks.pieces(window.pixels, line, chunk)
    rescale, scales = blocks.pack_rescale(layer.epilogue, size)
    if is_wide:
        constants = _wide_constants(layer)
    else:
        constants = _dot_weights(blocks.channel_weights(layer), folded_bias(layer), size), scales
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


def lower_band(layer: Convolution, spare_bytes: int) -> Call | None:
    """The kernel of td_mve_band.h, where it takes fewer instructions than gathering each patch."""
    window, size = blocks.along_rows(layer.window), width(layer.input)
    rows, columns = window.rows, window.columns
    if (
        columns.dilation > 1
        or _reads_in_place(window)
        or not (blocks.can_run(layer) and blocks.sums_fit(layer))
    ):
        return None
    tap = window.channels * size
    patch, column = window.taps * tap, rows.kernel * tap
    gathered = _chunk(window.pixels, spare_bytes // 2 // patch)
    room = gathered * patch  # it takes no more scratch than the patches would
    chunk = _chunk(columns.out, (room - patch) // (columns.stride * column) + 1)
    reach = (chunk - 1) * columns.stride + columns.kernel
    patches = _patch_cost(window, tap, layer.out_channels, gathered)
    if reach * column > room or _band_cost(window, tap, layer.out_channels, chunk) >= patches:
        return None
    weights = layer.weights.reshape(layer.out_channels, rows.kernel, columns.kernel, -1).swapaxes(1, 2)
    rescale, scales = blocks.pack_rescale(layer.epilogue, size)
    geometry = blocks.pack_window(window, layer.out_channels, layer.input_zero_point)
    _, ends = blocks.pieces(window.pixels, columns.out, chunk)
    return Call(
        KERNELS["helium_convolve_band"],
        [
            layer.input,
            _dot_weights(weights.reshape(layer.out_channels, -1), folded_bias(layer), size),
            scales,
        ],
        [layer.output],
        abi.MVE_CONVOLUTION.pack(window=geometry, rescale=rescale, chunk=chunk),
        scratch=reach * column,
        overlaps=blocks.overlap(window, tap, layer.out_channels * size, ends, ends),
    )


def _chunk_cost(out_channels: int) -> int:
    """The instructions that start a chunk and its blocks."""
    return 110 + 75 * divide_up(out_channels, BLOCK)


def _patch_cost(window: Window, tap: int, out_channels: int, chunk: int) -> float:
    """About how many instructions a row of output takes besides its products and rescaling."""
    rows, columns = window.rows, window.columns
    vectors = divide_up(columns.kernel * tap, _VECTOR)
    starts = columns.starts()
    runs = 1 + int(((starts < 0) | (starts + columns.kernel > columns.size)).sum()) + columns.out / chunk
    copies = columns.out * rows.kernel * (6 if vectors == 1 else 7 + 3 * vectors)
    return copies + 120 * runs + columns.out / chunk * _chunk_cost(out_channels)


def _band_cost(window: Window, tap: int, out_channels: int, chunk: int) -> float:
    """As `_patch_cost`. A pixel that has no partner loads the weights for itself."""
    rows, columns = window.rows, window.columns
    chunks = divide_up(columns.out, chunk)
    copied = (columns.out - chunks) * columns.stride + chunks * columns.kernel
    moves = divide_up(rows.kernel, 8) if tap == 1 else rows.kernel * divide_up(tap, _VECTOR)
    alone = (
        columns.out % 2 * divide_up(out_channels, BLOCK) * (20 + 4 * divide_up(window.taps * tap, _VECTOR))
    )
    copies = moves * ((6 if tap < _VECTOR else 5) * copied + 10 * chunks)
    return copies + chunks * (_chunk_cost(out_channels) + 50) + alone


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
        scratch=4 * layer.rows + BLOCK * (4 + round_up(layer.depth, _VECTOR)),
    )


def _reads_in_place(window: Window) -> bool:
    rows, columns = window.rows, window.columns
    inside = all(axis.pad <= 0 and axis.starts()[-1] + axis.kernel <= axis.size for axis in (rows, columns))
    return rows.kernel == 1 and columns.dilation == 1 and inside


def _chunk(line: int, affordable: int) -> int:
    """How many pixels of a line to compute together: an even number, and about as many each time."""
    most = min(max(affordable & ~1, 2), SUMS)
    evenly = divide_up(line, divide_up(line, most))
    return min(round_up(evenly, 2), line)


def _dot_weights(weights: Array, bias: Array, size: int) -> bytes:
    """[channel, weight] in the layout of td_mve_dot.h."""
    lanes = _VECTOR // size
    vectors = pad_axis(weights, 1, lanes).reshape(len(bias), -1, lanes)
    groups = 2 * divide_up(len(bias), BLOCK)
    return blocks.interleave(
        groups, (blocks.in_blocks(bias), "<i4"), (blocks.in_blocks(vectors).swapaxes(2, 3), "i1")
    )


def _wide_constants(layer: Convolution) -> tuple[bytes, bytes]:
    """The weights and the endings of td_mve_convolve_wide.c."""
    weights = pad_axis(pad_axis(blocks.channel_weights(layer), 0, _GROUP), 1, _VECTOR // 2)
    groups = weights.reshape(len(weights) // _GROUP, _GROUP, -1, _VECTOR // 2).swapaxes(1, 2)
    multipliers, shifts = layer.epilogue.multipliers, layer.epilogue.shifts
    offsets = layer.bias * multipliers + (1 << (shifts - 1))
    endings = blocks.interleave(len(shifts), (offsets, "<i8"), (multipliers, "<i4"), (shifts, "<i4"))
    return groups.astype(np.int8).tobytes(), endings


def _dense(layer: Convolution) -> Call:
    size, weights, bias = width(layer.input), blocks.channel_weights(layer), folded_bias(layer)
    rest = len(bias) % BLOCK
    whole = len(bias) - rest
    packed = _dot_weights(weights[:whole], bias[:whole], size) if whole else b""
    if rest:
        rows = pad_axis(weights[whole:], 1, _VECTOR // size)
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


def lower_products(node: Products) -> Call | None:
    if node.own_inputs or node.input.element is not Element.INT8:
        return None
    channels, depth = node.weights.shape
    # The layout puts a block's even channels first, and this order undoes that.
    order = np.arange(round_up(channels, BLOCK)).reshape(-1, 2, 4).swapaxes(1, 2).ravel()
    weights, bias = (pad_axis(values, 0, BLOCK)[order] for values in (node.weights, node.folded_bias))
    params = abi.MVE_PRODUCTS.pack(rows=node.rows, depth=depth, channels=channels)
    return Call(KERNELS["helium_products"], [node.input, _dot_weights(weights, bias, 1)], node.writes, params)
