"""Shape rules: the one source of result shapes for the builder, for inference and for the checker.

A rule takes a `Site`, and returns the results' shapes: with DYNAMIC for an extent that it cannot tell, or an
empty list if it cannot tell their ranks. It adds each fault to the site and goes on without the values
involved. It raises RuleError only where there is nothing more to find.
"""

from tosa_deploy.graph.model import DYNAMIC, Tensor
from tosa_deploy.graph.shapes import arithmetic, blocks, elementwise, rearranging, windows
from tosa_deploy.graph.shapes.common import Rule, as_declared
from tosa_deploy.graph.site import LONGEST_SHAPE, RuleError, Shape, Site, differ, shape_text
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import Operand

RULES: dict[str, Rule] = {
    "as_declared": as_declared,
    **windows.RULES,
    **elementwise.RULES,
    **rearranging.RULES,
    **blocks.RULES,
    **arithmetic.RULES,
}


def infer_shapes(site: Site) -> list[Shape] | None:
    """The shapes of a legal operator's results. Raises RuleError for the first fault of any other."""
    site.check_attributes()
    site.bind_types()
    shapes = apply_shape_rule(site)
    site.raise_first_fault()
    return shapes


def apply_shape_rule(site: Site) -> list[Shape] | None:
    """None where no rule applies, or too little is known of an operand. The attributes must be checked."""
    if site.spec.shape_rule is None:
        return None
    dimensions = _Dimensions(site)
    for operand in site.spec.inputs:
        for tensor in site.inputs[operand.name]:
            dimensions.bind(operand, tensor)
    # Where an entry gives an operand no symbols, its rule reads the shape itself.
    if site.doubted and any(_is_read_whole(one) and one.name in site.doubted for one in site.spec.inputs):
        return None
    try:
        shapes = RULES[site.spec.shape_rule](site)
    except RuleError as error:
        site.faults.append(error)
        return None
    return shapes if shapes or not site.spec.outputs else None


def _is_read_whole(operand: Operand) -> bool:
    return operand.dims is None or operand.variadic


class _Dimensions:
    """Gives each symbol of an entry its extent. One that two operands disagree on stays DYNAMIC."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._setters: dict[str, str] = {}
        self._disputed: set[str] = set()

    def bind(self, operand: Operand, tensor: Tensor) -> None:
        site = self._site
        if operand.name in site.doubted or not self._has_declared_form(operand, tensor):
            site.doubted.add(operand.name)
            for symbol in operand.dims or ():
                site.dims.setdefault(symbol, DYNAMIC)
            return
        for symbol, extent in zip(operand.dims or (), tensor.shape, strict=False):
            if not symbol.isdigit():
                self._bind_symbol(symbol, extent, operand.name, tensor.shape)
            elif differ(extent, int(symbol)):
                message = f"{operand.name} has {extent} values, but must have {symbol}"
                site.fault("operand-shape", message, extent, int(symbol))
                site.doubted.add(operand.name)

    def _has_declared_form(self, operand: Operand, tensor: Tensor) -> bool:
        site, name, shape = self._site, operand.name, tensor.shape
        if not tensor.ranked or (operand.types == ("shape",) and tensor.element is not Element.SHAPE):
            return False
        if tensor.element is Element.SHAPE and (len(shape) != 1 or not 0 <= shape[0] <= LONGEST_SHAPE):
            site.fault("operand-shape", f"{name} is a shape of impossible length {shape_text(shape)}")
        elif len(shape) < operand.min_rank:
            site.fault("operand-rank", f"{name} has rank 0, but must have rank 1 or more", 0, 1)
        elif operand.dims is not None and len(shape) != len(operand.dims):
            message = f"{name} has rank {len(shape)}, but must be [{', '.join(operand.dims)}]"
            site.fault("operand-rank", message, len(shape), len(operand.dims))
        else:
            return True
        return False

    def _bind_symbol(self, symbol: str, extent: int, name: str, shape: Shape) -> None:
        dims = self._site.dims
        if symbol in self._disputed:
            return
        if dims.get(symbol, DYNAMIC) == DYNAMIC:
            dims[symbol], self._setters[symbol] = extent, name
        elif differ(extent, known := dims[symbol]):
            message = (
                f"{symbol} is {extent} in {name} {shape_text(shape)}, but {known} in {self._setters[symbol]}"
            )
            self._site.fault("operand-shape", message, extent, known)
            dims[symbol] = DYNAMIC
            self._disputed.add(symbol)
