"""What the shape rules share."""

from collections.abc import Callable
from math import prod

from tosa_deploy.graph.model import DYNAMIC
from tosa_deploy.graph.site import RuleError, Shape, Site, shape_text

Rule = Callable[[Site], list[Shape]]

SHAPE_VALUE_BITS = 63


def as_declared(site: Site) -> list[Shape]:
    """The results as the entry declares them, from the symbols bound so far."""
    return [
        tuple(site.dims.get(symbol, DYNAMIC) for symbol in result.dims or ()) for result in site.spec.outputs
    ]


def first_shape(site: Site) -> Shape:
    return site.operator.inputs[0].shape


def times(*extents: int) -> int:
    return DYNAMIC if DYNAMIC in extents else prod(extents)


def broadcast_shapes(shapes: list[Shape], what: str) -> Shape:
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    listing = " and ".join(map(shape_text, shapes))
    if len(set(map(len, shapes))) > 1:
        raise RuleError("broadcast", f"the {what} {listing} differ in rank")
    result = []
    for axis, extents in enumerate(zip(*shapes, strict=True)):
        stretched = set(extents) - {1, DYNAMIC}
        if len(stretched) > 1:
            raise RuleError("broadcast", f"the {what} {listing} differ along axis {axis}")
        result.append(stretched.pop() if stretched else min(extents))
    return tuple(result)


def checked_value(value: Shape) -> Shape:
    """A computed shape, which must be one that a constant could hold."""
    if not all(-(1 << SHAPE_VALUE_BITS) <= extent < 1 << SHAPE_VALUE_BITS for extent in value):
        raise RuleError("value-range", "the computed shape does not fit in 64 bits")
    return value


def checked_axis(site: Site) -> int:
    axis: int = site.operator.attrs["axis"]
    rank = len(first_shape(site))
    if not 0 <= axis < rank:
        raise RuleError("axis", f"axis is {axis}, but must be from 0 to {rank - 1}", axis, rank - 1)
    return axis


def checked_ints(site: Site, name: str, count: int, least: int | None = None) -> Shape | None:
    """`count` integers of an attribute or operand, none below `least`; None if unknown until run time."""
    values = site.ints(name)
    length = site.tensor(name).size if values is None else len(values)
    if length != count:
        raise RuleError("value-count", f"{name} has {length} values, but must have {count}", length, count)
    if values and least is not None and min(values) < least:
        message = f"{name} is {list(values)}, but no value may be below {least}"
        raise RuleError("value-range", message, min(values), least)
    return values
