"""Shape rules of the operators that move values."""

from tosa_deploy.graph.model import DYNAMIC
from tosa_deploy.graph.shapes.common import (
    Rule,
    as_declared,
    checked_axis,
    checked_each,
    checked_ints,
    checked_value,
    first_shape,
    times,
    unknown,
)
from tosa_deploy.graph.site import RuleError, Shape, Site, differ, shape_text, shapes_differ


def concat(site: Site) -> list[Shape]:
    shapes = [tensor.shape for tensor in site.operator.inputs]
    if not shapes:
        raise RuleError("arity", "there is nothing to concatenate")
    axis = checked_axis(site)
    if axis is None:
        if other := next((shape for shape in shapes if len(shape) != len(shapes[0])), None):
            raise RuleError(
                "operand-shape", f"{shape_text(shapes[0])} and {shape_text(other)} differ in rank"
            )
        return [unknown(len(shapes[0]))]
    result = (*shapes[0][:axis], DYNAMIC, *shapes[0][axis + 1 :])
    for shape in shapes[1:]:
        if shapes_differ(shape, result):
            message = f"{shape_text(shapes[0])} and {shape_text(shape)} may differ only along axis {axis}"
            raise RuleError("operand-shape", message)
        result = (*map(max, shape[:axis], result), DYNAMIC, *map(max, shape[axis + 1 :], result[axis + 1 :]))
    extents = [shape[axis] for shape in shapes]
    return [(*result[:axis], DYNAMIC if DYNAMIC in extents else sum(extents), *result[axis + 1 :])]


def pad(site: Site) -> list[Shape]:
    shape = first_shape(site)
    padding = checked_each(site, "padding", 2 * len(shape), least=0)
    return [tuple(map(_padded, shape, padding[::2], padding[1::2]))]


def _padded(extent: int, low: int | None, high: int | None) -> int:
    return DYNAMIC if extent == DYNAMIC or low is None or high is None else extent + low + high


def reshape(site: Site) -> list[Shape]:
    """One extent may be -1, as converters write it: it takes what the others leave."""
    name = site.spec.inputs[-1].name
    shape, wanted = first_shape(site), site.ints(name)
    if wanted is None:
        return [] if name in site.doubted else [unknown(site.tensor(name).size)]
    given = [extent for extent in wanted if extent != DYNAMIC]
    if len(given) < len(wanted) - 1 or min(given, default=1) < 1:
        raise RuleError("value-range", f"{name} is {list(wanted)}, but each extent must be 1 or more")
    size = times(*shape)
    if size == DYNAMIC:
        return [wanted]
    result = tuple(size // times(*given) if extent == DYNAMIC else extent for extent in wanted)
    if times(*result) != size:
        message = f"the {size} elements of {shape_text(shape)} do not make the shape {list(wanted)}"
        raise RuleError("operand-shape", message)
    return [checked_value(result)]


def reverse(site: Site) -> list[Shape]:
    checked_axis(site)
    return [first_shape(site)]


def slice_(site: Site) -> list[Shape]:
    """A size may be -1, as converters write it: all the rest of that axis."""
    source = site.operator.inputs[0]
    rank = len(source.shape)
    start, size = checked_each(site, "start", rank, least=0), checked_each(site, "size", rank)
    if small := [length for length in size if length is not None and DYNAMIC != length < 1]:
        site.fault("value-range", f"size is {size}, but no value may be below 1", small[0], 1)
        size = [length if length and length > 0 else None for length in size]
    if source.scaling and start and start[-1] and start[-1] % source.scaling.size:
        site.fault("block-size", f"the slice starts at {start[-1]}, inside a block of the last axis")
    return [tuple(_sliced(site, axis, start[axis], size[axis]) for axis in range(rank))]


def _sliced(site: Site, axis: int, start: int | None, size: int | None) -> int:
    extent = first_shape(site)[axis]
    if size is None:
        return DYNAMIC
    if start is None or extent == DYNAMIC:
        return size
    end = start + max(size, 1)
    if end > extent:
        message = f"along axis {axis} the slice ends at {end}, past the input's {extent}"
        site.fault("value-range", message, end, extent)
        return DYNAMIC
    return extent - start if size == DYNAMIC else size


def tile(site: Site) -> list[Shape]:
    shape = first_shape(site)
    multiples = checked_each(site, "multiples", len(shape), least=1)
    return [tuple(times(extent, count or DYNAMIC) for extent, count in zip(shape, multiples, strict=True))]


def transpose(site: Site) -> list[Shape]:
    shape = first_shape(site)
    perms = checked_ints(site, "perms", len(shape))
    if perms is None:
        return []
    if sorted(perms) != list(range(len(shape))):
        site.fault("axis", f"perms is {list(perms)}, but must hold each of 0 to {len(shape) - 1} once")
        return [unknown(len(shape))]
    if site.operator.inputs[0].scaling and perms[-1] != len(shape) - 1:
        site.fault("block-size", f"perms is {list(perms)}, but the axis of the blocks must stay last")
    return [tuple(shape[axis] for axis in perms)]


def scatter(site: Site) -> list[Shape]:
    written, rows = site.dims["W"], site.dims["K"]
    if differ(written, rows) and written > rows:
        message = f"{written} rows are written into {rows}, but none may be written twice"
        site.fault("operand-shape", message, written, rows)
    return as_declared(site)


def row_gather(site: Site) -> list[Shape]:
    (count,) = checked_ints(site, "row_count", 1, least=1) or (DYNAMIC,)
    site.dims["ROWS"] = times(site.dims["W"], count)
    return as_declared(site)


RULES: dict[str, Rule] = {
    "slice": slice_,
    **{rule.__name__: rule for rule in (concat, pad, reshape, reverse, tile, transpose, scatter, row_gather)},
}
