"""Turns the ranges that calibration found into those that the scales should cover."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

_MASK = -1000
"""An attention mask adds far less than this to the scores that it hides."""


def share_ranges(ranges: Any, groups: Sequence[Sequence[str]]) -> None:
    """Tensors with one scale need no conversion between them, and share their layers' constants."""
    joined: list[set[str]] = []
    for group in groups:
        names = {name for name in group if name in ranges}
        joined = [
            *(one for one in joined if not one & names),
            names.union(*(one for one in joined if one & names)),
        ]
    for names in filter(None, joined):
        lows, highs = zip(*(ranges[name].range_value for name in names), strict=True)
        for name in names:
            ranges[name] = quantization.TensorData(lowest=min(lows), highest=max(highs))


def drop_saturated(graph: onnx.GraphProto, ranges: Any, bits: int) -> None:
    """Past these limits the result changes by less than half a step, so the steps are better spent within."""
    limits = {"Sigmoid": (bits + 1) * math.log(2), "Tanh": (bits + 1) * math.log(2) / 2}
    uses = Counter(name for node in graph.node for name in node.input)
    uses.update(port.name for port in (*graph.input, *graph.output))
    for node in graph.node:
        if (limit := limits.get(node.op_type)) and uses[name := node.input[0]] == 1 and name in ranges:
            low, high = (np.clip(one, -limit, limit).astype(np.float32) for one in ranges[name].range_value)
            ranges[name] = quantization.TensorData(lowest=low, highest=high)


def widen_empty(ranges: Any) -> None:
    """The quantizer drops a Relu, trusting that zero is the least stored value. For 0 to 0 it is not."""
    for name in [name for name in ranges if not np.any(ranges[name].range_value)]:
        ranges[name] = quantization.TensorData(lowest=np.float32(0), highest=np.float32(1))


def unbounded(graph: onnx.GraphProto, ranges: Any) -> set[str]:
    """The tensors that no scale can serve: those that are not finite, and the masks before a softmax."""
    names = {name for name in ranges if not np.isfinite(ranges[name].range_value).all()}
    masked = set[str]()
    for node in reversed(graph.node):
        if node.op_type in ("Softmax", "LogSoftmax") or masked.intersection(node.output):
            for name in (name for name in node.input if name in ranges):
                low, high = ranges[name].range_value
                if low < _MASK * max(1, high / 10):
                    masked.add(name)
    return names | masked
