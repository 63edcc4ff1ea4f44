"""Shape rules of the operators that slide a window or take products of matrices."""

from tosa_deploy.graph.model import DYNAMIC
from tosa_deploy.graph.shapes.common import Rule, as_declared, broadcast_shapes, checked_ints, times
from tosa_deploy.graph.site import RuleError, Shape, Site, differ, shape_text

_AXIS_NAMES = {"D": "depth", "H": "height", "W": "width"}
_LARGEST_RESIZED_SIDE = 16383
_LARGEST_SCALE_NUMERATOR = 2048
_LARGEST_SHRINK = 16


def _steps(span: int, step: int, axis: str, step_name: str = "stride") -> int:
    """The number of positions in a span, which the step must divide exactly."""
    if span < 0:
        message = f"the window overhangs the padded input's {_AXIS_NAMES[axis]} by {-span}"
        raise RuleError("window", message)
    if span % step:
        message = (
            f"along the {_AXIS_NAMES[axis]}, {step_name} {step} does not divide the {span} to be covered"
        )
        raise RuleError("window", message)
    return span // step + 1


def _slide(site: Site, axes: str, kernel: Shape, dilation: Shape | None) -> None:
    stride = checked_ints(site, "stride", len(axes), least=1)
    pad = checked_ints(site, "pad", 2 * len(axes), least=0)
    if stride is None or pad is None or dilation is None:
        return
    for index, axis in enumerate(axes):
        extent = site.dims["I" + axis]
        if DYNAMIC not in (extent, kernel[index]):
            padded = extent + pad[2 * index] + pad[2 * index + 1]
            span = padded - 1 - (kernel[index] - 1) * dilation[index]
            site.dims["O" + axis] = _steps(span, stride[index], axis)


def _check_bias(site: Site) -> None:
    length, channels = site.dims["BC"], site.dims["OC"]
    if length != 1 and differ(length, channels):
        message = (
            f"bias has {length} values, but must have 1 or one for each of the {channels} output channels"
        )
        raise RuleError("operand-shape", message, length, channels)


def pool(site: Site) -> list[Shape]:
    kernel = checked_ints(site, "kernel", 2, least=1)
    pad = checked_ints(site, "pad", 4, least=0)
    for index, amount in enumerate(pad or ()):
        if kernel and amount >= kernel[index // 2]:
            message = f"pad[{index}] is {amount}, but must be less than the kernel's {kernel[index // 2]}"
            raise RuleError("value-range", message, amount, kernel[index // 2] - 1)
    _slide(site, "HW", kernel or (DYNAMIC, DYNAMIC), (1, 1))
    return as_declared(site)


def convolution(site: Site) -> list[Shape]:
    axes = "DHW" if "KD" in site.dims else "HW"
    _check_bias(site)
    kernel = tuple(site.dims["K" + axis] for axis in axes)
    _slide(site, axes, kernel, checked_ints(site, "dilation", len(axes), least=1))
    return as_declared(site)


def depthwise_convolution(site: Site) -> list[Shape]:
    site.dims["OC"] = times(site.dims["C"], site.dims["M"])
    return convolution(site)


def transposed_convolution(site: Site) -> list[Shape]:
    _check_bias(site)
    stride = checked_ints(site, "stride", 2, least=1) or ()
    out_pad = checked_ints(site, "out_pad", 4) or ()
    for index, axis in enumerate("HW"):
        extent, kernel = site.dims["I" + axis], site.dims["K" + axis]
        pads = out_pad[2 * index : 2 * index + 2]
        if kernel != DYNAMIC and min(pads) <= -kernel:
            message = (
                f"out_pad is {list(out_pad)}, which crops the whole kernel {_AXIS_NAMES[axis]} of {kernel}"
            )
            raise RuleError("value-range", message, min(pads), 1 - kernel)
        if DYNAMIC not in (extent, kernel):
            site.dims["O" + axis] = result = (extent - 1) * stride[index] + sum(pads) + kernel
            if result < 1:
                raise RuleError("window", f"out_pad is {list(out_pad)}, which leaves no {_AXIS_NAMES[axis]}")
    return as_declared(site)


def matmul(site: Site) -> list[Shape]:
    """As TOSA 1.1 has it: the axes before the last two broadcast, counted from the end."""
    left, right = site.tensor("A").shape, site.tensor("B").shape
    for name, shape in (("A", left), ("B", right)):
        if len(shape) < 2:
            raise RuleError(
                "operand-rank", f"{name} has rank {len(shape)}, which is no matrix", len(shape), 2
            )
    columns, depth = right[-2:] if site.spec.name == "MATMUL_T" else right[:-3:-1]
    if differ(left[-1], depth):
        message = f"A {shape_text(left)} sums over {left[-1]} values, but B {shape_text(right)} over {depth}"
        raise RuleError("operand-shape", message, depth, left[-1])
    rank = max(len(left), len(right))
    batches = [(1,) * (rank - len(shape)) + shape[:-2] for shape in (left, right)]
    return [(*broadcast_shapes(batches, "batches"), left[-2], columns)]


def fourier(site: Site) -> list[Shape]:
    for axis in "HW":
        extent = site.dims[axis]
        if extent != DYNAMIC and extent.bit_count() != 1:
            raise RuleError("operand-shape", f"the {_AXIS_NAMES[axis]} is {extent}, not a power of two")
    return as_declared(site)


def real_fourier(site: Site) -> list[Shape]:
    if site.dims["W"] != DYNAMIC:
        site.dims["OW"] = site.dims["W"] // 2 + 1
    return fourier(site)


def _check_range(name: str, value: int, least: int, most: int) -> None:
    if not least <= value <= most:
        message = f"{name} is {value}, but must be from {least} to {most}"
        raise RuleError("value-range", message, value, least if value < least else most)


def resize(site: Site) -> list[Shape]:
    scale, offset, border = checked_ints(site, "scale", 4, least=1), site.ints("offset"), site.ints("border")
    for index, axis in enumerate("HW"):
        extent, side = site.dims["I" + axis], _AXIS_NAMES[axis]
        if extent != DYNAMIC:
            _check_range(f"the input's {side}", extent, 1, _LARGEST_RESIZED_SIDE)
        if scale is None or offset is None or border is None:
            continue
        numerator, denominator = scale[2 * index : 2 * index + 2]
        reach = _LARGEST_SHRINK * numerator
        _check_range(f"the {side}'s scale numerator", numerator, 1, _LARGEST_SCALE_NUMERATOR)
        _check_range(f"the {side}'s scale denominator", denominator, 1, reach - 1)
        _check_range(f"offset[{index}]", offset[index], -numerator, reach - 1)
        _check_range(f"border[{index}]", border[index], -reach, numerator - 1)
        if extent != DYNAMIC:
            span = (extent - 1) * numerator - offset[index] + border[index]
            site.dims["O" + axis] = _steps(span, denominator, axis, "the scale's denominator")
            _check_range(f"the output's {side}", site.dims["O" + axis], 1, _LARGEST_RESIZED_SIDE)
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
