"""The rules that a tensor keeps wherever it stands. Its values are never copied or expanded."""

from math import prod

from tosa_deploy.checker.ledger import Ledger
from tosa_deploy.graph import DYNAMIC, BlockScaling, Tensor
from tosa_deploy.graph.site import type_name
from tosa_deploy.spec.elements import Array, Element, extremes
from tosa_deploy.spec.features import VERSIONS, Need
from tosa_deploy.spec.operators.types import SCALED_PREFIX, TYPE_NAMES, type_extensions

_UNSIGNED_ELEMENTS = (Element.INT8, Element.INT16, Element.INT32)
_LEAST_INT4 = -7
_DYNAMIC_SHAPES = (Need(since=VERSIONS[1]),)
_LENIENT = (Need(lenient=True),)


def has_tosa_element(tensor: Tensor) -> bool:
    return tensor.element in _UNSIGNED_ELEMENTS if tensor.unsigned else bool(tensor.element.code)


def flaw(tensor: Tensor) -> tuple[str, str] | None:
    """The code and cause that make a type illegal on every target, if any do."""
    if not has_tosa_element(tensor):
        return "element-type", "which is not a tensor" if tensor.bare else "whose element type is not TOSA"
    if not tensor.ranked:
        return "unranked-tensor", "which has no rank"
    least = 0 if tensor.element is Element.SHAPE else 1
    if min(tensor.shape, default=1) < least and any(DYNAMIC != extent < least for extent in tensor.shape):
        return "dimension", "but every dimension must be 1 or more"
    if tensor.scaling:
        if tensor.scaling != BlockScaling() or SCALED_PREFIX + str(tensor.element) not in TYPE_NAMES:
            return "element-type", "which is not one of TOSA's block-scaled types"
        if not tensor.shape or (tensor.shape[-1] != DYNAMIC and tensor.shape[-1] % tensor.scaling.size):
            return "block-size", "whose last axis is not a whole number of blocks"
    return None


def has_form(tensor: Tensor) -> bool:
    """Whether an operator's rules can make sense of this result, if only to say that it is wrong."""
    return tensor.ranked and has_tosa_element(tensor)


def check_size(ledger: Ledger, tensor: Tensor, label: str) -> None:
    if tensor.element is Element.SHAPE:
        return
    # A dynamic dimension is at least 1, so the others give a lower bound.
    size = abs(prod(tensor.shape)) * max(1, tensor.element.bits // 8)
    ledger.measure("max_rank", len(tensor.shape), f"the rank of {label}")
    ledger.measure("max_log2_size", size, f"the size in bytes of {label}")


def check_static(ledger: Ledger, tensor: Tensor, label: str) -> None:
    if not tensor.is_static and not ledger.meets(_DYNAMIC_SHAPES):
        ledger.report(
            "dynamic-shape", f"{label} is {tensor.type_text}, and a dynamic dimension needs TOSA 1.1"
        )


def check_signless(ledger: Ledger, tensor: Tensor, label: str) -> None:
    if tensor.unsigned and not ledger.meets(_LENIENT):
        ledger.report("unsigned-type", f"{label} is {tensor.type_text}, but TOSA's integers are signless")


def check_type_exists(ledger: Ledger, tensor: Tensor, label: str) -> None:
    """For a tensor that no type row speaks for: its type must at least be in the target's version."""
    need = Need(extensions=type_extensions(type_name(tensor)))
    if need.version != VERSIONS[0]:
        ledger.require(f"{label}, {tensor.type_text},", need)


def holds(values: Array | None, tensor: Tensor) -> bool:
    return values is not None and values.shape == tensor.shape and values.dtype == tensor.element.dtype


def check_constant(ledger: Ledger, tensor: Tensor) -> None:
    values = tensor.data
    if values is None or not holds(values, tensor) or (tensor.scaling and tensor.scale_data is None):
        held = "no values" if values is None else f"{values.size} values of {values.dtype}"
        ledger.report("constant-values", f"the constant is {tensor.type_text}, but holds {held}")
    elif tensor.element is Element.INT4 and extremes(values)[0] < _LEAST_INT4:
        ledger.require("an int4 value of -8", *_LENIENT)
    elif tensor.element is Element.SHAPE and values.size:
        check_shape_values(ledger, *extremes(values))


def check_shape_values(ledger: Ledger, least: int, most: int) -> None:
    ledger.measure("max_log2_size", max(most, -1 - least), "the shape's largest magnitude")
