"""Multipliers and shifts for RESCALE: those that converters write, and the rest of what is legal."""

from math import frexp

STYLES = ("usual", "coarse", "sixteen", "coarse sixteen", "saturating", "ties", "extreme", "mixed")
"""Simplest first. `mixed` gives each channel a style of its own."""


def multiplier_bits(chance, style):
    """31 for a RESCALE with `scale32`, and 15 for one without."""
    if style in ("usual", "coarse"):
        return 31
    return 15 if "sixteen" in style or chance.random() < 0.3 else 31


def fixed_point(chance, style, scale, bound, bits):
    """A multiplier and a shift for about `scale`, whose REQUIREs hold for magnitudes up to `bound`."""
    if style == "mixed":
        style = STYLES[chance.integers(len(STYLES) - 1)]
    if style == "saturating":
        scale *= 2.0 ** chance.choice([1, 2, 3, chance.integers(4, 20)])
    least_shift = max(int(bound).bit_length() + 1, 2) if bits == 31 else 2
    fraction, exponent = frexp(min(scale, (2**31 - 2**16) / (bound + 1)))
    multiplier, shift = int(fraction * 2**bits), bits - exponent
    if style == "ties":
        multiplier = 1 << (bits - 1)
    if style.startswith("coarse") or (style in ("ties", "saturating") and chance.random() < 0.5):
        dropped = int(chance.integers(0, max(min(shift - least_shift, bits - 1), 0) + 1))
        multiplier, shift = multiplier >> dropped, shift - dropped
    if style == "extreme" and chance.random() < 0.3:
        largest = min((1 << bits) - 1, (2**31 - 2**16 << least_shift) // (int(bound) + 1))
        ends = [(0, least_shift), (0, 62), (1, least_shift), (largest, least_shift), (multiplier, 62)]
        multiplier, shift = ends[chance.integers(len(ends))]
        multiplier = min(multiplier, largest)
    if shift > 62:
        multiplier, shift = multiplier >> (shift - 62), 62
    return multiplier, max(shift, least_shift)


def far_tie(chance, room, bits):
    """A sum within `room`, and a multiplier and a shift that take it to a small number and a half.

    As a bias it reaches the largest sums and shifts, and the output still shows the sign of the rest.
    """
    odd = 2 * int(chance.integers(0, 20)) + 1
    exponent = max(int(room // odd).bit_length() - 1 - int(chance.choice([0, 0, 1, 2, 6])), 1)
    raised = min(int(chance.choice([bits - 1, bits - 1, 7])), 61 - exponent)
    return int(chance.choice([-odd, odd])) << exponent, 1 << raised, exponent + 1 + raised
