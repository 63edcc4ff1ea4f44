"""Shape rules of the operators that slide a window or take products of matrices."""

from collections.abc import Sequence

from tosa_deploy.graph.model import DYNAMIC
from tosa_deploy.graph.shapes.common import Rule, as_declared, broadcast_shapes, checked_each, times
from tosa_deploy.graph.site import Shape, Site, differ, shape_text

Values = Sequence[int | None]
"""With None for one that is unknown."""

_AXIS_NAMES = {"D": "depth", "H": "height", "W": "width"}
LARGEST_RESIZED_SIDE = 16383
LARGEST_SCALE_NUMERATOR = 2048
LARGEST_SHRINK = 16


def _steps(site: Site, span: int, step: int, axis: str, step_name: str = "stride") -> int:
    """The number of positions in a span, which the step must divide exactly."""
    side = _AXIS_NAMES[axis]
    if span < 0:
        site.fault("window", f"the window overhangs the padded input's {side} by {-span}")
    elif span % step:
        site.fault("window", f"along the {side}, {step_name} {step} does not divide the {span} to be covered")
    else:
        return span // step + 1
    return DYNAMIC


def _slide(site: Site, axes: str, kernel: Values, dilation: Values, pad: Values) -> None:
    strides = checked_each(site, "stride", len(axes), least=1)
    for axis, size, gap, stride, low, high in zip(
        axes, kernel, dilation, strides, pad[::2], pad[1::2], strict=True
    ):
        extent = site.dims["I" + axis]
        if size and gap and stride and low is not None and high is not None and DYNAMIC not in (extent, size):
            span = extent + low + high - 1 - (size - 1) * gap
            site.dims["O" + axis] = _steps(site, span, stride, axis)


def _check_bias(site: Site) -> None:
    length, channels = site.dims["BC"], site.dims["OC"]
    if length != 1 and differ(length, channels):
        message = (
            f"bias has {length} values, but must have 1 or one for each of the {channels} output channels"
        )
        site.fault("operand-shape", message, length, channels)
        site.dims["OC"] = DYNAMIC


def pool(site: Site) -> list[Shape]:
    kernel, pad = checked_each(site, "kernel", 2, least=1), checked_each(site, "pad", 4, least=0)
    for index, amount in enumerate(pad):
        if (size := kernel[index // 2]) and amount and amount >= size:
            message = f"pad[{index}] is {amount}, but must be less than the kernel's {size}"
            site.fault("value-range", message, amount, size - 1)
            kernel[index // 2] = None
    _slide(site, "HW", kernel, (1, 1), pad)
    return as_declared(site)


def convolution(site: Site) -> list[Shape]:
    axes = "DHW" if "KD" in site.dims else "HW"
    _check_bias(site)
    kernel = [site.dims["K" + axis] for axis in axes]
    dilation = checked_each(site, "dilation", len(axes), least=1)
    _slide(site, axes, kernel, dilation, checked_each(site, "pad", 2 * len(axes), least=0))
    return as_declared(site)


def depthwise_convolution(site: Site) -> list[Shape]:
    site.dims["OC"] = times(site.dims["C"], site.dims["M"])
    return convolution(site)


def transposed_convolution(site: Site) -> list[Shape]:
    _check_bias(site)
    strides, out_pad = checked_each(site, "stride", 2, least=1), checked_each(site, "out_pad", 4)
    for axis, stride, low, high in zip("HW", strides, out_pad[::2], out_pad[1::2], strict=True):
        extent, kernel, side = site.dims["I" + axis], site.dims["K" + axis], _AXIS_NAMES[axis]
        if kernel == DYNAMIC or low is None or high is None:
            continue
        if min(low, high) <= -kernel:
            message = f"out_pad is {out_pad}, which crops the whole kernel {side} of {kernel}"
            site.fault("value-range", message, min(low, high), 1 - kernel)
        elif stride and extent != DYNAMIC:
            if (result := (extent - 1) * stride + low + high + kernel) < 1:
                site.fault("window", f"out_pad is {out_pad}, which leaves no {side}")
            else:
                site.dims["O" + axis] = result
    return as_declared(site)


def matmul(site: Site) -> list[Shape]:
    """As TOSA 1.1 has it: the axes before the last two broadcast, counted from the end."""
    left, right = site.tensor("A").shape, site.tensor("B").shape
    for name, shape in (("A", left), ("B", right)):
        if len(shape) < 2:
            site.fault("operand-rank", f"{name} has rank {len(shape)}, which is no matrix", len(shape), 2)
            site.doubted.add(name)
    if min(len(left), len(right)) < 2:
        return []
    columns, depth = right[-2:] if site.spec.name == "MATMUL_T" else right[:-3:-1]
    if differ(left[-1], depth):
        message = f"A {shape_text(left)} sums over {left[-1]} values, but B {shape_text(right)} over {depth}"
        site.fault("operand-shape", message, depth, left[-1])
        if len(left) != len(right):
            site.doubted.add("B")
            return []
        columns = DYNAMIC  # B may be the wrong way round.
    rank = max(len(left), len(right))
    batches = [(1,) * (rank - len(shape)) + shape[:-2] for shape in (left, right)]
    batch = broadcast_shapes(site, batches, "batches")
    if batch.count(DYNAMIC) > sum(one.count(DYNAMIC) for one in batches):
        site.doubted.add("B")  # No later version would take these batches either.
    return [(*batch, left[-2], columns)]


def fourier(site: Site) -> list[Shape]:
    _check_powers_of_two(site)
    return as_declared(site)


def _check_powers_of_two(site: Site) -> None:
    for axis in "HW":
        extent = site.dims[axis]
        if extent != DYNAMIC and extent.bit_count() != 1:
            site.fault("operand-shape", f"the {_AXIS_NAMES[axis]} is {extent}, not a power of two")
            site.dims[axis] = DYNAMIC


def real_fourier(site: Site) -> list[Shape]:
    _check_powers_of_two(site)
    if site.dims["W"] != DYNAMIC:
        site.dims["OW"] = site.dims["W"] // 2 + 1
    return as_declared(site)


def _in_range(site: Site, name: str, value: int | None, least: int, most: int) -> int | None:
    if value is None or least <= value <= most:
        return value
    message = f"{name} is {value}, but must be from {least} to {most}"
    site.fault("value-range", message, value, least if value < least else most)
    return None


def _resized_side(site: Site, name: str, extent: int) -> int | None:
    return _in_range(site, name, None if extent == DYNAMIC else extent, 1, LARGEST_RESIZED_SIDE)


def resize(site: Site) -> list[Shape]:
    scale = checked_each(site, "scale", 4, least=1)
    offsets, borders = checked_each(site, "offset", 2), checked_each(site, "border", 2)
    for index, axis in enumerate("HW"):
        side = _AXIS_NAMES[axis]
        extent = _resized_side(site, f"the input's {side}", site.dims["I" + axis])
        up = _in_range(site, f"the {side}'s scale numerator", scale[2 * index], 1, LARGEST_SCALE_NUMERATOR)
        if up is None:
            continue
        reach = LARGEST_SHRINK * up
        down = _in_range(site, f"the {side}'s scale denominator", scale[2 * index + 1], 1, reach - 1)
        offset = _in_range(site, f"offset[{index}]", offsets[index], -up, reach - 1)
        border = _in_range(site, f"border[{index}]", borders[index], -reach, up - 1)
        if extent and down and offset is not None and border is not None:
            steps = _steps(site, (extent - 1) * up - offset + border, down, axis, "the scale's denominator")
            site.dims["O" + axis] = _resized_side(site, f"the output's {side}", steps) or DYNAMIC
    return as_declared(site)


RULES: dict[str, Rule] = {
    rule.__name__: rule
    for rule in (
        pool,
        convolution,
        depthwise_convolution,
        transposed_convolution,
        matmul,
        fourier,
        real_fourier,
        resize,
    )
}
