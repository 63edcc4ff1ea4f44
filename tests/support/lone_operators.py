"""Graphs of the single integer operators that recurrent cells and 16x8 models leave unfused, with inputs."""

import numpy as np

from tosa_deploy.graph.builder import Builder

INTEGERS = ("int8", "int16", "int32")
BINARY = ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "BITWISE_AND", "BITWISE_OR")
SHIFTS = ("LOGICAL_LEFT_SHIFT", "ARITHMETIC_RIGHT_SHIFT")


def _values(chance, shape, element, bits=32):
    limit = min(1 << (bits - 1), -int(np.iinfo(element).min))
    values = chance.integers(-limit, limit, shape) >> chance.integers(0, 2, shape) * chance.integers(
        0, 12, shape
    )
    values.flat[:2] = -limit, limit - 1
    return values.astype(element)


def _start(seed, element, bits=32):
    chance, builder = np.random.default_rng(seed), Builder()
    x = _values(chance, (2, 1 + seed % 3, 4 + 7 * seed % 23), element, bits)
    return chance, builder, builder.input("x", x.shape, element), x


def _finish(builder, result, x):
    builder.output(result, "y")
    return builder.build(), {"x": x}


def rescale(seed):
    """Between int8 and itself, or int16 and itself, a fused kernel would take it."""
    source, result = [(a, b) for a in INTEGERS for b in INTEGERS if a != b or a == "int32"][seed % 7]
    least_shift = (12, 20, 31, 33)[seed // 7 % 4] if source == "int32" else (17, 26)[seed // 7 % 2]
    chance, builder, tensor, x = _start(seed, source, min(least_shift, 32))
    count = x.shape[-1] if seed % 3 else 1
    multipliers = chance.integers(1 << 30, 1 << 31, count) >> chance.integers(0, 2, count) * max(
        32 - least_shift, 0
    )
    shifts = least_shift + chance.integers(0, 22, count)
    zero_points = (int(chance.integers(-128, 128)) * (element == "int8") for element in (source, result))
    attrs = {"rounding_mode": ("DOUBLE_ROUND", "SINGLE_ROUND")[seed % 5 % 2], "per_channel": count > 1}
    operands = (tensor, multipliers.tolist(), shifts.tolist(), *zero_points)
    return _finish(builder, builder.op("RESCALE", *operands, result=result, scale32=True, **attrs), x)


def binary(seed):
    name = (*BINARY, *SHIFTS, SHIFTS[1])[seed % 10]
    chance, builder, tensor, x = _start(seed, "int32", 16 if name == "MUL" else 31)
    shape = [extent if chance.integers(0, 2) else 1 for extent in x.shape]
    other = chance.integers(*((0, 32) if name in SHIFTS else (-30000, 30000)), shape).astype(np.int32)
    attrs = {"round": seed % 10 == 9} if name == SHIFTS[1] else {}
    return _finish(builder, builder.op(name, tensor, other, **attrs), x)


def cast(seed):
    source, result = [(a, b) for a in INTEGERS for b in INTEGERS if a != b][seed % 6]
    _, builder, tensor, x = _start(seed, source)
    return _finish(builder, builder.op("CAST", tensor, result=result), x)


def reduce_sum(seed):
    _, builder, tensor, x = _start(seed, "int32", 26)
    return _finish(builder, builder.op("REDUCE_SUM", tensor, axis=(2, 0, 2)[seed % 3]), x)


def products(seed):
    chance, builder = np.random.default_rng(seed), Builder()
    x, channels = _values(chance, (1, 1 + seed % 2, 2, 3 + 13 * seed), "int8"), 4 + 3 * seed
    weights = _values(chance, (channels, 1, 1, x.shape[-1]), "int8")
    bias = _values(chance, (2 + channels,), "int32", 30)[2 : 3 if seed == 3 else None]
    operands = (builder.input("x", x.shape, "int8"), weights, bias, int(chance.integers(-128, 128)), 0)
    return _finish(builder, builder.op("CONV2D", *operands), x)


LONE_OPERATORS = {
    rescale: ("helium_rescale", 28),
    binary: ("helium_map", 20),
    cast: ("helium_map", 6),
    reduce_sum: ("helium_sum", 6),
    products: ("helium_products", 6),
}
"""The kernel that runs each on Helium, and the number of seeds that cover its forms."""
