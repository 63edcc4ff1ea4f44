"""Operators that are functions of other operators: the model's own, and some of ONNX's."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper

from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx.model import subgraphs

EXPANDED = (
    "AffineGrid",
    "Attention",
    "BlackmanWindow",
    "CenterCropPad",
    "HammingWindow",
    "HannWindow",
    "NegativeLogLikelihoodLoss",
    "RotaryEmbedding",
    "SoftmaxCrossEntropyLoss",
)
"""These are converted as the functions that the onnx package gives for them."""


def standard_function(
    node: onnx.NodeProto, schema: onnx.defs.OpSchema, inputs: Sequence[Any]
) -> onnx.FunctionProto:
    native: Any = schema
    if native.has_context_dependent_function:
        types = [_type_of(value).SerializeToString() for value in inputs]
        version = min(native.context_dependent_function_opset_versions)
        text = native.get_context_dependent_function_with_opset_version(
            version, node.SerializeToString(), types
        )
    else:
        text = native.get_function_with_opset_version(min(native.function_opset_versions))
    function: onnx.FunctionProto = onnx.FunctionProto.FromString(text)
    if not function.node:
        raise ValueError("the onnx package finds its inputs or attributes invalid")
    function.attribute_proto.extend(
        one.default_value for one in schema.attributes.values() if one.default_value.type
    )
    return function


def bound_body(function: onnx.FunctionProto, call: onnx.NodeProto) -> list[onnx.NodeProto]:
    """The function's nodes, with the call's attributes in the place of references to them."""
    copy = onnx.FunctionProto()
    copy.CopyFrom(function)
    _bind(copy.node, {one.name: one for one in (*function.attribute_proto, *call.attribute)})
    return list(copy.node)


def _bind(nodes: Sequence[onnx.NodeProto], given: Mapping[str, onnx.AttributeProto]) -> None:
    for node in nodes:
        for graph in subgraphs(node):
            _bind(graph.node, given)
        for index, attribute in reversed(list(enumerate(node.attribute))):
            if attribute.ref_attr_name in given:
                name = attribute.name
                attribute.CopyFrom(given[attribute.ref_attr_name])
                attribute.name = name
            elif attribute.ref_attr_name:
                del node.attribute[index]


def _type_of(value: Value | None) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
