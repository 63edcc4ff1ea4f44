"""The 32-bit fixed-point functions of TFLite's reference kernels, with every rounding in its place.

"Qn" is a number with n integer bits, and so 31 - n bits of fraction.
"""

import math

from tosa_deploy.importers.lowerings.words import Operand, Words

LARGEST, SMALLEST = 2**31 - 1, -(2**31)


def _constant(real: float, integer_bits: int = 0) -> int:
    return round(math.ldexp(real, 31 - integer_bits))


def divide_by_power(x: Words, bits: Operand) -> Words:
    """x / 2**bits, with halves rounded away from zero."""
    if isinstance(bits, int):
        return (x + (x >> 31)).rounded(bits) if bits else x
    return (bits > 0).choose((x + (x >> 31)).rounded(bits), x)


def multiply_by_power(x: Words, bits: int) -> Words:
    """x * 2**bits, saturated."""
    limit = LARGEST >> bits
    return (x > limit).choose(LARGEST, x.at_least(~limit) << bits)


def exponential(x: Words, integer_bits: int) -> Words:
    """Of x <= 0 with up to 5 integer bits, in Q0."""
    fraction_bits = 31 - integer_bits
    quarter = 1 << fraction_bits - 2
    near = (x & quarter - 1) - quarter
    result, rest = _exponential_near_zero(near << integer_bits), near - x
    for power in range(-2, integer_bits):
        is_set = (rest & 1 << fraction_bits + power) > 0
        result = is_set.choose(result.times(_constant(math.exp(-(2.0**power)))), result)
    return x.equals(0).choose(LARGEST, result)


def _exponential_near_zero(x: Words) -> Words:
    """Four terms of the series around -1/8, for x from -1/4 to 0."""
    x = x + _constant(1 / 8)
    square = x.times(x)
    higher = (divide_by_power(square.times(square), 2) + square.times(x)).times(_constant(1 / 3))
    centre = _constant(math.exp(-1 / 8))
    return (x + divide_by_power(higher + square, 1)).times(centre) + centre


def reciprocal(x: Words) -> Words:
    """1 / x in Q2, for x from 1/2 to 1 in Q0, by Newton's method."""
    estimate = x.times(_constant(-32 / 17, 2)) + _constant(48 / 17, 2)
    for _ in range(3):
        estimate = estimate + estimate.times(_constant(1, 2) - estimate.times(x)) * 4
    return estimate


def _halfway_to_one(x: Words) -> Words:
    return (x >> 1) + _constant(1 / 2)


def one_over_one_plus(x: Words) -> Words:
    return multiply_by_power(reciprocal(_halfway_to_one(x)), 1)


def logistic(x: Words, integer_bits: int) -> Words:
    upper = one_over_one_plus(exponential(-abs(x), integer_bits))
    return x.equals(0).choose(_constant(1 / 2), (x > 0).choose(upper, LARGEST - upper))


def tanh(x: Words, integer_bits: int) -> Words:
    doubled = exponential(-abs(x), integer_bits + 1)
    size = multiply_by_power(reciprocal(_halfway_to_one(doubled)) - _constant(1, 2), 2)
    return x.equals(0).choose(0, (x > 0).choose(size, -size))


def inverse_root(x: Words) -> tuple[Words, Words]:
    """1 / sqrt(x) of an integer, as a multiplier in Q0 and a shift to the right. 0 counts as 1."""
    wide = x.at_least(2)
    pairs = (wide.leading_zeros() - 1 >> 1) - 1
    half = divide_by_power((pairs < 0).choose(wide >> 2, wide << pairs.at_least(0) * 2) >> 1, 1)
    estimate = (half & 0) + _constant(1, 3)
    for _ in range(5):
        cube = multiply_by_power(estimate.times(estimate).times(estimate), 6)
        estimate = multiply_by_power(estimate.times(_constant(1.5, 3)) - half.times(cube), 3)
    multiplier = estimate.times(_constant(math.sqrt(0.5))) << (pairs - 11).at_least(0)
    return (x > 1).choose(multiplier, LARGEST), (11 - pairs).at_least(0)


def logarithm(x: Words, integer_bits: int, result_bits: int) -> Words:
    """Of x >= 1. It takes out the nearest half power of two, and a rational function gives the rest."""
    root_half, fourth_root = _constant(math.sqrt(0.5)), 2**0.25
    fraction_bits = 30 - result_bits
    quarter = 1 << fraction_bits - 2

    zeros = x.leading_zeros()
    first = multiply_by_power((x << zeros - 1).times(root_half), 1)
    first_power = (integer_bits - zeros << fraction_bits) + quarter
    room = x.times(root_half).leading_zeros() - 1
    second = (room >= zeros).choose(LARGEST, x << room)
    second_power = (integer_bits - room << fraction_bits) - quarter
    rest, power = first.at_most(second), first_power.at_least(second_power)

    centre = _constant(1 / fourth_root)
    mean, gap = (rest - centre).rounded(1) + centre, (rest - centre) * 2
    square = gap.times(gap)
    numerator = gap.times(rest) + gap.times(square).times(_constant(11 / 240 * fourth_root))
    factor = gap + _constant(2 / fourth_root - fourth_root) + square.times(_constant(fourth_root / 20))
    inverse = one_over_one_plus(mean.times(factor) + gap.times(_constant(fourth_root / 4)))
    total = power.times(_constant(math.log(2))) + divide_by_power(numerator, result_bits + 1).times(inverse)
    return multiply_by_power(total, 1)
