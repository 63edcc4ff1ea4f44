"""Ties the finished graph to the model's nodes: which tensor is whose result, and what stayed in float."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx

from tosa_deploy.findings import Location
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.importers.imported import Counterpart
from tosa_deploy.importers.lowerings.arrays.dtypes import offset_of
from tosa_deploy.importers.lowerings.arrays.emitter import Emitter
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.wording import listed

_PRODUCTS = ("CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D", "MATMUL")
_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")
_NAMES_SHOWN = 3


class Computed(NamedTuple):
    name: str
    value: Value
    operator: str
    node: onnx.NodeProto


def counterparts(graph: Graph, emitter: Emitter, computed: Sequence[Computed]) -> list[Counterpart]:
    """Also names the tensors. A quantized one has the name of the float tensor that it stands for."""
    live = {tensor for operator in graph.main.operators for tensor in operator.outputs}
    by_name = {one.name: one for one in computed}
    found: dict[Tensor, Counterpart] = {}
    for one in computed:
        if place := _place(one.value, emitter, live):
            tensor, axes = place
            if tensor not in found:
                origin = by_name.get(one.node.input[0], one) if one.node.op_type == "QuantizeLinear" else one
                origin = one if origin is not one and _place(origin.value, emitter, live) else origin
                emitter.rename(tensor, str(origin.name))
                found[tensor] = Counterpart(
                    tensor.name, origin.operator, one.name, axes, offset_of(one.value.dtype)
                )
    return list(found.values())


def _place(value: Value, emitter: Emitter, live: set[Tensor]) -> tuple[Tensor, tuple[int, ...] | None] | None:
    """The live tensor that has the value's bytes, and the axes that put them in the source's order."""
    if not isinstance(value.held, Tensor):
        return None
    tensor = value.held if value.held in live else emitter.unreshaped(value.held)
    if tensor not in live:
        return None
    held = [axis for axis in value.order if value.shape[axis] > 1]
    if held == sorted(held):
        return tensor, None
    if tensor is value.held:
        return tensor, tuple(np.argsort(value.order).tolist())
    long = [axis for axis, extent in enumerate(tensor.shape) if extent > 1]
    if [tensor.shape[axis] for axis in long] != [value.shape[axis] for axis in held]:
        return None
    units = [axis for axis, extent in enumerate(tensor.shape) if extent == 1]
    return tensor, (*units, *(long[position] for position in np.argsort(held)))


def float_note(graph: Graph, kinds: Mapping[Location, str]) -> list[str]:
    """For a quantized model."""
    operators = [one for one in graph.main.walk() if not one.is_constant and one.name != "RESHAPE"]
    integer = {
        one.location for one in operators if one.name in _PRODUCTS and one.outputs[0].element.is_integer
    }
    places: dict[str, dict[str, None]] = defaultdict(dict)
    for one in operators:
        kind = kinds.get(one.location)
        is_float = one.name != "TRANSPOSE" and not one.blocks and one.outputs[0].element.is_float
        if is_float and kind and kind not in _CONVERSIONS and one.location not in integer:
            places[kind][str(one.location.item).split()[1]] = None
    parts = [
        f"{kind} (operator{'s' * (len(names) > 1)} {listed(names, _NAMES_SHOWN)})"
        for kind, names in places.items()
    ]
    return [f"these operators of the quantized model stay in float: {'; '.join(parts)}"] if parts else []
