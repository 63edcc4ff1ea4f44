"""A layer and its activation in one node, as a model that ONNX Runtime has optimized holds them."""

from dataclasses import replace

import onnx

from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.table import MICROSOFT, convert, operator

_OPSET = 10
"""The last in which Clip's bounds are attributes."""
_PARAMETERS = {
    "Relu": (),
    "Tanh": (),
    "Sigmoid": (),
    "LeakyRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "Clip": ("min", "max"),
}


def _convert_as(node: Node, proto: onnx.NodeProto, name: str, *inputs: Value | None) -> Value:
    inner = replace(node, name=name, proto=proto, opset=_OPSET, schema=onnx.defs.get_schema(name, _OPSET))
    result: Value = convert(inner, inputs)[0]
    return result


@operator(MICROSOFT + "FusedConv", MICROSOFT + "FusedGemm")
def fused(
    node: Node, x: Value, weights: Value, bias: Value | None = None, term: Value | None = None
) -> Value:
    result = _convert_as(node, node.proto, node.name.rpartition("Fused")[2], x, weights, bias)
    result = result + term if term else result
    if not node.get("activation"):
        return result
    name = node.choice("activation", *_PARAMETERS)
    given = node.get("activation_params") or [node.get(f"activation_{one}") for one in ("alpha", "beta")]
    attributes = dict(zip(_PARAMETERS[name], given, strict=False))
    return _convert_as(node, onnx.helper.make_node(name, [], [], **attributes), name, result)
