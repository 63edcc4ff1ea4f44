"""Finds the tensors that Vela 5.2 would wrongly fuse away. It keeps those that are outputs of the graph."""

from tosa_deploy.graph import Block, Operator, Tensor
from tosa_deploy.graph.macs import CONVOLUTIONS
from tosa_deploy.graph.rewrite import Uses
from tosa_deploy.npu.spelling.context import maker_of, scalar, whole_factor
from tosa_deploy.npu.spelling.margins import will_be_fused
from tosa_deploy.spec.elements import Element

_WRAPPING = ("LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT")
"""Vela turns their clipping off, and with it that of whatever it has fused into them."""
_REPLACED = ("NEGATE", "REDUCE_MIN")
"""After fusing, Vela makes them subtractions, which lose the rounding or the scale."""
_NEVER_SCALED = ("CLAMP", "TABLE", "CONCAT", "PAD", "REVERSE", "SLICE", "TILE", "TRANSPOSE")


def tensors_to_keep(function: Block, is_u85: bool) -> list[Tensor]:
    uses, kept = Uses(function), []
    for operator in function.walk():
        for x in operator.inputs:
            maker = maker_of(x, uses.producer)
            if (
                maker
                and not (maker.is_constant or maker.blocks)
                and _fuse_wrongly(maker, operator, uses, is_u85)
            ):
                kept.append(maker.outputs[0])
    return [one for one in dict.fromkeys(kept) if one not in function.outputs]


def _fuse_wrongly(maker: Operator, operator: Operator, uses: Uses, is_u85: bool) -> bool:
    if _is_read_wrongly(maker):
        return True
    if operator.name in ("PAD", "CONCAT"):
        return _cannot_write_a_piece(maker, uses, is_u85)
    if operator.name in ("CLAMP", "TABLE"):
        return maker.name in _WRAPPING
    return operator.name == "RESCALE" and _rescales_wrongly(maker, operator, uses, is_u85)


def _cannot_write_a_piece(maker: Operator, uses: Uses, is_u85: bool) -> bool:
    """Vela has an operator write straight into its place in a larger tensor."""
    if maker.name in ("CLAMP", "TABLE") and not is_u85:
        activated = maker_of(maker.inputs[0], uses.producer)
        if activated and activated.name == "TRANSPOSE":
            return True
    is_wide = maker.outputs[0].element is Element.INT32
    return maker.name.startswith("REDUCE") or (is_wide and (is_u85 or maker.name == "RESCALE"))


def _is_read_wrongly(maker: Operator) -> bool:
    """A fused reader would see unsigned values as they are, and scale all channels like the first."""
    return maker.name == "RESCALE" and (
        bool(maker.attrs["output_unsigned"]) or (maker.inputs[1].size > 1 and _widens(maker))
    )


def _rescales_wrongly(maker: Operator, operator: Operator, uses: Uses, is_u85: bool) -> bool:
    x, result = operator.inputs[0], operator.outputs[0]
    if operator.attrs["input_unsigned"]:
        return True
    if operator.inputs[1].size > 1:
        return not (_takes_channel_scales(maker, is_u85) and maker.outputs[0].shape[-1] == x.shape[-1])
    if will_be_fused(operator, uses):
        return False
    if _is_written_in_pieces(maker) and not is_u85:
        # It scales each piece, and the product that stands for a RESCALE of int32 forgets the piece's place.
        return Element.INT32 in (x.element, result.element)
    if maker.name == "RESCALE" and maker.inputs[0].element is Element.INT48:
        # A U85 has 15 bits for the multiplier of a 48-bit sum.
        return is_u85 and whole_factor(maker) == 1
    if maker.name == "RESCALE":
        return _loses_saturation(maker, operator, is_u85)
    if maker.name in _WRAPPING:
        return whole_factor(operator) == 1  # a shift takes no other scale
    return maker.name in _REPLACED or _clips_too_narrowly(maker, operator)


def _is_written_in_pieces(maker: Operator) -> bool:
    if maker.name == "TRANSPOSE_CONV2D":
        return bool(max(maker.attrs["out_pad"]) > 0)
    return maker.name in ("CONCAT", "PAD", "TILE")


def _widens(rescale: Operator) -> bool:
    return rescale.inputs[0].element.bits < rescale.outputs[0].element.bits


def _clips_too_narrowly(maker: Operator, rescale: Operator) -> bool:
    """Vela keeps the limits of the maker's narrow type, but applies them after the scale."""
    return _widens(rescale) and whole_factor(rescale) != 1 and maker.name not in _NEVER_SCALED


def _loses_saturation(first: Operator, second: Operator, is_u85: bool) -> bool:
    """Vela merges two RESCALEs if either has a scale of 1, as if the first had never clipped."""
    if first.outputs[0].element is Element.INT32 or scalar(first.inputs[4]):
        return False
    if whole_factor(second) != 1:
        return whole_factor(first) == 1
    return scalar(second.inputs[4]) != 0 or (whole_factor(first) == 1 and not is_u85)


def _takes_channel_scales(maker: Operator, is_u85: bool) -> bool:
    """Only a layer whose weights Vela encodes does. Any other would use the first channel's for all."""
    if maker.name not in CONVOLUTIONS or any(one.data is None for one in maker.inputs[1:]):
        return False
    return not is_u85 or scalar(maker.inputs[4]) == 0
