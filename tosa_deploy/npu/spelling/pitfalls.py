"""Legal TOSA that Vela 5.2 compiles to something else, written so that it does not."""

from collections.abc import Sequence
from functools import partial

from tosa_deploy.graph import Block, Operator, Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.graph.expansion import expand
from tosa_deploy.graph.rewrite import Rewriter
from tosa_deploy.importers.lowerings.quantized_arithmetic import SUM_HEADROOM
from tosa_deploy.importers.lowerings.words import Words
from tosa_deploy.npu.spelling.context import UNIT, rescaled, scalar, whole_factor
from tosa_deploy.spec.elements import Element

_WIDER = {Element.INT8: (Element.INT16, Element.INT32), Element.INT16: (Element.INT32,)}
_SMALL_FACTORS = range(1 << 15)


def avoid_pitfalls(operator: Operator, rewriter: Rewriter, is_u85: bool) -> Sequence[Operator] | None:
    if operator.name == "CAST":
        return _narrowing_cast(operator)
    if is_u85:
        return None
    if operator.name == "RESCALE":
        _single_rounding(operator)
    if operator.name in ("ADD", "SUB"):
        return _unequal_factors(operator, rewriter)
    if operator.name == "ARITHMETIC_RIGHT_SHIFT" and not operator.attrs["round"]:
        return _floor_shift(operator)
    return None


def without_remedy(function: Block, is_u85: bool) -> dict[Tensor, str]:
    """The results that Vela would get wrong in any spelling, and why."""
    return {
        one.outputs[0]: "Vela would use a pooling operation, which takes no int32"
        for one in function.walk()
        if one.name == "REVERSE" and one.outputs[0].element is Element.INT32 and not is_u85
    }


def product_as_shift(operator: Operator) -> Sequence[Operator] | None:
    """Of a MUL by a power of two. The NPU's shift wraps around, as TOSA's product does."""
    for x, other in (operator.inputs[:2], operator.inputs[1::-1]):
        factor = scalar(other) or 0
        if factor > 1 and factor.bit_count() == 1 and scalar(operator.inputs[2]) == 0:
            return expand(operator, partial(_shifted, x, factor.bit_length() - 1))
    return None


def _shifted(x: Tensor, bits: int, builder: Builder) -> Tensor:
    return (Words(x, builder) << bits).tensor


def _narrowing_cast(operator: Operator) -> Sequence[Operator] | None:
    """CAST drops the high bits, where a U55 saturates, and so does a U85 if it has an activation."""
    (x,), (result,) = operator.inputs, operator.outputs
    if x.element not in _WIDER.get(result.element, ()):
        return None

    def fill(builder: Builder) -> Tensor:
        wide = x if x.element is Element.INT32 else builder.op("CAST", x, result=Element.INT32)
        spare = 32 - result.element.bits
        return rescaled(builder, (Words(wide, builder) << spare).rounded(spare).tensor, UNIT, result.element)

    return expand(operator, fill)


def _floor_shift(operator: Operator) -> Sequence[Operator] | None:
    """The NPU cannot round down. It rounds to nearest, which is 1 more if the top dropped bit is set."""
    x, shift = operator.inputs
    if x.element is not Element.INT32:
        return None

    def fill(builder: Builder) -> Tensor:
        words, bits = Words(x, builder), Words(shift, builder)
        nearest = words.rounded(bits)
        dropped = (words << 31 - bits) << 1
        return (nearest + dropped.at_least(-1).at_most(0)).tensor

    return expand(operator, fill)


def _single_rounding(operator: Operator) -> None:
    """DOUBLE_ROUND means nothing up to a shift of 31, but the adder would round twice all the same."""
    shifts = operator.inputs[2].data
    if shifts is not None and shifts.max() <= 31 and operator.attrs["rounding_mode"] == "DOUBLE_ROUND":
        operator.attrs["rounding_mode"] = "SINGLE_ROUND"


def _unequal_factors(operator: Operator, rewriter: Rewriter) -> Sequence[Operator] | None:
    """Vela fuses two small whole scales into a sum, and then programs it as if one were TFLite's."""
    makers = [maker for tensor in operator.inputs if (maker := _widener(tensor, rewriter))]
    factors = [whole_factor(maker) for maker in makers]
    if len(makers) < 2 or factors[0] == factors[1] or not all(one in _SMALL_FACTORS for one in factors):
        return None

    def fill(builder: Builder) -> Tensor:
        terms = []
        for maker, factor in zip(makers, factors, strict=True):
            source, zero_point = maker.inputs[0], scalar(maker.inputs[3])
            wide = rescaled(builder, source, UNIT, Element.INT32, zero_point or 0)
            terms.append(builder.op("MUL", wide, factor) if factor != 1 else wide)
        return builder.op(operator.name, *terms)

    return expand(operator, fill)


def _widener(tensor: Tensor, rewriter: Rewriter) -> Operator | None:
    maker = rewriter.producer(tensor)
    is_widener = maker and maker.name == "RESCALE" and maker.inputs[0].element in SUM_HEADROOM
    return maker if is_widener and maker and not maker.attrs["input_unsigned"] else None
