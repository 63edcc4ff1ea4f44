"""The process that holds a runtime.

Each runtime is set to its plainest kernels, since the optimized ones round otherwise.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tosa_deploy.device.source.serving import serve

Port = tuple[str, list[int], Any]
"""A name, a shape in which an open extent is -1, and a NumPy type."""


class TfliteMicro:
    def __init__(self, content: bytes, traced: Sequence[int]) -> None:
        from tflite_micro import runtime

        config, model = runtime.InterpreterConfig, runtime.schema_fb.Model.GetRootAsModel(content, 0)
        if any(model.Buffers(index).Offset() > 1 for index in range(model.BuffersLength())):
            raise ValueError("its weights stand after the flatbuffer, and would be taken for zeros")
        self._traced, self._graph = traced, model.Subgraphs(0)
        self._interpreter = runtime.Interpreter.from_bytes(
            content,
            arena_size=1 << 29,  # Only what is used is ever touched.
            intrepreter_config=config.kPreserveAllTensors if traced else config.kAllocationRecording,
        )

    def inputs(self) -> list[Port]:
        ports = []
        for index in range(self._graph.InputsLength()):
            name = self._graph.Tensors(self._graph.Inputs(index)).Name() or b""
            details = self._interpreter.get_input_details(index)
            ports.append((name.decode(errors="replace"), list(details["shape"]), details["dtype"]))
        return ports

    def run(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        for index, (values, (name, shape, _)) in enumerate(zip(inputs, self.inputs(), strict=True)):
            if values.size != np.prod(shape):
                raise ValueError(f"it cannot give input '{name}' another shape")
            self._interpreter.set_input(values.reshape(shape), index)
        self._interpreter.invoke()
        outputs = [self._interpreter.get_output(index) for index in range(self._graph.OutputsLength())]
        return outputs, [self._interpreter.GetTensor(index, 0)["tensor_data"] for index in self._traced]


class LiteRt:
    def __init__(self, content: bytes, traced: Sequence[int]) -> None:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        self._traced, self._is_allocated = traced, False
        self._interpreter = Interpreter(
            model_content=content,
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=bool(traced),
        )
        self._inputs = self._interpreter.get_input_details()

    def inputs(self) -> list[Port]:
        return [(one["name"], list(one["shape"]), one["dtype"]) for one in self._inputs]

    def run(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        interpreter, given = self._interpreter, list(zip(self._inputs, inputs, strict=True))
        if not self._is_allocated:
            for port, values in given:
                if tuple(port["shape"]) != values.shape:
                    interpreter.resize_tensor_input(port["index"], values.shape)
            interpreter.allocate_tensors()
            self._is_allocated = True
        for port, values in given:
            interpreter.set_tensor(port["index"], values)
        interpreter.invoke()
        outputs = [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]
        return outputs, [interpreter.get_tensor(index) for index in self._traced]


class OnnxRuntime:
    def __init__(self, content: bytes, traced: Sequence[str]) -> None:
        import onnx
        import onnxruntime

        model = onnx.load_model_from_string(content)
        self._outputs, self._traced = [one.name for one in model.graph.output], list(traced)
        for node in model.graph.node:
            if node.op_type == "ZipMap":  # Its dictionaries are wanted as the tensor that they are made from.
                node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output))
                for port in model.graph.output:
                    if port.name in node.output:
                        port.ClearField("type")
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in set(traced) - set(self._outputs))
        # Inputs with a default come last, since the caller may leave them out.
        defaults = {one.name for one in model.graph.initializer}
        self._ports = sorted(model.graph.input, key=lambda port: port.name in defaults)
        self._types = [
            onnx.helper.tensor_dtype_to_np_dtype(one.type.tensor_type.elem_type) for one in self._ports
        ]
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        # Without this, its uint8 kernels saturate on some x86 processors.
        options.add_session_config_entry("session.x64quantprecision", "1")
        onnxruntime.disable_telemetry_events()
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )

    def inputs(self) -> list[Port]:
        shapes = [[one.dim_value or -1 for one in port.type.tensor_type.shape.dim] for port in self._ports]
        return list(zip([port.name for port in self._ports], shapes, self._types, strict=True))

    def run(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        feed = {
            port.name: values for port, values in zip(self._ports, inputs, strict=True) if values is not None
        }
        names = list(dict.fromkeys([*self._outputs, *self._traced]))
        results = dict(zip(names, self._session.run(names, feed), strict=True))
        return [results[name] for name in self._outputs], [results[name] for name in self._traced]


def main() -> None:
    kinds = {"tflite-micro": TfliteMicro, "ai-edge-litert": LiteRt, "onnxruntime": OnnxRuntime}
    kind: Any = kinds[sys.argv[1]]
    runtime: Any = None

    def answer(request: str, *arguments: object) -> object:
        nonlocal runtime
        if request == "run":
            return runtime.run(*arguments)
        runtime = kind(*arguments)
        return runtime.inputs()

    serve(answer)


if __name__ == "__main__":
    main()
