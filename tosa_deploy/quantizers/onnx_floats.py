"""Makes a float16 or float64 model float32, which the quantizer needs and the importer computes in."""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

_OTHER_FLOATS = (TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
_TYPE_ATTRIBUTES = ("to", "dtype")


def use_float32(graph: onnx.GraphProto) -> None:
    constants = list(graph.initializer)
    for port in (*graph.input, *graph.output, *graph.value_info):
        if port.type.tensor_type.elem_type in _OTHER_FLOATS:
            port.type.tensor_type.elem_type = TensorProto.FLOAT
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.name in _TYPE_ATTRIBUTES and attribute.i in _OTHER_FLOATS:
            attribute.i = TensorProto.FLOAT
        elif attribute.HasField("t"):
            constants.append(attribute.t)
        elif attribute.HasField("g"):
            use_float32(attribute.g)
    for constant in constants:
        if constant.data_type in _OTHER_FLOATS:
            values = numpy_helper.to_array(constant).astype(np.float32)
            constant.CopyFrom(numpy_helper.from_array(values, constant.name))
