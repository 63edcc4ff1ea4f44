"""Shape rules of the operators that take block-scaled values and their scales as separate tensors."""

from collections.abc import Sequence

from tosa_deploy.graph.model import DYNAMIC, Tensor
from tosa_deploy.graph.shapes.common import Rule, as_declared, first_shape
from tosa_deploy.graph.shapes.rearranging import reshape, row_gather
from tosa_deploy.graph.shapes.windows import convolution
from tosa_deploy.graph.site import RuleError, Shape, Site, differ, shape_text, shapes_differ

_BLOCK_SIZE = 32


def _check_block_size(site: Site, scaled: bool) -> None:
    given, wanted = site.attribute("block_size"), f"BLOCK_SIZE_{_BLOCK_SIZE if scaled else 1}"
    if given not in (wanted, None):
        message = f"block_size is {given}, but must be {wanted} {'with' if scaled else 'without'} scales"
        site.fault("block-size", message)


def _scale_shape(site: Site, shape: Shape) -> Shape:
    if not shape:
        raise RuleError("operand-rank", "a tensor of rank 0 cannot be divided into blocks", 0, 1)
    if shape[-1] == DYNAMIC:
        return shape
    if shape[-1] % _BLOCK_SIZE:
        message = f"the last axis of {shape_text(shape)} is not a whole number of blocks of {_BLOCK_SIZE}"
        if not any(fault.code == "block-size" and "last axis" in str(fault) for fault in site.faults):
            site.fault("block-size", message)
        return (*shape[:-1], DYNAMIC)
    return (*shape[:-1], shape[-1] // _BLOCK_SIZE)


def _check_scales(site: Site, tensors: Sequence[Tensor]) -> None:
    """`tensors` are values, each followed by its scales. A fault in their dimensions explains any misfit."""
    is_explained = any(fault.code in ("operand-shape", "operand-rank") for fault in site.faults)
    _check_block_size(site, scaled=True)
    if is_explained or not site.doubted.isdisjoint(site.inputs):
        return
    for values, scales in zip(tensors[::2], tensors[1::2], strict=True):
        if shapes_differ(scales.shape, wanted := _scale_shape(site, values.shape)):
            message = f"the scales of {shape_text(values.shape)} are {shape_text(scales.shape)}"
            site.fault("operand-shape", f"{message}, but must be {shape_text(wanted)}")


def _has_scales(site: Site) -> bool:
    """Checks the first operand: a list of values alone, or of values and scales."""
    name = site.spec.inputs[0].name
    tensors = site.inputs[name]
    if len(tensors) not in (1, 2):
        raise RuleError(
            "arity", f"{name} has {len(tensors)} tensors, but must be values, or values and scales"
        )
    if len(tensors) == 2:
        _check_scales(site, tensors)
    else:
        _check_block_size(site, scaled=False)
    return len(tensors) == 2


def block_scaled_convolution(site: Site) -> list[Shape]:
    _check_scales(site, site.operator.inputs[:4])
    return convolution(site)


def block_scaled_matmul(site: Site) -> list[Shape]:
    _check_scales(site, site.operator.inputs)
    own, batch = site.dims["D"], site.dims["N"]
    if own != 1 and differ(own, batch):
        site.fault("operand-shape", f"B has batch {own}, but must have 1 or A's {batch}", own, batch)
    return as_declared(site)


def from_blocks(site: Site) -> list[Shape]:
    _check_scales(site, site.operator.inputs)
    return [first_shape(site)]


def to_blocks(site: Site) -> list[Shape]:
    _check_block_size(site, scaled=True)
    return [first_shape(site), _scale_shape(site, first_shape(site))]


def block_scaled_reshape(site: Site) -> list[Shape]:
    scaled = _has_scales(site)
    shapes = reshape(site)
    return [*shapes, *(_scale_shape(site, shape) for shape in shapes if scaled)]


def block_scaled_row_gather(site: Site) -> list[Shape]:
    scaled, source = _has_scales(site), first_shape(site)
    if len(source) != 3:
        raise RuleError(
            "operand-rank", f"values has rank {len(source)}, but must be [N, K, C]", len(source), 3
        )
    if differ(source[0], batch := site.dims["N"]):
        raise RuleError(
            "operand-shape", f"N is {batch} in indices, but {source[0]} in values", batch, source[0]
        )
    row_gather(site)
    shape = (max(source[0], batch), site.dims["ROWS"], source[2])
    return [shape, _scale_shape(site, shape)] if scaled else [shape]


RULES: dict[str, Rule] = {
    rule.__name__: rule
    for rule in (
        block_scaled_convolution,
        block_scaled_matmul,
        from_blocks,
        to_blocks,
        block_scaled_reshape,
        block_scaled_row_gather,
    )
}
