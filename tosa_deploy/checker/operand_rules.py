"""The rules on operators' attributes and constant operands that have nothing to do with shapes."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from tosa_deploy.checker.tensors import holds
from tosa_deploy.graph import Tensor
from tosa_deploy.graph.site import RuleError, Site
from tosa_deploy.spec.elements import Element, extremes

Faults = Iterator[RuleError]

_UNSIGNED_16_ZERO_POINT = 1 << 15
_WIDE = (Element.INT32, Element.INT48)


def operand_faults(site: Site) -> Faults:
    """The site's types and attributes have been checked. A rule passes over those that are at fault."""
    for operand in site.spec.inputs:
        if operand.zero_point and operand.name not in site.mistyped:
            yield from _zero_point(site, operand.name)
    if site.spec.name in _RULES:
        yield from _RULES[site.spec.name](site)


def strict_faults(site: Site) -> Faults:
    """REQUIREs on constants that Arm's tools leave to run time, as every target but a strict one does."""
    if site.spec.name == "RESCALE" and site.mistyped.isdisjoint(("multiplier", "shift")):
        multiplier = site.tensor("multiplier")
        yield from _within(multiplier, "multiplier", 0, multiplier.element.limits()[1])
        yield from _within(site.tensor("shift"), "shift", 2, 62)


def _zero_point(site: Site, name: str) -> Faults:
    tensor = site.tensor(name)
    if tensor.element is Element.INT8 or tensor.data is None or tensor.data.size != 1:
        return
    value = tensor.data.item()
    if tensor.element is Element.INT16 and site.operator.attrs.get(name.replace("_zp", "_unsigned")):
        if (value := value & 0xFFFF) not in (0, _UNSIGNED_16_ZERO_POINT):
            message = f"{name} is {value}, but for unsigned int16 must be 0 or {_UNSIGNED_16_ZERO_POINT}"
            yield RuleError("zero-point", message)
    elif value != 0:
        yield RuleError("zero-point", f"{name} is {value}, but for {tensor.element} must be 0")


def _within(tensor: Tensor, name: str, least: int, most: int, when: str = "") -> Faults:
    """A REQUIRE on a constant operand fails whenever its operator runs."""
    if tensor.data is None or not holds(tensor.data, tensor) or not tensor.element.is_integer:
        return
    lowest, highest = extremes(tensor.data)
    if lowest < least or highest > most:
        value, limit = (lowest, least) if lowest < least else (highest, most)
        allowed = f"from {least} to {most}" if least < most else str(least)
        message = f"{name} holds {value}, but the result is unpredictable unless it is {allowed}{when}"
        yield RuleError("unpredictable", message, value, limit)


def _clamp(site: Site) -> Faults:
    element, bounds = site.tensor("input").element, []
    low, high = element.limits()
    for name in ("min_val", "max_val"):
        if (value := site.attribute(name)) is None:
            continue
        if isinstance(value, float) and math.isnan(value):
            yield RuleError("value-range", f"{name} is NaN")
        elif element.is_integer and not (low <= value <= high and value == int(value)):
            yield RuleError("value-range", f"{name} is {value}, which is not a value of {element}")
        else:
            bounds.append(value)
    if len(bounds) == 2 and bounds[1] < bounds[0]:
        yield RuleError("value-range", f"max_val {bounds[1]} is below min_val {bounds[0]}")


def _mul(site: Site) -> Faults:
    element = site.tensor("input1").element
    if site.mistyped.isdisjoint(("input1", "shift")):
        most = 63 if element is Element.INT32 else 0
        yield from _within(site.tensor("shift"), "shift", 0, most, f" for {element}")


def _cast(site: Site) -> Faults:
    element = site.tensor("input").element
    if site.attribute("input_unsigned") and not element.is_integer and "input" not in site.mistyped:
        yield RuleError("attribute-value", f"input_unsigned is set, but the input is {element}")


def _rescale(site: Site) -> Faults:
    scale32, multiplier = site.attribute("scale32"), site.tensor("multiplier")
    source, result = site.tensor("input").element, site.operator.outputs[0].element
    from_unsigned, to_unsigned = site.attribute("input_unsigned"), site.attribute("output_unsigned")
    wanted = Element.INT32 if scale32 else Element.INT16
    if scale32 and source is Element.INT48:
        yield RuleError("rescale-mode", "scale32 is set, but an int48 input takes a 16-bit multiplier")
    elif scale32 is not None and multiplier.element is not wanted and "multiplier" not in site.mistyped:
        setting = str(scale32).lower()
        yield RuleError(
            "operand-type", f"multiplier is {multiplier.element}, but scale32 = {setting} needs {wanted}"
        )
    if site.attribute("rounding_mode") == "DOUBLE_ROUND" and scale32 is False:
        yield RuleError("rescale-mode", "DOUBLE_ROUND needs scale32")
    if from_unsigned and to_unsigned:
        yield RuleError("rescale-mode", "input_unsigned and output_unsigned are both set")
    elif (from_unsigned or to_unsigned) and (source in _WIDE or result in _WIDE):
        name = "input_unsigned" if from_unsigned else "output_unsigned"
        yield RuleError(
            "rescale-mode", f"{name} is set from {source} to {result}, but needs 8 or 16 bits on both sides"
        )


def _scatter(site: Site) -> Faults:
    tensor = site.tensor("indices")
    if (
        "indices" in site.mistyped
        or tensor.data is None
        or not holds(tensor.data, tensor)
        or len(tensor.shape) != 2
    ):
        return
    # Two of a splat's values are enough to show a repeat.
    batch_stride, stride = tensor.data.strides
    ordered = np.sort(tensor.data[: None if batch_stride else 1, : None if stride else 2])
    repeated = ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]]
    if repeated.size:
        message = f"indices holds {repeated[0]} twice in one batch, so the result is unpredictable"
        yield RuleError("unpredictable", message)


_RULES: dict[str, Callable[[Site], Faults]] = {
    "CLAMP": _clamp,
    "MUL": _mul,
    "CAST": _cast,
    "RESCALE": _rescale,
    "SCATTER": _scatter,
}
