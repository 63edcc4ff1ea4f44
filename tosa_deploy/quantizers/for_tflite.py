"""Quantizes a .tflite model with ai-edge-quantizer."""

import copy
import re
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from ai_edge_quantizer import calibrator, quantizer, recipe_manager
from ai_edge_quantizer.qtyping import TFLOperationName
from ai_edge_quantizer.utils import qsv_utils

from tosa_deploy.graph.names import DistinctNames, positional_name
from tosa_deploy.graph.ports import fixed_value
from tosa_deploy.quantizers.request import Refusal, Request, matches_name


def quantize(request: Request) -> bytes:
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(request.content))
    main = model.subgraphs[0]
    _modernize(model)
    _fix_inputs(model, request)
    signature = _signature(model)
    _detach_outputs(model, signature)
    content = bytes(flatbuffer_utils.convert_object_to_bytearray(model))

    keys = {port.tensorIndex: port.name.decode() for port in signature.inputs}
    ports = [(keys[index], _dtype(main.tensors[index])) for index in main.inputs]
    data = [
        {key: values.astype(dtype) for (key, dtype), values in zip(ports, invocation, strict=True)}
        for invocation in request.calibration
    ]
    recipe = _recipe(model, request)
    modes = calibrator.CalibrationMode
    # LiteRT crashes if it must keep every tensor of a loop.
    mode = (
        modes.CALIBRATION_PROFILER_BASED
        if len(model.subgraphs) > 1
        else modes.CALIBRATION_PRESERVE_ALL_TENSORS
    )
    # Its default is a moving average, which forgets all but the last few samples.
    observer = calibrator.Calibrator(
        content, num_threads=1, mode=mode, qsv_update_func=qsv_utils.min_max_update
    )
    observer.calibrate({signature.signatureKey.decode(): data}, recipe)
    ranges = observer.get_model_qsvs()
    for taken, given in request.state_pairs:
        first, second = (
            main.tensors[index].name.decode() for index in (main.inputs[taken], main.outputs[given])
        )
        if first in ranges and second in ranges:
            ranges[first] = ranges[second] = qsv_utils.min_max_update(ranges[first], ranges[second])
    job = quantizer.Quantizer(content, recipe.get_quantization_recipe())
    result = job.quantize(ranges, enable_progress_bar=False, enable_progress_report=False)
    # It puts a large model's weights after the flatbuffer, where TFLite Micro does not look for them.
    quantized = flatbuffer_utils.read_model_from_bytearray(bytearray(result.quantized_model))
    _restore_names(quantized.subgraphs[0], main)
    return bytes(flatbuffer_utils.convert_object_to_bytearray(quantized))


def _restore_names(graph: Any, original: Any) -> None:
    """A port that is converted on its way has been given a name of its own."""
    by_name = {tensor.name: tensor for tensor in graph.tensors}
    for index, old in zip(
        [*graph.inputs, *graph.outputs], [*original.inputs, *original.outputs], strict=True
    ):
        port, name = graph.tensors[index], original.tensors[old].name
        if port.name != name and name in by_name:
            by_name[name].name = name + b"_inner"
        port.name = name


def _dtype(tensor: Any) -> np.dtype[Any]:
    names = {code: name for name, code in vars(schema.TensorType).items() if name.isupper()}
    return np.dtype(names[tensor.type].lower())


def _modernize(model: Any) -> None:
    """The quantizer reads only the newer field of an operator's code, and knows tensors by their names."""
    for code in model.operatorCodes:
        code.builtinCode = max(code.builtinCode, code.deprecatedBuiltinCode)
    names = DistinctNames()
    for graph in model.subgraphs:
        for index in dict.fromkeys([*graph.inputs, *graph.outputs, *range(len(graph.tensors))]):
            tensor = graph.tensors[index]
            tensor.name = names.take((tensor.name or b"tensor").decode(errors="replace")).encode()


def _fix_inputs(model: Any, request: Request) -> None:
    main, kept = model.subgraphs[0], []
    for position, index in enumerate(main.inputs):
        tensor = main.tensors[index]
        name = tensor.name.decode()
        if (value := request.fixed.get(name, request.fixed.get(positional_name("input", position)))) is None:
            kept.append(index)
            continue
        data = fixed_value(name, value, tuple(tensor.shape), _dtype(tensor)).tobytes()
        tensor.buffer, tensor.shapeSignature = _new_buffer(model, data), None
    main.inputs = kept


def _signature(model: Any) -> Any:
    """The first subgraph's, through which the quantizer runs it. Older files have none."""
    main = model.subgraphs[0]
    signature = next((one for one in model.signatureDefs or () if one.subgraphIndex == 0), None)
    if signature is None:
        signature = schema.SignatureDefT()
        signature.signatureKey = b"serving_default"
    for side in ("inputs", "outputs"):
        names = {port.tensorIndex: port.name for port in getattr(signature, side) or ()}
        setattr(signature, side, [])
        for index in dict.fromkeys(getattr(main, side)):
            port = schema.TensorMapT()
            port.name, port.tensorIndex = names.get(index, main.tensors[index].name), index
            getattr(signature, side).append(port)
    model.signatureDefs = [signature]
    return signature


def _detach_outputs(model: Any, signature: Any) -> None:
    """If it converts an output that layers also use, the quantizer converts it for them too."""
    main = model.subgraphs[0]
    used = {index for operator in main.operators for index in operator.inputs}
    for index in used.intersection(main.outputs) - set(main.inputs):
        port, shape = copy.copy(main.tensors[index]), schema.TensorT()
        extents = np.array(port.shape if port.shapeSignature is None else port.shapeSignature, np.int32)
        shape.name, shape.shape, shape.type = port.name + b"_shape", [extents.size], schema.TensorType.INT32
        shape.buffer = _new_buffer(model, extents.tobytes())
        main.tensors[index].name += b"_shared"
        main.tensors += [shape, port]
        new, code, reshape = len(main.tensors) - 1, schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.RESHAPE
        reshape.opcodeIndex, reshape.inputs, reshape.outputs = (
            len(model.operatorCodes),
            [index, new - 1],
            [new],
        )
        model.operatorCodes.append(code)
        main.operators.append(reshape)
        main.outputs = [new if one == index else one for one in main.outputs]
        for entry in signature.outputs:
            entry.tensorIndex = new if entry.tensorIndex == index else entry.tensorIndex


def _new_buffer(model: Any, data: bytes) -> int:
    model.buffers.append(schema.BufferT())
    model.buffers[-1].data = np.frombuffer(data, np.uint8)
    return len(model.buffers) - 1


def _recipe(model: Any, request: Request) -> Any:
    recipe = recipe_manager.RecipeManager()
    recipe.add_static_config(".*", TFLOperationName.ALL_SUPPORTED, request.bits, 8)
    graphs, kinds = model.subgraphs, {code: name for name, code in vars(schema.BuiltinOperator).items()}
    layers = [
        (kinds.get(model.operatorCodes[operator.opcodeIndex].builtinCode), graph.tensors[index].name.decode())
        for graph in graphs
        for operator in graph.operators
        for index in operator.outputs
    ]
    for given in request.keep_float:
        # The converter joins the names of the layers that it fused with semicolons.
        names = [
            name
            for kind, name in layers
            if given.upper() == kind or any(matches_name(one, given) for one in (name, *name.split(";")))
        ]
        if not names:
            raise Refusal(f"--keep-float: the model has no operator or layer '{given}'")
        for name in names:
            recipe.add_quantization_config(
                f"^{re.escape(name)};", TFLOperationName.ALL_SUPPORTED, algorithm_key="no_quantize"
            )
    # It cannot calibrate the operands of a loop or a branch, so those stay in float.
    if inner := [re.escape(tensor.name.decode()) for graph in graphs[1:] for tensor in graph.tensors or ()]:
        scope = f"^({'|'.join(inner)});"
        recipe.add_quantization_config(scope, TFLOperationName.ALL_SUPPORTED, algorithm_key="no_quantize")
    for port in (TFLOperationName.INPUT, TFLOperationName.OUTPUT) if request.float_io else ():
        recipe.add_quantization_config(".*", port, algorithm_key="no_quantize")
    return recipe
