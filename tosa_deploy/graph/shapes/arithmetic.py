"""Rules of the operators that compute shapes. Each also works out its result's value, where it can."""

import operator
from collections.abc import Callable

from tosa_deploy.graph.model import DYNAMIC
from tosa_deploy.graph.shapes.common import (
    SHAPE_VALUE_BITS,
    Rule,
    checked_axis,
    checked_ints,
    checked_value,
    first_shape,
)
from tosa_deploy.graph.site import LONGEST_SHAPE, RuleError, Shape, Site

# Each operator's function, and the least value that each of its operands may hold.
_ARITHMETIC: dict[str, tuple[Callable[..., int], tuple[int | None, ...]]] = {
    "ADD_SHAPE": (operator.add, (None, None)),
    "SUB_SHAPE": (operator.sub, (None, None)),
    "MUL_SHAPE": (operator.mul, (None, None)),
    "MAX_SHAPE": (max, (None, None)),
    "MIN_SHAPE": (min, (None, None)),
    "MOD_SHAPE": (operator.mod, (0, 1)),
    "DIV_FLOOR_SHAPE": (operator.floordiv, (0, 1)),
    "DIV_CEIL_SHAPE": (lambda dividend, divisor: -(-dividend // divisor), (0, 1)),
    "EXP2_SHAPE": (lambda exponent: 1 << min(exponent, SHAPE_VALUE_BITS), (0,)),
    "LOG2_FLOOR_SHAPE": (lambda value: value.bit_length() - 1, (1,)),
    "LOG2_CEIL_SHAPE": (lambda value: (value - 1).bit_length(), (1,)),
}


def shape_arithmetic(site: Site) -> list[Shape]:
    function, floors = _ARITHMETIC[site.operator.name]
    (length,) = first_shape(site)
    operands = [
        checked_ints(site, name, length, least) for name, least in zip(site.inputs, floors, strict=True)
    ]
    known = [values for values in operands if values is not None]
    if len(known) == len(operands):
        site.value = checked_value(tuple(map(function, *known)))
    return [(length,)]


def dim(site: Site) -> list[Shape]:
    axis = checked_axis(site)
    extent = DYNAMIC if axis is None else first_shape(site)[axis]
    site.value = None if extent == DYNAMIC else checked_value((extent,))
    return [(1,)]


def concat_shape(site: Site) -> list[Shape]:
    parts = site.operator.inputs
    if not parts:
        raise RuleError("arity", "there is nothing to concatenate")
    if any(part.size == 0 for part in parts):
        raise RuleError("operand-shape", "an empty shape cannot be concatenated")
    length = sum(part.size for part in parts)
    if length <= LONGEST_SHAPE:
        joined = tuple(value for part in parts for value in site.values_of(part) or ())
        site.value = joined if len(joined) == length else None
    return [(length,)]


def slice_shape(site: Site) -> list[Shape]:
    start, size = checked_ints(site, "start", 1, least=0), checked_ints(site, "size", 1, least=1)
    if any(site.ints(name) is None and name not in site.doubted for name in ("start", "size")):
        site.fault("value-range", "start and size must be constants")
    if start is None or size is None:
        return [size or (DYNAMIC,)]
    end, (length,) = start[0] + size[0], first_shape(site)
    if end > length:
        raise RuleError("value-range", f"the slice ends at {end}, past the input's {length}", end, length)
    values = site.ints("input")
    site.value = values and values[start[0] : end]
    return [size]


def equal_shapes(site: Site) -> list[Shape]:
    (length,) = first_shape(site)
    first, second = site.ints("input1") or (), checked_ints(site, "input2", length) or ()
    for pair in zip(first, second, strict=False):
        if pair[0] != pair[1] and not (site.attribute("allow_broadcast") is not False and 1 in pair):
            raise RuleError("operand-shape", f"the shapes {list(first)} and {list(second)} are not equal")
    return []


RULES: dict[str, Rule] = {
    rule.__name__: rule for rule in (shape_arithmetic, dim, concat_shape, slice_shape, equal_shapes)
}
