"""Puts a copy between an operator and a SLICE or PAD that Vela 5.2 would wrongly fold into it."""

from collections.abc import Sequence

from tosa_deploy.graph import Block, Operator, Tensor
from tosa_deploy.graph.expansion import expand
from tosa_deploy.graph.rewrite import Rewriter, Uses, rewrite
from tosa_deploy.importers.lowerings.scaling import limits
from tosa_deploy.npu.spelling.context import LARGEST_KERNEL, TALLEST_KERNEL, scalar
from tosa_deploy.spec.elements import Element


def keep_margins_apart(function: Block) -> Block:
    uses = Uses(function)

    def rule(operator: Operator, rewriter: Rewriter) -> Sequence[Operator] | None:
        x = operator.inputs[0] if operator.inputs else None
        if x is None or x.element not in (Element.INT8, Element.INT16):
            return None
        maker = rewriter.producer(x)
        while maker and maker.name in ("RESHAPE", "IDENTITY"):
            maker = rewriter.producer(maker.inputs[0])
        if maker is None or not _folds_wrongly(maker, operator, uses):
            return None
        operator.inputs[0] = copy = Tensor(f"{operator.outputs[0].name}.input", x.shape, x.element)
        low, high = limits(x.element)
        clamp = Operator("CLAMP", [x], [copy], location=operator.location)
        return [*expand(clamp, lambda builder: builder.op("CLAMP", x, min_val=low, max_val=high)), operator]

    return rewrite(function, rule)


def _folds_wrongly(margin: Operator, operator: Operator, uses: Uses) -> bool:
    if margin.name == "PAD":
        # It takes a padding of 0 for the zero point.
        return "CONV" in operator.name and scalar(margin.inputs[2]) == 0 and scalar(operator.inputs[3]) != 0
    # It loses a slice's place when it makes several operations of one.
    if margin.name == "SLICE" and operator.name == "RESCALE":
        reader = uses.sole_consumer(operator.outputs[0])
        is_fused = reader is not None and reader.name in ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM")
        return operator.outputs[0].element is Element.INT32 and not is_fused
    return margin.name == "SLICE" and "stride" in operator.attrs and _is_split(operator)


def _is_split(layer: Operator) -> bool:
    x, attrs = layer.inputs[0], layer.attrs
    is_depthwise = layer.name == "DEPTHWISE_CONV2D"
    height, width = attrs.get("kernel") or layer.inputs[1].shape[0 if is_depthwise else 1 :][:2]
    down, across = attrs.get("dilation", (1, 1))[:2]
    return bool(
        x.shape[0] > 1
        or max(attrs["stride"]) > 3
        or max(down, across) > 2
        or height * down > TALLEST_KERNEL
        or height * down * width * across > LARGEST_KERNEL
        or (is_depthwise and 1 < x.shape[3] < layer.outputs[0].shape[3])
    )
