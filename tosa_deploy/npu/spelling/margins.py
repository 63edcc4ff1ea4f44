"""Puts a copy between an operator and a move of data that Vela 5.2 would wrongly fold into it."""

from collections.abc import Iterator, Sequence

from tosa_deploy.findings import Location
from tosa_deploy.graph import Block, Operator, Tensor
from tosa_deploy.graph.expansion import expand
from tosa_deploy.graph.rewrite import Rewriter, Uses, rewrite
from tosa_deploy.importers.lowerings.quantized_arithmetic import SUM_HEADROOM
from tosa_deploy.npu.spelling.context import (
    LARGEST_KERNEL,
    TALLEST_KERNEL,
    maker_of,
    moves_nothing,
    scalar,
    whole_factor,
)
from tosa_deploy.spec.elements import Element

_OPERANDS = {"CONCAT": None, "MATMUL": 2}
"""How many are feature maps, where it is not one."""
_MOVES = ("RESHAPE", "SLICE")


def keep_margins_apart(function: Block) -> Block:
    uses = Uses(function)

    def rule(operator: Operator, rewriter: Rewriter) -> Sequence[Operator] | None:
        copies = []
        for index, x in enumerate(operator.inputs[: _OPERANDS.get(operator.name, 1)]):
            maker = maker_of(x, rewriter.producer)
            if (
                maker
                and x.element in (*SUM_HEADROOM, Element.INT32)
                and _folds_wrongly(maker, operator, uses)
            ):
                operator.inputs[index] = Tensor(
                    f"{operator.outputs[0].name}.input{index}", x.shape, x.element
                )
                copies += _copy(x, operator.inputs[index], operator.location)
        if operator.name == "RESCALE" and _is_repeated_wrongly(operator, uses):
            result = operator.outputs[0]
            operator.outputs[0] = Tensor(f"{result.name}.once", result.shape, result.element)
            return [*copies, operator, *_copy(operator.outputs[0], result, operator.location)]
        return [*copies, operator]

    return rewrite(function, rule)


def _copy(x: Tensor, result: Tensor, location: Location) -> list[Operator]:
    """Vela would remove an IDENTITY."""
    copy = Operator("IDENTITY", [x], [result], location=location)
    if x.element is Element.INT32:
        return expand(copy, lambda builder: builder.op("ADD", x, 0))
    low, high = x.element.limits()
    return expand(copy, lambda builder: builder.op("CLAMP", x, min_val=low, max_val=high))


def _folds_wrongly(maker: Operator, operator: Operator, uses: Uses) -> bool:
    if maker.name == "RESCALE" and operator.name in ("PAD", "CONCAT"):
        # A layer that it splits, or a RESCALE of int32 that is no layer's, would write to the start of the
        # whole result.
        source = uses.producer(maker.inputs[0])
        if source and "stride" in source.attrs:
            return _is_split(source)
        return maker.inputs[0].element is Element.INT32
    if maker.name == "REDUCE_MIN":
        # The subtraction that it ends with takes the shape of a RESHAPE that Vela has removed.
        return operator.name == "RESHAPE"
    if maker.name == "PAD":
        # It takes a padding of 0 for the zero point.
        # And the pieces of a split layer read beyond the input.
        is_folded = "CONV" in operator.name and scalar(maker.inputs[2]) == 0
        return is_folded and (scalar(operator.inputs[3]) != 0 or _is_split(operator))
    # It loses a slice's place when it makes several operations of one.
    if maker.name == "SLICE" and operator.name == "RESCALE":
        is_product = Element.INT32 in (operator.inputs[0].element, operator.outputs[0].element)
        return is_product and not will_be_fused(operator, uses)
    if maker.name == "SLICE" and operator.name.startswith(("REDUCE", "MATMUL")):
        return True
    return maker.name == "SLICE" and "stride" in operator.attrs and _is_split(operator)


def _is_repeated_wrongly(rescale: Operator, uses: Uses) -> bool:
    """Vela repeats a lone RESCALE for each element-wise reader, and loses a move that lay between them."""
    reads = list(_reads(rescale.outputs[0], uses))
    return (
        len(reads) > 1
        and any(is_moved for _, is_moved in reads)
        and not any("stride" in reader.attrs for reader, _ in reads)
        and not _ends_an_operation(rescale, uses)
    )


def _reads(x: Tensor, uses: Uses, is_moved: bool = False) -> Iterator[tuple[Operator, bool]]:
    """The reader for each use of `x`, and whether a move lies before it."""
    for reader in uses.consumers(x):
        if reader.name in _MOVES or moves_nothing(reader):
            yield from _reads(reader.outputs[0], uses, is_moved or reader.outputs[0].shape != x.shape)
        else:
            yield from [(reader, is_moved)] * reader.inputs.count(x)


def _ends_an_operation(rescale: Operator, uses: Uses) -> bool:
    """Whether Vela is sure to fuse it into the operator before it."""
    source = uses.producer(rescale.inputs[0])
    if source is None or source.is_constant or not uses.sole_consumer(rescale.inputs[0]):
        return False
    if source.name in ("CONV2D", "DEPTHWISE_CONV2D"):
        return True
    widening = uses.producer(source.inputs[0])
    return widening is not None and widening.name == "RESCALE" and will_be_fused(widening, uses)


def will_be_fused(widening: Operator, uses: Uses) -> bool:
    reader = uses.sole_consumer(widening.outputs[0])
    if reader is None or reader.name not in ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM"):
        return False
    narrowing, element = uses.sole_consumer(reader.outputs[0]), widening.inputs[0].element
    makers = [maker for one in reader.inputs[:2] if (maker := uses.producer(one)) and maker.name == "RESCALE"]
    if not narrowing or narrowing.name != "RESCALE" or narrowing.outputs[0].element is not element:
        return False
    factors = [whole_factor(maker) for maker in makers if maker.inputs[0].element is element]
    return factors == [1, 1] or (len(factors) == 2 and 1 << SUM_HEADROOM[element] - 1 in factors)


def _is_split(layer: Operator) -> bool:
    x, attrs = layer.inputs[0], layer.attrs
    is_depthwise = layer.name == "DEPTHWISE_CONV2D"
    height, width = attrs.get("kernel") or layer.inputs[1].shape[0 if is_depthwise else 1 :][:2]
    down, across = attrs.get("dilation", (1, 1))[:2]
    return bool(
        x.shape[0] > 1
        or max(attrs["stride"]) > (1 if layer.name == "TRANSPOSE_CONV2D" else 3)
        or max(down, across) > 2
        or height * down > TALLEST_KERNEL
        or height * down * width * across > LARGEST_KERNEL
        or (is_depthwise and 1 < x.shape[3] < layer.outputs[0].shape[3])
    )
