"""Writes a graph as MLIR text. Operators take the generic form, which every LLVM release parses."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tosa_deploy.findings import Location
from tosa_deploy.formats.mlir import dialect, spelling
from tosa_deploy.graph import Block, Graph, Operator, TargetEnvironment, Tensor, Variable
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import OPERATORS, Attribute, AttrKind

_INDENT = "  "
_VALUE_NAME = re.compile(r"[A-Za-z_$.][A-Za-z0-9_$.\-]*")
_ENUM_NAMES = {"mode": "resize_mode"}
"""Where the dialect's name for an enum is not the attribute's own."""
_ALWAYS_WRITTEN = {
    ("RESCALE", "input_unsigned"),
    ("RESCALE", "output_unsigned"),
    ("CUSTOM", "implementation_attrs"),
}
"""The dialect has no default for these. Other defaults are left out, as older releases lack some."""


def write_mlir(graph: Graph) -> str:
    target = f" attributes {{{_target(graph.target_env)}}}" if graph.target_env else ""
    lines = [f"module{target} {{"]
    lines += [_INDENT + _variable(variable) for variable in graph.variables]
    for function in graph.functions:
        lines += _FunctionWriter().function(function)
    return "\n".join([*lines, "}", ""])


class _FunctionWriter:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._values: dict[Tensor, str] = {}
        self._taken: set[str] = set()
        self._types: dict[Tensor, str] = {}

    def function(self, block: Block) -> list[str]:
        arguments = ", ".join(f"{self._value(tensor)}: {_boundary(tensor)}" for tensor in block.inputs)
        results = f" -> ({', '.join(map(_boundary, block.outputs))})" if block.outputs else ""
        self._lines.append(f"{_INDENT}func.func {spelling.symbol(block.name)}({arguments}){results} {{")
        self._body(block, "return", _INDENT * 2)
        self._lines.append(f"{_INDENT}}}{_place(block.location)}")
        return self._lines

    def _value(self, tensor: Tensor) -> str:
        """`%name` where MLIR allows that name and it is free; otherwise a number."""
        if tensor not in self._values:
            usable = _VALUE_NAME.fullmatch(tensor.name) and tensor.name not in self._taken
            self._values[tensor] = f"%{tensor.name if usable else len(self._values)}"
            self._types[tensor] = tensor.type_text
            self._taken.add(tensor.name)
        return self._values[tensor]

    def _listed(self, tensors: Sequence[Tensor]) -> tuple[str, str]:
        """The values, and their types."""
        return ", ".join(map(self._value, tensors)), ", ".join(self._types[tensor] for tensor in tensors)

    def _body(self, block: Block, terminator: str, indent: str) -> None:
        for operator in block.operators:
            self._operator(operator, indent)
        values, types = self._listed(block.outputs)
        self._lines.append(indent + (f"{terminator} {values} : {types}" if values else terminator))

    def _operator(self, operator: Operator, indent: str) -> None:
        operands, operand_types = self._listed(operator.inputs)
        results, result_types = self._listed(operator.outputs)
        name = f"tosa.{operator.name.lower()}" if operator.name in OPERATORS else operator.name
        line = f"{indent}{results}{' = ' if results else ''}{spelling.string(name)}({operands})"
        if properties := ", ".join(_properties(operator)):
            line += f" <{{{properties}}}>"
        for index, block in enumerate(operator.blocks):
            self._lines.append(line + (", {" if index else " ({"))
            if block.inputs:
                arguments = ", ".join(f"{self._value(tensor)}: {tensor.type_text}" for tensor in block.inputs)
                self._lines.append(f"{indent}^bb0({arguments}):")
            self._body(block, "tosa.yield", indent + _INDENT)
            line = indent + ("})" if block is operator.blocks[-1] else "}")
        if annotations := ", ".join(self._annotations(operator)):
            line += f" {{{annotations}}}"
        if len(operator.outputs) != 1:
            result_types = f"({result_types})"
        self._lines.append(f"{line} : ({operand_types}) -> {result_types}{_place(operator.location)}")

    def _annotations(self, operator: Operator) -> Iterable[str]:
        """What the graph knows and the dialect has no place for."""
        arguments = [tensor for block in operator.blocks for tensor in block.inputs]
        for tensors, names_key, scales_key in (
            (operator.outputs, dialect.TENSOR_NAME, dialect.QUANTIZATION),
            (arguments, dialect.ARGUMENT_NAMES, dialect.ARGUMENT_QUANTIZATION),
        ):
            if any(self._values[tensor] != f"%{tensor.name}" for tensor in tensors):
                yield f"{names_key} = {_strings(tensor.name for tensor in tensors)}"
            if any(tensor.quantization or tensor.channel_quantization for tensor in tensors):
                scales = ", ".join(_quantization(tensor) for tensor in tensors)
                yield f"{scales_key} = [{scales}]"
        regions = tuple(block.name for block in operator.blocks)
        if regions and operator.name in OPERATORS and regions != OPERATORS[operator.name].regions:
            yield f"{dialect.REGION_NAMES} = {_strings(regions)}"


def _properties(operator: Operator) -> Iterable[str]:
    if operator.is_constant and operator.outputs:
        yield f"values = {spelling.dense(operator.outputs[0])}"
    for attribute in OPERATORS[operator.name].attributes if operator.name in OPERATORS else ():
        value = operator.attrs.get(attribute.name, attribute.default)
        required = (operator.name, attribute.name) in _ALWAYS_WRITTEN
        if value is not None and (required or value != attribute.default):
            yield f"{attribute.name} = {_attribute(attribute, operator)}"


def _attribute(attribute: Attribute, operator: Operator) -> str:
    value = operator.attrs.get(attribute.name, attribute.default)
    match attribute.kind:
        case AttrKind.INT:
            return spelling.scalar(value, Element.INT32)
        case AttrKind.INTS:
            width = "i32" if attribute.name == "perms" else "i64"
            return f"array<{width}: {', '.join(map(str, value))}>" if value else f"array<{width}>"
        case AttrKind.BOOL:
            return "true" if value else "false"
        case AttrKind.ELEMENT:
            return str(value.mlir)
        case AttrKind.ENUM:
            enum = _ENUM_NAMES.get(attribute.name, attribute.name)
            return f"#tosa.{enum}<{dialect.CHOICES.get(value, value)}>"
        case AttrKind.SCALAR:
            return spelling.scalar(value, operator.inputs[0].element, operator.inputs[0].unsigned)
        case AttrKind.STRING | AttrKind.BYTES:
            return spelling.string(value)


def _variable(variable: Variable) -> str:
    tensor = replace(variable.as_tensor(), data=variable.initial)
    content = f": {tensor.type_text}" if variable.initial is None else f"= {spelling.dense(tensor)}"
    uid = f"{dialect.UID} = {variable.uid}"
    return f"tosa.variable {spelling.symbol(variable.name)} {{{uid}}} {content}{_place(variable.location)}"


def _boundary(tensor: Tensor) -> str:
    """The type of a function's argument or result, with its name and scale."""
    entries = [f"{dialect.TENSOR_NAME} = {spelling.string(tensor.name)}"]
    if tensor.quantization or tensor.channel_quantization:
        entries.append(f"{dialect.QUANTIZATION} = {_quantization(tensor)}")
    return f"{tensor.type_text} {{{', '.join(entries)}}}"


def _quantization(tensor: Tensor) -> str:
    if channels := tensor.channel_quantization:
        scales = ", ".join(spelling.scalar(scale, Element.FP64) for scale in channels.scales)
        return f"[[{scales}], {list(channels.zero_points)}, {channels.axis}]"
    if (quantization := tensor.quantization) is None:
        return "[]"
    return f"[{spelling.scalar(quantization.scale, Element.FP64)}, {quantization.zero_point}]"


def _strings(texts: Iterable[str]) -> str:
    quoted = [spelling.string(text) for text in texts]
    return quoted[0] if len(quoted) == 1 else f"[{', '.join(quoted)}]"


def _place(location: Location) -> str:
    return f" loc({spelling.string(location.origin)})" if location.origin else ""


def _target(target: TargetEnvironment) -> str:
    def choice(text: str) -> str:
        return text.lower() if text.isidentifier() and text.isascii() else spelling.string(text.lower())

    return (
        f"{dialect.TARGET_ENV} = #{dialect.TARGET_ENV}<"
        f"specification_version = {choice(target.spec or '1.0')}, level = {choice(target.level or '8k')}, "
        f"profiles = [{', '.join(map(choice, target.profiles))}], "
        f"extensions = [{', '.join(map(choice, target.extensions))}]>"
    )
