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


def unknown(rank: int) -> Shape:
    return (DYNAMIC,) * rank


def broadcast_shapes(site: Site, shapes: list[Shape], what: str) -> Shape:
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    listing = " and ".join(map(shape_text, shapes))
    if len(set(map(len, shapes))) > 1:
        raise RuleError("broadcast", f"the {what} {listing} differ in rank")
    result, clashes = [], []
    for axis, extents in enumerate(zip(*shapes, strict=True)):
        stretched = set(extents) - {1, DYNAMIC}
        if len(stretched) > 1:
            clashes.append(f"axis {axis}")
        result.append(DYNAMIC if len(stretched) > 1 else stretched.pop() if stretched else min(extents))
    if clashes:
        site.fault("broadcast", f"the {what} {listing} differ along {' and '.join(clashes)}")
    return tuple(result)


def checked_value(value: Shape) -> Shape:
    """A computed shape, which must be one that a constant could hold."""
    if not all(-(1 << SHAPE_VALUE_BITS) <= extent < 1 << SHAPE_VALUE_BITS for extent in value):
        raise RuleError("value-range", "the computed shape does not fit in 64 bits")
    return value


def checked_axis(site: Site) -> int | None:
    axis: int | None = site.attribute("axis")
    rank = len(first_shape(site))
    if axis is None or 0 <= axis < rank:
        return axis
    site.fault("axis", f"axis is {axis}, but must be from 0 to {rank - 1}", axis, rank - 1)
    return None


def checked_each(site: Site, name: str, count: int, least: int | None = None) -> list[int | None]:
    """`count` integers of an attribute or operand, with None for each that is unknown or below `least`."""
    if name in site.doubted:
        return [None] * count
    values = site.ints(name)
    length = site.tensor(name).size if values is None else len(values)
    if length != count:
        site.fault("value-count", f"{name} has {length} values, but must have {count}", length, count)
        site.doubted.add(name)
    if values and least is not None and min(values) < least:
        message = f"{name} is {list(values)}, but no value may be below {least}"
        site.fault("value-range", message, min(values), least)
    if values is None or length != count:
        return [None] * count
    return [None if least is not None and value < least else value for value in values]


def checked_ints(site: Site, name: str, count: int, least: int | None = None) -> Shape | None:
    """The same, but None unless all are known."""
    known = tuple(value for value in checked_each(site, name, count, least) if value is not None)
    return known if len(known) == count and name not in site.doubted else None
