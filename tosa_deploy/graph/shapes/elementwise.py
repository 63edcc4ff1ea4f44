"""Shape rules of element-wise operators and reductions."""

from tosa_deploy.graph.model import DYNAMIC
from tosa_deploy.graph.shapes.common import Rule, broadcast_shapes, checked_axis, first_shape, unknown
from tosa_deploy.graph.site import Shape, Site, differ
from tosa_deploy.spec.elements import Element

_TABLE_SIZES = {Element.INT8: 256, Element.INT16: 513}


def same(site: Site) -> list[Shape]:
    return [first_shape(site)]


def broadcast(site: Site) -> list[Shape]:
    shapes = [site.tensor(operand.name).shape for operand in site.spec.inputs if operand.dims is None]
    return [broadcast_shapes(site, shapes, "operands")]


def table(site: Site) -> list[Shape]:
    element, size = site.tensor("table").element, site.dims["SIZE"]
    if "table" not in site.mistyped and differ(size, wanted := _TABLE_SIZES.get(element, DYNAMIC)):
        message = f"the table has {size} entries, but one of {element} must have {wanted}"
        site.fault("operand-shape", message, size, wanted)
    return same(site)


def rescale(site: Site) -> list[Shape]:
    shape, per_channel = first_shape(site), site.attribute("per_channel")
    if per_channel and not shape:
        site.fault("operand-rank", "input has rank 0, so it has no channels for per_channel", 0, 1)
        return [shape]
    count, wanted = site.dims["NC"], shape[-1] if per_channel else 1
    if per_channel is not None and differ(count, wanted):
        reason = "one for each channel" if per_channel else "as per_channel is false"
        message = f"multiplier and shift have {count} values, but must have {wanted}, {reason}"
        site.fault("operand-shape", message, count, wanted)
    return [shape]


def reduce(site: Site) -> list[Shape]:
    shape, axis = first_shape(site), checked_axis(site)
    return [unknown(len(shape)) if axis is None else (*shape[:axis], 1, *shape[axis + 1 :])]


def drop_axis(site: Site) -> list[Shape]:
    shape, axis = first_shape(site), checked_axis(site)
    return [unknown(len(shape) - 1) if axis is None else shape[:axis] + shape[axis + 1 :]]


RULES: dict[str, Rule] = {
    rule.__name__: rule for rule in (same, broadcast, table, rescale, reduce, drop_axis)
}
