"""The MLIR text of strings, numbers and constants, each of which reads back to the same bits."""

import re

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.spec.elements import Array, Element

_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]|(?<=/)/')
"""The second slash of `//` is escaped too: MLIR's tools split a file at `// -----`, even in a string."""
_BARE_SYMBOL = re.compile(r"[A-Za-z_][A-Za-z0-9_$.]*")
_MAX_DECIMAL_VALUES = 64


def string(text: str | bytes) -> str:
    data = text.encode(errors="backslashreplace") if isinstance(text, str) else text
    escaped = _NEEDS_ESCAPE.sub(lambda byte: b"\\%02X" % byte[0][0], data)
    return f'"{escaped.decode()}"'


def symbol(name: str) -> str:
    return "@" + (name if _BARE_SYMBOL.fullmatch(name) else string(name))


def scalar(value: float, element: Element, unsigned: bool = False) -> str:
    """A number with its type, as in `127 : i8`."""
    text = (
        _numbers(np.array([value]).astype(element.dtype), element)[0] if element.is_float else str(int(value))
    )
    return f"{text} : {'u' if unsigned else ''}{element.mlir}"


def dense(tensor: Tensor) -> str:
    """A constant's values and their type."""
    type_text = f"tensor<{tensor.size}xindex>" if tensor.element is Element.SHAPE else tensor.type_text
    if tensor.data is None:
        return f"dense_resource<__elided__> : {type_text}"
    if tensor.scale_data is not None:
        scales = ", ".join(_numbers(tensor.scale_data.astype(np.float64).ravel(), Element.FP64))
        type_text = f"{type_text.removesuffix('>>')}, {{{scales}}}>>"
    return f"dense<{_literal(tensor, tensor.data)}> : {type_text}"


def _literal(tensor: Tensor, data: Array) -> str:
    if data.size == 0:
        return ""
    element = tensor.element
    if not any(stride for stride, extent in zip(data.strides, data.shape, strict=True) if extent > 1):
        data = data[(slice(1),) * data.ndim + (...,)]
    bits = np.ascontiguousarray(data).reshape(-1).view(f"u{element.dtype.itemsize}")
    if (bits == bits[0]).all():
        bits = bits[:1]
    # LLVM releases disagree on the raw form of booleans, and have no decimal form for the TOSA types.
    is_long = len(bits) > _MAX_DECIMAL_VALUES and element is not Element.BOOL
    if is_long or element is Element.MXINT8 or tensor.scaling:
        return _hexadecimal(bits, element)
    values = _masked(bits, element) if tensor.unsigned else bits.view(element.dtype)
    items = _numbers(values, element)
    if len(items) > 1:
        for extent in reversed(data.shape):
            items = [
                f"[{', '.join(items[start : start + extent])}]" for start in range(0, len(items), extent)
            ]
    return items[0]


def _masked(bits: Array, element: Element) -> Array:
    masked: Array = bits & bits.dtype.type((1 << element.bits) - 1)
    return masked


def _hexadecimal(bits: Array, element: Element) -> str:
    stored = _masked(bits, element).astype(bits.dtype.newbyteorder("<"), copy=False)
    raw = stored.view(np.uint8).reshape(len(bits), -1)[:, : (element.bits + 7) // 8]
    return f'"0x{raw.tobytes().hex().upper()}"'


def _numbers(values: Array, element: Element) -> list[str]:
    if not element.is_float:
        return [str(value).lower() for value in values.tolist()]
    patterns = values.view(f"u{element.dtype.itemsize}").tolist()
    with np.errstate(invalid="ignore"):
        wide = values if element is Element.FP64 else values.astype(np.float32)
    return [
        _decimal(value) if np.isfinite(value) else f"0x{bits:0{2 * element.dtype.itemsize}X}"
        for value, bits in zip(wide, patterns, strict=True)
    ]


def _decimal(value: np.float32 | np.float64) -> str:
    """The shortest text that MLIR, which parses it as a double and rounds again, reads as this value."""
    text = str(value)
    if type(value)(float(text)) != value:
        text = repr(float(value))
    return text if "." in text else text.replace("e", ".0e")
