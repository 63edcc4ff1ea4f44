"""The attributes that convolutions and pools share."""

from collections.abc import Sequence
from dataclasses import replace

from tosa_deploy.importers.lowerings.arrays.convolution import Window
from tosa_deploy.importers.onnx.node import Node


def declared_window(node: Node, kernel: Sequence[int]) -> Window:
    """With its explicit pads."""
    count = len(kernel)
    strides, dilations = (node.get(name) or [1] * count for name in ("strides", "dilations"))
    pads = node.get("pads") or [0] * 2 * count
    if not count or (len(strides), len(dilations), len(pads)) != (count, count, 2 * count):
        raise ValueError(f"its strides, dilations or pads do not fit a kernel of {list(kernel)}")
    if min(*kernel, *strides, *dilations) < 1:
        raise ValueError("its kernel, strides and dilations must be positive")
    return Window(kernel, strides, dilations, list(zip(pads[:count], pads[count:], strict=True)))


def auto_pad(node: Node) -> str:
    return node.choice("auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", "") or "NOTSET"


def halves(total: int, more_at_end: bool) -> tuple[int, int]:
    return (total // 2, total - total // 2) if more_at_end else (total - total // 2, total // 2)


def window_of(node: Node, extents: Sequence[int], kernel: Sequence[int]) -> Window:
    window, mode = declared_window(node, kernel), auto_pad(node)
    if mode == "NOTSET":
        return window
    pads = []
    for extent, span, stride in zip(extents, window.spans, window.strides, strict=True):
        total = 0 if mode == "VALID" else max((extent - 1) // stride * stride + span - extent, 0)
        pads.append(halves(total, mode == "SAME_UPPER"))
    return replace(window, pads=pads)
