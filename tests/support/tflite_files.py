"""Writes small .tflite files with LiteRT's own schema, so that they owe nothing to our reader."""

import re

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

_ENUMS = {
    "padding": schema.Padding,
    "fusedActivationFunction": schema.ActivationFunctionType,
    "mode": schema.MirrorPadMode,
    "quantizedBiasType": schema.TensorType,
    "outputType": schema.TensorType,
    "outType": schema.TensorType,
}


def options(table, **fields):
    """`options("Add", activation="RELU")` is an AddOptions. The fields' names are the schema's."""
    result = getattr(schema, f"{table}OptionsT")()
    for name, value in fields.items():
        name = re.sub(r"_(\w)", lambda match: match[1].upper(), name)
        name = "fusedActivationFunction" if name == "activation" else name
        assert hasattr(result, name), name
        setattr(result, name, getattr(_ENUMS[name], value.upper()) if name in _ENUMS else value)
    return result


class Net:
    """One subgraph. Tensors are known by their indices."""

    def __init__(self, root=None):
        if root is None:
            self.model = schema.ModelT()
            self.model.version, self.model.operatorCodes, self.model.subgraphs = 3, [], []
            self.model.buffers = [schema.BufferT()]
        else:
            self.model = root.model
        self.index = len(self.model.subgraphs)
        self.graph = schema.SubGraphT()
        self.graph.name = f"graph{self.index}" if self.index else "main"
        self.graph.tensors, self.graph.inputs, self.graph.outputs, self.graph.operators = [], [], [], []
        self.model.subgraphs.append(self.graph)

    def tensor(self, shape, type_, quantization=None, name=None, variable=False, signature=None):
        """`quantization` is a scale and a zero point, or scales, a zero point and an axis."""
        tensor = schema.TensorT()
        tensor.shape, tensor.type = list(map(int, shape)), getattr(schema.TensorType, type_.upper())
        tensor.name = f"t{len(self.graph.tensors)}" if name is None else name
        tensor.isVariable, tensor.shapeSignature = variable, signature
        if quantization:
            scales = np.ravel(quantization[0]).tolist()
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = (
                scales,
                [int(quantization[1])] * len(scales),
            )
            tensor.quantization.quantizedDimension = quantization[2] if len(quantization) > 2 else 0
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, *arguments, **named):
        self.graph.inputs.append(self.tensor(*arguments, **named))
        return self.graph.inputs[-1]

    def output(self, *arguments, **named):
        self.graph.outputs.append(self.tensor(*arguments, **named))
        return self.graph.outputs[-1]

    def constant(self, values, type_="int32", quantization=None):
        values = np.asarray(values).astype("int8" if type_ == "int4" else type_)
        data = np.frombuffer(values.tobytes(), np.uint8)
        if type_ == "int4":
            nibbles = np.append(data, np.zeros(data.size % 2, np.uint8)) & 15
            data = nibbles[::2] | nibbles[1::2] << 4
        index = self.tensor(values.shape, type_, quantization)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = data
        return index

    def op(self, name, inputs, outputs, table=None, custom_options=None):
        """A name that is no builtin's makes a custom operator. Returns `outputs`."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.customCode = None if hasattr(schema.BuiltinOperator, name) else name
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs = [-1 if index is None else index for index in inputs]
        operator.outputs, operator.customOptions = np.ravel(outputs).astype(int).tolist(), custom_options
        if table is not None:
            operator.builtinOptions = table
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(table).__name__[:-1])
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return outputs

    def content(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def nested_branches(depth):
    """Both sides of each IF call the next subgraph, so the last one would be lowered 2**depth times."""
    root = Net()
    for net in [root, *(Net(root) for _ in range(depth))]:
        test = net.input([1], "bool")
        if net.index == depth:
            net.op("LOGICAL_NOT", [test], net.output([1], "bool"))
        else:
            table = options("If", then_subgraph_index=net.index + 1, else_subgraph_index=net.index + 1)
            net.op("IF", [test, test], net.output([1], "bool"), table)
    return root.content()
