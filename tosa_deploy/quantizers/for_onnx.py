"""Quantizes an ONNX model with ONNX Runtime, into the QDQ form."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, version_converter
from onnxruntime import quantization
from onnxruntime.quantization import registry

from tosa_deploy.files import scratch_folder
from tosa_deploy.graph.names import positional_name
from tosa_deploy.graph.ports import fixed_value
from tosa_deploy.quantizers.onnx_branches import inline_fixed_branches
from tosa_deploy.quantizers.onnx_floats import use_float32
from tosa_deploy.quantizers.onnx_names import Layers
from tosa_deploy.quantizers.onnx_ports import use_integer_ports
from tosa_deploy.quantizers.onnx_ranges import drop_saturated, share_ranges, unbounded, widen_empty
from tosa_deploy.quantizers.onnx_unrolling import unroll_recurrences
from tosa_deploy.quantizers.request import Refusal, Request

_LEAST_OPSET = 13
"""The first with a scale for each channel."""
_ALSO_INTEGER = ("Sub", "Tanh", "ReduceMean", "ReduceSum", "HardSwish", "HardSigmoid", "PRelu", "Gelu", "Elu")
_LEFT_ALONE = (
    "InstanceNormalization",
    "LayerNormalization",
    "BatchNormalization",
    "CumSum",
    "TopK",
    "ArgMax",
)
"""Their constants would lose precision for nothing: the importer folds them, or runs them in float."""


def quantize(request: Request) -> bytes:
    onnxruntime.disable_telemetry_events()
    model = onnx.load_model_from_string(request.content)
    if any(node.op_type.startswith(("QuantizeLinear", "QLinear")) for node in model.graph.node):
        raise Refusal("it is already quantized; give the float model that it was made from")
    use_float32(model.graph)
    _make_static(model, request)
    opset = next((one.version for one in model.opset_import if one.domain in ("", "ai.onnx")), _LEAST_OPSET)
    if opset < _LEAST_OPSET:
        model = version_converter.convert_version(model, _LEAST_OPSET)
    layers = Layers(model.graph, request.keep_float)
    with scratch_folder() as folder:
        inline_fixed_branches(model, next(_feeds(model, request)))
        model = _folded(model, folder)
        if groups := unroll_recurrences(model, lambda node: not layers.is_kept(node)):
            model = _folded(model, folder)
        layers.name_fused(model.graph)
        _replace_divisions(model.graph, layers)
        inputs, outputs = ([port.name for port in side] for side in (model.graph.input, model.graph.output))
        groups += [[inputs[taken], outputs[given]] for taken, given in request.state_pairs]
        ranges = _calibrate(model, request, folder)
    share_ranges(ranges, groups)
    drop_saturated(model.graph, ranges, request.bits)
    widen_empty(ranges)
    model = _insert_quantization(model, ranges, layers, request.bits)
    layers.name_conversions(model.graph)
    if not request.float_io:
        use_integer_ports(model.graph, request.state_pairs)
    return bytes(model.SerializeToString())


def _make_static(model: onnx.ModelProto, request: Request) -> None:
    """The inputs get the calibration data's shapes, and the fixed ones become constants."""
    graph, defaults = model.graph, {one.name for one in model.graph.initializer}
    free, kept = [port for port in graph.input if port.name not in defaults], list[Any]()
    fixed = {positional_name("input", index): port.name for index, port in enumerate(free)}
    values = {fixed.get(key, key): value for key, value in request.fixed.items()}
    for port in graph.input:
        kind = port.type.tensor_type
        if (value := values.get(port.name)) is not None:
            own = value.shape if value.ndim == len(kind.shape.dim) else [1] * len(kind.shape.dim)
            shape = [one.dim_value or other for one, other in zip(kind.shape.dim, own, strict=True)]
            array = fixed_value(port.name, value, shape, helper.tensor_dtype_to_np_dtype(kind.elem_type))
            others = [one for one in graph.initializer if one.name != port.name]
            graph.ClearField("initializer")
            graph.initializer.extend([*others, numpy_helper.from_array(array, port.name)])
        elif port.name not in defaults:
            kept.append(
                helper.make_tensor_value_info(
                    port.name, kind.elem_type, request.calibration[0][len(kept)].shape
                )
            )
    for field in ("input", "value_info"):
        graph.ClearField(field)
    graph.input.extend(kept)
    model.ir_version = max(model.ir_version, 4)  # Before it, each constant had to be an input too.


def _folded(model: onnx.ModelProto, folder: Path) -> onnx.ModelProto:
    """With constants, shape arithmetic and BatchNormalization folded, in standard operators."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(folder / "folded.onnx"), 3
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    folded = onnx.shape_inference.infer_shapes(onnx.load(folder / "folded.onnx"))
    used = {"", *(one.domain for one in model.opset_import), *(node.domain for node in folded.graph.node)}
    opsets = [one for one in folded.opset_import if one.domain in used]
    folded.ClearField("opset_import")
    folded.opset_import.extend(opsets)
    return folded


def _replace_divisions(graph: onnx.GraphProto, layers: Layers) -> None:
    """Div has no integer form. A constant has one scale, so its reciprocals must be of like size."""
    constants = {one.name: one for one in graph.initializer if one.data_type == onnx.TensorProto.FLOAT}
    for node in graph.node:
        if node.op_type == "Div" and node.input[1] in constants and not layers.is_kept(node):
            sizes = np.abs(divisor := numpy_helper.to_array(constants[node.input[1]]))
            if sizes.min() > np.finfo(np.float32).tiny and sizes.max() / 2 <= sizes.min():
                node.op_type, node.input[1] = "Mul", f"{node.output[0]}/reciprocal"
                graph.initializer.append(
                    numpy_helper.from_array(np.asarray(np.reciprocal(divisor)), node.input[1])
                )


def _feeds(model: onnx.ModelProto, request: Request) -> Iterator[dict[str, Any]]:
    types = {
        one.name: helper.tensor_dtype_to_np_dtype(one.type.tensor_type.elem_type) for one in model.graph.input
    }
    for invocation in request.calibration:
        yield {name: values.astype(types[name]) for name, values in zip(types, invocation, strict=True)}


def _calibrate(model: onnx.ModelProto, request: Request, folder: Path) -> Any:
    """The least and the largest value of every float tensor."""
    feeds = _feeds(model, request)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> object:
            return next(feeds, None)

    onnx.save(model, folder / "float.onnx")
    calibrator = quantization.create_calibrator(folder / "float.onnx", None, str(folder / "watched.onnx"))
    calibrator.collect_data(Reader())
    return calibrator.compute_data()


def _insert_quantization(model: onnx.ModelProto, ranges: Any, layers: Layers, bits: int) -> onnx.ModelProto:
    graph, is_wide = model.graph, bits == 16
    too_wide = unbounded(graph, ranges)
    excluded = [node for node in graph.node if layers.is_kept(node) or too_wide & {*node.input, *node.output}]
    # The integer softmax gives these steps, and any others would take one more operator.
    scale, zero_point = (2.0**-15, np.array(0, np.int16)) if is_wide else (2.0**-8, np.array(-128, np.int8))
    softmax_scales = {
        node.output[0]: [{"scale": np.array(scale, np.float32), "zero_point": zero_point}]
        for node in graph.node
        if node.op_type == "Softmax" and node not in excluded and node.output[0] in ranges
    }
    # In groups, no axis of these weights has an index for each output channel.
    one_scale = {
        node.input[1]: [{"symmetric": True}]
        for node in graph.node
        if node.op_type == "ConvTranspose"
        and any(one.name == "group" and one.i > 1 for one in node.attribute)
    }
    kinds = {*registry.QLinearOpsRegistry, *registry.QDQRegistry, *_ALSO_INTEGER} - {*_LEFT_ALONE}
    quantizer = quantization.QDQQuantizer(
        model,
        per_channel=True,
        reduce_range=False,
        weight_qType=quantization.QuantType.QInt8,
        activation_qType=quantization.QuantType.QInt16 if is_wide else quantization.QuantType.QInt8,
        tensors_range=ranges,
        nodes_to_quantize=[],
        nodes_to_exclude=[node.name for node in excluded],
        op_types_to_quantize=sorted(kinds),
        # TOSA's int16 has no zero point.
        extra_options={
            "ActivationSymmetric": is_wide,
            "WeightSymmetric": True,
            "TensorQuantOverrides": {**softmax_scales, **one_scale},
        },
    )
    exempt = {name for node in excluded for name in (*node.input, *node.output)}
    for port in graph.input:
        if port.name in ranges and port.name not in exempt:
            quantizer.quantize_activation_tensor(port.name)
    quantizer.quantize_model()
    quantizer.model.topological_sort()
    result: onnx.ModelProto = quantizer.model.model
    return result
