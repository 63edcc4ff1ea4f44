"""Each operator's rule. Those that are not listed only move values, and must be exact."""

from collections.abc import Callable
from math import pi

import numpy as np

from tosa_deploy.comparator.precision.blocks import from_blocks
from tosa_deploy.comparator.precision.dot_product import DOT_PRODUCTS, dot_product
from tosa_deploy.comparator.precision.reference import ResultSite, same, ulp, within
from tosa_deploy.sim.numerics import float_format
from tosa_deploy.spec.elements import Array, Element

Rule = tuple[str, Callable[[ResultSite, Array], Array]]
"""A name for reports, and a function that says which elements of a result are acceptable."""


def _ulps(count: float) -> Rule:
    def rule(site: ResultSite, actual: Array) -> Array:
        return within(site.element, site.reference, actual, count * ulp(site.element, site.reference))

    return f"{count:g} ulp" if count else "exact", rule


def _absolute(bound_of: Callable[[ResultSite], Array]) -> Rule:
    def rule(site: ResultSite, actual: Array) -> Array:
        bound = bound_of(site)
        if site.operator.name in ("SIGMOID", "TANH", "EXP"):  # Their results at infinity are given exactly.
            bound = np.where(np.isinf(site.x), 0, bound)
        return within(site.element, site.reference, actual, bound)

    return "absolute error bound", rule


def _exp_ulps(site: ResultSite, exponent: Array) -> Array:
    return np.asarray((3 if site.element is Element.FP32 else 1) + 2 * np.abs(exponent))


def _pow_bound(site: ResultSite) -> Array:
    x, y = site.operands
    exponent = y * np.log(x)
    product_error = site.bound(exponent, 5.5, np.abs(0.55 * y))
    bound = site.reference * np.expm1(product_error) + site.bound(
        site.reference, _exp_ulps(site, exponent + product_error)
    )
    return np.where((x == 0) | (y == 0), 0, bound)


def _product_bound(site: ResultSite) -> Array:
    form, count = float_format(site.element), site.x.shape[site.operator.attrs["axis"]]
    growth = np.expm1(count * np.log1p(2.0 ** (-form.fraction_bits - 1)))
    return np.asarray(np.maximum(np.abs(site.reference), form.smallest_normal) * growth)


def _resize_bound(site: ResultSite) -> Array:
    largest = np.nanmax(np.abs(site.x), initial=0)
    # Twenty ulps of the largest fp8 value would allow any result at all.
    rounding = ulp(site.element, site.reference) if site.element.bits == 8 else site.bound(largest, 20)
    return np.asarray(np.maximum(rounding, 0.006 * largest))


def _cast(site: ResultSite, actual: Array) -> Array:
    """Between floats, rounding towards zero is allowed too."""
    source, step = site.operator.inputs[0], ulp(site.element, site.reference)
    if source.scaling:
        return from_blocks(site, actual)
    return within(site.element, site.reference, actual, step / 2, step if source.element.is_float else None)


EXACT: Rule = ("exact", lambda site, actual: same(site.reference, actual))
RULES: dict[str, Rule] = {
    **dict.fromkeys(("ARGMAX", "ARGMIN", "EQUAL", "GREATER", "GREATER_EQUAL"), EXACT),
    **dict.fromkeys(("ABS", "NEGATE", "CLAMP", "MAXIMUM", "MINIMUM"), _ulps(0)),
    **dict.fromkeys(("REDUCE_MAX", "REDUCE_MIN", "MAX_POOL2D", "MAX_POOL2D_ADAPTIVE"), _ulps(0)),
    **dict.fromkeys(("ADD", "SUB", "MUL", "CEIL", "FLOOR"), _ulps(0.5)),
    "RECIPROCAL": _ulps(1),
    "RSQRT": _ulps(2),
    "ERF": _ulps(5),
    "SIGMOID": _absolute(lambda site: site.bound(site.reference, 2 * (1 + np.abs(site.x)))),
    "TANH": _absolute(lambda site: site.bound(site.reference, 4 * _exp_ulps(site, site.x), 0.5)),
    "EXP": _absolute(lambda site: site.bound(site.reference, _exp_ulps(site, site.x))),
    "LOG": _absolute(lambda site: site.bound(site.reference, 5, 0.5)),
    "COS": _absolute(lambda site: site.bound(1 + np.abs(site.x), 1, divisor=2)),
    "SIN": _absolute(
        lambda site: np.maximum(
            site.bound(site.x, 2, divisor=2), pi * float_format(site.element).smallest_normal
        )
    ),
    "POW": _absolute(_pow_bound),
    "REDUCE_PRODUCT": _absolute(_product_bound),
    "RESIZE": _absolute(_resize_bound),
    "CAST": ("cast rounding", _cast),
    "CAST_FROM_BLOCK_SCALED": ("cast rounding", from_blocks),
    **dict.fromkeys(DOT_PRODUCTS, ("dot product", dot_product)),
}
"""Being listed also lets a device take subnormal operands for zero."""
