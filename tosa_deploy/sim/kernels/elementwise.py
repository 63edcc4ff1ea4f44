"""Arithmetic, logic and comparisons, element by element."""

import math
import operator
from collections.abc import Callable

import numpy as np

from tosa_deploy.sim.kernels.kernel_site import Compute, KernelSite, kernel, plain, zero_point
from tosa_deploy.sim.numerics import Range, as_unsigned, integer_range, narrow
from tosa_deploy.sim.requirements import require, require_within
from tosa_deploy.spec.elements import Array, Element

plain("BITWISE_AND", np.bitwise_and)
plain("BITWISE_OR", np.bitwise_or)
plain("BITWISE_XOR", np.bitwise_xor)
plain("BITWISE_NOT", np.invert)
plain("LOGICAL_AND", np.logical_and)
plain("LOGICAL_OR", np.logical_or)
plain("LOGICAL_XOR", np.logical_xor)
plain("LOGICAL_NOT", np.logical_not)
plain("EQUAL", np.equal)
plain("GREATER", np.greater)
plain("GREATER_EQUAL", np.greater_equal)
plain("SELECT", np.where)
plain("CEIL", np.ceil)
plain("FLOOR", np.floor)


def _in_float64(name: str, function: Callable[..., Array]) -> None:
    """Register a function that is computed in float64 and rounded once."""

    @kernel(name)
    def prepare(site: KernelSite) -> Compute:
        element = site.output.element
        return lambda *operands: narrow(function(*(x.astype(np.float64) for x in operands)), element)


def _erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.ravel()), np.float64, x.size).reshape(x.shape)


def _pow(x: Array, y: Array) -> Array:
    defined = np.isfinite(x) & np.isfinite(y) & ((x > 0) | ((x == 0) & (y > 0)))
    require(defined, "{} to the power {} is not defined", x, y)
    return np.asarray(np.power(x, y))


_in_float64("COS", np.cos)
_in_float64("ERF", _erf)
_in_float64("EXP", np.exp)
_in_float64("LOG", np.log)
_in_float64("POW", _pow)
_in_float64("RECIPROCAL", np.reciprocal)
_in_float64("RSQRT", lambda x: 1 / np.sqrt(x))
_in_float64("SIGMOID", lambda x: 1 / (1 + np.exp(-x)))
_in_float64("SIN", np.sin)
_in_float64("TANH", np.tanh)


def checked_add(a: Array, b: Array) -> Array:
    total: Array = a + b
    if not _is_lone_and_exact(total, operator.add, a, b):
        require((a ^ total) & (b ^ total) >= 0, f"{{}} + {{}} overflows int{total.itemsize * 8}", a, b)
    return total


def checked_subtract(a: Array, b: Array) -> Array:
    difference: Array = a - b
    if not _is_lone_and_exact(difference, operator.sub, a, b):
        require((a ^ b) & (a ^ difference) >= 0, f"{{}} - {{}} overflows int{difference.itemsize * 8}", a, b)
    return difference


def _is_lone_and_exact(result: Array, exact: Callable[[int, int], int], a: Array, b: Array) -> bool:
    """A lone element, such as a loop's counter, is checked many times faster in Python's integers."""
    return result.size == 1 and result.item() == exact(a.item(), b.item())


@kernel("ADD")
def add(site: KernelSite) -> Compute:
    if site.output.element.is_float:
        return np.add
    a, b = site.range(0), site.range(1)
    return np.add if site.proves(Range(a.low + b.low, a.high + b.high)) else checked_add


@kernel("SUB")
def subtract(site: KernelSite) -> Compute:
    if site.output.element.is_float:
        return np.subtract
    a, b = site.range(0), site.range(1)
    return np.subtract if site.proves(Range(a.low - b.high, a.high - b.low)) else checked_subtract


@kernel("MUL", parameters=1)
def multiply(site: KernelSite, shift: Array) -> Compute:
    require_within("the shift", shift, 0, 63 if site.input.element is Element.INT32 else 0)
    if site.output.element.is_float:
        return np.multiply
    bits, dtype = int(shift.item()), site.output.element.dtype
    corners = [(a * b + (1 << bits >> 1)) >> bits for a in site.range(0) for b in site.range(1)]
    safe = site.proves(Range(min(corners), max(corners)))
    if bits == 0:
        return lambda a, b: np.multiply(a, b, dtype=dtype)  # Keeps the low bits, as specified.

    half, limits = 1 << (bits - 1), integer_range(Element.INT32)

    def compute(a: Array, b: Array) -> Array:
        if (
            a.size == b.size == 1
            and limits.low <= (lone := (a.item() * b.item() + half) >> bits) <= limits.high
        ):
            return np.array(lone, dtype, ndmin=a.ndim)
        # Shifting in two steps rounds alike, and cannot overflow int64.
        exact = ((np.multiply(a, b, dtype=np.int64) >> (bits - 1)) + 1) >> 1
        result: Array = exact.astype(dtype)
        if not safe:
            require(result == exact, f"{{}} * {{}} >> {bits} overflows int32", a, b)
        return result

    return compute


@kernel("INTDIV")
def divide(site: KernelSite) -> Compute:
    element = site.output.element

    def compute(a: Array, b: Array) -> Array:
        require(b != 0, "the divisor is zero")
        require((a != integer_range(element).low) | (b != -1), f"{{}} / -1 overflows {element}", a)
        return np.asarray((a - np.fmod(a, b)) // b)  # Rounds towards zero.

    return compute


def _negatable(x: Array, element: Element) -> Array:
    require(x != integer_range(element).low, f"negating {{}} overflows {element}", x)
    return x


@kernel("ABS")
def absolute(site: KernelSite) -> Compute:
    element = site.input.element
    return np.abs if element.is_float else lambda x: np.abs(_negatable(x, element))


@kernel("NEGATE", parameters=2)
def negate(site: KernelSite, input_zp: Array, output_zp: Array) -> Compute:
    element = site.input.element
    offset = zero_point(input_zp, element) + zero_point(output_zp, element)
    if element.is_float:
        return np.negative
    if element.bits >= 32:
        return lambda x: -_negatable(x, element)
    return lambda x: (offset - x.astype(np.int32)).clip(*integer_range(element)).astype(element.dtype)


@kernel("CLZ")
def count_leading_zeros(site: KernelSite) -> Compute:
    bits = site.input.element.bits
    site.proves(Range(0, bits))
    powers = np.array([1 << bit for bit in range(bits)], f"u{bits // 8}")
    return lambda x: (bits - powers.searchsorted(as_unsigned(x), "right")).astype(x.dtype)


def _shift(site: KernelSite, compute: Callable[[Array, Array], Array]) -> Compute:
    legal = Range(0, site.input.element.bits - 1)
    if legal.holds(site.range(1)):
        return compute

    def checked(x: Array, amount: Array) -> Array:
        if amount.size > 1 or not 0 <= amount.item() <= legal.high:
            require(as_unsigned(amount) <= legal.high, f"the shift {{}} is outside 0..{legal.high}", amount)
        return compute(x, amount)

    return checked


@kernel("LOGICAL_LEFT_SHIFT")
def shift_left(site: KernelSite) -> Compute:
    return _shift(site, np.left_shift)


@kernel("LOGICAL_RIGHT_SHIFT")
def shift_right(site: KernelSite) -> Compute:
    return _shift(site, lambda x, amount: (as_unsigned(x) >> as_unsigned(amount)).view(x.dtype))


@kernel("ARITHMETIC_RIGHT_SHIFT")
def shift_right_arithmetic(site: KernelSite) -> Compute:
    x, least = site.range(0), max(site.range(1).low, 0)
    site.proves(Range(min(x.low, 0) >> least, (max(x.high, 0) >> least) + 1))
    one = np.ones((), site.input.element.dtype)

    def rounding(x: Array, amount: Array) -> Array:
        last_bit_out = ((x + x) >> amount) & one
        return np.asarray((x >> amount) + last_bit_out)

    return _shift(site, rounding if site.attrs["round"] else np.right_shift)
