"""Shape rules: the one source of result shapes for the builder, for inference and for the checker.

A rule takes a `Site` whose operands have the ranks and shared dimensions that its entry declares. It returns
the results' shapes, with DYNAMIC for what it cannot tell, or raises RuleError.
"""

from tosa_deploy.graph.model import DYNAMIC, Tensor
from tosa_deploy.graph.shapes import arithmetic, blocks, elementwise, layout, windows
from tosa_deploy.graph.shapes.common import Rule, as_declared
from tosa_deploy.graph.site import LONGEST_SHAPE, RuleError, Shape, Site, differ, shape_text
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import Operand

RULES: dict[str, Rule] = {
    "as_declared": as_declared,
    **windows.RULES,
    **elementwise.RULES,
    **layout.RULES,
    **blocks.RULES,
    **arithmetic.RULES,
}


def infer_shapes(site: Site) -> list[Shape] | None:
    """None where no rule applies, or an operand has no rank or is a tensor where a shape belongs.

    The attributes must have been checked.
    """
    if site.spec.shape_rule is None or not all(tensor.ranked for tensor in site.operator.inputs):
        return None
    setters: dict[str, str] = {}
    for operand in site.spec.inputs:
        for tensor in site.inputs[operand.name]:
            if operand.types == ("shape",) and tensor.element is not Element.SHAPE:
                return None
            _bind_dims(site, operand, tensor, setters)
    return RULES[site.spec.shape_rule](site)


def _bind_dims(site: Site, operand: Operand, tensor: Tensor, setters: dict[str, str]) -> None:
    name, shape = operand.name, tensor.shape
    if tensor.element is Element.SHAPE and (len(shape) != 1 or not 0 <= shape[0] <= LONGEST_SHAPE):
        raise RuleError("operand-shape", f"{name} is a shape of impossible length {shape_text(shape)}")
    if len(shape) < operand.min_rank:
        raise RuleError("operand-rank", f"{name} has rank 0, but must have rank 1 or more", 0, 1)
    if operand.dims is None:
        return
    if len(shape) != len(operand.dims):
        message = f"{name} has rank {len(shape)}, but must be [{', '.join(operand.dims)}]"
        raise RuleError("operand-rank", message, len(shape), len(operand.dims))
    for symbol, extent in zip(operand.dims, shape, strict=True):
        if symbol.isdigit():
            if differ(extent, int(symbol)):
                message = f"{name} has {extent} values, but must have {symbol}"
                raise RuleError("operand-shape", message, extent, int(symbol))
        elif site.dims.get(symbol, DYNAMIC) == DYNAMIC:
            site.dims[symbol], setters[symbol] = extent, name
        elif differ(extent, known := site.dims[symbol]):
            message = f"{symbol} is {extent} in {name} {shape_text(shape)}, but {known} in {setters[symbol]}"
            raise RuleError("operand-shape", message, extent, known)
