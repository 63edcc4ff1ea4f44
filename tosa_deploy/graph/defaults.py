"""What the builder works out for its user: element types, constants, and whatever was left out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tosa_deploy.errors import UsageError
from tosa_deploy.graph.model import DYNAMIC, BlockScaling, ChannelQuantization, Quantization, Tensor
from tosa_deploy.graph.site import RuleError, Shape, type_name
from tosa_deploy.spec.elements import BY_CODE, Array, Element
from tosa_deploy.spec.operators import AttrKind, Operand, OperatorSpec
from tosa_deploy.spec.operators.types import SCALED_PREFIX

ElementLike = Element | DTypeLike

_BY_DTYPE = {
    **{element.dtype: element for element in BY_CODE.values()},
    np.dtype(np.int8): Element.INT8,
    np.dtype(np.int64): Element.INT64,
}
_BY_NAME = {
    **{dtype.name: element for dtype, element in _BY_DTYPE.items()},
    **{name.lower(): element for element in BY_CODE.values() for name in (element.name, element.mlir)},
}
_PYTHON_ELEMENTS = {"b": Element.BOOL, "i": Element.INT32, "f": Element.FP32}
_UNSIGNED = {"uint8": "int8", "uint16": "int16", "ui8": "int8", "ui16": "int16"}


def _spelling(element: ElementLike) -> str:
    if isinstance(element, Element | str):
        return str(element).lower()
    try:
        return np.dtype(element).name
    except TypeError:
        return repr(element)


def as_element(element: ElementLike) -> Element:
    name = _spelling(element).removeprefix(SCALED_PREFIX)
    found = _BY_NAME.get(_UNSIGNED.get(name, name))
    if found is None:
        raise UsageError(
            f"{name} is not a TOSA element type; choose from {', '.join(map(str, BY_CODE.values()))}"
        )
    return found


def new_tensor(name: str, shape: Shape, element: ElementLike) -> Tensor:
    spelling = _spelling(element)
    scaling = BlockScaling() if spelling.startswith(SCALED_PREFIX) else None
    return Tensor(name, shape, as_element(element), unsigned=spelling in _UNSIGNED, scaling=scaling)


def as_array(
    values: ArrayLike, element: ElementLike | None, shape: Shape | None = None
) -> tuple[Array, Element]:
    """A read-only copy in the element's type. Floats are rounded to it; integers must fit it."""
    source = np.asarray(values)
    if element is None:
        typed = isinstance(values, np.ndarray | np.generic)
        element = source.dtype if typed else _PYTHON_ELEMENTS.get(source.dtype.kind, source.dtype)
    found = as_element(element)
    if source.dtype.kind in "OSUc" or _spelling(element).startswith(SCALED_PREFIX):
        raise UsageError(f"a constant of {_spelling(element)} cannot be made from {source.dtype} values")
    with np.errstate(invalid="ignore"):
        array = source.astype(found.dtype)
    if not found.is_float and source.size:
        same_bits = source.dtype.kind == "u" and source.dtype.itemsize * 8 == found.bits
        low, high = found.limits()
        fits = np.array_equal(array, source) and low <= int(array.min()) and int(array.max()) <= high
        if not (same_bits or fits):
            raise UsageError(f"the values {np.array2string(source, threshold=8)} do not fit {found}")
    if shape is not None and array.ndim and array.shape != shape:
        raise UsageError(f"the values have shape {list(array.shape)}, not {list(shape)}")
    return np.broadcast_to(array, array.shape if shape is None else shape), found


def as_quantization(
    tensor: Tensor, scale: ArrayLike, zero_point: ArrayLike, axis: int | None
) -> Quantization | ChannelQuantization:
    """One zero point may stand for those of all the channels."""
    scales, zero_points = np.ravel(scale), np.ravel(zero_point)
    subject = f"'{tensor.name}' is {tensor.type_text}"
    if not tensor.element.is_integer:
        raise UsageError(f"{subject}, but only integers are quantized")
    if axis is not None and not (0 <= axis < len(tensor.shape) and tensor.shape[axis] != DYNAMIC):
        raise UsageError(f"{subject}, which has no axis {axis} of known length")
    count = 1 if axis is None else tensor.shape[axis]
    if scales.size != count or zero_points.size not in (1, count):
        wanted = "one without an axis" if axis is None else f"{count} along axis {axis}"
        raise UsageError(f"{subject}: {scales.size} scales and {zero_points.size} zero points, not {wanted}")
    # A channel of weights that are all zero may have a scale of 0.
    if scales.dtype.kind not in "fiu" or not (np.isfinite(scales) & (scales >= 0)).all():
        raise UsageError(f"{subject}: a scale must be a finite number, and not negative")
    if zero_points.dtype.kind not in "iu":
        raise UsageError(f"{subject}: a zero point must be an integer")
    if axis is None:
        return Quantization(float(scales[0]), int(zero_points[0]))
    return ChannelQuantization(
        tuple(map(float, scales)), tuple(map(int, np.broadcast_to(zero_points, count))), axis
    )


def default_operand(operand: Operand) -> list[int]:
    if not operand.optional:
        raise RuleError("arity", f"the operand {operand.name} is missing")
    (length,) = operand.dims or ()
    return [0] * (int(length) if length.isdigit() else 1)


def choose_types(
    spec: OperatorSpec,
    given: Mapping[str, Sequence[object]],
    result: ElementLike | None,
    named: Mapping[str, Any],
) -> dict[str, str]:
    """The first type row that agrees with all that was said, and with as many arrays' own types as it can."""
    columns = spec.types.columns
    fixed: dict[str, str] = {}
    preferred: dict[str, str] = {}
    for operand in spec.inputs:
        for position, value in enumerate(() if operand.zero_point else given.get(operand.name, ())):
            column = operand.type_at(position) or ""
            if isinstance(value, Tensor):
                fixed.setdefault(column, type_name(value))
            elif isinstance(value, np.ndarray) and value.dtype in _BY_DTYPE:
                preferred.setdefault(column, str(_BY_DTYPE[value.dtype]))
    if result is not None and spec.outputs:
        fixed[spec.outputs[0].types[0]] = type_name(new_tensor("", (), result))
    elif spec.name in ("CAST", "RESCALE", "CAST_TO_BLOCK_SCALED"):
        raise UsageError(f"{spec.name} needs its result's element type: pass result=")
    if "acc_type" in named:
        fixed["acc_type"] = str(as_element(named["acc_type"]))
    if "mode" in named:
        fixed["mode"] = str(named["mode"]).upper()
    if "scale32" in named:
        fixed.setdefault("M", "int32" if named["scale32"] else "int16")
    rows = [dict(zip(columns, row, strict=True)) for row in spec.types.rows]
    fitting = [row for row in rows if all(row.get(column, name) == name for column, name in fixed.items())]
    if not fitting:
        names = ", ".join(name for column, name in fixed.items() if column in columns)
        raise RuleError("type-combination", f"it does not take {names}")
    return max(fitting, key=lambda row: sum(row.get(column) == name for column, name in preferred.items()))


def complete_attributes(
    spec: OperatorSpec,
    inputs: Mapping[str, Sequence[Tensor]],
    types: Mapping[str, str],
    named: Mapping[str, Any],
) -> dict[str, Any]:
    names = [attribute.name for attribute in spec.attributes]
    if unknown := set(named).difference(names):
        valid = ", ".join([*inputs, *names])
        raise RuleError("attribute-value", f"it has no operand or attribute {min(unknown)!r}, only {valid}")
    usual = _usual_attributes(inputs, types)
    attrs = {}
    for attribute in spec.attributes:
        value = named.get(attribute.name, usual.get(attribute.name, attribute.default))
        if value is not None:
            attrs[attribute.name] = _normalized(attribute.kind, value, types)
    return attrs


def _usual_attributes(inputs: Mapping[str, Sequence[Tensor]], types: Mapping[str, str]) -> dict[str, object]:
    axes = len(inputs["input"][0].shape) - 2 if inputs.get("input") else 0
    return {
        **dict.fromkeys(("stride", "dilation"), (1,) * axes),
        **dict.fromkeys(("pad", "out_pad"), (0, 0) * axes),
        **dict.fromkeys(("inverse", "round", "allow_broadcast"), False),
        "acc_type": types.get("acc_type"),
        "mode": types.get("mode"),
        "rounding_mode": "SINGLE_ROUND",
        "scale32": types.get("M") == "int32",
        "per_channel": any(tensor.size > 1 for tensor in inputs.get("multiplier", ())),
        "block_size": "BLOCK_SIZE_1" if types.get("S") == "-" else "BLOCK_SIZE_32",
    }


def _normalized(kind: AttrKind, value: Any, types: Mapping[str, str]) -> object:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if kind is AttrKind.INTS and isinstance(value, list | tuple):
        return tuple(item.item() if isinstance(item, np.generic) else item for item in value)
    if kind is AttrKind.ELEMENT:
        return as_element(value)
    if kind is AttrKind.ENUM:
        return str(value).upper()
    if kind is AttrKind.SCALAR:
        return as_array(value, types["T"])[0].tolist()
    return value
