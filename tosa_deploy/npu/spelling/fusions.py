"""Finds the tensors that Vela 5.2 would wrongly fuse away. It keeps those that are outputs of the graph."""

from tosa_deploy.graph import Block, Operator, Tensor
from tosa_deploy.graph.rewrite import Uses
from tosa_deploy.npu.spelling.context import LAYERS, maker_of, scalar, whole_factor
from tosa_deploy.npu.spelling.margins import will_be_fused
from tosa_deploy.spec.elements import Element


def tensors_to_keep(function: Block, is_u85: bool) -> list[Tensor]:
    uses, kept = Uses(function), []
    for operator in function.walk():
        for index, x in enumerate(operator.inputs):
            maker = maker_of(x, uses.producer)
            if not maker or maker.is_constant or maker.blocks:
                continue
            is_misplaced = operator.name in ("PAD", "CONCAT") and _cannot_write_a_piece(maker, is_u85)
            is_rescaled = (
                operator.name == "RESCALE" and not index and _rescales_wrongly(maker, operator, uses, is_u85)
            )
            if is_misplaced or is_rescaled or _is_read_wrongly(maker):
                kept.append(maker.outputs[0])
    return [one for one in dict.fromkeys(kept) if one not in function.outputs]


def _cannot_write_a_piece(maker: Operator, is_u85: bool) -> bool:
    """Vela has an operator write straight into its place in a larger tensor."""
    return maker.name.startswith("REDUCE") or (is_u85 and maker.outputs[0].element is Element.INT32)


def _is_read_wrongly(maker: Operator) -> bool:
    """A fused reader would see unsigned values as they are, and scale all channels like the first."""
    if maker.name != "RESCALE":
        return False
    widens_channels = (
        maker.inputs[1].size > 1 and maker.inputs[0].element.bits < maker.outputs[0].element.bits
    )
    return bool(maker.attrs["output_unsigned"]) or widens_channels


def _rescales_wrongly(maker: Operator, operator: Operator, uses: Uses, is_u85: bool) -> bool:
    x, result = operator.inputs[0], operator.outputs[0]
    if operator.attrs["input_unsigned"]:
        return True
    if operator.inputs[1].size > 1:
        return not (_takes_channel_scales(maker, is_u85) and maker.outputs[0].shape[-1] == x.shape[-1])
    if maker.name in ("CONCAT", "PAD", "TILE") and not is_u85:
        # It scales each piece, and the product that stands for a RESCALE of int32 forgets the piece's place.
        return Element.INT32 in (x.element, result.element) and not will_be_fused(operator, uses)
    if maker.name == "RESCALE" and maker.inputs[0].element is Element.INT48:
        # A U85 has 15 bits for the multiplier of a 48-bit sum.
        return is_u85 and whole_factor(maker) == 1
    return (
        maker.name == "RESCALE" and _loses_saturation(maker, operator) and not will_be_fused(operator, uses)
    )


def _loses_saturation(first: Operator, second: Operator) -> bool:
    """Vela merges two RESCALEs if either has a scale of 1, as if the first had never clipped."""
    if first.outputs[0].element is Element.INT32 or scalar(first.inputs[4]):
        return False
    return whole_factor(first) == 1 or (whole_factor(second) == 1 and scalar(second.inputs[4]) != 0)


def _takes_channel_scales(maker: Operator, is_u85: bool) -> bool:
    """Only a layer whose weights Vela encodes does. Any other would use the first channel's for all."""
    if maker.name not in LAYERS or any(one.data is None for one in maker.inputs[1:]):
        return False
    return not is_u85 or scalar(maker.inputs[4]) == 0
