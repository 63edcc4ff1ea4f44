"""Finds float convolutions with constant weights, and the CLAMP that follows one."""

from tosa_deploy.compiler.ir import FloatConvolution, FloatDepthwise, FloatEpilogue, FloatWeighted
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.compiler.passes.patterns.matching import window_of
from tosa_deploy.graph import Operator
from tosa_deploy.spec.elements import Element

_KINDS = {"CONV2D": FloatConvolution, "DEPTHWISE_CONV2D": FloatDepthwise}


def match_float_layer(flow: Dataflow, operator: Operator) -> FloatWeighted | None:
    if operator.name not in _KINDS or (element := operator.outputs[0].element) not in (
        Element.FP32,
        Element.FP16,
    ):
        return None
    weights, bias = map(flow.constant, operator.inputs[1:3])
    if (
        weights is None
        or bias is None
        or any(tensor.element is not element for tensor in operator.inputs[:3])
    ):
        return None
    window = window_of(operator, weights.shape[1:3] if operator.name == "CONV2D" else weights.shape[:2])
    operators, epilogue = [operator], FloatEpilogue()
    if (clamp := flow.consumer(operator.outputs[0])) and clamp.name == "CLAMP":
        operators.append(clamp)
        attrs = clamp.attrs
        epilogue = FloatEpilogue(attrs["min_val"], attrs["max_val"], attrs.get("nan_mode") == "IGNORE")
    source, result = operator.inputs[0], operators[-1].outputs[0]
    return _KINDS[operator.name](source, result, window, weights, bias, epilogue, operators=tuple(operators))
